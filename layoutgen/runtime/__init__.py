"""Provide infrastructure: array storage, ONNX Runtime, devices and worker processes."""
