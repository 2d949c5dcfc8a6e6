"""Typeset a design: chooses the best candidate page, then composes its pictures."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from layoutgen.geometry import Box, compute_area, compute_center, compute_union, intersect_boxes
from layoutgen.placement.composition import compose_scenes
from layoutgen.placement.decoding import enforce_min_size
from layoutgen.placement.design import config
from layoutgen.placement.design.blocks import Block, BlockBuilder
from layoutgen.placement.design.checks import find_violations
from layoutgen.placement.design.finishing import move_balloons, place_connectors, snap_to_guides
from layoutgen.placement.design.free_space import find_free_rectangles
from layoutgen.placement.design.hierarchy import Hierarchy
from layoutgen.placement.design.nodes import (
    CENTER,
    Alignment,
    Picture,
    Placement,
    align_box,
    fit_unit,
    inset_box,
)
from layoutgen.placement.design.pages import Mode, Page, PageBuilder
from layoutgen.placement.model import Regressor
from layoutgen.placement.problem import PlacementProblem, PlacementResult
from layoutgen.scene import (
    SUPPORT_RELATIONS,
    CanvasRegion,
    Relation,
    Relationship,
    Role,
    Scene,
)


class Typesetter:
    """Works on a canvas of area 1, so that lengths are the same along both axes."""

    def __init__(self, problem: PlacementProblem, regressor: Regressor) -> None:
        self.problem, self.regressor = problem, regressor
        self.hierarchy = Hierarchy(problem.instances)
        self.canvas: Box = (0, 0, math.sqrt(problem.aspect), 1 / math.sqrt(problem.aspect))
        self.boxes = {index: self._to_canvas(box) for index, box in problem.pins.items()}
        self.text_alignments: dict[int, float] = {}
        self.unmet: list[str] = []
        self.swaps_alignment = problem.is_varied and (
            problem.rng.random() < config.ALIGNMENT_SWAP_PROBABILITY
        )

    def solve(self) -> PlacementResult:
        hierarchy, (_, _, width, height) = self.hierarchy, self.canvas
        margin = config.MARGIN * min(width, height)
        page = inset_box(self.canvas, margin, margin)
        roots = self._detach_pins()
        backdrops = [index for index in roots if self._is_backdrop(index)]
        connectors = [index for index in roots if self._is_gutter_connector(index)]
        obstacles = [self._to_canvas(area) for area in self.problem.instances.scene.empty_regions]
        for index in backdrops:
            self.boxes[index] = self._find_backdrop_box(index, obstacles)
            for child in (*hierarchy.contents[index], *hierarchy.labels[index]):
                hierarchy.detach(child)
                roots.append(child)
        obstacles += [self.boxes[n] for n in self.problem.pins if self._is_obstacle(n)]
        roots = [index for index in roots if index not in (*backdrops, *connectors)]
        self._typeset_area(roots, page, obstacles, config.MAX_UNIT, bool(connectors))
        place_connectors(connectors, hierarchy, self.boxes)
        move_balloons(hierarchy, self.boxes, page, self.problem.pins)
        snap_to_guides(hierarchy, self.boxes, page, self.problem.pins, obstacles)
        self.unmet += self._find_illegible_texts()
        self.unmet += self._find_page_violations()
        boxes = [self._to_fractions(self.boxes[index]) for index in range(len(hierarchy.things))]
        return PlacementResult(boxes, list(dict.fromkeys(self.unmet)), self.text_alignments)

    def _to_fractions(self, box: Box) -> Box:
        _, _, width, height = self.canvas
        return box[0] / width, box[1] / height, box[2] / width, box[3] / height

    def _to_canvas(self, box: Box) -> Box:
        _, _, width, height = self.canvas
        return box[0] * width, box[1] * height, box[2] * width, box[3] * height

    def _detach_pins(self) -> list[int]:
        """Take pinned instances out of the hierarchy, and return the roots that remain to set."""
        hierarchy, pins = self.hierarchy, self.problem.pins
        for index in pins:
            parent = hierarchy.parents.get(index)
            if parent is not None and hierarchy.contents[parent] == [index] and parent not in pins:
                self._enclose_pin(parent, index)
        for index in list(self.boxes):
            hierarchy.detach(index)
            for label in list(hierarchy.labels[index]):
                hierarchy.detach(label)
        for index in list(self.boxes):
            self._typeset_surface(index, config.MAX_UNIT)
        indices = range(len(hierarchy.things))
        return [n for n in indices if n not in hierarchy.parents and n not in self.boxes]

    def _enclose_pin(self, container: int, index: int) -> None:
        box = self.boxes[index]
        size = min(box[3] - box[1], config.MAX_UNIT)
        padded = inset_box(box, *(-size * padding for padding in config.CONTAINER_PADDING))
        self.boxes[container] = intersect_boxes(padded, self.canvas)

    def _is_obstacle(self, index: int) -> bool:
        is_large = compute_area(self.boxes[index]) > config.MIN_BACKDROP_AREA
        return self.hierarchy.roles[index] != Role.BACKDROP and not is_large

    def _is_backdrop(self, index: int) -> bool:
        """Check for stated backdrops, and for what a sheet lies on, such as a desk."""
        hierarchy = self.hierarchy
        return hierarchy.roles[index] == Role.BACKDROP or any(
            r.object == index
            and hierarchy.roles[r.subject] == Role.CONTAINER
            and not hierarchy.roles[index]
            and r.subject not in hierarchy.parents
            for r in hierarchy.instances.find(*SUPPORT_RELATIONS)
        )

    def _is_gutter_connector(self, index: int) -> bool:
        hierarchy = self.hierarchy
        is_repeated = hierarchy.things[index].count != 1
        has_group = any(
            hierarchy.roles[g.members[0]] != Role.CONNECTOR for g in hierarchy.groups if g.members
        )
        return (
            hierarchy.roles[index] == Role.CONNECTOR
            and is_repeated
            and has_group
            and (not (hierarchy.contents[index] or hierarchy.labels[index]))
        )

    def _find_backdrop_box(self, index: int, empty_areas: Sequence[Box]) -> Box:
        """Return the free canvas, or its half at each stated side. Instances share it in a row."""
        x0, y0, x1, y1 = find_free_rectangles(self.canvas, empty_areas, 0)[0]
        regions, (x, y) = self.hierarchy.things[index].regions, compute_center((x0, y0, x1, y1))
        x0, x1 = (
            x if CanvasRegion.RIGHT in regions else x0,
            x if CanvasRegion.LEFT in regions else x1,
        )
        y0, y1 = (
            y if CanvasRegion.BOTTOM in regions else y0,
            y if CanvasRegion.TOP in regions else y1,
        )
        siblings = self.problem.instances.get_siblings(index)
        step, rank = (x1 - x0) / len(siblings), siblings.index(index)
        return x0 + rank * step, y0, x0 + (rank + 1) * step, y1

    def _typeset_area(
        self,
        roots: Sequence[int],
        page: Box,
        obstacles: Sequence[Box],
        max_unit: float,
        has_connectors: bool = False,
    ) -> None:
        """Set `roots` in the free part of `page`, which obstacles may cut in two."""
        rectangles = find_free_rectangles(page, obstacles, config.BLOCK_GAP * max_unit / 2)
        builder = self._create_builder(rectangles[0], has_connectors)
        blocks = self._build_blocks(builder, roots)
        shares = [blocks]
        if len(rectangles) > 1 and len(blocks) > 1:
            rectangles.sort(key=lambda rectangle: rectangle[2] + rectangle[3])
            shares = self._share_blocks(blocks, builder, *rectangles)
        for rectangle, share in zip(rectangles, shares, strict=False):
            if share:
                self._typeset_page(share, builder, rectangle, page, max_unit)

    def _share_blocks(
        self, blocks: list[Block], builder: BlockBuilder, first: Box, second: Box
    ) -> list[list[Block]]:
        """Divide `blocks` between two rectangles: by stated side, else in order and by area."""
        pages = PageBuilder(blocks, self.hierarchy, builder.sequences, False)
        sides = pages.sides if first[2] <= second[0] else pages.zones
        cut = len(blocks) * compute_area(first) / (compute_area(first) + compute_area(second))
        shares: list[list[Block]] = [[], []]
        for position, block in enumerate(pages.blocks):
            shares[(sides[block] or position + 1 / 2 - cut) > 0].append(block)
        return shares

    def _create_builder(self, area: Box, has_connectors: bool) -> BlockBuilder:
        builder = BlockBuilder(self.hierarchy, area[2] - area[0], area[3] - area[1])
        builder.gutter = config.CONNECTOR_GUTTER if has_connectors else config.GUTTER
        return builder

    def _build_blocks(self, builder: BlockBuilder, roots: Sequence[int]) -> list[Block]:
        panels, things = defaultdict(list), self.hierarchy.things
        for index in roots:
            is_in_panel = things[index].panels and index not in self.hierarchy.parents
            panels[things[index].panels[0] if is_in_panel else 0].append(index)
        blocks = builder.build_blocks(panels.pop(0, []))
        return [*blocks, builder.build_panels(panels)] if panels else blocks

    def _typeset_page(
        self, blocks: list[Block], builder: BlockBuilder, area: Box, page: Box, max_unit: float
    ) -> None:
        width, height = area[2] - area[0], area[3] - area[1]
        has_picture = any(block.is_picture for block in blocks)
        if max_unit == config.MAX_UNIT and not has_picture:
            max_unit = config.MAX_UNIT_WITHOUT_PICTURES
        pages = PageBuilder(blocks, self.hierarchy, builder.sequences, self.swaps_alignment)
        candidates = []
        for candidate in pages.iterate_pages(width / height):
            placement = Placement(fit_unit(candidate.root, width, height, max_unit))
            candidate.root.place(area, CENTER, placement)
            is_wide = has_picture and width / height > config.LANDSCAPE_ASPECT
            cost = self._compute_cost(candidate, placement, page, is_wide)
            candidates.append((cost, placement))
        placement = min(candidates, key=lambda candidate: candidate[0])[1]
        self.boxes |= placement.boxes
        self.text_alignments |= placement.text_alignments
        for picture, cell, alignment in placement.picture_cells:
            if len(picture.indices) > 1:
                self._compose_picture(picture, cell, alignment)
        for index in dict.fromkeys(builder.surfaces):
            if index in placement.boxes:
                self._typeset_surface(index, min(placement.unit, config.MAX_UNIT))

    def _compute_cost(
        self, candidate: Page, placement: Placement, page: Box, is_wide: bool
    ) -> float:
        violation_count = len(set(find_violations(self.hierarchy, placement.boxes, page)))
        picture_sizes = [
            math.log(min(cell[2] - cell[0], (cell[3] - cell[1]) * picture.aspect) + 1e-9)
            for picture, cell, _ in placement.picture_cells
            if picture.max_width and picture.indices
        ]
        is_expected = (candidate.mode != Mode.STACK) == is_wide
        cost = config.VIOLATION_COST * violation_count - math.log(placement.unit)
        cost -= config.PICTURE_WEIGHT * fmean(picture_sizes or [0]) + config.MODE_COST * is_expected
        return cost + self.problem.is_varied * self.problem.rng.gauss(0, config.COST_JITTER)

    def _typeset_surface(self, index: int, max_unit: float) -> None:
        """Set the contents of an instance that is placed already."""
        if contents := [n for n in self.hierarchy.contents[index] if n not in self.boxes]:
            x0, y0, x1, y1 = box = self.boxes[index]
            margins = [config.MARGIN * min(x1 - x0, y1 - y0)] * 2
            if not self.hierarchy.roles[index]:
                margins = [config.SURFACE_INSET * side for side in (x1 - x0, y1 - y0)]
            area = inset_box(box, *margins)
            pinned = (self.boxes[n] for n in self.problem.pins if n != index)
            obstacles = [pin for pin in pinned if compute_area(pin) < compute_area(box)]
            self._typeset_area(contents, area, obstacles, max_unit)

    def _compose_picture(self, picture: Picture, cell: Box, alignment: Alignment) -> None:
        """Place a cluster as a scene on a canvas of the cell's shape, and enlarge it to fit."""
        instances, indices = self.problem.instances, sorted(picture.indices)
        width, height = cell[2] - cell[0], cell[3] - cell[1]
        cluster = instances.select(indices, self._build_picture_scene(indices))
        problem = replace(self.problem, instances=cluster, pins={}, aspect=width / height)
        [result] = compose_scenes(self.regressor, [problem])
        self.unmet += result.unmet
        x0, y0, x1, y1 = compute_union(result.boxes)
        zoom = 1 / max(x1 - x0, y1 - y0)
        left, top, _, _ = align_box(
            zoom * (x1 - x0) * width, zoom * (y1 - y0) * height, cell, alignment
        )
        for index, box in zip(indices, result.boxes, strict=True):
            xs = (left + zoom * width * (x - x0) for x in box[::2])
            ys = (top + zoom * height * (y - y0) for y in box[1::2])
            box = self._to_fractions((next(xs), next(ys), next(xs), next(ys)))
            self.boxes[index] = self._to_canvas(
                enforce_min_size(box, (1, 1), self.regressor.min_size)
            )

    def _build_picture_scene(self, indices: Sequence[int]) -> Scene:
        """Drop the regions that the page has met, and put speakers in their order of speaking."""
        instances = self.problem.instances
        scene, shared = (
            instances.scene,
            set.intersection(*({*instances.things[n].regions} for n in indices)),
        )
        things = tuple(
            replace(thing, regions=tuple(r for r in thing.regions if r not in shared))
            for thing in scene.things
        )
        speakers = self.hierarchy.order_speakers(sorted(self.hierarchy.speakers))
        order = dict.fromkeys(instances.object_indices[n] for n in speakers if n in indices)
        related = {
            frozenset((link.subject, link.object))
            for link in scene.links
            if link.relation not in (None, Relation.BESIDE)
        }
        links = [
            Relationship(left, "", right, Relation.LEFT)
            for left, right in pairwise(order)
            if {left, right} not in related and not (things[left].regions or things[right].regions)
        ]
        return replace(
            scene,
            things=things,
            links=(*scene.links, *links),
            empty_regions=(),
            groups=(),
            shot=None,
        )

    def _find_page_violations(self) -> list[str]:
        """Check positions on the canvas. Those of a sheet's contents are relative to the sheet."""
        hierarchy, pages = self.hierarchy, defaultdict[Box, dict[int, Box]](dict)
        for index, box in self.boxes.items():
            *_, root = hierarchy.iterate_ancestors(index)
            is_nested = root != index and compute_area(self.boxes[root]) > config.MIN_SHEET_AREA
            pages[self.boxes[root] if is_nested else self.canvas][index] = box
        return [
            text
            for page, boxes in pages.items()
            for text in find_violations(hierarchy, boxes, page)
        ]

    def _find_illegible_texts(self) -> list[str]:
        return [
            f"{thing.description} at a legible size"
            for index, thing in enumerate(self.hierarchy.things)
            if thing.text
            and index not in self.problem.pins
            and self.boxes[index][3] - self.boxes[index][1] < config.MIN_LEGIBLE_SIZE
        ]
