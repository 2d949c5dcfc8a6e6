"""Serve the Gradio app."""
