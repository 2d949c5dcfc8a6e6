"""Turn scenes, each with a canvas, a seed and pins, into layouts."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import batched
from random import Random
from typing import NamedTuple

from layoutgen.geometry import Array, Box, clip_box, compute_area
from layoutgen.layout import Layout, LayoutObject
from layoutgen.placement import config
from layoutgen.placement.composition import compose_scenes
from layoutgen.placement.decoding import sample_instance
from layoutgen.placement.depth import sort_back_to_front
from layoutgen.placement.design.panels import expand_panels
from layoutgen.placement.design.typesetter import Typesetter
from layoutgen.placement.instances import Instances
from layoutgen.placement.keys import find_instance, generate_keys, resolve_pins
from layoutgen.placement.model import Regressor
from layoutgen.placement.problem import PlacementProblem, PlacementResult
from layoutgen.scene import Scene

ALIGNMENT_NAMES = {0.0: "left", 1.0: "right"}


class Request(NamedTuple):
    scene: Scene
    width: int
    height: int
    seed: int | None
    pinned: Mapping[str, Box]


class Planner:
    def __init__(self, regressor: Regressor) -> None:
        self.regressor = regressor

    def __call__(self, requests: Iterable[Request]) -> Iterator[Layout]:
        for batch in batched(requests, config.BATCH_SIZE):
            problems, counts = zip(*map(self._build_problem, batch), strict=True)
            scenes = [problem for problem in problems if not _is_design(problem)]
            composed = iter(compose_scenes(self.regressor, scenes))
            for request, problem, object_counts in zip(batch, problems, counts, strict=True):
                is_design = _is_design(problem)
                result = (
                    Typesetter(problem, self.regressor).solve() if is_design else next(composed)
                )
                yield self._build_layout(request, problem, object_counts, result)

    def plan_scene(self, scene: Scene, width: int, height: int, seed: int | None) -> Layout:
        return next(self([Request(scene, width, height, seed, {})]))

    def list_keys(self, scene: Scene, seed: int | None) -> dict[str, int]:
        """Return what `pinned` can name, with the index of each one's object."""
        instances, _ = self._expand_scene(scene, seed)
        pairs = zip(generate_keys(instances), instances.object_indices, strict=True)
        return {key: index for key, index in pairs if index < len(scene.things)}

    def sample_boxes(
        self, scene: Scene, name: str, aspect: float, pinned: Mapping[str, Box], count: int
    ) -> Array:
        """Return `count` samples of the named instance's box, given the `pinned` others."""
        instances, _ = self._expand_scene(scene, None)
        index, pins = find_instance(name, instances), resolve_pins(pinned, instances)
        pins.pop(index, None)
        problem = PlacementProblem(instances, pins, aspect, create_rng(scene, None))
        return sample_instance(self.regressor, problem, index, count)

    def _expand_scene(self, scene: Scene, seed: int | None) -> tuple[Instances, list[int]]:
        scene, quantile = expand_panels(scene), config.COUNT_QUANTILE
        if seed is not None:
            quantile += config.COUNT_JITTER * (
                (seed * config.GOLDEN_RATIO_FRACTION + 1 / 2) % 1 - 1 / 2
            )
        counts = self.regressor.predict_counts(scene, quantile)
        return Instances.within_limit(scene, counts), counts

    def _build_problem(self, request: Request) -> tuple[PlacementProblem, list[int]]:
        scene, width, height, seed, pinned = request
        instances, counts = self._expand_scene(scene, seed)
        pins = resolve_pins(pinned, instances)
        for thing, members in zip(instances.scene.things, instances.ranges, strict=True):
            pins = dict(zip(members, thing.boxes, strict=False)) | pins
        rng = create_rng(scene, seed)
        return PlacementProblem(instances, pins, width / height, rng, seed is not None), counts

    def _build_layout(
        self,
        request: Request,
        problem: PlacementProblem,
        counts: list[int],
        result: PlacementResult,
    ) -> Layout:
        instances, scene = problem.instances, problem.instances.scene
        boxes = [
            problem.pins.get(index) or _round_box(box) for index, box in enumerate(result.boxes)
        ]
        unmet = [f"could not read {words}" for words in scene.unread]
        unmet += [
            f"no box left for {thing.group_phrase or thing.phrase}"
            for thing, members, count in zip(scene.things, instances.ranges, counts, strict=True)
            if count and not members
        ]
        unmet += result.unmet
        unmet += dict.fromkeys(
            f"{thing.description} at the minimum size"
            for index, thing in enumerate(instances.things)
            if compute_area(boxes[index]) < self.regressor.min_size**2
            and not (thing.role or index in problem.pins)
        )
        objects, keys = [], generate_keys(instances)
        for index in sort_back_to_front(instances, boxes, result.supports):
            thing, object_index = instances.things[index], instances.object_indices[index]
            count = counts[object_index] if object_index in instances.crowds else 1
            objects.append(
                LayoutObject(
                    thing.label,
                    (count > 1 and thing.group_phrase) or thing.phrase,
                    boxes[index],
                    count,
                    key=keys[index],
                    text=thing.text,
                    role=str(thing.role or ""),
                    align=ALIGNMENT_NAMES.get(result.text_alignments.get(index, -1), ""),
                    implied=thing.is_implied,
                    name=thing.name,
                    loras=dict(thing.loras),
                    reference=thing.reference,
                )
            )
        size = request.width, request.height
        return Layout(
            scene.caption,
            objects,
            *size,
            scene.background,
            scene.negative,
            unmet,
            style=dict(scene.style),
        )


def create_rng(scene: Scene, seed: int | None) -> Random:
    """Seed from the objects too, so that one seed does not push every caption the same way."""
    labels = " ".join(sorted(thing.label for thing in scene.things)).encode(errors="replace")
    return Random(zlib.crc32(labels) + (0 if seed is None else (seed + 1) << 32))


def _is_design(problem: PlacementProblem) -> bool:
    """Check for a design with something to typeset. One of pictures alone is a scene."""
    instances = problem.instances
    return instances.scene.is_design and any(thing.role for thing in instances.things)


def _round_box(box: Box) -> Box:
    """Round to `DECIMALS` on the canvas, keeping both sides positive."""
    step = 10**-config.DECIMALS
    x0, y0, x1, y1 = (round(edge, config.DECIMALS) for edge in clip_box(box))
    x0, y0 = min(x0, 1 - step), min(y0, 1 - step)
    return x0, y0, x1 if x1 > x0 else min(x0 + step, 1), y1 if y1 > y0 else min(y0 + step, 1)
