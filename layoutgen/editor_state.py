"""Define the state of an interactive editor, and compute the state after each user action."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from layoutgen import editing
from layoutgen.errors import LayoutError
from layoutgen.geometry import Array, Box, clip_box, compute_areas, compute_iou
from layoutgen.language.phrases import describe_text_element
from layoutgen.layout import Layout, LayoutObject
from layoutgen.limits import MAX_BOXES, validate_caption
from layoutgen.pipeline import LayoutPipeline
from layoutgen.prompt_syntax.normalization import parse_canvas_size
from layoutgen.prompt_syntax.patterns import QUOTED, quote_text
from layoutgen.scene import CARRY_RELATIONS, SUPPORT_RELATIONS, Scene

SIZE_SAMPLE_COUNT = 400
MAX_AREA_RATIO = 1.6  # a phrase that changes the expected area by more causes a new placement
CONTACT_MARGIN = np.array([-0.03, -0.03, 0.03, 0.03])  # boxes this close count as touching
INHERITED_FIELDS = ("role", "align", "name", "loras", "reference", "extras")
PLACEHOLDER_TEXT = "Welcome 73914"


@dataclass(frozen=True)
class EditorState:
    layout: Layout
    pinned: Collection[str] = ()  # object keys
    seed: int | None = None  # the selected variation
    keep: bool = False  # reuse the boxes, also for a new caption
    sized: bool = False  # the canvas is a size in pixels, not only an aspect ratio
    # With `keep`, the boxes that a new caption may reuse, including those that `layout` does not.
    source_objects: Sequence[LayoutObject] = ()

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        source = Layout.from_dict({"caption": "", "objects": fields.get("source_objects", [])})
        layout = _assign_unique_keys(Layout.from_dict(fields["layout"]))
        return replace(cls(**fields), layout=layout, source_objects=source.objects)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "layout": self.layout.to_dict(),
            "pinned": list(self.pinned),
            "source_objects": [item.to_dict() for item in self.source_objects],
        }

    @property
    def pins(self) -> dict[int, Box]:
        return {i: item.box for i, item in enumerate(self.layout) if item.key in self.pinned}

    def with_layout(self, layout: Layout, new_pins: Collection[Box] = ()) -> Self:
        """Replace the layout. Pins are transferred by box, since keys change with labels."""
        layout, pinned_boxes = _assign_unique_keys(layout), {*self.pins.values(), *new_pins}
        vacated_boxes = {item.box for item in self.layout} - {item.box for item in layout}
        return replace(
            self,
            layout=layout,
            pinned=[item.key for item in layout if item.box in pinned_boxes],
            source_objects=[item for item in self.source_objects if item.box not in vacated_boxes],
        )


def set_caption(pipe: LayoutPipeline, state: EditorState, caption: str) -> EditorState:
    """Plan `caption`, reusing the boxes if `state.keep` is set or only attributes change."""
    if caption == state.layout.caption:
        return state
    state = replace(state, source_objects=_collect_source_objects(state))
    if not caption.strip():
        return replace(state, layout=Layout(caption, (), *state.layout.size), pinned=[])
    old_scene, scene = parse_scene(pipe, state.layout), pipe.parse(caption)
    old_size, size = map(parse_canvas_size, (old_scene.caption, caption))
    if is_resized := (scene.aspect, size) != (old_scene.aspect, old_size):
        state = replace(_set_canvas(state, *pipe.place(scene).size), sized=size is not None)
    if state.keep or (not is_resized and _has_same_geometry(pipe, old_scene, scene)):
        like = _build_like_layout(state, scene)
        layout = pipe.place(scene, *like.size, state.seed, like=like)
    else:
        layout = _place_with_matching_pins(pipe, state, old_scene, scene)
    layout = _inherit_metadata(pipe, state.layout, layout)
    if _get_labels(old_scene) == _get_labels(scene):
        labels = {item.label for item in layout}
        implied = [item for item in state.layout if item.implied and item.label not in labels]
        layout = replace(layout, objects=[*layout, *implied][:MAX_BOXES])
    return replace(state.with_layout(layout), source_objects=state.source_objects)


def replan_boxes(pipe: LayoutPipeline, state: EditorState) -> EditorState:
    """Place the same objects around the pins. Objects that the caption lacks keep their boxes."""
    if state.keep:
        return state
    scene = _parse_with_counts(pipe, state.layout)
    indices = _match_keys(pipe, state.layout, _place_scene(pipe, scene, state))
    pins = {key: state.pins[index] for key, index in indices.items() if index in state.pins}
    planned = _place_scene(pipe, scene, state, pins)
    boxes = {indices[item.key]: item.box for item in planned if item.key in indices}
    layout = replace(_replace_boxes(state.layout, boxes), unmet=planned.unmet)
    return replace(state, layout=layout, source_objects=())


def sample_variation(pipe: LayoutPipeline, state: EditorState, seed: int | None) -> EditorState:
    return replan_boxes(pipe, replace(state, seed=seed, keep=False))


def resize_canvas(
    pipe: LayoutPipeline, state: EditorState, width: int, height: int, sized: bool
) -> EditorState:
    resized = replace(_set_canvas(state, width, height), sized=sized)
    has_same_aspect = width * state.layout.height == height * state.layout.width
    return resized if has_same_aspect else replan_boxes(pipe, resized)


def move_object(pipe: LayoutPipeline, state: EditorState, index: int, box: Box) -> EditorState:
    """Pin object `index` at `box`, move its unpinned descendants along, and replan the rest."""
    layout = _replace_boxes(state.layout, {index: box})
    boxes, moved_indices = {index: layout[index].box}, [index]
    parents = _find_parents(pipe, state.layout)
    for moved_index in moved_indices:  # breadth first: the loop appends to the list
        for child, (parent, is_carried) in parents.items():
            if parent == moved_index and child not in boxes and child not in state.pins:
                old_boxes = state.layout[child].box, state.layout[parent].box
                is_scaled = is_carried or bool(layout[child].text)
                boxes[child] = _transform_child_box(*old_boxes, boxes[parent], is_scaled)
                moved_indices.append(child)
    moved = state.with_layout(_replace_boxes(layout, boxes), [boxes[index]])
    fixed = moved.with_layout(moved.layout, boxes.values())  # the descendants, for this call only
    return replace(replan_boxes(pipe, fixed), pinned=moved.pinned)


def adopt_edit(pipe: LayoutPipeline, state: EditorState, edited: Layout) -> EditorState:
    """Take the `edited` layout, and pin each box that changed, unless it only follows a parent."""
    if edited.size != state.layout.size:  # a reflow plans every box
        return state.with_layout(edited)
    old_labels = {item.box: item.label for item in state.layout}
    placed_indices = {
        index
        for index, item in enumerate(edited)
        if item.box not in old_labels
        or (old_labels[item.box] != item.label and item.label in old_labels.values())  # swapped
    }
    pinned_labels = {state.layout[index].label for index in state.pins}
    followers = {
        child
        for child, (parent, _) in _find_parents(pipe, edited).items()
        if parent in placed_indices and edited[child].label not in pinned_labels
    }
    return state.with_layout(edited, [edited[index].box for index in placed_indices - followers])


def add_objects(pipe: LayoutPipeline, state: EditorState, phrase: str) -> EditorState:
    return state.with_layout(editing.add_objects(pipe, state.layout, phrase, state.seed)[0])


def rename_object(pipe: LayoutPipeline, state: EditorState, index: int, phrase: str) -> EditorState:
    """Set the phrase of object `index`. A text element's characters may be in any language."""
    if not state.layout[index].text:
        return state.with_layout(editing.rename(pipe, state.layout, index, phrase))
    # The parser accepts only English, so it reads a placeholder instead of the characters.
    phrase, placeholder = validate_caption(phrase).strip(), quote_text(PLACEHOLDER_TEXT)
    quotation = QUOTED.search(phrase)
    text = quotation[0][1:-1] if quotation else phrase
    if not quotation or quotation[0] == phrase:
        template = describe_text_element(placeholder)
    else:
        template = phrase.replace(quotation[0], placeholder, 1)
    layout = editing.rename(pipe, state.layout, index, template)

    def restore_text(value: str) -> str:
        return value.replace(placeholder, quote_text(text)).replace(PLACEHOLDER_TEXT, text)

    objects = [replace(o, phrase=restore_text(o.phrase), text=restore_text(o.text)) for o in layout]
    return state.with_layout(replace(layout, caption=restore_text(layout.caption), objects=objects))


