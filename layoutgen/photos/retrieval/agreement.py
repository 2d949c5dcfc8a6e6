"""Score the agreement of a photo's layout with the counts and relations that a text states."""

from itertools import product

import numpy as np

from layoutgen.editing import match_objects
from layoutgen.geometry import compute_area
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.layout import Layout
from layoutgen.limits import MAX_BOXES
from layoutgen.placement.constraints import build_constraints
from layoutgen.placement.inequalities import Inequality, compute_violation, measure_boxes
from layoutgen.placement.instances import Instances
from layoutgen.scene import Relation, Relationship, Scene

CHECKED_RELATIONS = (
    Relation.LEFT,
    Relation.RIGHT,
    Relation.ABOVE,
    Relation.BELOW,
    Relation.BIGGER,
    Relation.SMALLER,
)
MIN_AREA_RATIO = 0.15  # to the largest box of the same thing; smaller boxes are not counted
TOLERANCE = 0.05


def is_checkable(scene: Scene) -> bool:
    return bool(_get_exact_counts(scene) or _get_checked_links(scene))


def compute_agreement(vocabulary: Vocabulary, scene: Scene, layout: Layout) -> float:
    """Return a score from 0 to 1 for a scene that `is_checkable`."""
    boxes = []
    for index in range(len(scene.things)):
        slots = dict.fromkeys(range(MAX_BOXES), index)
        matched = [
            layout.objects[i].box for i in match_objects(vocabulary, scene, slots, layout).values()
        ]
        boxes.append(
            [
                box
                for box in matched
                if compute_area(box) > MIN_AREA_RATIO * max(map(compute_area, matched))
            ]
        )
    scores = [
        min(len(boxes[i]), n) / max(len(boxes[i]), n) for i, n in _get_exact_counts(scene).items()
    ]
    for link in _get_checked_links(scene):
        claim = Scene("", scene.things, (link,))
        rule = build_constraints(Instances(claim, [1] * len(scene.things)))[0].options[0][0]
        pairs = product(boxes[rule.first], boxes[rule.second])
        violations = (
            compute_violation([Inequality(rule.rows, 0, 1)], measure_boxes(np.array(pair)))
            for pair in pairs
        )
        scores.append(any(violation < TOLERANCE for violation in violations))
    return float(np.mean(scores))


def _get_exact_counts(scene: Scene) -> dict[int, int]:
    return {
        i: t.count for i, t in enumerate(scene.things) if t.count and t.count > 1 and not t.is_crowd
    }


def _get_checked_links(scene: Scene) -> list[Relationship]:
    return [
        link
        for link in scene.links
        if link.relation in CHECKED_RELATIONS and link.subject != link.object
    ]
