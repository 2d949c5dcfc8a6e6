"""Resolve a `Target` to objects of the layout: the second step of an edit."""

import math
import re
from collections.abc import Callable
from enum import IntEnum

from layoutgen.editing.operations import Target
from layoutgen.editing.state import EditableObject, EditState, Items
from layoutgen.errors import LayoutError
from layoutgen.geometry import Box, compute_area, compute_center, compute_iou, compute_union
from layoutgen.language.clauses import COLORS, are_alternatives
from layoutgen.language.instruction_words import (
    CATEGORY_NOUNS,
    ROLE_NOUNS,
    SELECTOR_WORDS,
    TEXT_NOUNS,
)
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.layout import LayoutObject
from layoutgen.scene import NounCategory, Role

SORT_KEYS: dict[str, Callable[[Box], float]] = {
    "left": lambda box: box[0] + box[2],
    "right": lambda box: -box[0] - box[2],
    "top": lambda box: box[1] + box[3],
    "bottom": lambda box: -box[1] - box[3],
    "foreground": lambda box: -box[3],
    "background": lambda box: box[3],
    "big": lambda box: -compute_area(box),
    "small": compute_area,
}
ORDINALS = {"first": 0, "second": 1, "third": 2, "last": -1}
MIN_SYNONYM_SIMILARITY = 0.82  # "puppy" and "dog" are above it; "cat" and "dog" are below
ROLE_NOUN_DISTANCE = 3  # in words before a quotation: `the title reads "X"`


class TargetError(LayoutError):
    """A target matches no object, or is ambiguous."""


class MatchLevel(IntEnum):
    NONE = 0
    SIMILAR = 1  # is not enough for a destructive operation
    HYPERNYM = 2
    LABEL = 3
    NAME = 4


def resolve_target(
    state: EditState, target: Target, is_destructive: bool = False
) -> list[EditableObject]:
    """Return the objects that `target` refers to. With `is_destructive`, never guess."""
    items = find_candidates(state, target, is_destructive)
    items, selectors = _filter_by_descriptors(state, target, items, is_destructive)
    if not items:
        raise TargetError(f"{target.mention!r} matches no object")
    if target.anchor and not target.is_everything:
        items = _filter_by_anchor(state, target, items, is_destructive)
    if selectors:
        return _select_by_position(target, items, selectors)
    if target.count is None or target.is_everything or len(items) <= target.count:
        return items
    are_identical = len({item.object.description for item in items}) == 1
    is_pronoun = not (target.label or target.text or target.descriptors)
    if (is_destructive and (target.is_definite or not are_identical)) or (
        is_pronoun and not are_identical
    ):
        raise TargetError(f"{target.mention!r} matches {len(items)} objects")
    return sorted(items, key=lambda item: compute_area(item.box), reverse=not is_destructive)[
        : target.count
    ]


def find_candidates(
    state: EditState, target: Target, is_destructive: bool = False
) -> list[EditableObject]:
    """Return the objects that match the name, label, text or role of `target`."""
    texts = [item for item in state.items if item.object.text]
    if target.is_everything:
        return list(state.items)
    if target.text:
        quotation = _split_words(target.text)
        equal = [item for item in texts if item.object.text.lower() == target.text.lower()]
        return equal or [i for i in texts if quotation and quotation <= _split_words(i.object.text)]
    if not target.label:
        has_qualifier = target.descriptors or target.selectors
        return [item for item in state.items if has_qualifier or not state.get_parent(item)]
    vocabulary = state.pipe.vocabulary
    levels = [_compute_match_level(vocabulary, target, item.object) for item in state.items]
    best = max(levels, default=MatchLevel.NONE)
    noun = vocabulary.lexicon.singularize(target.label.rpartition(" ")[2])
    # For a destructive operation, the noun must confirm the predicted role or text flag.
    if best < MatchLevel.LABEL and (not is_destructive or noun in (*TEXT_NOUNS, *ROLE_NOUNS)):
        if target.role:
            return _find_by_role(state, target.role, texts)
        if target.is_text:
            return texts
    if best < (MatchLevel.HYPERNYM if is_destructive else MatchLevel.SIMILAR):
        return []
    # A plural also covers hyponyms: "the dogs" includes a poodle.
    is_inclusive = (target.count != 1 or target.descriptors) and best == MatchLevel.LABEL
    minimum = MatchLevel.HYPERNYM if is_inclusive else best
    return [item for item, level in zip(state.items, levels, strict=True) if level >= minimum]