def remove_object(pipe: LayoutPipeline, state: EditorState, index: int) -> EditorState:
    """Remove object `index`, and the objects that it wears or holds."""
    parents = _find_parents(pipe, state.layout)
    carried = [child for child, parent in parents.items() if parent == (index, True)]
    return state.with_layout(editing.remove(pipe, state.layout, [index, *carried]))


def sample_object_boxes(pipe: LayoutPipeline, layout: Layout, index: int, count: int) -> Array:
    """Sample `count` boxes for object `index` given the others, or none if it is not planned."""
    scene = _parse_with_counts(pipe, layout)
    indices = _match_keys(pipe, layout, pipe.place(scene, *layout.size))
    boxes = {key: layout[other_index].box for key, other_index in indices.items()}
    for key in (key for key, other_index in indices.items() if other_index == index):
        return pipe.planner.sample_boxes(scene, key, layout.width / layout.height, boxes, count)
    return np.empty((0, 4))


def parse_scene(pipe: LayoutPipeline, layout: Layout) -> Scene:
    """Parse the caption, or return an empty scene if the parser rejects it."""
    try:
        return pipe.parse(layout.caption)
    except LayoutError:
        return Scene(layout.caption)


def _group_objects(pipe: LayoutPipeline, scene: Scene, layout: Layout) -> list[list[int]]:
    """Return the indices into `layout` of the instances of each item of `scene.things`."""
    groups: list[list[int]] = [[] for _ in scene.things]
    slots = {
        (group_index, instance): group_index
        for group_index, item in enumerate(scene.things)
        for instance in range(1 if item.is_crowd else min(item.count or 1, len(layout)))
    }
    matches = editing.match_objects(pipe.vocabulary, scene, slots, layout)
    for slot, index in matches.items():
        groups[slots[slot]].append(index)
    # A plural without a count also takes the unmatched objects that have its label.
    plurals = {
        layout[group[0]].label: group
        for item, group in zip(scene.things, groups, strict=True)
        if group and item.count is None and not item.is_crowd
    }
    for index in set(range(len(layout))) - set(matches.values()):
        plurals.get(layout[index].label, []).append(index)
    return groups


