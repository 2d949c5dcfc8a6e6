"""Match a scene's objects to a layout's objects by similarity."""

import re
from collections.abc import Iterable, Mapping

from layoutgen.geometry import compute_area
from layoutgen.language.function_words import ARTICLES, DEFINITE_ARTICLE
from layoutgen.language.vocabulary import PERSON_LABEL, Vocabulary
from layoutgen.layout import LayoutObject
from layoutgen.scene import Scene, SceneObject

MIN_SIMILARITY = 0.7  # from which two labels name one object
ANY_SIMILARITY = -0.5  # a threshold that only separates text elements from other objects
NAME_SIMILARITY = 2.0  # a character's name outranks every label
CATEGORY_BONUS = 0.25  # a wizard can take the box of a person


def compute_similarity(
    vocabulary: Vocabulary, thing: SceneObject, item: LayoutObject, by_category: bool = False
) -> float:
    """Return 1 for equal labels, and -1 between a text element and any other object."""
    if thing.text or item.text:
        return -1 if not (thing.text and item.text) else 1 - 0.2 * (thing.text != item.text)
    if thing.name and thing.name.lower() == item.name.lower():
        return NAME_SIMILARITY
    label, lexicon = item.label.lower(), vocabulary.lexicon
    if thing.label == label:
        score = 1.0
    elif label.endswith(f" {thing.label}") or thing.label.endswith(f" {label}"):
        score = 0.95
    elif lexicon.is_a(thing.label, label) or lexicon.is_a(label, thing.label):
        score = 0.9
    else:
        score = 0.95 * vocabulary.vectors.compute_similarity(thing.label, label)
    uses_category = by_category or PERSON_LABEL in (label, thing.label)
    return score + CATEGORY_BONUS * (
        uses_category and thing.category == vocabulary.create_object(label).category
    )


def match_objects[Key](
    vocabulary: Vocabulary,
    scene: Scene,
    keys: Mapping[Key, int],
    objects: Iterable[LayoutObject],
    min_similarity: float = MIN_SIMILARITY,
) -> dict[Key, int]:
    """Map each of `keys`, the instances of `scene`, to an index into `objects`, greedily."""
    ranked = []
    for index, item in enumerate(objects):
        scores = {}
        for thing_index in set(keys.values()):
            thing = scene.things[thing_index]
            score = compute_similarity(vocabulary, thing, item, by_category=min_similarity < 0)
            if score > min_similarity:
                scores[thing_index] = score + 0.1 * _compute_tie_breaker(vocabulary, thing, item)
        ranked += [
            (-scores[thing_index] - 0.04 * (key == item.key), key, index)
            for key, thing_index in keys.items()
            if thing_index in scores
        ]
    matches: dict[Key, int] = {}
    for _, key, index in sorted(ranked, key=lambda row: row[0]):
        if key not in matches and index not in matches.values():
            matches[key] = index
    return matches


def match_instances(
    vocabulary: Vocabulary,
    scene: Scene,
    objects: Iterable[LayoutObject],
    min_similarity: float = MIN_SIMILARITY,
) -> list[list[int]]:
    """Return the indices into `objects` for each of `scene.things`.

    An unspecified count takes every remaining object with the label of its best match.
    """
    objects = list(objects)
    slots = {
        (thing_index, rank): thing_index
        for thing_index, thing in enumerate(scene.things)
        for rank in range(1 if thing.is_crowd else min(thing.count or 1, len(objects)))
    }
    groups: list[list[int]] = [[] for _ in scene.things]
    matches = match_objects(vocabulary, scene, slots, objects, min_similarity)
    for (thing_index, _), index in matches.items():
        groups[thing_index].append(index)
    for thing, indices in zip(scene.things, groups, strict=True):
        if thing.count is None and not thing.is_crowd and indices:
            used, label = {index for group in groups for index in group}, objects[indices[0]].label
            indices += [
                n for n, item in enumerate(objects) if item.label == label and n not in used
            ]
    return [sorted(indices) for indices in groups]


def _compute_tie_breaker(vocabulary: Vocabulary, thing: SceneObject, item: LayoutObject) -> float:
    """Favor shared words, a definite mention, a large box and a similar physical size."""
    a, b = (set(re.findall(r"\w+", x.phrase.lower())) - ARTICLES for x in (thing, item))
    word_overlap = len(a & b) / max(len(a | b), 1)
    sizes = thing.log_size, vocabulary.get_log_size(item.label)
    size_difference = abs(max(sizes[0]) - max(sizes[1])) if all(sizes) else 0
    is_definite = thing.phrase.startswith(f"{DEFINITE_ARTICLE} ")
    return 2 * word_overlap + is_definite + 0.3 * compute_area(item.box) - size_difference
