"""Detect the objects in a photo."""
