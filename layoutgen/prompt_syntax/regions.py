"""Split a regional prompt into sections, and compute the box of each."""

import re
from itertools import pairwise
from typing import NamedTuple

from layoutgen.geometry import Box, clip_box
from layoutgen.prompt_syntax import patterns

MASK_SIZE = 512, 512  # the reference size of pixel coordinates, unless the prompt has `MASK_SIZE`


class PromptRegion(NamedTuple):
    start: int
    end: int
    area: Box | None


def parse_regions(text: str, first_object_offset: int = 0) -> list[PromptRegion]:
    """Return the sections of `text`: equal columns and rows, or the box of a `MASK` or `AREA`.

    Of three or more columns, a first that ends before `first_object_offset` is their background.
    """
    keywords = list(patterns.REGION_KEYWORD.finditer(text))
    cells: list[tuple[int, int] | None] = [(0, 0)]
    dividers = [keyword for keyword in keywords if keyword[0] in ("ADDCOL", "ADDROW")]
    leading = [
        keyword
        for keyword in dividers[:1]
        if len(dividers) > 1 and keyword[0] == "ADDCOL" and keyword.end() <= first_object_offset
    ]
    for keyword in keywords:
        row, column = cells[-1] or (0, 0)
        if keyword[0] in ("ADDCOMM", "ADDBASE") or keyword in leading:
            cells = [*[None] * len(cells), (0, 0)]
        else:
            steps = {"ADDCOL": (row, column + 1), "ADDROW": (row + 1, 0)}
            cells.append(steps.get(keyword[0], (row, column)))
    columns = {cell[0]: cell[1] + 1 for cell in cells if cell}
    calls = list(patterns.REGION_CALL.finditer(text))
    size = next((_parse_floats(call[2]) for call in calls if call[1] == "MASK_SIZE"), [])
    masks = [
        (call.start(), _parse_mask(call[2], size)) for call in calls if call[1] in ("MASK", "AREA")
    ]
    regions = []
    bounds = pairwise([0, *(keyword.end() for keyword in keywords), len(text)])
    for (start, end), cell in zip(bounds, cells, strict=True):
        area = next((box for offset, box in masks if start <= offset < end), None)
        if cell and not area and sum(columns.values()) > 1:
            (y, x), column_count, row_count = cell, columns[cell[0]], len(columns)
            area = x / column_count, y / row_count, (x + 1) / column_count, (y + 1) / row_count
        regions.append(PromptRegion(start, end, area))
    return regions


def _parse_mask(arguments: str, size: list[float]) -> Box | None:
    """Parse `x0 x1, y0 y1`, in 0-1 or in pixels. An omitted axis spans the canvas."""
    axes = [_parse_floats(axis)[:2] or [0, 1] for axis in [*arguments.split(","), ""][:2]]
    if any(len(axis) != 2 for axis in axes):
        return None
    sides = size if len(size) == 2 and all(size) else MASK_SIZE
    (x0, x1), (y0, y1) = (
        [edge / side for edge in axis] if max(axis) > 1 else axis
        for axis, side in zip(axes, sides, strict=True)
    )
    box = clip_box((x0, y0, x1, y1))
    return box if box[0] < box[2] and box[1] < box[3] else None


def _parse_floats(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"\d*\.\d+|\d+", text)]
