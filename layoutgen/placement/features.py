"""The regressor's inputs. Training and planning both build them here.

Stored weights depend on the order of the names, and `migration.py` maps older orders onto it.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from layoutgen.geometry import Box
from layoutgen.placement.config import MIN_BAND_LENGTH, MIN_FREE_MARGIN
from layoutgen.placement.instances import Instances
from layoutgen.scene import (
    PARENT_REGIONS,
    BodyPart,
    CanvasRegion,
    NounCategory,
    Relation,
    Scene,
    SceneObject,
    ShotType,
)

TEXT_COUNT = 8  # label, phrase, action, caption, background, anchor, and both predicates
MAX_NEIGHBORS = 4  # beside the anchor and the previous sibling

INSTANCE_FEATURES = "crowd,direction,aspect,nth,share,several,total,left over".split(",")
PRIOR_FEATURES = ["sketched", "sketch x", "sketch y", "sketch width", "sketch height"]
SIZE_FEATURES = ["sized", "real height", "real width"]
BOUND_FEATURES = ["room x0", "room y0", "room x1", "room y1"]
OBJECT_FEATURES = [
    *PRIOR_FEATURES,
    *SIZE_FEATURES,
    *BOUND_FEATURES,
    "below largest",
    "letters",
    "words",
]
FEATURES = [
    *INSTANCE_FEATURES,
    *OBJECT_FEATURES,
    *(f"kind {category}" for category in NounCategory),
    *(f"at {region}" for region in CanvasRegion),
    *(f"shot {shot}" for shot in ShotType),
    "photo",  # 1 for a photo, -1 for a drawn layout, 0 when withheld, as in planning
]
# Flags of an ordered pair. The model also reads the relations of the reversed pair.
RELATION_FLAGS = [str(relation) for relation in (None, *Relation)]
PAIR_FLAGS = [
    *RELATION_FLAGS,
    *(f"at {part}" for part in (*BodyPart, *PARENT_REGIONS)),
    *("snug", "same thing", "same parent", "same label"),
    *("anchor", "sibling", "neighbor"),  # the boxes that the row's own is decoded from
]
# What the encoder derives for an ordered pair from the features and flags.
PAIR_FEATURES = [
    *(f"more {name}" for name in (*PRIOR_FEATURES[2:], *SIZE_FEATURES[1:])),
    *(f"{side} of {name}" for side in ("object", "subject") for name in RELATION_FLAGS),
    *PAIR_FLAGS[len(RELATION_FLAGS) : -3],
    *("present", "placed", "count", "lettering"),
]
FEATURE_INDEX = {name: index for index, name in enumerate(FEATURES)}
FLAG_INDEX = {name: index for index, name in enumerate(PAIR_FLAGS)}
MAX_LOG_SIZE_GAP = 5


class Features(NamedTuple):
    """One row for each instance, in decoding order."""

    texts: list[list[str]]  # (n, TEXT_COUNT)
    values: NDArray[np.float32]  # (n, FEATURES)
    flags: NDArray[np.uint8]  # (n, n, PAIR_FLAGS)


def extract_features(
    instances: Instances,
    order: Sequence[int],
    aspect: float,
    direction: int,
    shorten_label: Callable[[str], str],
) -> Features:
    """`direction` is 1 where instances run rightwards. `shorten_label` finds a known name."""
    scene, count = instances.scene, len(order)
    rows = {index: row for row, index in enumerate(order)}
    flags, predicates = _encode_relationships(instances, rows)
    values = np.zeros((count, len(FEATURES)), np.float32)
    labels = [shorten_label(instances.things[index].label) for index in order]
    largest = max((max(thing.log_size) for thing in scene.things if thing.log_size), default=0)
    texts = []
    for row, index in enumerate(order):
        thing, siblings = instances.things[index], instances.get_siblings(index)
        anchor, sibling, *neighbors = _choose_neighbors(instances, order, row, predicates[row])
        for name, others in (("anchor", [anchor]), ("sibling", [sibling]), ("neighbor", neighbors)):
            for other in others:
                if other is not None:
                    flags[row, other, FLAG_INDEX[name]] = 1
        for other, label in enumerate(labels):
            if label == labels[row]:
                flags[row, other, FLAG_INDEX["same label"]] = 1
                flags[row, other, FLAG_INDEX["same thing"]] = order[other] in siblings
        anchor_texts = ["", "", ""]
        if anchor is not None:
            anchor_texts = [labels[anchor], *predicates[row].get(anchor, ("", ""))]
        phrases = thing.phrase, thing.action, scene.caption, scene.background
        texts.append([labels[row], *phrases, *anchor_texts])
        rank = index - siblings[0]
        values[row, : len(INSTANCE_FEATURES) + len(OBJECT_FEATURES)] = (
            instances.object_indices[index] in instances.crowds,
            direction * (len(siblings) > 1),
            2 * math.log(aspect),
            math.log1p(rank),
            (2 * rank + 1) / len(siblings) - 1,
            math.log(len(siblings)),
            math.log(count),
            math.log(count - row),
            *_encode_object(thing, scene, largest),
        )
        for name in (f"kind {thing.category}", *(f"at {region}" for region in thing.regions)):
            values[row, FEATURE_INDEX[name]] = 1
    if scene.shot:
        values[:, FEATURE_INDEX[f"shot {scene.shot}"]] = 1
    return Features(texts, values, flags)


def _encode_relationships(
    instances: Instances, rows: dict[int, int]
) -> tuple[NDArray[np.uint8], list[dict[int, list[str]]]]:
    """Return the pair flags, and for each row its related rows with the predicate either way."""
    flags = np.zeros((len(rows), len(rows), len(PAIR_FLAGS)), np.uint8)
    predicates: list[dict[int, list[str]]] = [{} for _ in rows]
    for subject, other, link in instances.relationships:
        first, second = rows[subject], rows[other]
        flags[first, second, FLAG_INDEX[str(link.relation)]] = 1
        names = [f"at {part}" for part in (link.body_part, *link.parent_regions) if part]
        for name in names + ["snug"] * link.is_strict:
            flags[first, second, FLAG_INDEX[name]] = flags[second, first, FLAG_INDEX[name]] = 1
        for side, (row, partner) in enumerate(((first, second), (second, first))):
            words = predicates[row].setdefault(partner, ["", ""])
            if link.relation not in (Relation.LEFT, Relation.RIGHT):  # words cannot be mirrored
                words[side] = link.predicate
    children: dict[int, list[int]] = {}
    for child, parent in instances.iterate_attachments():
        children.setdefault(parent, []).append(rows[child])
    for group in (group for group in children.values() if len(group) > 1):
        flags[*np.ix_(group, group), FLAG_INDEX["same parent"]] = 1
    return flags, predicates


def _choose_neighbors(
    instances: Instances, order: Sequence[int], row: int, related: dict[int, list[str]]
) -> list[int | None]:
    """Return the rows of the anchor, the previous sibling and the other closest instances.

    The anchor is a related instance if there is one, and a placed one if possible.
    """
    siblings = instances.get_siblings(order[row])
    others = [other for other, index in enumerate(order) if index not in siblings]
    sibling = next((other for other in reversed(range(row)) if order[other] in siblings), None)
    later = range(row + 1, len(order))
    candidates = [
        *(other for other in others if other in related),
        *[other for other in others[:1] if other < row],
        *(other for other in later if order[other] == instances.get_siblings(order[other])[0]),
        *reversed(range(row)),
    ]
    ranked = [other for other in dict.fromkeys(candidates) if other != sibling]
    anchor = next((other for other in ranked if order[other] not in siblings), None)
    return [anchor, sibling, *[other for other in ranked if other != anchor][:MAX_NEIGHBORS]]


def compute_allowed_region(thing: SceneObject, scene: Scene) -> Box:
    """Return the object's own region, without any empty band along a side of the canvas."""
    edges = list(thing.region_box or (0, 0, 1, 1))
    for region in scene.empty_regions:
        for axis in (0, 1):
            if region[3 - axis] - region[1 - axis] <= MIN_BAND_LENGTH:
                continue
            if region[axis] < MIN_FREE_MARGIN:
                edges[axis] = max(edges[axis], region[axis + 2])
            elif region[axis + 2] > 1 - MIN_FREE_MARGIN:
                edges[axis + 2] = min(edges[axis + 2], region[axis])
    return edges[0], edges[1], edges[2], edges[3]


def _encode_object(thing: SceneObject, scene: Scene, largest: float) -> tuple[float, ...]:
    x0, y0, x1, y1 = compute_allowed_region(thing, scene)
    size = thing.log_size
    return (
        *((1, *thing.box_prior) if thing.box_prior else (0,) * len(PRIOR_FEATURES)),
        *((1, size[0] / 2, size[1] / 2) if size else (0,) * len(SIZE_FEATURES)),
        *(3 * x0, 3 * y0, 3 * (1 - x1), 3 * (1 - y1)),
        min(largest - max(size, default=largest), MAX_LOG_SIZE_GAP) / 2,
        math.log1p(len(thing.text)) / 2,
        math.log1p(thing.text.count(" ")),
    )