def _find_parents(pipe: LayoutPipeline, layout: Layout) -> dict[int, tuple[int, bool]]:
    """Map each child's index to `(parent_index, is_carried)`, if the two boxes touch."""
    scene, parents = parse_scene(pipe, layout), {}
    groups = _group_objects(pipe, scene, layout)
    for link in scene.links:
        is_carried = link.relation in CARRY_RELATIONS
        if link.subject == link.object or not (is_carried or link.relation in SUPPORT_RELATIONS):
            continue
        subjects, objects = groups[link.subject], groups[link.object]
        candidates, children = (subjects, objects) if is_carried else (objects, subjects)
        for child in children if candidates else ():
            boxes = [layout[index].box for index in candidates]
            overlaps = compute_iou(layout[child].box + CONTACT_MARGIN, boxes)
            if overlaps.max() > 0:
                parents[child] = candidates[overlaps.argmax()], is_carried
    return parents


def _transform_child_box(box: Box, old_parent: Box, new_parent: Box, is_scaled: bool) -> Box:
    """Keep the bottom centre of `box` fixed relative to its parent, within the canvas."""
    child, old, new = np.reshape([box, old_parent, new_parent], (3, 2, 2))
    scale = np.ptp(new, axis=0) / np.ptp(old, axis=0)
    size = np.minimum(np.ptp(child, axis=0) * (scale.min() if is_scaled else 1), 1)
    anchor = new[0] + (np.array([child[:, 0].mean(), child[1, 1]]) - old[0]) * scale
    origin = np.clip(anchor - size * (0.5, 1), 0, 1 - size)
    return clip_box(np.round([*origin, *(origin + size)], 6))


