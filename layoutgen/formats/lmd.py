"""Write the three-line response that LLM-grounded Diffusion parses."""

from layoutgen.formats.units import to_xywh
from layoutgen.layout import Layout

CANVAS_SIZE = 512, 512


def to_lmd(layout: Layout) -> str:
    objects = [(item.description, to_xywh(item.box, *CANVAS_SIZE)) for item in layout]
    # LMD finds its sections by their headings, so a colon in a phrase is written as an escape.
    literal = repr(objects).replace(":", r"\x3a")
    background = _format_section(layout.background or "a realistic scene")
    negative = _format_section(", ".join(layout.negative))
    return f"Objects: {literal}\nBackground prompt: {background}\nNegative prompt: {negative}"


def _format_section(text: str) -> str:
    return " ".join(text.split()).replace(":", "")
