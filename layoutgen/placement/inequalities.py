"""Linear inequalities on the edges and sizes of two boxes, `a` and `b`.

Each row holds coefficients for `a`'s five measures, `b`'s five and a constant. It is satisfied
when its value is at least zero.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from layoutgen.geometry import Array, compute_areas
from layoutgen.placement import config
from layoutgen.scene import CanvasRegion

MEASURE_COUNT = 5  # x0, y0, x1, y1, and the size, which is the root of the area


class Inequality(NamedTuple):
    rows: Array
    first: int  # the instances that stand for `a` and `b`
    second: int


class SymbolicBox:
    """A box whose measures are unit vectors, so that arithmetic on them yields coefficients."""

    def __init__(self, units: Array) -> None:
        self.x0, self.y0, self.x1, self.y1, self.size = units
        self.x, self.y = (self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2
        self.w, self.h = self.x1 - self.x0, self.y1 - self.y0


def measure_boxes(boxes: Array) -> Array:
    return np.concatenate([boxes, np.sqrt(compute_areas(boxes))[..., None]], -1)


def compute_violation(inequalities: Iterable[Inequality], measures: Array) -> float:
    """Return the sum by which the rows fall below zero."""
    violation, values = 0.0, measures.tolist()
    for rows, first, second in inequalities:
        for value in rows.dot([*values[first], *values[second], 1]).tolist():
            if value < 0:
                violation -= value
    return violation


def stack_rows(*rows: Array) -> Array:
    return np.vstack(rows)


_UNITS = np.eye(2 * MEASURE_COUNT + 1)
a, b = SymbolicBox(_UNITS[:MEASURE_COUNT]), SymbolicBox(_UNITS[MEASURE_COUNT:-1])
ONE = _UNITS[-1]
MARGIN = config.MARGIN * ONE


def _build_cone(along: Array, across: Array) -> Array:
    slope = config.CONE_SLOPE
    return stack_rows(along - slope * across - MARGIN, along + slope * across - MARGIN)


@cache
def build_precedence(axis: int, overlap: float) -> Array:
    """`a` ends where `b` begins along `axis`, except for `overlap` of the shorter one."""
    gap, sides = (b.y0 - a.y1, (a.h, b.h)) if axis else (b.x0 - a.x1, (a.w, b.w))
    return stack_rows(*(gap + overlap * side for side in sides))


def build_separations(first: int, second: int, overlap: float) -> list[Inequality]:
    """Return the four ways to part two boxes."""
    return [
        Inequality(build_precedence(axis, overlap), *ends)
        for axis in (0, 1)
        for ends in ((first, second), (second, first))
    ]


LEFT_CONE, UPPER_CONE = _build_cone(b.x - a.x, b.y - a.y), _build_cone(b.y - a.y, b.x - a.x)
LEFT_OF, ABOVE = build_precedence(0, config.SIDE_OVERLAP), build_precedence(1, config.ABOVE_OVERLAP)
ADJACENT = stack_rows(a.x1 - b.x0 + config.MAX_BESIDE_GAP * ONE)
COVERS = stack_rows(  # a table over a cat
    b.y - a.y - config.UNDER_CENTER_OFFSET * (a.h + b.h),
    b.y0 - a.y0 - config.UNDER_TOP_OFFSET * a.h,
)
HIGHER = stack_rows(COVERS, build_precedence(1, config.BELOW_OVERLAP))
RESTS_ON = stack_rows(
    a.y1 - b.y0 - MARGIN / 2,
    b.y1 - a.y1,
    b.y - a.y - MARGIN,
    a.x - b.x0 - config.SURFACE_INSET * b.w,
    b.x1 - a.x - config.SURFACE_INSET * b.w,
)
PROTRUDES = stack_rows(b.y0 - a.y0 - config.MIN_PROTRUSION * a.h)
NO_WIDER = stack_rows(b.w - a.w)
STANDS_IN = stack_rows(
    a.y1 - b.y0 - config.MIN_IMMERSION * b.h, b.y1 - a.y1, a.x - b.x0, b.x1 - a.x
)
RISES_FROM = stack_rows(b.y0 - a.y - MARGIN / 2)  # one of a bunch, whose lowest reach in
WITHIN = stack_rows(a.x0 - b.x0, b.x1 - a.x1, b.y1 - a.y1, a.y0 - b.y0)
SITS_IN = stack_rows(
    WITHIN[:3], a.y - b.y0 - config.SURFACE_INSET * b.h, b.size - config.MIN_VESSEL_RATIO * a.size
)
ENCLOSED = stack_rows(WITHIN, b.size - config.MIN_SIZE_RATIO * a.size)
TOUCHES = stack_rows(a.x1 - b.x0, b.x1 - a.x0, a.y1 - b.y0, b.y1 - a.y0) - 2 * MARGIN
WEARS = stack_rows(
    b.x - a.x0,
    a.x1 - b.x,
    b.y1 - a.y0 - config.MIN_COVERAGE * b.h,
    a.y1 - b.y,
    a.size - config.MIN_WEARER_RATIO * b.size,
)
FARTHER = stack_rows(b.y1 - a.y1 - 2 * MARGIN)
SHARES_COLUMN = stack_rows(a.x1 - b.x0 + MARGIN, b.x1 - a.x0 + MARGIN)
CENTERED_OVER = stack_rows(a.x - b.x, b.x - a.x) + config.STACK_OFFSET * b.w
BIGGER = stack_rows(a.size - config.MIN_SIZE_RATIO * b.size)
TALLER = stack_rows(a.h - config.MIN_SIZE_RATIO * b.h)
OFF_CENTER = [stack_rows(sign * (a.x - b.x) - config.SIDE_OFFSET * b.w) for sign in (-1, 1)]
SPEAKS = stack_rows(a.y - b.y1, SHARES_COLUMN)
WITHIN_MARGINS = stack_rows(a.x0, a.y0, ONE - a.x1, ONE - a.y1) - config.TEXT_MARGIN * ONE

_CENTER, _EDGE = config.SIDE_CENTER * ONE, config.SIDE_EDGE * ONE
CANVAS_REGIONS = {
    CanvasRegion.LEFT: stack_rows(_CENTER - a.x, _EDGE - a.x1),
    CanvasRegion.RIGHT: stack_rows(a.x - ONE + _CENTER, a.x0 - ONE + _EDGE),
    CanvasRegion.TOP: stack_rows(_CENTER - a.y, _EDGE - a.y1),
    CanvasRegion.BOTTOM: stack_rows(a.y - ONE + _CENTER, a.y0 - ONE + _EDGE),
    CanvasRegion.FOREGROUND: stack_rows(a.y1 - config.FOREGROUND_BASE * ONE),
    CanvasRegion.BACKGROUND: stack_rows(config.BACKGROUND_BASE * ONE - a.y1),
    CanvasRegion.SKY: stack_rows(config.SKY_CENTER * ONE - a.y),
    CanvasRegion.CEILING: stack_rows(config.CEILING_TOP * ONE - a.y0),
}
PARENT_PARTS = {
    CanvasRegion.LEFT: stack_rows(b.x - a.x - config.PART_OFFSET * b.w),
    CanvasRegion.RIGHT: stack_rows(a.x - b.x - config.PART_OFFSET * b.w),
    CanvasRegion.TOP: stack_rows(b.y - a.y - config.PART_OFFSET * b.h),
    CanvasRegion.BOTTOM: stack_rows(a.y - b.y - config.PART_OFFSET * b.h, WITHIN),
    CanvasRegion.CENTER: CENTERED_OVER,
}
