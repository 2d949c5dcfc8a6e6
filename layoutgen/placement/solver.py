"""Stage 3: moves and scales boxes as little as possible, keeping their shapes.

Stated relations and the separation of colliding pairs are inequalities of one quadratic program, so
satisfying either never breaks the other.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from layoutgen.geometry import Array, Box
from layoutgen.placement import config
from layoutgen.placement.constraints import Constraint, Option
from layoutgen.placement.inequalities import (
    MEASURE_COUNT,
    Inequality,
    build_separations,
    compute_violation,
    measure_boxes,
)
from layoutgen.placement.pairs import PairModel

BOUND_SIGNS = np.array([1.0, 1, -1, -1, 1])  # of the measures, in the bounds of the canvas


class Solution(NamedTuple):
    inequalities: list[Inequality]
    measures: Array
    cost: float = 0


class Solver:
    """`parents` maps an instance to the one that it moves with."""

    def __init__(
        self,
        boxes: Sequence[Box] | Array,
        pinned: Collection[int],
        min_size: float,
        parents: Mapping[int, int] | None = None,
    ) -> None:
        self.start = measure_boxes(np.array(boxes, np.float64))
        self.pinned, self.min_size, self.parents = pinned, min_size, parents or {}
        self.solution = Solution([], self.start)
        self._budget = config.SEARCH_BUDGET
        self._compiled: dict[int, tuple[Inequality, Array]] = {}

    @property
    def boxes(self) -> Array:
        return self.solution.measures[:, :4]

    def satisfy_constraints(self, constraints: Sequence[Constraint]) -> list[Constraint]:
        """Satisfy as many as possible, the earlier ones first, and return the others."""
        if self._search([], constraints):
            return []
        self._budget = config.SEARCH_BUDGET
        satisfied: list[Constraint] = []
        unmet: list[Constraint] = []
        for constraint in constraints:
            is_met = self.add_constraint(constraint) or self._search([], [*satisfied, constraint])
            (satisfied if is_met else unmet).append(constraint)
        return unmet

    def add_constraint(self, constraint: Constraint) -> bool:
        """Add `constraint` if that is feasible without changing any earlier choice of option."""
        inequalities, measures, cost = self.solution
        for option in _sort_options(constraint.options, measures):
            extended = [*inequalities, *option]
            holds = compute_violation(option, measures) <= config.TOLERANCE
            if solution := Solution(extended, measures, cost) if holds else self._project(extended):
                self.solution = solution
                return True
        return False

    def separate_overlaps(self, pairs: PairModel) -> None:
        """Part colliding pairs, the worst first, each in the way that causes the least harm."""
        collisions = list(pairs.find_collisions(self.boxes.tolist()))
        visited, self._budget = set(), config.SEPARATION_BUDGET * len(self.start)
        while self._budget > 0 and (pending := [c for c in collisions if c[1:3] not in visited]):
            _, first, second, overlap = max(pending)
            visited.add((first, second))
            if first in self.pinned and second in self.pinned:
                continue
            outcomes = []
            options = [[option] for option in build_separations(first, second, overlap)]
            for option in _sort_options(options, self.solution.measures):
                self._budget -= 1
                solution = self._project([*self.solution.inequalities, *option])
                if solution and not self._is_distorted(solution):
                    remaining = list(pairs.find_collisions(solution.measures.tolist()))
                    cost = solution.cost + config.NEW_OVERLAP_COST * sum(c[0] for c in remaining)
                    outcomes.append((cost, solution, remaining))
                    if len(outcomes) == config.SEPARATION_OPTIONS or not remaining:
                        break
            if outcomes:
                _, self.solution, collisions = min(outcomes, key=lambda outcome: outcome[0])

    def _is_distorted(self, solution: Solution) -> bool:
        sizes = np.minimum(
            config.MIN_SEPARATION_SCALE * self.start[:, 4], self.solution.measures[:, 4]
        )
        return bool((solution.measures[:, 4] < sizes - config.MARGIN).any())

    def _search(self, inequalities: list[Inequality], constraints: Sequence[Constraint]) -> bool:
        """Search depth first over the constraints with several options that do not hold already."""
        self._budget -= 1
        fixed = [row for c in constraints if len(c.options) == 1 for row in c.options[0]]
        choices = [constraint for constraint in constraints if len(constraint.options) > 1]
        inequalities = inequalities + fixed
        if self._budget < 0 or not (solution := self._project(inequalities)):
            return False
        holding: list[Inequality] = []
        for constraint in choices:
            options = _sort_options(constraint.options, solution.measures)
            if compute_violation(options[0], solution.measures) > config.TOLERANCE:
                others = [other for other in choices if other is not constraint]
                return any(self._search([*inequalities, *option], others) for option in options)
            holding += options[0]
        self.solution = solution._replace(inequalities=[*inequalities, *holding])
        return True

    @cached_property
    def _affine_map(self) -> Array:
        """`(n, MEASURE_COUNT, 3n + 1)`: the measures as a function of the variables and of 1.

        Each box has three variables: x, y and scale.
        """
        count, sizes = len(self.start), self.start[:, 4:]
        half_sides = (self.start[:, 2:4] - self.start[:, :2]) / 2
        mobilities = (config.REFERENCE_SIZE / sizes[:, 0]) ** config.MOBILITY_EXPONENT
        scalings = config.SCALE_MOBILITY * np.hstack([-half_sides, half_sides, sizes])
        affine = np.zeros((count, MEASURE_COUNT, 3 * count + 1))
        affine[..., -1] = self.start
        for index in (index for index in range(count) if index not in self.pinned):
            affine[index, :, 3 * index + 2] = scalings[index]
            visited, mover = set(self.pinned), index
            while mover not in visited:
                visited.add(mover)
                affine[index, 0:4:2, 3 * mover] = mobilities[mover]
                affine[index, 1:4:2, 3 * mover + 1] = mobilities[mover]
                mover = self.parents.get(mover, mover)
        return affine

    @cached_property
    def _bounds(self) -> Array:
        """The rows that keep each free box on the canvas, and large enough to render."""
        bounds = BOUND_SIGNS[:, None] * self._affine_map
        bounds[:, 2:4, -1] += 1
        bounds[:, 4, -1] -= np.minimum(self.min_size + 2 * 10**-config.DECIMALS, self.start[:, 4])
        return np.delete(bounds, list(self.pinned), 0).reshape(-1, bounds.shape[2])

    def _compile(self, inequality: Inequality) -> Array:
        if id(inequality) not in self._compiled:
            rows, first, second = inequality
            compiled = rows[:, :MEASURE_COUNT] @ self._affine_map[first]
            compiled += rows[:, MEASURE_COUNT:-1] @ self._affine_map[second]
            compiled[:, -1] += rows[:, -1]
            self._compiled[id(inequality)] = (
                inequality,
                compiled,
            )  # the reference keeps the id unique
        return self._compiled[id(inequality)][1]

    def _project(self, inequalities: list[Inequality]) -> Solution | None:
        """Return the nearest measures that satisfy `inequalities`, or None if there are none."""
        if not self._compiled and compute_violation(inequalities, self.start) <= config.TOLERANCE:
            return Solution(inequalities, self.start)
        step = _solve_least_distance(
            np.concatenate([self._bounds, *map(self._compile, inequalities)])
        )
        if step is None:
            return None
        return Solution(inequalities, self._affine_map @ step, float(step @ step) - 1)


def _sort_options(options: Sequence[Option], measures: Array) -> Sequence[Option]:
    if len(options) == 1:
        return options
    return sorted(options, key=lambda option: compute_violation(option, measures))


def _solve_least_distance(rows: Array) -> Array | None:
    """Return the shortest `x` with `rows @ [*x, 1] >= 0`, followed by that 1.

    This is Lawson and Hanson's reduction to NNLS. Most rows never bind, so a row joins the problem
    only once a step has violated it.
    """
    from scipy.optimize import nnls  # slow to import, and many layouts need no repair

    target = np.zeros(rows.shape[1])
    target[-1] = 1
    step, active = target, np.zeros(len(rows), bool)
    while (violated := (rows @ step < -config.TOLERANCE / 1000) & ~active).any():
        active |= violated
        system = rows[active].T
        system[-1] *= -1
        weights, distance = nnls(system, target, maxiter=100 * system.shape[1])
        if distance < config.INFEASIBLE_RESIDUAL:
            return None
        residual = system @ weights - target
        step = -residual / residual[-1]
        step[-1] = 1
    return step
