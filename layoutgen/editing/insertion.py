"""Place new objects, copies and relocated objects among those that stay."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from layoutgen.editing.state import EditableObject, EditState, Items
from layoutgen.editing.transforms import compute_bottom_center, compute_bounds, transform_objects
from layoutgen.errors import LayoutError
from layoutgen.geometry import Array, Box, compute_areas, compute_intersection_area
from layoutgen.limits import MAX_BOXES
from layoutgen.placement.constraints import build_constraints
from layoutgen.placement.instances import Instances
from layoutgen.placement.solver import Solver
from layoutgen.scene import Relation, Relationship, Role, Scene, SceneObject

BOX_LIMIT_MESSAGE = f"a layout holds at most {MAX_BOXES} boxes, and this one has no room"
COPY_SCALES = (1.0, 0.85, 0.7, 0.58, 0.48, 0.4, 0.3)  # tried in order, until the copies fit
MAX_COPY_OVERLAP = 0.3  # the fraction of another box that a copy may cover
GROUND_OFFSETS = (0.0, 0.04, -0.04, 0.08)
MIN_GROUND_Y = 0.6  # an unsupported object that ends above this is airborne
GRID_SIZE, DISTANCE_COST, OVERLAP_COST = 41, 0.1, 0.2
# For each relation, the axis and the direction from the anchor to the subject.
DIRECTIONS = {
    Relation.LEFT: (0, -1),
    Relation.RIGHT: (0, 1),
    Relation.ABOVE: (1, -1),
    Relation.BELOW: (1, 1),
}


def place_new_objects(
    state: EditState,
    things: Sequence[SceneObject],
    links: Sequence[Relationship],
    existing: Mapping[int, Items],
) -> list[list[EditableObject]]:
    """Plan and add the instances of `things` that `existing` lacks. Return them by thing."""
    groups = [existing.get(index, ()) for index in range(len(things))]
    others = [item for item in state.items if not any(item in group for group in groups)]
    pinned = [
        replace(_assign_role(state, thing), boxes=tuple(item.box for item in group))
        for thing, group in zip(things, groups, strict=True)
    ]
    pinned += [replace(state.to_scene_object(item), boxes=(item.box,)) for item in others]
    if sum(1 if thing.is_crowd else thing.count or 2 for thing in pinned) > MAX_BOXES:
        raise LayoutError(BOX_LIMIT_MESSAGE)
    scene = replace(
        state.scene,
        things=tuple(pinned),
        links=tuple(links),
        groups=(),
        panel_count=0,
        unread=(),
        background=state.background,
        empty_regions=tuple(state.empty_regions),
    )
    keys = state.pipe.planner.list_keys(scene, state.seed)
    planned = state.pipe.planner.plan_scene(scene, *state.layout.size, state.seed)
    added: list[list[EditableObject]] = [[] for _ in things]
    for item in planned:
        if item.box not in pinned[keys[item.key]].boxes:
            added[keys[item.key]].append(EditableObject(replace(item, key="")))
    labels = [items[0].object.label for items in added if items]
    state.unmet += [claim for claim in planned.unmet if any(label in claim for label in labels)]
    state.items += [item for items in added for item in items]
    for link in links:
        subjects, objects = ([*groups[n], *added[n]] for n in (link.subject, link.object))
        if link.subject != link.object:
            state.attach(subjects, link.relation, objects)
    return added


def _assign_role(state: EditState, thing: SceneObject) -> SceneObject:
    """Give every text in a design a role. Outside a design, only speech has one."""
    if not state.scene.is_design:
        return thing if thing.role == Role.SPEECH else replace(thing, role=None)
    return replace(thing, role=thing.role or (Role.BODY if thing.text else None))


def add_copies(state: EditState, items: Items, copy_count: int) -> list[EditableObject]:
    """Add copies of `items` at the same size, on the same ground or parent.

    If they do not fit, the originals and the copies shrink by the same factor.
    """
    if len(state.items) + copy_count > MAX_BOXES:
        raise LayoutError(BOX_LIMIT_MESSAGE)
    originals, objects = list(state.items), [item.object for item in state.items]
    for scale in COPY_SCALES:
        state.items, copies, max_overlap = list(originals), [], 0.0
        for item, original in zip(originals, objects, strict=True):
            item.object = original
        for item in items if scale < 1 else ():
            transform_objects(state, [item], scale)
        for index in range(copy_count):
            prototype = items[index % len(items)]
            box, overlap = _find_free_box(state, prototype)
            copy = EditableObject(replace(prototype.object, key=""), prototype.source)
            copy.set_box(box.tolist())
            if prototype in state.attachments:
                state.attachments[copy] = state.attachments[prototype]
            state.items.append(copy)
            copies.append(copy)
            max_overlap = max(max_overlap, overlap)
        if max_overlap <= MAX_COPY_OVERLAP:
            break
    return copies


def _find_free_box(state: EditState, prototype: EditableObject) -> tuple[Array, float]:
    """Return the translation of `prototype` that overlaps least, and the most that it covers."""
    box, parent = np.array(prototype.box), state.get_parent(prototype)
    left, right = (min(parent.box[0], box[0]), max(parent.box[2], box[2])) if parent else (0, 1)
    y_offsets = np.array(GROUND_OFFSETS) * (0.5 if parent else 1)
    if not parent and box[3] < MIN_GROUND_Y:
        y_offsets = np.append(np.linspace(-box[1], MIN_GROUND_Y - box[3], 9), 0)
    x, y = np.meshgrid(
        np.linspace(left - box[0], right - box[2], GRID_SIZE), y_offsets.clip(-box[1], 1 - box[3])
    )
    offsets = np.stack([x.ravel(), y.ravel()], 1)
    candidates = (box + np.tile(offsets, 2))[:, None]
    obstacles = np.array(
        [
            item.box
            for item in state.items
            if item is prototype or (item is not parent and item.object.role != Role.BACKDROP)
        ]
        + state.empty_regions
    )
    intersections = compute_intersection_area(candidates, obstacles)
    overlaps = intersections / np.minimum(compute_areas(candidates), compute_areas(obstacles))
    occlusions = (intersections / compute_areas(obstacles)).max(1)
    costs = OVERLAP_COST * overlaps.sum(1) + occlusions + DISTANCE_COST * np.abs(offsets) @ (1, 5)
    best = costs.argmin()
    return candidates[best, 0], float(occlusions[best])


def relocate_objects(state: EditState, scene: Scene, groups: Sequence[Items]) -> None:
    """Move `groups[0]`, at its size, to where the planner puts `scene.things[0]`."""
    items = groups[0]
    for item in (item for group in groups for item in group):
        if item in items or state.get_parent(item) in items:
            state.attachments.pop(item, None)
    for link in scene.links:
        _shift_anchor(state, link, groups)
    all_items, unmet = state.items, list(state.unmet)
    moving = [*items, *state.find_descendants(items)]
    state.items = [item for item in all_items if item not in moving]
    anchors = dict(enumerate(groups[1:], 1))
    destinations = place_new_objects(state, scene.things, scene.links, anchors)[0]
    state.items, state.unmet = all_items, unmet
    for item, destination in zip(items, destinations, strict=False):
        shift = compute_bottom_center([destination]) - compute_bottom_center([item])
        transform_objects(state, [item], shift=shift)
    _solve_constraints(state, scene, groups, items)
    for link in scene.links:
        state.attach(groups[link.subject], link.relation, groups[link.object])
        farther = Relation.BEHIND if link.subject == 0 else Relation.IN_FRONT
        state.reorder(moving, to_front=link.relation != farther)


def _shift_anchor(state: EditState, link: Relationship, groups: Sequence[Items]) -> None:
    """Shift the anchor of `link` if `groups[0]` does not fit between it and the canvas edge."""
    anchors = groups[link.subject or link.object]
    if link.relation not in DIRECTIONS or link.is_strict or state.kept.intersection(anchors):
        return
    axis, sign = DIRECTIONS[link.relation]
    sign = -sign if link.subject else sign
    low, high = compute_bounds(anchors)[:, axis]
    deficit = np.ptp(compute_bounds(groups[0])[:, axis]) - (1 - high if sign > 0 else low)
    if deficit > 0:
        transform_objects(state, anchors, shift=-sign * deficit * np.eye(2)[axis])


def clear_regions(state: EditState, regions: Sequence[Box]) -> None:
    """Move and shrink the objects that overlap `regions`."""
    state.empty_regions += regions
    movable = [item for item in state.items if item not in state.kept]
    # A child can still overlap a region after its parent has moved.
    for items in ([item for item in movable if not state.get_parent(item)], movable):
        if items:
            scene = Scene(
                "", tuple(map(state.to_scene_object, items)), empty_regions=tuple(regions)
            )
            _solve_constraints(state, scene, [[item] for item in items], items)


def _solve_constraints(
    state: EditState, scene: Scene, groups: Sequence[Items], movable: Collection[EditableObject]
) -> None:
    """Change the boxes of `movable` as little as satisfies the constraints of `scene`."""
    items = [item for group in groups for item in group]
    pinned = [index for index, item in enumerate(items) if item not in movable]
    initial_boxes = np.array([item.box for item in items])
    solver = Solver(initial_boxes, pinned, state.pipe.planner.regressor.min_size)
    constraints = build_constraints(Instances(scene, [len(group) for group in groups]))
    unmet = solver.satisfy_constraints(constraints)
    state.unmet += [constraint.description for constraint in unmet if constraint.description]
    for item, initial_box, box in zip(items, initial_boxes, solver.boxes.tolist(), strict=True):
        if not np.allclose(box, initial_box):
            shift = np.array([(box[0] + box[2]) / 2, box[3]]) - compute_bottom_center([item])
            transform_objects(state, [item], (box[2] - box[0]) / (item.box[2] - item.box[0]), shift)
            item.set_box(box)
