"""Lay out many copies of one object exactly, each with whatever it holds, wears or supports."""

import math
from collections.abc import Collection
from random import Random
from typing import NamedTuple

import numpy as np

from layoutgen.geometry import Array, compute_areas
from layoutgen.placement import config
from layoutgen.placement.instances import PAIRWISE_RELATIONS, Instances
from layoutgen.scene import CanvasRegion, Relation, ShotType

# By arrangement: the count from which instances are tiled, and the group's minimum sides.
MIN_COUNTS = {
    None: config.MIN_TILED_COUNT,
    Relation.BESIDE: config.MIN_TILED_COUNT,
    Relation.ON: config.MIN_STACK_COUNT,
    Relation.RECEDING: 2,
}
MIN_SIDES = {
    None: (0, 0),
    Relation.BESIDE: config.MIN_ROW_SIDES,
    Relation.ON: config.MIN_STACK_SIDES,
}
LEVEL_SHOTS = (ShotType.FULL, ShotType.WIDE)


class TileGroup(NamedTuple):
    """What repeats: in "four trays with three cups on each", a tray with three cups."""

    object_indices: list[int]  # the first stands for the group in the rest of the scene
    copy_count: int
    arrangement: Relation | None
    row_count: int | None
    has_perspective: bool


def find_tile_groups(instances: Instances, pinned: Collection[int]) -> list[TileGroup]:
    """Find the objects with many instances, none of which has a position of its own."""
    counts, things = [len(members) for members in instances.ranges], instances.scene.things
    if max(counts) < 2:
        return []
    fixed = {instances.object_indices[index] for index in pinned}
    components = {index: frozenset([index]) for index in range(len(counts))}
    arrangements: dict[int, Relation | None] = {}
    for link in instances.links:
        fewer, more = sorted((counts[link.subject], counts[link.object]))
        if link.subject == link.object:
            if link.relation in MIN_COUNTS and arrangements.get(link.subject) != Relation.RECEDING:
                arrangements[link.subject] = link.relation
        elif link.relation in (Relation.BETWEEN, Relation.AROUND):
            fixed.add(link.object if link.relation == Relation.BETWEEN else link.subject)
        elif fewer > 1 and link.relation in PAIRWISE_RELATIONS and (link.relation or more == fewer):
            merged = components[link.subject] | components[link.object]
            components |= dict.fromkeys(merged, merged)
    groups = []
    for component in dict.fromkeys(components.values()):
        members = sorted(component, key=lambda index: (counts[index], index))
        leader, copy_count = things[members[0]], counts[members[0]]
        row_count = leader.row_count if copy_count > 1 else None
        arrangement = None if row_count else arrangements.get(members[0])
        is_many = row_count or counts[members[-1]] >= MIN_COUNTS.get(arrangement, math.inf)
        if (
            is_many
            and fixed.isdisjoint(members)
            and not any(counts[n] % copy_count for n in members)
        ):
            is_on_ground = (
                max(leader.log_size, default=0) > 0 and CanvasRegion.SKY not in leader.regions
            )
            has_perspective = is_on_ground and instances.scene.shot in LEVEL_SHOTS
            groups.append(TileGroup(members, copy_count, arrangement, row_count, has_perspective))
    return groups


def tile_group(outer: Array, group: TileGroup, boxes: Array, min_size: float, rng: Random) -> Array:
    """Return `(copies, boxes, 4)`: copies of `boxes` that fill `outer`, grown if they are tiny."""
    corner = boxes[:, :2].min(0)
    boxes, shape = boxes - np.tile(corner, 2), boxes[:, 2:].max(0) - corner
    min_scale = min_size / math.sqrt(compute_areas(boxes).min())
    if group.arrangement == Relation.RECEDING:
        centers, scales = _arrange_receding(group.copy_count, shape, rng)
    else:
        centers, scales = _arrange_grid(outer, group, shape, min_scale, rng)
    corners = centers - scales[:, None] * shape / 2
    return np.tile(corners, 2)[:, None] + scales[:, None, None] * boxes


def _arrange_grid(
    outer: Array, group: TileGroup, shape: Array, min_scale: float, rng: Random
) -> tuple[Array, Array]:
    count = group.copy_count
    sides = np.maximum(outer[2:] - outer[:2], MIN_SIDES[group.arrangement])
    row_counts = {None: [*range(1, count + 1)], Relation.BESIDE: [1], Relation.ON: [count]}[
        group.arrangement
    ]
    row_counts = [min(group.row_count, count)] if group.row_count else row_counts
    grids = [np.array([math.ceil(count / row_count), row_count]) for row_count in row_counts]
    for _ in range(config.MAX_GROWTH_STEPS):
        grid = max(grids, key=lambda cells: (sides / cells / shape).min())
        scale = config.CELL_FILL * (sides / grid / shape).min()
        if scale >= min_scale:
            break
        sides = np.minimum(config.TILE_GROWTH * sides, 1)
    is_stack = group.arrangement == Relation.ON
    pitch = config.CELL_FILL * scale * shape if is_stack else sides / grid  # stacked things touch
    rows = np.array_split(np.arange(count), grid[1])[::-1]  # the fuller rows lie lower
    cells = np.array(
        [
            (column + (1 - len(row)) / 2, y + (1 - len(rows)) / 2)
            for y, row in enumerate(rows)
            for column in range(len(row))
        ]
    )
    centers = np.clip((outer[:2] + outer[2:]) / 2, sides / 2, 1 - sides / 2) + cells * pitch
    scales = np.full(count, scale)
    if group.has_perspective and len(rows) > 1 and not is_stack:
        scales *= config.FAR_ROW_SCALE ** ((cells[-1, 1] - cells[:, 1]) / (len(rows) - 1))
    if not (group.arrangement or group.row_count):
        noise = np.array([(rng.uniform(-1, 1), rng.uniform(-1, 1)) for _ in range(count)])
        centers += config.TILE_JITTER * (pitch - scale * shape) * noise
    return centers, scales


def _arrange_receding(count: int, shape: Array, rng: Random) -> tuple[Array, Array]:
    """Set the copies along a line to a vanishing point, where size is proportional to depth."""
    ratio = rng.uniform(*config.RECEDING_RATIO_RANGE)
    x0, y0, x1, y1 = config.RECEDING_AREA
    factors = ratio ** -np.linspace(0, 1, count)
    offsets = np.concatenate([[0], np.cumsum(factors[:-1] + factors[1:]) / 2])
    extent = offsets[-1] * config.RECEDING_PITCH + (1 + factors[-1]) / 2
    scale = min(
        (x1 - x0) / extent / shape[0],
        (y1 - y0) / shape[1],
        config.RECEDING_SIZE / shape.prod() ** 0.5,
    )
    scales = scale * factors
    xs = offsets * config.RECEDING_PITCH * scale * shape[0]
    xs += (1 - xs[-1] + (scales[0] - scales[-1]) * shape[0] / 2) / 2
    bases = y0 + (y1 - y0) * factors
    xs = 1 - xs if rng.getrandbits(1) else xs
    return np.stack([xs, bases - scales * shape[1] / 2], 1), scales
