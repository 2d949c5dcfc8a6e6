"""Give named characters their phrases from a cast, and objects the LoRAs of their sections."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from layoutgen.errors import LayoutError
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.limits import validate_caption
from layoutgen.parsing.parser import Parser
from layoutgen.prompt_syntax.patterns import REGION_KEYWORD, to_plain_prompt
from layoutgen.scene import ANIMATE_CATEGORIES, Scene, SceneObject

LORA = re.compile(r"<lora:([^<>:]+)(?::(-?\d*\.?\d+))?[^<>]*>", re.I)
REFERENCE = re.compile(r"<reference:([^<>:]+)>", re.I)
COMMON_KEYWORDS = ("ADDCOMM", "ADDBASE")  # the section before one applies to the whole picture


def parse_cast(cast: object, parser: Parser, vocabulary: Vocabulary) -> dict[str, SceneObject]:
    """Return each name's description as an object."""
    if not isinstance(cast, Mapping) or not all(
        isinstance(text, str) and text.strip() for entry in cast.items() for text in entry
    ):
        raise LayoutError(f"`cast` must map names to descriptions, got {cast!r:.80}")
    characters = {}
    for name, description in cast.items():
        phrase = to_plain_prompt(validate_caption(description)).strip(" ,.")
        things = parser.parse(phrase).things if phrase else ()
        thing = things[0] if things else vocabulary.create_object(name.strip().lower())
        characters[name.strip()] = _read_adapters(
            replace(thing, phrase=phrase or name), description
        )
    return characters


def apply_cast(scene: Scene, characters: Mapping[str, SceneObject], parser: Parser) -> Scene:
    """Give each character in `scene` its label, phrase and size."""
    things, substitutions = list(scene.things), {}
    for name, character in characters.items():
        pattern = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)", re.I)
        matches = [
            n for n, t in enumerate(things) if pattern.fullmatch(t.name or t.label) and not t.text
        ]
        matches = (
            matches
            or [
                index
                for index, thing in enumerate(things)
                if thing.category in ANIMATE_CATEGORIES and pattern.search(thing.phrase)
            ][:1]
        )
        for index in matches:
            thing = things[index]
            details = [scene.caption[slice(*span)] for span in thing.attribute_spans]
            phrase = ", ".join([character.phrase, *(d for d in details if not pattern.search(d))])
            things[index] = replace(
                thing,
                label=character.label,
                phrase=phrase,
                group_phrase=phrase,
                name=name,
                category=character.category,
                log_size=character.log_size,
                loras=thing.loras | character.loras,
                reference=character.reference or thing.reference,
            )
            substitutions[thing.span] = (
                character.phrase.partition(character.label)[0] + character.label
            )
    if not substitutions:
        return scene
    return replace(scene, things=_reestimate_priors(scene.caption, things, substitutions, parser))


def _reestimate_priors(
    caption: str,
    things: list[SceneObject],
    substitutions: dict[tuple[int, int], str],
    parser: Parser,
) -> tuple[SceneObject, ...]:
    """Read the caption with nouns in place of the names, since a name says nothing of size."""
    for (start, end), words in sorted(substitutions.items(), reverse=True):
        caption = caption[:start] + words + caption[end:]
    reread = parser.parse(caption).things
    priors = (
        [thing.box_prior for thing in reread] if len(reread) == len(things) else [()] * len(things)
    )
    return tuple(
        replace(thing, box_prior=prior) for thing, prior in zip(things, priors, strict=True)
    )


def assign_section_adapters(scene: Scene) -> Scene:
    """Give the LoRAs of each regional section to the first object that the section describes."""
    caption = scene.caption
    if "<" not in caption:
        return scene
    keywords, things = list(REGION_KEYWORD.finditer(caption)), list(scene.things)
    start = max((k.end() for k in keywords if k[0] in COMMON_KEYWORDS), default=0)
    bounds = [
        start,
        *(keyword.end() for keyword in keywords if keyword.end() > start),
        len(caption),
    ]
    for first, last in pairwise(bounds) if len(bounds) > 2 else ():
        indices = [n for n, t in enumerate(things) if first <= t.span[0] < last and t.count == 1]
        indices += [
            n for n, t in enumerate(things) if any(first <= a < last for a, _ in t.attribute_spans)
        ]
        indices.sort(key=lambda index: things[index].category not in ANIMATE_CATEGORIES)
        for index in indices[:1]:
            things[index] = _read_adapters(things[index], caption[first:last])
    return replace(scene, things=tuple(things))


def _read_adapters(thing: SceneObject, text: str) -> SceneObject:
    loras = {name.strip(): float(weight or 1) for name, weight in LORA.findall(text)}
    reference = next((name.strip() for name in REFERENCE.findall(text)), thing.reference)
    return replace(thing, loras=thing.loras | loras, reference=reference)
