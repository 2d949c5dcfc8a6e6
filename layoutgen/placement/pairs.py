"""Stage 2: which boxes may overlap and what supports what, from the regressor's pair head."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from layoutgen.geometry import Array
from layoutgen.placement import config
from layoutgen.placement.instances import Instances
from layoutgen.scene import Relation

UNLIMITED = 1.0


class PairModel:
    """Limits on overlap, as a fraction of the smaller box. Stated contact overrides prediction."""

    def __init__(self, instances: Instances, order: Sequence[int], contacts: Array) -> None:
        count, predicted = len(order), contacts.tolist()
        self.parents = dict(instances.iterate_attachments())
        self.supports = list(self._predict_supports(instances, order, predicted))
        self.parents |= self.supports
        attached = {*instances.iterate_attachments(), *self.supports}
        attached |= {pair[:2] for pair in instances.find(Relation.TOUCHES)}
        # For boxes of comparable size, and for a box in front of a much larger one.
        self.limits: dict[tuple[int, int], tuple[float, float]] = {}
        for earlier, later in combinations(range(count), 2):
            first, second = sorted((order[earlier], order[later]))
            if (first, second) in attached or (second, first) in attached:
                limits = UNLIMITED, UNLIMITED
            else:
                limits = self._choose_limits(instances, first, second, predicted[later][earlier])
            self.limits[first, second] = limits

    def find_collisions(
        self, boxes: Sequence[Sequence[float]]
    ) -> Iterator[tuple[float, int, int, float]]:
        """Yield `(excess, first, second, allowed overlap)` for each pair that overlaps too much."""
        for (first, second), (comparable_limit, occlusion_limit) in self.limits.items():
            a, b = boxes[first], boxes[second]
            if a[0] >= b[2] or b[0] >= a[2] or a[1] >= b[3] or b[1] >= a[3]:
                continue
            shared = (min(a[2], b[2]) - max(a[0], b[0])) * (min(a[3], b[3]) - max(a[1], b[1]))
            smaller, larger = sorted(((a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])))
            is_comparable = larger < config.COMPARABLE_AREA_RATIO * smaller
            limit = comparable_limit if is_comparable else occlusion_limit
            if limit < UNLIMITED and shared > (limit + config.TOLERANCE) * smaller:
                yield shared / smaller - limit, first, second, limit * config.SEPARATION_SLACK
            elif (iou := shared / (smaller + larger - shared)) > config.DUPLICATE_IOU:
                yield iou - config.DUPLICATE_IOU, first, second, config.DUPLICATE_OVERLAP

    def _choose_limits(
        self, instances: Instances, first: int, second: int, probabilities: list[float]
    ) -> tuple[float, float]:
        a, b = instances.things[first], instances.things[second]
        apart, _, overlap, _ = probabilities
        if a.text or b.text:
            is_nested = first in self._find_ancestors(second) or second in self._find_ancestors(
                first
            )
            is_free = is_nested or (
                overlap > config.MIN_OVERLAP_PROBABILITY and not (a.text and b.text)
            )
            return (UNLIMITED, UNLIMITED) if is_free else (config.TEXT_OVERLAP, config.TEXT_OVERLAP)
        limit = (
            config.APART_OVERLAP if apart > config.MIN_APART_PROBABILITY else config.TOUCH_OVERLAP
        )
        if a.label == b.label:
            return limit, limit
        return (
            UNLIMITED if overlap > config.MIN_OVERLAP_PROBABILITY else limit,
            UNLIMITED if overlap > config.MIN_OCCLUSION_PROBABILITY else limit,
        )

    def _find_ancestors(self, index: int) -> set[int]:
        ancestors: set[int] = set()
        while index in self.parents and self.parents[index] not in ancestors:
            ancestors.add(index := self.parents[index])
        return ancestors

    def _predict_supports(
        self, instances: Instances, order: Sequence[int], predicted: list[list[list[float]]]
    ) -> Iterator[tuple[int, int]]:
        """Yield `(child, parent)` for instances that have no stated relation to their support."""
        related = {frozenset(pair[:2]) for pair in instances.relationships if pair.link.relation}
        for row, child in enumerate(order):
            probability, parent = max(zip((pair[3] for pair in predicted[row]), order, strict=True))
            is_new = (
                child not in self.parents and parent != child and {child, parent} not in related
            )
            if is_new and probability > config.MIN_SUPPORT_PROBABILITY:
                yield child, parent
