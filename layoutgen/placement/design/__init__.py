"""Typeset graphic designs: structure comes from the scene, and positions from arithmetic."""
