"""Check a design against what its brief states. A design needs no scene's cones or overlaps."""

from collections.abc import Iterator, Mapping

from layoutgen.geometry import Box, compute_area, compute_center, intersect_boxes
from layoutgen.placement.design import config
from layoutgen.placement.design.hierarchy import Hierarchy
from layoutgen.placement.instances import InstanceRelationship
from layoutgen.scene import CARRY_RELATIONS, SUPPORT_RELATIONS, CanvasRegion, Relation, Role

REGION_AXES = {
    CanvasRegion.LEFT: (0, -1),
    CanvasRegion.RIGHT: (0, 1),
    CanvasRegion.TOP: (1, -1),
    CanvasRegion.BOTTOM: (1, 1),
}
RELATION_AXES = {
    Relation.LEFT: (0, -1),
    Relation.RIGHT: (0, 1),
    Relation.ABOVE: (1, -1),
    Relation.BELOW: (1, 1),
}


def find_violations(hierarchy: Hierarchy, boxes: Mapping[int, Box], page: Box) -> Iterator[str]:
    """Describe each unmet position and relation among the instances in `boxes`."""
    instances, things = hierarchy.instances, hierarchy.things
    for indices in instances.ranges:
        placed = [boxes[index] for index in indices if index in boxes and not things[index].panels]
        regions = things[indices[0]].regions if placed else ()
        if not all(_is_in_region(placed, region, regions, page) for region in regions):
            yield f"{things[indices[0]].description} at the {' '.join(regions)}"
    for relationship in instances.relationships:
        first, second, link = relationship
        is_placed = all(n in boxes and hierarchy.roles[n] != Role.BACKDROP for n in (first, second))
        if is_placed and not _is_related(relationship, boxes[first], boxes[second], hierarchy):
            yield f"{things[first].description} {link.relation} {things[second].description}"


def _is_in_region(
    boxes: list[Box], region: CanvasRegion, regions: tuple[CanvasRegion, ...], page: Box
) -> bool:
    def compute_offsets(axis: int) -> list[float]:
        length = page[axis + 2] - page[axis]
        return [(compute_center(box)[axis] - page[axis]) / length - 0.5 for box in boxes]

    if region in REGION_AXES:
        axis, sign = REGION_AXES[region]
        return max(sign * offset for offset in compute_offsets(axis)) > config.REGION_TOLERANCE
    if region == CanvasRegion.CENTER and not {CanvasRegion.LEFT, CanvasRegion.RIGHT} & set(regions):
        return abs(sum(compute_offsets(0)) / len(boxes)) < config.CENTER_TOLERANCE
    return True


def _is_related(relationship: InstanceRelationship, a: Box, b: Box, hierarchy: Hierarchy) -> bool:
    relation, link = relationship.link.relation, relationship.link
    if a == b:  # they share a picture cell, which is composed later
        return True
    if relation in RELATION_AXES:
        axis, sign = RELATION_AXES[relation]
        return sign * (compute_center(a)[axis] - compute_center(b)[axis]) > config.SNAP_TOLERANCE
    if relation in (*SUPPORT_RELATIONS, *CARRY_RELATIONS) and link.subject != link.object:
        siblings = hierarchy.instances.ranges[link.object]
        is_attached = not set(hierarchy.iterate_ancestors(relationship.subject)).isdisjoint(
            siblings
        )
        is_shared = is_attached and len(siblings) > 1
        return (
            is_shared
            or hierarchy.is_text(relationship.object)
            or (compute_area(intersect_boxes(a, b)) > 0)
        )
    return True
