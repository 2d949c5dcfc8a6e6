"""Condition a diffusion model on boxes, with GLIGEN layers or attention masks."""