def _parse_with_counts(pipe: LayoutPipeline, layout: Layout) -> Scene:
    """Parse the caption, and fix each unspecified count to the count in `layout`."""
    scene = parse_scene(pipe, layout)
    objects = [
        replace(item, count=item.count or sum(layout[index].count for index in group) or None)
        for item, group in zip(scene.things, _group_objects(pipe, scene, layout), strict=True)
    ]
    return replace(scene, things=tuple(objects))


def _place_scene(
    pipe: LayoutPipeline, scene: Scene, state: EditorState, pins: Mapping[str, Box] | None = None
) -> Layout:
    return pipe.place(scene, *state.layout.size, state.seed, pins)


def _place_with_matching_pins(
    pipe: LayoutPipeline, state: EditorState, old_scene: Scene, scene: Scene
) -> Layout:
    """Place `scene`. A pin transfers to the same label, or to the only label that changed."""
    layout = _place_scene(pipe, scene, state)
    indices = _match_keys(pipe, state.layout, layout)
    old_labels, labels = _get_labels(old_scene), _get_labels(scene)
    is_substitution = (
        len(old_labels) == len(labels)
        and sum(old != new for old, new in zip(old_labels, labels, strict=True)) == 1
    )
    pins = {
        item.key: state.pins[index]
        for item in layout
        if (index := indices.get(item.key, -1)) in state.pins
        and (is_substitution or item.label == state.layout[index].label)
    }
    return _place_scene(pipe, scene, state, pins) if pins else layout


def _match_keys(pipe: LayoutPipeline, layout: Layout, planned: Layout) -> dict[str, int]:
    """Map each key in `planned` to the index of its counterpart in `layout`."""
    indices = {(item.key, item.phrase): index for index, item in enumerate(layout)}
    if indices.keys() == {(item.key, item.phrase) for item in planned}:  # keeps instance order
        return {key: index for (key, _), index in indices.items()}
    matches = editing.match_counterparts(pipe, layout.objects, planned.objects)
    return {planned[new].key: old for new, old in matches.items()}


def _collect_source_objects(state: EditorState) -> list[LayoutObject]:
    objects = {item.box: item for item in (*state.layout, *state.source_objects) if state.keep}
    return list(objects.values())[:MAX_BOXES]


def _build_like_layout(state: EditorState, scene: Scene) -> Layout:
    """Combine the source objects with the current objects whose labels `scene` still has."""
    labels = _get_labels(scene)
    current = [item for item in state.layout if item.label in labels or not state.keep]
    boxes = {item.box for item in current}
    unused = [item for item in state.source_objects if item.box not in boxes]
    return replace(state.layout, objects=[*current, *unused][:MAX_BOXES])


