"""Build scenes with their true boxes from captions, triplets and bare box lists."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import islice, pairwise
from random import Random

import numpy as np

from layoutgen.datasets.coco import CocoImage
from layoutgen.datasets.relations import Triplet
from layoutgen.errors import LayoutError
from layoutgen.geometry import Box, compute_area
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.parsing.objects import VERB_FRACTION_INDEX
from layoutgen.parsing.parser import Parser
from layoutgen.placement.constraints import build_constraints
from layoutgen.placement.inequalities import CANVAS_REGIONS, measure_boxes
from layoutgen.placement.instances import Instances
from layoutgen.scene import CanvasRegion, Relation, Relationship, Scene

MIN_SIZE = 0.035  # the root of the minimum area that the shipped weights plan
MIN_SUBJECT_RATIO = 10  # times that area: a photo is about something at least as large
MAX_INSTANCES = 10  # of one object
MIN_INSTANCE_RATIO = 0.06  # of the largest box's area, for an instance of an open plural
MAX_RIVAL_RATIO = 0.75  # a larger box of the same category makes a match ambiguous
OBJECT_COUNTS = (1, 2, 2, 2, 3, 4, 6)
STATEMENT_PROBABILITY, REGION_PROBABILITY = 0.45, 0.2
MIN_VERB_FRACTION = 0.3
STATED_RELATIONS = [
    *[Relation.LEFT, Relation.RIGHT, Relation.ABOVE, Relation.BELOW, Relation.ON] * 5,
    *(Relation.IN, Relation.INSIDE, Relation.BESIDE, Relation.BEHIND, Relation.IN_FRONT),
    *(Relation.BIGGER, Relation.SMALLER, Relation.TALLER, Relation.SHORTER, Relation.TOUCHES),
]


@dataclass(frozen=True)
class LayoutExample:
    scene: Scene
    boxes: Sequence[Sequence[Box]]  # by object, from left to right; empty where unknown
    aspect: float
    crowds: frozenset[int] = frozenset()
    is_photo: bool | None = True  # None withholds it from the regressor
    supports: Sequence[tuple[int, int]] | None = None  # `(child, parent)` instances, if known

    @property
    def instances(self) -> Instances:
        return Instances(self.scene, [len(boxes) for boxes in self.boxes], self.crowds)


def sort_left_to_right(boxes: Iterable[Box]) -> list[Box]:
    return sorted(boxes, key=lambda box: box[0] + box[2])


class ExampleBuilder:
    def __init__(
        self, parser: Parser, vocabulary: Vocabulary, min_area: float = MIN_SIZE**2
    ) -> None:
        self.parser, self.vocabulary, self.min_area = parser, vocabulary, min_area
        self.rng = Random(0)
        self.parse_caption = lru_cache(maxsize=50_000)(self._parse_caption)
        self.build_triplet_scene = cache(self._build_triplet_scene)

    def from_captions(self, images: Sequence[CocoImage]) -> Iterator[LayoutExample]:
        """Give each object of a caption the largest boxes of the category that it names."""
        categories = tuple(sorted({name for image in images for name, _ in image.objects.values()}))
        for image, caption in ((item, text) for item in images for text in item.captions):
            scene, unused, boxes = self.parse_caption(caption), _group_boxes(image), []
            names = [self.vocabulary.find_class(t.label, categories) or "" for t in scene.things]
            for thing, name in zip(scene.things, names, strict=True):
                areas = [compute_area(box) for box in unused[name]]
                count = thing.count or sum(area > MIN_INSTANCE_RATIO * areas[0] for area in areas)
                has_rival = names.count(name) == 1 and 0 < count < len(areas)
                is_ambiguous = has_rival and areas[count] > MAX_RIVAL_RATIO * areas[count - 1]
                is_usable = count <= min(len(areas), MAX_INSTANCES) and not is_ambiguous
                boxes.append(self._select_visible(unused[name][:count]) if is_usable else [])
                del unused[name][:count]
            yield LayoutExample(scene, boxes, image.width / image.height)

    def from_triplets(self, triplets: Iterable[Triplet]) -> Iterator[LayoutExample]:
        for triplet in triplets:
            scene = self.build_triplet_scene(triplet.subject, triplet.predicate, triplet.object)
            yield LayoutExample(
                scene, [[triplet.subject_box], [triplet.object_box]], triplet.aspect
            )

    def from_boxes(self, image: CocoImage) -> Iterator[LayoutExample]:
        """Yield some of an image's objects under a generated caption, which may state relations."""
        groups = {name: self._select_visible(boxes) for name, boxes in _group_boxes(image).items()}
        names = [
            name
            for name, boxes in groups.items()
            if 0 < len(boxes) <= MAX_INSTANCES
            and max(map(compute_area, boxes)) > MIN_SUBJECT_RATIO * self.min_area
        ]
        if not (names := self.rng.sample(names, min(len(names), self.rng.choice(OBJECT_COUNTS)))):
            return
        has_statements = self.rng.random() < STATEMENT_PROBABILITY
        boxes = [
            [max(groups[name], key=compute_area)] if has_statements else groups[name]
            for name in names
        ]
        things = tuple(
            replace(self.vocabulary.create_object(name), count=len(instances))
            for name, instances in zip(names, boxes, strict=True)
        )
        pluralize = self.vocabulary.lexicon.pluralize
        caption = " and ".join(
            t.phrase if t.count == 1 else f"{t.count} {pluralize(t.label)}" for t in things
        )
        example = LayoutExample(
            self.add_context(Scene(caption, things)), boxes, image.width / image.height
        )
        yield self._add_true_statements(example) if has_statements else example

    def add_context(self, scene: Scene, with_links: bool = False) -> Scene:
        """Add box priors to a generated scene, if the parser finds the same objects."""
        parsed = self.parse_caption(scene.caption)
        named = [thing for thing in parsed.things if not thing.is_implied]
        if len(named) != len(scene.things):
            return scene
        pairs = zip(scene.things, named, strict=True)
        things = tuple(replace(thing, box_prior=match.box_prior) for thing, match in pairs)
        links = tuple(link for link in parsed.links if with_links and link.object < len(things))
        return replace(scene, things=things, shot=parsed.shot, links=links)

    def _add_true_statements(self, example: LayoutExample) -> LayoutExample:
        measures, scene = (
            measure_boxes(np.array([boxes[0] for boxes in example.boxes])),
            example.scene,
        )

        def is_true(candidate: Scene) -> bool:
            constraints = build_constraints(replace(example, scene=candidate).instances)
            return all(constraint.is_satisfied(measures) for constraint in constraints)

        if len(scene.things) == 1 or self.rng.random() < REGION_PROBABILITY:
            for index in range(len(scene.things)):
                for region in self.rng.sample(
                    [*CANVAS_REGIONS, CanvasRegion.CENTER, CanvasRegion.CORNER], 3
                ):
                    things = list(scene.things)
                    things[index] = replace(things[index], regions=(*things[index].regions, region))
                    if is_true(candidate := replace(scene, things=tuple(things))):
                        scene = candidate
            return replace(example, scene=scene)
        for first, second in pairwise(range(len(scene.things))):
            candidates = (
                Relationship(first, r.value, second, r)
                for r in self.rng.sample(STATED_RELATIONS, 8)
            )
            true_links = (link for link in candidates if is_true(replace(scene, links=(link,))))
            scene = replace(scene, links=(*scene.links, *islice(true_links, 1)))
        return replace(example, scene=scene)

    def _parse_caption(self, caption: str) -> Scene:
        try:
            return self.parser.parse(caption)
        except LayoutError:  # its boxes are still usable without it
            return Scene(caption)

    def _build_triplet_scene(self, subject: str, predicate: str, other: str) -> Scene:
        (verb, _, rest), vectors = predicate.partition(" "), self.vocabulary.vectors
        forms = (f"{stem}ing" for stem in (verb + verb[-1], verb.removesuffix("e"), verb))
        is_verb = vectors.embed(verb)[VERB_FRACTION_INDEX] > MIN_VERB_FRACTION
        verb = next((form for form in forms if is_verb and form in vectors.word_indices), "")
        predicate = f"{verb} {rest}".strip() if verb else predicate
        first, second = map(self.vocabulary.create_object, (subject, other))
        caption = f"{first.phrase} {predicate} {second.phrase}"
        scene = self.add_context(
            Scene(caption, (replace(first, action=verb), second)), with_links=True
        )
        return replace(scene, links=scene.links or (Relationship(0, predicate, 1),))

    def _select_visible(self, boxes: Iterable[Box]) -> list[Box]:
        return sort_left_to_right(box for box in boxes if compute_area(box) > self.min_area)


def _group_boxes(image: CocoImage) -> dict[str, list[Box]]:
    """Return the boxes of each category, the largest first."""
    groups = defaultdict(list)
    for name, box in sorted(image.objects.values(), key=lambda item: -compute_area(item[1])):
        groups[name].append(box)
    return groups
