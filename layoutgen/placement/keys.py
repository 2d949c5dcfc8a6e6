"""Resolve the names by which pins refer to instances: "dog", "dog 2", "the red ball"."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from layoutgen.errors import LayoutError
from layoutgen.geometry import Box
from layoutgen.language.function_words import ARTICLES, DANGLING_WORDS
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.layout import generate_key
from layoutgen.placement.instances import Instances
from layoutgen.scene import NounCategory, Relation, Relationship, Scene

KEY_AFFIXES = re.compile(rf"^({'|'.join(sorted(ARTICLES))}) | 1$")
GARMENT_MODIFIERS = rf"(?:\b(?!(?:{'|'.join(sorted(DANGLING_WORDS))}|wearing) )[\w-]+ ){{0,2}}"


def generate_keys(instances: Instances) -> list[str]:
    keys: list[str] = []
    for thing in instances.things:
        keys.append(generate_key(thing.name.lower() or thing.label, keys))
    return keys


def find_instance(name: str, instances: Instances) -> int:
    """Find the instance that a pin names: by its key, else by its label, phrase or mention."""
    keys, caption = generate_keys(instances), instances.scene.caption
    requested = name if name in keys else KEY_AFFIXES.sub("", " ".join(name.lower().split()))
    if requested in keys:
        return keys.index(requested)
    labels = (f"{thing.label} {thing.role or ''}" for thing in instances.things)
    mentions = (f"{t.phrase} {t.text} {caption[slice(*t.span)]}".lower() for t in instances.things)
    for index, text in (*enumerate(labels), *enumerate(mentions)):
        if requested and set(requested.split()) <= set(text.replace(",", "").split()):
            return index
    advice = f"pin one of {', '.join(map(repr, keys))}" if keys else "it has nothing to draw"
    raise LayoutError(f"the pin {name!r} names nothing in the caption: {advice}")


def resolve_pins(pinned: Mapping[str, Box], instances: Instances) -> dict[int, Box]:
    names: dict[int, str] = {}
    for name in pinned:
        if (other := names.setdefault(find_instance(name, instances), name)) != name:
            raise LayoutError(f"the pins {other!r} and {name!r} name the same object")
    return {index: pinned[name] for index, name in names.items()}


def add_pinned_clothes(scene: Scene, names: Iterable[str], vocabulary: Vocabulary) -> Scene:
    """Give an object of its own to each garment in a phrase that one of `names` pins."""
    lexicon = vocabulary.lexicon
    for name in names:
        label = (re.findall(r"[^\W\d][\w-]*", name.lower()) or [""])[-1]
        category = lexicon.get_category(label) or lexicon.get_category(lexicon.singularize(label))
        if category != NounCategory.CLOTHING or any(label in t.label.split() for t in scene.things):
            continue
        for owner, thing in enumerate(scene.things):
            if match := re.search(rf"{GARMENT_MODIFIERS}\b{label}\b", thing.phrase):
                garment = replace(vocabulary.create_object(label, match[0]), category=category)
                link = Relationship(owner, "wearing", len(scene.things), Relation.WEARS)
                scene = replace(scene, things=(*scene.things, garment), links=(*scene.links, link))
                break
    return scene
