"""Parse JSON prompts for FLUX.2 (`subjects`) and Ideogram (`elements`, with boxes)."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from layoutgen.errors import LayoutError
from layoutgen.formats.ideogram import parse_bbox, parse_style
from layoutgen.language.phrases import describe_text_element
from layoutgen.layout import TEXT_LABEL
from layoutgen.limits import MAX_NOUN_PHRASES
from layoutgen.prompt_syntax import patterns
from layoutgen.scene import (
    CanvasRegion,
    NounCategory,
    Relation,
    Relationship,
    Scene,
    SceneObject,
    Span,
)

ParseFunction = Callable[[str], Scene]
ELEMENT_KEYS = ("subjects", "elements")
PREDICATE_CONTEXT = 8  # characters on each side
RELATIVE_CLAUSE = re.compile(
    r"\b(?:of|than|behind|beside|to|above|below|under) the (?!frame|image|canvas|picture|scene"
    r"|left|right|top|bottom|cent|foreground|background)"
)
# A `position` compares distances from the camera, which are relations of depth.
DEPTH_COMPARISON = re.compile(
    r"(?:\b(?:slightly|much|a bit|a little) )?\b(?:(?P<near>nearer|closer)|f[au]rther)"
    r"(?: back| away| (?:to|from) the (?:camera|viewer))? than\b",
    re.IGNORECASE,
)


def build_json_scene(caption: str, fields: dict[str, Any], parse: ParseFunction) -> Scene:
    """Parse each listed element separately, or all string values as one text if there are none."""
    elements = [
        element
        for key in ELEMENT_KEYS
        for value in _find_values(fields, key)
        for element in _normalize_elements(value)
    ]
    if len(elements) > MAX_NOUN_PHRASES:
        raise LayoutError(
            f"the caption has {len(elements):,} elements; the limit is {MAX_NOUN_PHRASES}"
        )
    full_scene = parse(patterns.to_plain_prompt(caption))
    scenes = [_parse_element(element, parse) for element in elements] or [full_scene]
    objects, relationships = _merge_scenes(scenes, caption)
    backgrounds = (text for key in ("background", "scene") for text in _find_values(fields, key))
    background = next(
        (text for text in backgrounds if isinstance(text, str)), full_scene.background
    )
    negative = [text for text in _find_values(fields, "negative_prompt") if isinstance(text, str)]
    negative_phrases = parse(f"--no {' '.join(negative)}").negative + full_scene.negative
    ratio = next(
        (text for text in _find_values(fields, "aspect_ratio") if isinstance(text, str)), ""
    )
    aspect = parse(f"--ar {ratio}").aspect
    return Scene(
        caption,
        (*objects,),
        (*relationships,),
        background,
        negative_phrases,
        aspect,
        full_scene.shot,
        full_scene.empty_regions,
        groups=() if elements else full_scene.groups,
        is_design=full_scene.is_design and not elements,
        style=parse_style(fields.get("style_description")) or full_scene.style,
    )


def _find_values(fields: Any, key: str, depth: int = 3) -> Iterator[Any]:
    if isinstance(fields, dict) and depth:
        yield from [fields[key]] if key in fields else ()
        for value in fields.values():
            yield from _find_values(value, key, depth - 1)


def _normalize_elements(value: Any) -> list[dict[str, Any]]:
    members = value if isinstance(value, list) else [value]
    return [member if isinstance(member, dict) else {"description": member} for member in members]


def _parse_element(element: dict[str, Any], parse: ParseFunction) -> Scene:
    bbox, text, position = map(element.get, ("bbox", "text", "position"))
    boxes = () if bbox is None else (parse_bbox(bbox),)
    if isinstance(position, str):
        position = DEPTH_COMPARISON.sub(
            lambda match: Relation.IN_FRONT if match["near"] else Relation.BEHIND, position
        )
        element = element | {"position": position}
    words = [word.rstrip(".") for word in patterns.iter_descriptions(element)]
    scene = parse(", ".join(words))
    if isinstance(text, str) and text.strip():
        attributes = [word for word in words if word != patterns.quote_text(text)]
        phrase = ", ".join([describe_text_element(patterns.quote_text(text)), *attributes])
        regions = next((item.regions for item in scene.things if item.text), ())
        item = SceneObject(
            TEXT_LABEL,
            phrase,
            category=NounCategory.LETTERING,
            text=text,
            regions=regions,
            boxes=boxes,
        )
        return Scene(scene.caption, (item,))
    if boxes and words:  # an element with a box is one object, whatever else it mentions
        label = " ".join(words[0].lower().split()[-1:])
        item = scene.things[0] if scene.things else SceneObject(label, label)
        overrides = {
            "phrase": scene.caption,
            "group_phrase": scene.caption,
            "is_crowd": item.count != 1,
        }
        return Scene(scene.caption, (replace(item, boxes=boxes, regions=(), **overrides),))  # type: ignore[arg-type]
    if scene.things and isinstance(position, str):
        # A clause with a comparison, as in "left of the kettle", names no region of the canvas.
        clauses = [part for part in position.lower().split(",") if not RELATIVE_CLAUSE.search(part)]
        position_words = re.findall("[a-z]+", " ".join(clauses))
        regions = tuple(region for region in CanvasRegion if region in position_words)
        positioned = replace(scene.things[0], regions=regions or scene.things[0].regions)
        return replace(scene, things=(positioned, *scene.things[1:]))
    return scene


def _merge_scenes(
    scenes: list[Scene], caption: str
) -> tuple[list[SceneObject], list[Relationship]]:
    """Concatenate the elements' scenes. A reference to another element's subject adds no object."""
    indices: dict[tuple[int, int], int] = {}  # by scene index and object index
    references: dict[tuple[int, int], int] = {}  # to the index of the scene that is referred to
    for scene_index, scene in enumerate(scenes):
        for object_index in range(len(scene.things)):
            key = scene_index, object_index
            if (referent := _find_referent(scenes, *key)) is None:
                indices[key] = len(indices)
            else:
                references[key] = referent
    indices |= {key: indices[referent, 0] for key, referent in references.items()}
    objects, relationships = [], []
    for scene_index, scene in enumerate(scenes):
        new_indices = [indices[scene_index, index] for index in range(len(scene.things))]
        relationships += [
            _relocate_relationship(link, scene.caption, caption, new_indices)
            for link in scene.links
        ]
        objects += [
            _relocate_object(item, scene.caption, caption, new_indices)
            for index, item in enumerate(scene.things)
            if (scene_index, index) not in references
        ]
    return objects, relationships


def _find_referent(scenes: list[Scene], scene_index: int, object_index: int) -> int | None:
    """Return the index of the other scene whose subject a definite mention names, if any."""
    scene = scenes[scene_index]
    item = scene.things[object_index]
    mention = scene.caption[slice(*item.span)].lower()
    is_definite = f" {scene.caption[: item.span[0]].lower()}".endswith(" the ")
    if not object_index or not (is_definite or mention.startswith("the ")):
        return None
    overlaps = {
        index: len(set(mention.split()) & set(other.things[0].phrase.lower().split()))
        for index, other in enumerate(scenes)
        if index != scene_index
        and other.things
        and f" {other.things[0].label}".endswith(f" {item.label}")
    }
    return max(overlaps, key=overlaps.__getitem__, default=None)


def _relocate_relationship(
    relationship: Relationship, element_text: str, caption: str, new_indices: list[int]
) -> Relationship:
    second = None if relationship.second_object is None else new_indices[relationship.second_object]
    return replace(
        relationship,
        subject=new_indices[relationship.subject],
        object=new_indices[relationship.object],
        second_object=second,
        span=_relocate_predicate(relationship.span, element_text, caption),
    )


def _relocate_predicate(span: Span, element_text: str, caption: str) -> Span:
    """Map `span` from `element_text` to `caption`, with context since predicates often recur."""
    start, end = span
    for margin in (len(element_text), PREDICATE_CONTEXT, 1):
        left = min(margin, start)
        position = caption.find(element_text[start - left : end + margin])
        if start < end and position >= 0:
            return position + left, position + left + end - start
    return 0, 0


def _relocate_object(
    item: SceneObject, element_text: str, caption: str, new_indices: list[int]
) -> SceneObject:
    words = element_text[slice(*item.span)]
    start = caption.find(words) if words else -1
    span = (start, start + len(words)) if start >= 0 else (0, 0)
    parent_index = None if item.per_object_index is None else new_indices[item.per_object_index]
    return replace(
        item, span=span, mention_spans=(), attribute_spans=(), per_object_index=parent_index
    )
