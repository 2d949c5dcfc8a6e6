"""Teaches the parser from marked prompts."""
