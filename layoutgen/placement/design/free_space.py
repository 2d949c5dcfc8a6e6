"""Find the rectangles of a page that pins and empty areas leave free."""

from collections.abc import Iterator, Sequence

from layoutgen.geometry import Box, compute_area, intersect_boxes
from layoutgen.placement.design import config


def find_free_rectangles(page: Box, obstacles: Sequence[Box], gap: float) -> list[Box]:
    """Return the largest free rectangle, and a second disjoint one if it is of comparable area.

    Return `page` itself if the obstacles leave nothing usable.
    """
    rectangles, min_side = [page], config.MIN_FREE_SIDE * min(page[2] - page[0], page[3] - page[1])
    for obstacle in obstacles:
        parts = {part for rectangle in rectangles for part in _subtract(rectangle, obstacle, gap)}
        usable = (r for r in parts if min(r[2] - r[0], r[3] - r[1]) > min_side)
        rectangles = sorted(usable, key=lambda r: (-compute_area(r), r))[: config.MAX_RECTANGLES]
    if not rectangles:
        return [page]
    largest = rectangles[0]
    others = [
        other
        for other in rectangles[1:]
        if compute_area(other) > config.MIN_SECOND_AREA * compute_area(largest)
        and not compute_area(intersect_boxes(other, largest))
    ]
    return [largest, *others[:1]]


def _subtract(rectangle: Box, obstacle: Box, gap: float) -> Iterator[Box]:
    """Yield the maximal parts of `rectangle` on each side of `obstacle`."""
    x0, y0, x1, y1 = rectangle
    if not compute_area(intersect_boxes(rectangle, obstacle)):
        yield rectangle
        return
    yield x0, y0, obstacle[0] - gap, y1
    yield obstacle[2] + gap, y0, x1, y1
    yield x0, y0, x1, obstacle[1] - gap
    yield x0, obstacle[3] + gap, x1, y1
