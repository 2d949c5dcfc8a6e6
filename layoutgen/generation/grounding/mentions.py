"""Find the spans of a prompt that mention each object of its layout."""

import re
from collections.abc import Sequence

from layoutgen.errors import LayoutError
from layoutgen.generation.adapters.base import Span
from layoutgen.language.function_words import LIST_CONJUNCTION
from layoutgen.layout import Layout, LayoutObject
from layoutgen.pipeline import LayoutPipeline
from layoutgen.scene import SceneObject

WORD = re.compile(r"[\w'’-]+|\S")


def find_mentions(planner: LayoutPipeline, layout: Layout) -> list[list[Span]]:
    """Return each object's spans in `layout.prompt`. The parser maps "people" to "person"."""
    prompt = layout.prompt
    try:
        scene_objects = planner.parse(prompt).things
    except LayoutError:  # a user's own layout may have any caption, in any language
        scene_objects = ()
    return [_find_object_spans(item, scene_objects, prompt) for item in layout]


def build_global_prompt(layout: Layout, mentions: Sequence[Sequence[Span]]) -> str:
    """Return `layout.prompt` without `mentions`, plus the parts of `layout.style` that it lacks."""
    prompt, parts, position = layout.prompt, [], 0
    for start, end in [*sorted(span for spans in mentions for span in spans), (len(prompt), 0)]:
        parts.append(prompt[position:start].strip(' ,."“”'))
        position = max(position, end)
    remainder = ", ".join(parts).lower()
    parts += [value for value in layout.style.values() if value.lower() not in remainder]
    return ", ".join(part for part in parts if part not in ("", LIST_CONJUNCTION))


def _find_object_spans(
    item: LayoutObject, scene_objects: Sequence[SceneObject], prompt: str
) -> list[Span]:
    candidates = [] if item.text else [c for c in scene_objects if c.label == item.label]
    if matches := [c for c in candidates if c.phrase == item.phrase] or candidates:
        return [_extend_span(match, prompt) for match in matches]
    phrase_spans = _find_literal(item.text or item.phrase, prompt)
    return phrase_spans or _find_literal(item.text or item.label, prompt)


def _find_literal(text: str, prompt: str) -> list[Span]:
    pattern = rf"(?<!\w){re.escape(text)}(?!\w)"
    return [match.span() for match in re.finditer(pattern, prompt, re.IGNORECASE)]


def _extend_span(scene_object: SceneObject, prompt: str) -> Span:
    """Return the object's span, extended left over the words of its phrase."""
    start, end = scene_object.span
    phrase_words = set(WORD.findall(scene_object.phrase.lower()))
    for word in reversed(list(WORD.finditer(prompt, 0, start))):
        if word[0].lower() not in phrase_words:
            break
        start = word.start()
    return start, end
