"""The input and the output of every stage of placement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from layoutgen.geometry import Box
from layoutgen.placement.config import MAX_ASPECT, MIN_NARROWING
from layoutgen.placement.instances import Instances


@dataclass(frozen=True)
class PlacementProblem:
    instances: Instances
    pins: Mapping[int, Box]
    aspect: float
    rng: Random
    is_varied: bool = False  # whether to sample a variation, rather than take the mode

    @property
    def model_aspect(self) -> float:
        return min(max(self.aspect, 1 / MAX_ASPECT), MAX_ASPECT)

    @property
    def narrowing(self) -> tuple[float, float]:
        """The factors that keep shapes true on a canvas longer than any in training."""
        x, y = MAX_ASPECT / self.aspect, MAX_ASPECT * self.aspect
        return min(max(x, MIN_NARROWING), 1), min(max(y, MIN_NARROWING), 1)

    def choose_direction(self) -> int:
        """Return 1 if instances run rightwards, else -1: away from a pinned first one."""
        for members in self.instances.ranges:
            if len(members) > 1 and (pin := self.pins.get(members[0])):
                return 1 if pin[0] + pin[2] < 1 else -1
        return -1 if self.is_varied and self.rng.getrandbits(1) else 1


@dataclass(frozen=True)
class PlacementResult:
    boxes: Sequence[Box]  # by instance
    unmet: Sequence[str] = ()
    text_alignments: Mapping[int, float] = field(default_factory=dict)  # 0 is left, 1 is right
    supports: Sequence[tuple[int, int]] = ()  # predicted `(child, parent)` pairs