def _compute_match_level(vocabulary: Vocabulary, target: Target, item: LayoutObject) -> MatchLevel:
    lexicon, label = vocabulary.lexicon, item.label.lower()
    if item.name and _split_words(target.label) <= _split_words(item.name):
        return MatchLevel.NAME
    if item.text:
        return MatchLevel.NONE
    requested, singular = lexicon.singularize(target.label), lexicon.singularize(label)
    if requested == singular or requested.endswith(f" {singular}"):
        return MatchLevel.LABEL
    category = NounCategory.PERSON if item.name and label == item.name.lower() else None
    category = category or lexicon.get_category(label)
    hypernyms = lexicon.hypernyms.get(label) or lexicon.hypernyms.get(label.rpartition(" ")[2], "")
    if (
        (category and CATEGORY_NOUNS.get(requested) == category)
        or singular.endswith(f" {requested}")
        or any(f" {name}".endswith(f" {requested}") for name in hypernyms.split(","))
    ):
        is_homonym = {category, lexicon.get_category(requested)} == {
            NounCategory.ANIMAL,
            NounCategory.OBJECT,
        }  # "the dog" and a hot dog
        return MatchLevel.SIMILAR if is_homonym else MatchLevel.HYPERNYM
    is_similar = (
        requested in label.split()
        or lexicon.is_a(requested, singular)
        or vocabulary.vectors.compute_similarity(requested, singular) > MIN_SYNONYM_SIMILARITY
    )
    return MatchLevel.SIMILAR if is_similar else MatchLevel.NONE


def _find_by_role(state: EditState, role: Role, texts: Items) -> list[EditableObject]:
    """Prefer the role that the caption names, as in `the subtitle "X"`, to the predicted one."""
    named = {item: _find_named_role(state, item) for item in state.items}
    matches = [item for item in state.items if named[item] == role]
    matches = matches or [i for i in state.items if not named[i] and i.object.role == role]
    is_only_text = len(texts) == 1 and not named[texts[0]]
    return matches or list(texts if is_only_text and role == Role.TITLE else ())


def _find_named_role(state: EditState, item: EditableObject) -> Role | None:
    if item.source is None or not item.object.text or not state.graph:
        return None
    prefix = state.layout.caption[: state.scene.things[item.source].span[0]].lower()
    words = re.split(r'[,.;"”]', prefix)[-1].replace(":", " ").split()[-ROLE_NOUN_DISTANCE:]
    return next((ROLE_NOUNS[word] for word in reversed(words) if word in ROLE_NOUNS), None)


def _filter_by_descriptors(
    state: EditState, target: Target, items: list[EditableObject], is_destructive: bool
) -> tuple[list[EditableObject], set[str]]:
    """Return the `items` that have the descriptors, and the selectors that remain to apply."""
    selectors, vocabulary = set(target.selectors), state.pipe.vocabulary
    words = {
        i: _split_words(f"{i.object.description} {i.object.label} {i.object.name}") for i in items
    }
    for descriptor in () if target.is_everything else target.descriptors:
        forms = {descriptor, vocabulary.lexicon.singularize(descriptor)}
        if matches := [item for item in items if forms & words[item]]:
            items = matches
            selectors.discard(SELECTOR_WORDS.get(descriptor, ""))
        elif descriptor in SELECTOR_WORDS:
            selectors.add(SELECTOR_WORDS[descriptor])
        elif len(items) == 1 and target.role and descriptor in _split_words(state.layout.caption):
            continue  # "the poster title"
        elif (
            is_destructive
            or descriptor in COLORS
            or len(items) != 1
            or any(are_alternatives(descriptor, word, vocabulary) for word in words[items[0]])
        ):
            return [], selectors
    return items, selectors


def _filter_by_anchor(
    state: EditState, target: Target, items: list[EditableObject], is_destructive: bool
) -> list[EditableObject]:
    """Keep the `items` that are attached to the anchor, else that overlap it, else the nearest."""
    assert target.anchor
    anchors = resolve_target(state, target.anchor)
    box = compute_union(anchor.box for anchor in anchors)
    attached = [
        item
        for item in items
        if state.get_parent(item) in anchors or item in map(state.get_parent, anchors)
    ]
    if matches := attached or [item for item in items if compute_iou(item.box, box) > 0]:
        return matches
    if is_destructive and len(items) > 1 and target.count != 1:
        raise TargetError(f"{target.mention!r} matches no object at {target.anchor.mention!r}")
    center = compute_center(box)
    return sorted(items, key=lambda i: math.dist(compute_center(i.box), center))[: target.count]


def _select_by_position(
    target: Target, items: list[EditableObject], selectors: set[str]
) -> list[EditableObject]:
    count = target.count or max(len(items) // 2, 1)
    keys = [SORT_KEYS[name] for name in sorted(selectors) if name in SORT_KEYS]
    if not keys:  # reading order, along the longer extent of the centers
        xs, ys = zip(*(compute_center(item.box) for item in items), strict=True)
        keys = [SORT_KEYS["left" if max(xs) - min(xs) >= max(ys) - min(ys) else "top"]]
    items = sorted(items, key=lambda item: sum(key(item.box) for key in keys))
    ordinal = next((index for name, index in ORDINALS.items() if name in selectors), 0)
    start = len(items) - count if ordinal < 0 else ordinal
    if selectors == {"center"}:
        start = (len(items) - count) // 2
    if start >= len(items):
        raise TargetError(f"{target.mention!r} matches no object")
    return items[max(start, 0) :][:count]


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
