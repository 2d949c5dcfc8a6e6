"""Align, center and distribute objects, change the margins, and reflow onto another canvas."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from layoutgen.editing.matching import match_objects
from layoutgen.editing.state import EditState, Items, Pipeline
from layoutgen.editing.transforms import (
    CANVAS_MARGIN,
    SIDES,
    compute_bounds,
    find_roots,
    transform_objects,
)
from layoutgen.formats.units import round_to_multiple
from layoutgen.geometry import compute_area
from layoutgen.language.amounts import MIN_PIXEL_SIDE
from layoutgen.layout import Layout
from layoutgen.limits import validate_side
from layoutgen.prompt_syntax import patterns
from layoutgen.scene import CanvasRegion, Role, Scene

MIN_BACKDROP_AREA = 0.95
TEXT_ALIGNMENTS: dict[CanvasRegion | None, str] = {
    CanvasRegion.LEFT: "left",
    CanvasRegion.RIGHT: "right",
}


def align_objects(state: EditState, items: Items, edge: CanvasRegion | None) -> None:
    """Align `items` on their outermost `edge`. A single object aligns with all the content."""
    items = find_roots(state, items)
    if edge in SIDES:
        axis, weight = SIDES[edge][0], float(SIDES[edge][1])
    else:  # a row shares a horizontal line, and a column a vertical one
        axis = 1 - _find_main_axis(items)
        weight = 1.0 if axis and not edge else 0.5
    weights = np.array([1 - weight, weight])
    line = weights @ compute_bounds(items if items[1:] else _list_content(state) or items)[:, axis]
    if len(state.items) == 1:
        line = weights @ (CANVAS_MARGIN, 1 - CANVAS_MARGIN)
    for item in items:
        offset = line - weights @ compute_bounds([item])[:, axis]
        transform_objects(state, [item], shift=np.eye(2)[axis] * offset)
        if item.object.text and axis == 0:
            item.object = replace(item.object, align=TEXT_ALIGNMENTS.get(edge, ""))


def center_objects(state: EditState, items: Items, axes: Sequence[int], container: Items) -> None:
    """Center `items` in `container` or the canvas. In a design, the default is horizontally."""
    is_typeset = state.scene.is_design or all(item.object.text for item in items)
    axes = axes or ((0,) if is_typeset and not container else (0, 1))
    center = compute_bounds(container).mean(0) if container else np.full(2, 0.5)
    items = find_roots(state, items)
    is_column = list(axes) == [0] and _find_main_axis(items) == 1
    for group in [[item] for item in items] if is_column else [items]:
        offset = center - compute_bounds(group).mean(0)
        transform_objects(state, group, shift=offset * np.isin((0, 1), axes))
    for item in items:
        if item.object.text and 0 in axes:
            item.object = replace(item.object, align="")


def distribute_objects(state: EditState, items: Items) -> None:
    """Equalize the gaps between `items`, spreading them out if they would overlap."""
    items = find_roots(state, items)
    axis = _find_main_axis(items)
    items.sort(key=lambda item: compute_bounds([item])[:, axis].sum())
    lengths = [np.ptp(compute_bounds([item])[:, axis]) for item in items]
    start, end = compute_bounds(items)[:, axis]
    if len(items) < 3:  # there is at most one gap, so make the outer ones equal to it
        start = max(1 - sum(lengths), 0) / (len(items) + 1)
        end = 1 - start
    elif sum(lengths) > end - start:
        start, end = min(start, CANVAS_MARGIN), max(end, 1 - CANVAS_MARGIN)
    gap = (end - start - sum(lengths)) / max(len(items) - 1, 1)
    for item, length in zip(items, lengths, strict=True):
        transform_objects(state, [item], shift=np.eye(2)[axis] * (start - item.box[axis]))
        start += length + gap


def scale_content(state: EditState, scale: float) -> None:
    """Scale everything but backdrops about the canvas center, without cropping."""
    if items := [item for item in _list_content(state) if item not in state.kept]:
        scale = min(scale, 0.5 / float(np.abs(compute_bounds(items) - 0.5).max()))
        for item in items:
            item.set_box(float(0.5 + (edge - 0.5) * scale) for edge in item.box)


def reflow_layout(
    pipe: Pipeline, layout: Layout, width: float, height: float, seed: int | None
) -> Layout:
    """Plan the objects of `layout` on a new canvas. A ratio keeps the canvas area."""
    size = [round(width), round(height)]
    divisor = math.gcd(*size) if min(size) >= MIN_PIXEL_SIDE else 1
    ratio = f"{width / divisor:g}:{height / divisor:g}"
    if min(width, height) < MIN_PIXEL_SIDE:
        unit = math.sqrt(layout.width * layout.height / (width * height))
        size = [round_to_multiple(side * unit, 8) for side in (width, height)]
    canvas = validate_side(size[0], "width"), validate_side(size[1], "height")
    state = EditState(pipe, layout, seed)
    things = [
        replace(
            thing, boxes=(), count=thing.count or (None if thing.is_crowd else len(items) or None)
        )
        for thing, items in zip(state.scene.things, state.group_by_source(), strict=True)
    ]
    if not state.scene.panel_count:  # the planner adds a comic's frames and repeated characters
        things += [state.to_scene_object(item) for item in state.items if item.source is None]
    planned = pipe.planner.plan_scene(replace(state.scene, things=tuple(things)), *canvas, seed)
    current = Scene("", tuple(map(state.to_scene_object, state.items)))
    indices = {index: index for index in range(len(layout))}
    objects = list(layout)
    for index, planned_index in match_objects(pipe.vocabulary, current, indices, planned).items():
        item = planned[planned_index]
        objects[index] = replace(objects[index], box=item.box, align=item.align)
    return replace(
        layout,
        caption=_replace_canvas_syntax(layout.caption, ratio, size),
        objects=objects,
        width=size[0],
        height=size[1],
        unmet=planned.unmet,
    )


def _replace_canvas_syntax(caption: str, ratio: str, size: Sequence[int]) -> str:
    """Update any `--ar`, `Size:`, `--w` and `--h` in `caption`."""
    masked = patterns.mask_quoted_text(caption)
    edits = [(m.start(1), m.end(2), ratio) for m in patterns.ASPECT.finditer(masked)]
    edits += [
        (m.start(1), m.end(2), f"{size[0]}x{size[1]}") for m in patterns.SIZE.finditer(masked)
    ]
    edits += [
        (*m.span(2), str(size[m[1].lower().startswith("h")]))
        for m in patterns.SIDE.finditer(masked)
    ]
    return patterns.apply_edits(caption, edits)


def _list_content(state: EditState) -> Items:
    return [
        item
        for item in state.items
        if item.object.role != Role.BACKDROP and compute_area(item.box) < MIN_BACKDROP_AREA
    ]


def _find_main_axis(items: Items) -> int:
    """Return 0 if the centers of `items` spread horizontally, else 1."""
    spread = np.ptp([compute_bounds([item]).mean(0) for item in items], 0)
    return int(spread[1] >= spread[0])
