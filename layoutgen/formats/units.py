"""Convert between the axis orders, grids and length limits that several formats share."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from layoutgen.geometry import Box, to_pixels
from layoutgen.layout import Layout, LayoutObject
from layoutgen.prompt_syntax.patterns import quote_text

type Fields = dict[str, Any]  # a JSON object

LATENT_CELL_SIZE = 8  # pixels
MAX_PHRASE_BYTES = 75  # CLIP reads 75 tokens, and no token is shorter than a byte
GRID_SIZE = 1000  # the range of FLUX.3's and Ideogram's integer coordinates


def compute_latent_size(layout: Layout) -> tuple[int, int]:
    """Return the canvas size in pixels, rounded to whole latent cells."""
    width, height = (round_to_multiple(side, LATENT_CELL_SIZE) for side in layout.size)
    return width, height


def round_to_multiple(side: float, step: int) -> int:
    return step * max(round(side / step), 1)


def truncate_phrase(item: LayoutObject) -> str:
    """Return the description, cut at a word to fit CLIP's context. Spaces cost no tokens."""
    words = item.description.split()

    def is_too_long() -> bool:
        return len("".join(words).encode(errors="replace")) > MAX_PHRASE_BYTES

    if item.text and is_too_long():
        words = quote_text(item.text).split()  # the characters matter more than their style
    while len(words) > 1 and is_too_long():
        words.pop()
    encoded = " ".join(words).encode(errors="replace")
    return encoded[: MAX_PHRASE_BYTES + len(words) - 1].decode(errors="ignore")


def to_xywh(box: Box, width: int, height: int) -> list[int]:
    x0, y0, x1, y1 = to_pixels(box, width, height)
    return [x0, y0, x1 - x0, y1 - y0]


def swap_axes(box: Sequence[float]) -> list[float]:
    """Convert between `x0, y0, x1, y1` and `y0, x0, y1, x1`."""
    x0, y0, x1, y1 = box
    return [y0, x0, y1, x1]


def to_grid_box(box: Box) -> list[float]:
    """Convert `box` to integer `y0, x0, y1, x1` from 0 to `GRID_SIZE`."""
    return swap_axes(to_pixels(box, GRID_SIZE, GRID_SIZE))


def omit_keys(fields: Mapping[str, Any], keys: Collection[str]) -> Fields:
    return {key: value for key, value in fields.items() if key not in keys}


def build_extras(format: str, fields: Fields) -> dict[str, Fields]:
    """Return the `extras` of a layout or an object, which are empty if `fields` is."""
    return {format: fields} if fields else {}


def has_rows_with(rows: Any, key: str) -> bool:
    """Return whether `rows` is a list of JSON objects that all have `key`."""
    return isinstance(rows, list) and all(isinstance(row, dict) and key in row for row in rows)
