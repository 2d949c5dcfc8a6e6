"""Order boxes from back to front."""

from collections.abc import Sequence

from layoutgen.geometry import Box
from layoutgen.placement.instances import Instances
from layoutgen.scene import CanvasRegion, Relation, Role, SceneObject

BACKGROUND_LAYERS = {Role.BACKDROP: -3, Role.PANEL: -2}
TEXT_LAYER = 2


def sort_back_to_front(
    instances: Instances, boxes: Sequence[Box], supports: Sequence[tuple[int, int]] = ()
) -> list[int]:
    """What stands lower is nearer, unless it is behind, on or in something."""
    occluded: list[set[int]] = [set() for _ in boxes]
    for child, parent in (*instances.iterate_attachments(), *supports):
        occluded[child].add(parent)
    for subject, other, link in instances.relationships:
        if link.relation == Relation.BEHIND:
            occluded[other].add(subject)
        elif link.relation == Relation.IN_FRONT:
            occluded[subject].add(other)
    order: list[int] = []
    pending = sorted(
        range(len(boxes)), key=lambda n: (_get_layer(instances.things[n]), boxes[n][3])
    )
    while pending:  # a cycle is broken at its farthest box
        order.append(next((n for n in pending if occluded[n].issubset(order)), pending[0]))
        pending.remove(order[-1])
    return order


def _get_layer(thing: SceneObject) -> int:
    if thing.text:
        return TEXT_LAYER
    stated = (CanvasRegion.FOREGROUND in thing.regions) - (CanvasRegion.BACKGROUND in thing.regions)
    return BACKGROUND_LAYERS.get(thing.role, stated)  # type: ignore[arg-type]
