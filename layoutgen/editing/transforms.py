"""Move and resize objects, together with their descendants."""

from collections.abc import Sequence

import numpy as np

from layoutgen.editing.state import EditableObject, EditState, Items
from layoutgen.geometry import Array, compute_union, mirror_box
from layoutgen.scene import CARRY_RELATIONS, CanvasRegion

CANVAS_MARGIN = 0.03
MIN_UNSCALED_CHILD_SCALE = 0.6  # a parent that shrinks more also shrinks what it supports
EDGE_SHRINK_SCALE = 0.85
MAX_SIDE_EXTENT = 0.66  # the center of a larger box cannot reach a side of the canvas
MIN_VISIBLE_FRACTION = 0.15  # of an object's area, for it to survive a zoom on another
MAX_CENTER_OFFSET, MIN_ZOOM = 0.47, 1.08
# Each region's axis, and 0 for its start or 1 for its end.
SIDES = {
    CanvasRegion.LEFT: (0, 0),
    CanvasRegion.RIGHT: (0, 1),
    CanvasRegion.TOP: (1, 0),
    CanvasRegion.SKY: (1, 0),
    CanvasRegion.CEILING: (1, 0),
    CanvasRegion.BOTTOM: (1, 1),
}


def compute_bounds(items: Items) -> Array:
    """Return the union of the boxes as `[[x0, y0], [x1, y1]]`."""
    return np.reshape(compute_union(item.box for item in items), (2, 2))


def compute_bottom_center(items: Items) -> Array:
    bounds = compute_bounds(items)
    return np.array([bounds[:, 0].mean(), bounds[1, 1]])


def find_roots(state: EditState, items: Items) -> list[EditableObject]:
    """Return the `items` that are not descendants of another of them."""
    descendants = {child for item in items for child in state.find_descendants([item])}
    return [item for item in items if item not in descendants] or list(items[:1])


def transform_objects(
    state: EditState, items: Items, scale: Array | float = 1.0, shift: Array | float = 0.0
) -> None:
    """Scale `items` about their bottom center and shift them, as far as the canvas allows.

    Carried children are scaled too. Supported children keep their size and their contact point.
    """
    group = [*items, *state.find_descendants(items)]
    boxes = np.array([item.box for item in group]).reshape(-1, 2, 2)
    scales = np.broadcast_to(scale, 2)
    limits = np.minimum(1 / (np.ptp(boxes[: len(items)], (0, 1)) * scales), 1)
    scales = scales * (limits.min() if scales[0] == scales[1] else limits)
    origin = compute_bottom_center(items)
    if all(item.object.text for item in items):
        origin = compute_bounds(items).mean(0)
    moved = origin + (boxes - origin) * scales
    is_scaled = [True] * len(items)
    for index, item in enumerate(group[len(items) :], len(items)):
        parent, relation = state.attachments[item]
        parent_index = group.index(parent)
        is_supported = relation not in CARRY_RELATIONS and not item.object.text
        keeps_size = is_supported and scales.min() > MIN_UNSCALED_CHILD_SCALE
        is_scaled.append(is_scaled[parent_index] and not keeps_size)
        if not is_scaled[parent_index]:
            moved[index] = boxes[index] + moved[parent_index] - boxes[parent_index]
        elif keeps_size:
            moved[index] = boxes[index] + (compute_bottom_center([item]) - origin) * (scales - 1)
    low, high = moved.min((0, 1)), moved.max((0, 1))
    moved = low + (moved - low) / np.maximum(high - low, 1)
    moved += np.clip(shift, -low, np.maximum(1 - moved.max((0, 1)), -low))
    for item, box in zip(group, moved.reshape(-1, 4).tolist(), strict=True):
        item.set_box(box)


def shift_objects(state: EditState, items: Items, offset: Array) -> None:
    """Shift `items` by `offset`. If they already touch that edge, shrink them so that they move."""
    if not offset.any():
        return
    low, high = compute_bounds([*items, *state.find_descendants(items)])
    if np.where(offset < 0, low, 1 - high)[offset != 0].min() < CANVAS_MARGIN:
        transform_objects(state, items, EDGE_SHRINK_SCALE)
    transform_objects(state, items, shift=offset)


def move_to_regions(state: EditState, items: Items, regions: Sequence[CanvasRegion]) -> None:
    """Move `items` to `regions`. Along an axis that no region constrains, they do not move."""
    group = [*items, *state.find_descendants(items)]
    sides = dict(SIDES[region] for region in regions if region in SIDES)
    extent = max((np.ptp(compute_bounds(group), 0)[axis] for axis in sides), default=0)
    if extent > MAX_SIDE_EXTENT:
        transform_objects(state, group, MAX_SIDE_EXTENT / extent)
    shift = np.zeros(2)
    for axis, (low, high) in enumerate(compute_bounds(group).T):
        if CanvasRegion.CORNER in regions:
            sides.setdefault(axis, int(low + high > 1))
        if axis in sides:
            shift[axis] = (
                max(1 - CANVAS_MARGIN - high, 0) if sides[axis] else min(CANVAS_MARGIN - low, 0)
            )
        elif CanvasRegion.CENTER in regions:
            shift[axis] = (1 - low - high) / 2
    transform_objects(state, items, shift=shift)


def swap_objects(state: EditState, first: Items, second: Items) -> None:
    """Exchange the bottom centers, or the centers if one is above the other. Sizes are kept."""
    shift = compute_bottom_center(second) - compute_bottom_center(first)
    if abs(shift[1]) > abs(shift[0]):
        shift = compute_bounds(second).mean(0) - compute_bounds(first).mean(0)
    for item in (*first, *second):
        state.attachments.pop(item, None)
    transform_objects(state, first, shift=shift)
    transform_objects(state, second, shift=-shift)


def zoom_canvas(state: EditState, scale: float, focus: Items = ()) -> None:
    """Scale every box. Only a zoom with a `focus` can crop another object away."""
    if not state.items:
        return
    boxes = np.array([item.box for item in state.items]).reshape(-1, 2, 2)
    center = compute_bounds(focus or state.items).mean(0)
    destination = np.full(2, 0.5) if scale > 1 else (center + 0.5) / 2
    if not focus:
        max_offset = np.abs(boxes.mean(1) - center).max() + 1e-6
        scale = min(scale, max(MAX_CENTER_OFFSET / max_offset, MIN_ZOOM))
    moved = destination + (boxes - center) * scale
    fractions = (np.ptp(moved.clip(0, 1), 1) / np.ptp(moved, 1)).prod(1)
    for item, box in zip(state.items, moved.reshape(-1, 4).tolist(), strict=True):
        item.set_box(box)
    state.items = [
        item
        for item, fraction in zip(state.items, fractions, strict=True)
        if not focus or fraction > MIN_VISIBLE_FRACTION or item in (*focus, *state.kept)
    ]


def mirror_canvas(state: EditState) -> None:
    state.is_mirrored = not state.is_mirrored
    for item in state.items:
        item.set_box(mirror_box(item.box))
