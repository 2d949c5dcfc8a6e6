"""Rebuilds the shipped weights. Planning never imports this package."""
