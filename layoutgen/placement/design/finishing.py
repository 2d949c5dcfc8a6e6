"""The last steps of typesetting: connectors, speech balloons, and guides for stray texts."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from layoutgen.geometry import Box, compute_area, compute_center, compute_union, intersect_boxes
from layoutgen.placement.design import config
from layoutgen.placement.design.hierarchy import Hierarchy
from layoutgen.scene import Role


def place_connectors(
    connectors: Sequence[int], hierarchy: Hierarchy, boxes: dict[int, Box]
) -> None:
    """Put each connector between two successive members of the first group."""
    if not connectors:
        return
    groups = ([boxes[n] for n in group.members if n in boxes] for group in hierarchy.groups)
    members = next(
        (group for group in groups if len(group) > 1), [compute_union(boxes.values())] * 2
    )
    gutters = list(pairwise(members))
    size = config.GRAPHIC_SIZES[Role.CONNECTOR] * config.MAX_UNIT / 2
    for rank, index in enumerate(connectors):
        lap, position = divmod(rank, len(gutters))
        a, b = gutters[position]
        axis = int(b[1] >= a[3])
        center = [(p + q) / 2 for p, q in zip(compute_center(a), compute_center(b), strict=True)]
        center[axis], gap = (a[axis + 2] + b[axis]) / 2, b[axis] - a[axis + 2]
        half = min(size, abs(gap) * config.CONNECTOR_FILL / 2) or size
        center[1 - axis] += 2 * half * ((lap + 1) // 2) * (-1) ** lap
        boxes[index] = center[0] - half, center[1] - half, center[0] + half, center[1] + half


def move_balloons(
    hierarchy: Hierarchy, boxes: dict[int, Box], page: Box, pinned: Collection[int]
) -> None:
    """Shift each balloon sideways towards its speaker, as far as its panel and neighbors allow."""
    things = hierarchy.things
    frames = {thing.panels: boxes[n] for n, thing in enumerate(things) if thing.role == Role.PANEL}
    for index, speaker in sorted(hierarchy.speakers.items()):
        members = list(hierarchy.iterate_subtree(index))
        if index in hierarchy.parents or not set(pinned).isdisjoint(members):
            continue
        box, bounds = boxes[index], frames.get(things[index].panels, page)
        gap = config.TIGHT_GAP * config.MAX_UNIT
        level = [
            b for n, b in boxes.items() if n not in members and b[1] < box[3] and box[1] < b[3]
        ]
        left = max([bounds[0], *(b[2] for b in level if b[2] <= box[0])]) + gap - box[0]
        right = min([bounds[2], *(b[0] for b in level if b[0] >= box[2])]) - gap - box[2]
        shift = compute_center(boxes[speaker])[0] - compute_center(box)[0]
        shift = min(max(shift, min(left, 0)), max(right, 0))
        for member in members:
            x0, y0, x1, y1 = boxes[member]
            boxes[member] = x0 + shift, y0, x1 + shift, y1


def snap_to_guides(
    hierarchy: Hierarchy,
    boxes: dict[int, Box],
    page: Box,
    pinned: Collection[int],
    obstacles: Sequence[Box],
) -> None:
    """Shift each free text that aligns with nothing to another box's nearest guide."""
    for index in sorted(boxes):
        if not hierarchy.things[index].text or index in pinned or index in hierarchy.parents:
            continue
        box = boxes[index]
        others = [b for n, b in boxes.items() if n != index and hierarchy.roles[n] != Role.BACKDROP]
        shifts = [
            (abs(shift), axis, shift)
            for axis in (0, 1)
            for other in others
            for shift in _compute_shifts(box, other, axis)
        ]
        shifts.append((abs(shift := _compute_shifts(box, page, 0)[1]), 0, shift))
        for distance, axis, shift in sorted(shifts):
            if distance < config.SNAP_TOLERANCE:
                break
            dx, dy = (0, shift) if axis else (shift, 0)
            moved = box[0] + dx, box[1] + dy, box[2] + dx, box[3] + dy
            is_on_page = compute_area(intersect_boxes(moved, page)) > compute_area(box) - 1e-9
            is_clear = not any(
                compute_area(intersect_boxes(moved, b)) for b in (*others, *obstacles)
            )
            is_near = distance < config.MAX_SNAP_DISTANCE * (page[axis + 2] - page[axis])
            if is_on_page and is_clear and is_near and not axis:
                boxes[index] = moved
                break


def _compute_shifts(box: Box, other: Box, axis: int) -> tuple[float, float, float]:
    """Return the shifts that align the low edges, the centres and the high edges."""
    low, high = other[axis] - box[axis], other[axis + 2] - box[axis + 2]
    return low, (low + high) / 2, high
