"""Compose scenes: decodes or tiles the boxes, predicts their pairs, and solves for both."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from layoutgen.geometry import Array
from layoutgen.placement import config
from layoutgen.placement.constraints import build_constraints, build_preferences
from layoutgen.placement.decoding import (
    Proposal,
    choose_decoding,
    decode_boxes,
    enforce_min_size,
    predict_pairs,
    sample_instance,
)
from layoutgen.placement.groups import TileGroup, find_tile_groups, tile_group
from layoutgen.placement.instances import Instances
from layoutgen.placement.model import Regressor
from layoutgen.placement.problem import PlacementProblem, PlacementResult
from layoutgen.placement.solver import Solver
from layoutgen.scene import Scene


def compose_scenes(
    regressor: Regressor, problems: Sequence[PlacementProblem]
) -> list[PlacementResult]:
    proposals, batches = dict[int, Proposal](), defaultdict(list)
    for position, problem in enumerate(problems):
        if not problem.instances:
            continue
        if groups := find_tile_groups(problem.instances, problem.pins):
            proposals[position] = _propose_tiled(regressor, problem, groups)
        else:
            batches[len(problem.instances), len(problem.pins), choose_decoding(problem)].append(
                position
            )
    for positions in batches.values():
        decoded = decode_boxes(regressor, [problems[position] for position in positions])
        proposals.update(zip(positions, decoded, strict=True))
    return [
        _solve(problem, proposals[position], regressor.min_size)
        if problem.instances
        else PlacementResult([])
        for position, problem in enumerate(problems)
    ]


def _solve(problem: PlacementProblem, proposal: Proposal, min_size: float) -> PlacementResult:
    instances, pairs = problem.instances, proposal.pairs
    solver = Solver(proposal.boxes, problem.pins, min_size, pairs.parents)
    unmet = solver.satisfy_constraints(build_constraints(instances))
    for preference in build_preferences(instances, pairs.supports):
        solver.add_constraint(preference)
    solver.separate_overlaps(pairs)
    descriptions = [constraint.description for constraint in unmet if constraint.description]
    return PlacementResult(
        list(map(tuple, solver.boxes.tolist())), descriptions, supports=pairs.supports
    )


def _propose_tiled(
    regressor: Regressor, problem: PlacementProblem, groups: list[TileGroup]
) -> Proposal:
    """Place each group as one box, and fill it with copies."""
    instances = problem.instances
    counts = [len(members) for members in instances.ranges]
    for group in groups:
        for index in group.object_indices:
            counts[index] = int(index == group.object_indices[0])
    crowds = {*instances.crowds, *(group.object_indices[0] for group in groups)}
    collapsed = Instances(instances.scene, counts, crowds)
    pins = {
        collapsed.ranges[instances.object_indices[index]][
            instances.get_siblings(index).index(index)
        ]: box
        for index, box in problem.pins.items()
    }
    [result] = compose_scenes(regressor, [replace(problem, instances=collapsed, pins=pins)])
    boxes = [np.array(result.boxes)[list(members)] for members in collapsed.ranges]
    min_size = min(
        config.TILE_SIZE_FACTOR * regressor.min_size,
        config.MAX_TILED_COVERAGE / len(instances) ** 0.5,
    )
    for group in groups:
        unit = _select_unit(instances, group)
        unit_boxes = _place_unit(regressor, replace(problem, instances=unit, pins={}))
        copies = tile_group(
            boxes[group.object_indices[0]][0], group, unit_boxes, min_size, problem.rng
        )
        for index in group.object_indices:
            boxes[index] = copies[:, list(unit.ranges[index])].reshape(-1, 4)
    grown = [
        problem.pins.get(index) or enforce_min_size(box, (1, 1), regressor.min_size)
        for index, box in enumerate(np.concatenate(boxes).tolist())
    ]
    return Proposal(grown, predict_pairs(regressor, problem))


def _select_unit(instances: Instances, group: TileGroup) -> Instances:
    """Return one copy of the group's objects, as a scene of its own."""
    things = tuple(
        replace(thing, regions=(), region_box=None, row_count=None, box_prior=())
        for thing in instances.scene.things
    )
    counts = [
        len(members) // group.copy_count * (index in group.object_indices)
        for index, members in enumerate(instances.ranges)
    ]
    return Instances(Scene("", things, instances.scene.links), counts)


def _place_unit(regressor: Regressor, problem: PlacementProblem) -> Array:
    if len(problem.instances) > 1:
        return np.array(compose_scenes(regressor, [problem])[0].boxes)
    # Take the mean shape, since the most likely box may be cut off by the frame.
    samples = sample_instance(regressor, problem, 0, config.SHAPE_SAMPLE_COUNT)
    sides = np.exp(np.log(samples[:, 2:] - samples[:, :2]).mean(0)) * problem.narrowing
    return np.array([[0, 0, *sides]])