def _inherit_metadata(pipe: LayoutPipeline, old: Layout, new: Layout) -> Layout:
    """Copy to `new` the fields of `old` that planning does not set."""

    def is_deleted(value: object) -> bool:
        text = str(value).lower()
        return text in old.caption.lower() and text not in new.caption.lower()

    def inherit_fields(item: LayoutObject) -> LayoutObject:
        index = box_indices.get(item.box, key_indices.get(item.key))
        source = item if index is None else old[index]
        if source.name and source.name.lower() in item.phrase.lower().split():
            item = replace(item, label=source.label, phrase=source.phrase)
        if source.label != item.label:
            return item
        fields = {name: getattr(item, name) or getattr(source, name) for name in INHERITED_FIELDS}
        fields["name"] = item.name if is_deleted(source.name) else fields["name"]
        return replace(item, **fields)

    box_indices = {item.box: index for index, item in enumerate(old)}
    key_indices = _match_keys(pipe, old, new)
    style = {name: value for name, value in old.style.items() if not is_deleted(value)}
    objects, style = list(map(inherit_fields, new)), {**style, **new.style}
    return replace(new, objects=objects, style=style, extras=old.extras)


def _get_labels(scene: Scene) -> list[str]:
    return [item.label for item in scene.things]


def _get_structure(scene: Scene) -> object:
    """Return the parts of `scene` that constrain placement, without the attributes."""
    objects = [(item.label, item.count, item.regions, item.row_count) for item in scene.things]
    links = [(link.subject, link.predicate, link.object) for link in scene.links]
    return objects, links, scene.empty_regions


def _has_same_geometry(pipe: LayoutPipeline, old: Scene, new: Scene) -> bool:
    """Return whether the boxes still apply: true for "a red fox", false for "a tiny fox"."""

    def estimate_area(scene: Scene, key: str) -> float:
        boxes = pipe.planner.sample_boxes(scene, key, 1, {}, SIZE_SAMPLE_COUNT)
        return float(np.median(compute_areas(boxes)))

    if _get_structure(old) != _get_structure(new):
        return False
    old_keys, new_keys = (
        {index: key for key, index in pipe.planner.list_keys(scene, None).items()}
        for scene in (old, new)
    )
    ratios = (
        estimate_area(new, new_keys[index]) / estimate_area(old, old_keys[index])
        for index in old_keys.keys() & new_keys
        if old.things[index].phrase != new.things[index].phrase or old.shot != new.shot
    )
    return all(1 / MAX_AREA_RATIO < ratio < MAX_AREA_RATIO for ratio in ratios)


def _set_canvas(state: EditorState, width: int, height: int) -> EditorState:
    """Set the size. Fixed boxes keep their aspect ratios and their relative positions."""
    layout = replace(state.layout, width=width, height=height)
    fixed = [*(o for o in layout if state.keep or o.key in state.pinned), *state.source_objects]
    aspect_change = width * state.layout.height / (height * state.layout.width)
    if not fixed or aspect_change == 1:
        return replace(state, layout=layout)
    corners = np.reshape([item.box for item in fixed], (-1, 2))
    center, extent = (corners.min(0) + corners.max(0)) / 2, np.ptp(corners, axis=0)
    scale = np.array([1 / math.sqrt(aspect_change), math.sqrt(aspect_change)])
    scale /= max(1, *(extent * scale))
    new_center = center.clip(extent * scale / 2, 1 - extent * scale / 2)

    def transform_object(item: LayoutObject) -> LayoutObject:
        box = (np.reshape(item.box, (2, 2)) - center) * scale + new_center
        return replace(item, box=clip_box(box.ravel().round(6))) if item in fixed else item

    objects, sources = (list(map(transform_object, x)) for x in (layout, state.source_objects))
    return replace(state, layout=replace(layout, objects=objects), source_objects=sources)


def _replace_boxes(layout: Layout, boxes: Mapping[int, Box]) -> Layout:
    objects = [replace(item, box=boxes.get(index, item.box)) for index, item in enumerate(layout)]
    return replace(layout, objects=objects)


def _assign_unique_keys(layout: Layout) -> Layout:
    """Give every object its own key, since a file may omit or repeat keys."""
    keys = [item.key for item in layout]
    objects = [o if keys.index(o.key) == i else replace(o, key="") for i, o in enumerate(layout)]
    return replace(layout, objects=objects).with_keys()
