"""Translate what a caption states into constraints for the solver."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product

from layoutgen.geometry import Array
from layoutgen.placement import config
from layoutgen.placement import inequalities as rows
from layoutgen.placement.inequalities import ONE, Inequality, a, b, compute_violation, stack_rows
from layoutgen.placement.instances import Instances
from layoutgen.scene import CARRY_RELATIONS, BodyPart, CanvasRegion, Relation, Relationship

type Option = Sequence[Inequality]

HORIZONTAL_RELATIONS = {Relation.LEFT, Relation.RIGHT, Relation.BESIDE}
VERTICAL_RELATIONS = {Relation.ABOVE, Relation.BELOW}
HORIZONTAL_REGIONS = (CanvasRegion.LEFT, CanvasRegion.RIGHT)
VERTICAL_REGIONS = (CanvasRegion.TOP, CanvasRegion.BOTTOM)
SIMPLE_RELATIONS = {
    Relation.IN: rows.SITS_IN,
    Relation.INSIDE: rows.ENCLOSED,
    Relation.HOLDS: rows.TOUCHES,
    Relation.TOUCHES: rows.TOUCHES,
    Relation.WEARS: rows.WEARS,
    Relation.BIGGER: rows.BIGGER,
    Relation.TALLER: rows.TALLER,
    Relation.SAYS: rows.SPEAKS,
}


@dataclass(frozen=True)
class Constraint:
    """Satisfied when all inequalities of any one option hold."""

    description: str  # for `unmet`; empty if the caption did not state it
    options: Sequence[Option]

    def is_satisfied(self, measures: Array, tolerance: float = 0) -> bool:
        return any(compute_violation(option, measures) <= tolerance for option in self.options)


def build_constraints(instances: Instances) -> list[Constraint]:
    """Return the constraints in order of priority."""
    relations = defaultdict(set)
    for link in instances.links:
        relations[frozenset((link.subject, link.object))].add(link.relation)
    constraints = list(_constrain_areas(instances))
    for link in instances.links:
        stated = relations[frozenset((link.subject, link.object))]
        is_diagonal = bool(stated & HORIZONTAL_RELATIONS and stated & VERTICAL_RELATIONS)
        description = describe_link(instances, link)
        if link.relation == Relation.APART:
            for first, second, _ in instances.expand_link(link):
                options = rows.build_separations(first, second, -config.APART_GAP)
                constraints.append(Constraint(description, [[option] for option in options]))
        else:
            constraints.append(
                Constraint(description, _build_options(instances, link, is_diagonal))
            )
    for link in instances.links:
        if link.body_part:
            constraints.append(_constrain_body_part(instances, link, link.body_part))
        elif link.parent_regions:
            constraints.append(_constrain_parent_part(instances, link))
    constraints += _constrain_regions(instances)
    return [
        constraint for constraint in constraints if constraint.options and constraint.options[0]
    ]


def build_preferences(
    instances: Instances, supports: Sequence[tuple[int, int]]
) -> list[Constraint]:
    """Return constraints that the caption leaves unsaid: predicted supports and text margins."""
    options = [Inequality(rows.RESTS_ON, child, parent) for child, parent in supports]
    texts = (index for index, thing in enumerate(instances.things) if thing.text)
    options += [Inequality(rows.WITHIN_MARGINS, index, index) for index in texts]
    return [Constraint("", [[option]]) for option in options]


def describe_link(instances: Instances, link: Relationship) -> str:
    things = instances.scene.things
    ends = dict.fromkeys(
        things[n].label for n in (link.object, link.second_object) if n is not None
    )
    return f"{things[link.subject].label} {link.relation} {' and '.join(ends)}"


def _constrain_areas(instances: Instances) -> Iterator[Constraint]:
    """Keep each instance out of the empty regions, and within its own region."""
    for thing, members in zip(instances.scene.things, instances.ranges, strict=True):
        for (x0, y0, x1, y1), index in product(instances.scene.empty_regions, members):
            before = (x0, x0 * ONE - a.x1), (y0, y0 * ONE - a.y1)
            after = (1 - x1, a.x0 - x1 * ONE), (1 - y1, a.y0 - y1 * ONE)
            options = [
                [Inequality(row[None], index, index)]
                for margin, row in before + after
                if margin > config.MIN_FREE_MARGIN
            ]
            yield Constraint(f"{thing.label} out of the empty area", options)
        if thing.region_box:
            left, top, right, bottom = (edge * ONE for edge in thing.region_box)
            bounds = stack_rows(a.x0 - left, a.y0 - top, right - a.x1, bottom - a.y1)
            option = [Inequality(bounds, index, index) for index in members]
            yield Constraint(f"{thing.label} within its region", [option])


def _constrain_regions(instances: Instances) -> Iterator[Constraint]:
    single_instances = []
    for thing, members in zip(instances.scene.things, instances.ranges, strict=True):
        if thing.regions and members:
            description = f"{thing.label} at the {' '.join(thing.regions)}"
            yield Constraint(description, list(_build_region_options(thing.regions, members)))
            single_instances += [(thing.regions, members[0])] * (len(members) == 1)
    if len(instances) > config.MAX_ALIGNED_COUNT:
        return
    # Things on opposite sides of a sparse canvas are also across from each other.
    for (first_regions, first), (second_regions, second) in permutations(single_instances, 2):
        for sides, cone in (
            (HORIZONTAL_REGIONS, rows.LEFT_CONE),
            (VERTICAL_REGIONS, rows.UPPER_CONE),
        ):
            if (*first_regions, *second_regions) == sides:
                yield Constraint("", [[Inequality(cone, first, second)]])


def _build_region_options(regions: Sequence[CanvasRegion], members: range) -> Iterator[Option]:
    table = rows.CANVAS_REGIONS
    for sides in (HORIZONTAL_REGIONS, VERTICAL_REGIONS):
        if len(members) > 1 and {*sides} <= {*regions}:  # some instances on each side
            others = [region for region in regions if region not in sides]
            halves = members[: len(members) // 2], members[len(members) // 2 :]
            options = (
                _build_region_options([*others, side], half)
                for side, half in zip(sides, halves, strict=True)
            )
            yield from ([*first, *second] for first, second in product(*options))
            return
    stated = [table[region] for region in regions if region in table]
    free_axes = [
        sides for sides in (HORIZONTAL_REGIONS, VERTICAL_REGIONS) if not {*sides} & {*regions}
    ]
    is_corner = CanvasRegion.CORNER in regions
    if is_corner and len(free_axes) == 2 and 1 < len(members) <= 4:  # one in each corner
        corners = (
            stack_rows(table[x], table[y]) for y in VERTICAL_REGIONS for x in HORIZONTAL_REGIONS
        )
        yield [Inequality(corner, n, n) for n, corner in zip(members, corners, strict=False)]
        return
    for sides in free_axes if CanvasRegion.CENTER in regions else ():
        axis = int(sides == VERTICAL_REGIONS)
        slack = config.CENTER_SLACK[axis] if len(members) == 1 else config.PLURAL_CENTER_SLACK
        offset = (a.x, a.y)[axis] - ONE / 2
        stated.append(stack_rows(slack * ONE - offset, slack * ONE + offset))
    for sides in product(*free_axes if is_corner else ()):
        if chosen := [*stated, *(table[side] for side in sides)]:
            yield [Inequality(stack_rows(*chosen), index, index) for index in members]


def _constrain_body_part(instances: Instances, link: Relationship, part: BodyPart) -> Constraint:
    step, (top, bottom) = (
        -1 if link.relation in CARRY_RELATIONS else 1,
        config.BODY_PART_RANGES[part],
    )
    if link.relation == Relation.ON and part == BodyPart.CROWN:
        bottom = -config.MARGIN  # what is not worn stands on top
    is_low = part in (BodyPart.WAIST, BodyPart.FEET)
    ratio = config.LOWER_BODY_RATIO if is_low else config.UPPER_BODY_RATIO
    band = stack_rows(a.y - b.y0 - top * b.h, b.y0 + bottom * b.h - a.y, b.size - ratio * a.size)
    pairs = [pair[:2][::step] for pair in instances.expand_link(link)]
    variants = [band]
    if len(pairs) == 1:
        sides = rows.OFF_CENTER[::-1] if part == BodyPart.SHOULDER else [band[:0]]
        variants = [stack_rows(band, rows.TOUCHES, side) for side in sides]
    child, parent = (instances.scene.things[n].label for n in (link.subject, link.object)[::step])
    options = [[Inequality(variant, *pair) for pair in pairs] for variant in variants]
    return Constraint(f"{child} at the {part} of {parent}", options)


def _constrain_parent_part(instances: Instances, link: Relationship) -> Constraint:
    part = stack_rows(*(rows.PARENT_PARTS[region] for region in link.parent_regions))
    child, parent = (instances.scene.things[n].label for n in (link.subject, link.object))
    option = [Inequality(part, *pair[:2]) for pair in instances.expand_link(link)]
    return Constraint(f"{child} at the {' '.join(link.parent_regions)} of {parent}", [option])


def _build_options(instances: Instances, link: Relationship, is_diagonal: bool) -> list[Option]:
    pairs = [pair[:2] for pair in instances.expand_link(link)]
    flipped = [(second, first) for first, second in pairs]
    is_single = not is_diagonal and (len(pairs) == 1 or link.subject == link.object)

    def build(ends: list[tuple[int, int]], common: Array, *if_single: Array) -> list[Inequality]:
        """Several things cannot all be in line with another, so `if_single` spares them."""
        combined = stack_rows(common, *if_single) if is_single and if_single else common
        return [Inequality(combined, first, second) for first, second in ends]

    match link.relation:
        case Relation.LEFT | Relation.RIGHT:
            ends = pairs if link.relation == Relation.LEFT else flipped
            return [build(ends, rows.LEFT_OF, rows.LEFT_CONE)]
        case Relation.BESIDE:
            cone = [rows.LEFT_CONE] * (link.subject == link.object or _are_level(instances, link))
            return [build(ends, rows.LEFT_OF, *cone, rows.ADJACENT) for ends in (pairs, flipped)]
        case Relation.ABOVE:
            return [build(pairs, rows.ABOVE, rows.UPPER_CONE)]
        case Relation.BELOW:
            return [build(flipped, rows.COVERS if link.is_strict else rows.HIGHER, rows.UPPER_CONE)]
        case Relation.IN if _is_protruding(instances, link):
            is_bunch = len(pairs) > config.MAX_ALIGNED_COUNT * len(instances.ranges[link.object])
            return [build(pairs, rows.RISES_FROM if is_bunch else rows.STANDS_IN)]
        case Relation.ON if link.body_part not in (None, BodyPart.CROWN):
            return [build(pairs, rows.TOUCHES)]  # a lap is below the middle of its owner
        case Relation.ON if instances.scene.things[link.subject].text:
            return [build(pairs, rows.WITHIN)]
        case Relation.ON if CanvasRegion.BOTTOM in link.parent_regions:
            return [build(pairs, rows.TOUCHES)]
        case Relation.ON:
            return [build(pairs, *_choose_support_rows(instances, link))]
        case Relation.BEHIND | Relation.IN_FRONT:
            ends = pairs if link.relation == Relation.BEHIND else flipped
            return [build(ends, rows.FARTHER, rows.SHARES_COLUMN)]
        case Relation.BETWEEN:
            is_single = len(pairs) == 2
            first_ends, second_ends = pairs[::2], pairs[1::2]
            return [
                build([(end, middle) for middle, end in before], *order) + build(after, *order)
                for order in ((rows.LEFT_OF, rows.LEFT_CONE), (rows.ABOVE, rows.UPPER_CONE))
                for before, after in ((first_ends, second_ends), (second_ends, first_ends))
                if all(x[1] != y[1] for x, y in zip(first_ends, second_ends, strict=False))
            ]
        case Relation.SMALLER | Relation.SHORTER:
            return [
                build(flipped, rows.BIGGER if link.relation == Relation.SMALLER else rows.TALLER)
            ]
        case Relation.AROUND if pairs and pairs[0][0] != pairs[-1][0]:
            sides = zip(rows.OFF_CENTER, (pairs[0], pairs[-1]), strict=True)
            return [[Inequality(side, *pair) for side, pair in sides]]
    return (
        [build(pairs, SIMPLE_RELATIONS[link.relation])] if link.relation in SIMPLE_RELATIONS else []
    )


def _choose_support_rows(instances: Instances, link: Relationship) -> list[Array]:
    """Return the rows that hold for every pair, then those that hold for single things only."""
    if link.subject == link.object:
        return [rows.RESTS_ON, rows.UPPER_CONE, rows.ABOVE, rows.CENTERED_OVER]
    if link.object in instances.stacks:
        return [stack_rows(rows.RESTS_ON, rows.ABOVE, rows.NO_WIDER), rows.CENTERED_OVER]
    # A sticker on a box may lie within it, but not one on top of it.
    common = stack_rows(rows.RESTS_ON, rows.PROTRUDES) if link.is_strict else rows.RESTS_ON
    is_sparse = len(instances) <= config.MAX_ALIGNED_COUNT and not link.parent_regions
    return [common, *[rows.UPPER_CONE] * is_sparse]


def _are_level(instances: Instances, link: Relationship) -> bool:
    """An ant beside a house stands on the ground, and not level with the house's middle."""
    sizes = [instances.scene.things[end].log_size for end in (link.subject, link.object)]
    log_ratio = abs(max(sizes[0]) - max(sizes[1])) if all(sizes) else 0
    return len(instances) <= config.MAX_ALIGNED_COUNT and log_ratio < config.MAX_LEVEL_LOG_RATIO


def _is_protruding(instances: Instances, link: Relationship) -> bool:
    """Check whether the content is about as tall as its vessel, in the prior or in real size."""
    content, vessel = (instances.scene.things[end] for end in (link.subject, link.object))
    heights = [thing.box_prior[3] for thing in (content, vessel) if thing.box_prior]
    if len(heights) == 2 and heights[0] > heights[1] - config.PROTRUSION_LOG_TOLERANCE:
        return True
    return bool(content.log_size and vessel.log_size and content.log_size[0] > vessel.log_size[0])
