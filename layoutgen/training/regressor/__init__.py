"""Teaches the regressor from photos and marked layouts."""
