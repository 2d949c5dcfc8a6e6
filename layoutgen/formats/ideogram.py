"""Read and write Ideogram 4's JSON prompt, whose keys have a fixed order."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from layoutgen.errors import LayoutError
from layoutgen.formats.units import (
    GRID_SIZE,
    Fields,
    build_extras,
    omit_keys,
    swap_axes,
    to_grid_box,
)
from layoutgen.geometry import Box, clip_box, compute_area
from layoutgen.layout import TEXT_LABEL, Layout, LayoutObject
from layoutgen.prompt_syntax.patterns import parse_json_prompt

FORMAT = "ideogram"
DESCRIPTION, STYLE = "high_level_description", "style_description"
COMPOSITION = "compositional_deconstruction"
UNPLACED = "unplaced_elements"  # in `extras`: each element without a `bbox`, with its index
MAX_STYLE_COLORS, MAX_ELEMENT_COLORS = 16, 5
HEX_COLOR = re.compile(r"#[0-9a-f]{6}\b", re.IGNORECASE)
# The safety filter is reported to block a prompt with no element, or with one full-frame element.
PLACEHOLDER_BBOX = (100, 100, 900, 900)
PLACEHOLDER_PREFIX = "The whole scene: "


def is_ideogram(fields: Fields) -> bool:
    return COMPOSITION in fields


def parse_bbox(bbox: Any) -> Box:
    if isinstance(bbox, list) and len(bbox) == 4 and all(isinstance(edge, Real) for edge in bbox):
        x0, y0, x1, y1 = edges = swap_axes(bbox)
        if 0 <= x0 < x1 <= GRID_SIZE and 0 <= y0 < y1 <= GRID_SIZE:
            return clip_box(edge / GRID_SIZE for edge in edges)
    raise LayoutError(f"a bbox must be y0, x0, y1, x1 from 0 to {GRID_SIZE}, got {bbox!r:.60}")


def parse_style(block: Any) -> dict[str, str]:
    """Convert a `style_description` to a `Layout.style`."""
    if not isinstance(block, dict):
        return {}

    def join_values(*values: Any) -> str:
        strings = (value for value in values if value and isinstance(value, str))
        return ", ".join(dict.fromkeys(strings))

    style = {
        "medium": join_values(block.get("medium")),
        "style": join_values(*map(block.get, ("art_style", "photo", "aesthetics"))),
        "light": join_values(block.get("lighting")),
        "palette": join_values(*_find_colors(str(block.get("color_palette")))),
    }
    return {key: value for key, value in style.items() if value}


def from_ideogram(fields: Fields, find_label: Callable[[str], str | None]) -> Layout:
    """Build a layout. Elements have no labels, so `find_label` derives each from a phrase."""
    caption, composition = fields.get(DESCRIPTION) or "", fields[COMPOSITION]
    objects, unplaced = [], []
    for index, element in enumerate(composition["elements"]):
        if element.get("bbox") is None:
            unplaced.append([index, element])
        elif element.get("desc") != PLACEHOLDER_PREFIX + caption:
            objects.append(_parse_element(element, find_label))
    if unplaced and not objects:
        raise LayoutError("no element has a `bbox`: run `layoutgen plan --input` to place them")
    background, style = composition.get("background") or "", parse_style(fields.get(STYLE))
    layout = Layout(caption, objects, background=background, style=style)
    extras = omit_keys(fields, (DESCRIPTION, COMPOSITION))
    if composition_extras := omit_keys(composition, ("background", "elements")):
        extras[COMPOSITION] = composition_extras
    if unplaced:
        extras[UNPLACED] = unplaced
    if background == _describe_default_background(layout):
        background = ""
    return replace(layout, background=background, extras=build_extras(FORMAT, extras))


def to_ideogram(layout: Layout) -> Fields:
    """Return the JSON prompt as Python values."""
    extras = layout.extras.get(FORMAT, {})
    json_caption = parse_json_prompt(layout.caption) or {}
    elements = list(map(_build_element, layout))
    for index, element in extras.get(UNPLACED, ()):
        elements.insert(index, element)
    description = json_caption.get(DESCRIPTION)
    if isinstance(description, str):
        description = layout.append_missing_phrases(description)
    else:
        description = layout.prompt
    placeholder = {
        "type": "obj",
        "bbox": list(PLACEHOLDER_BBOX),
        "desc": PLACEHOLDER_PREFIX + description,
    }
    composition = {
        "background": layout.background or _describe_default_background(layout),
        "elements": elements or [placeholder],
    }
    style = extras.get(STYLE)
    if parse_style(style) != layout.style:
        style = _build_style(layout.style)
    style = json_caption.get(STYLE, style)
    return {
        DESCRIPTION: description,
        **({STYLE: style} if style else {}),
        COMPOSITION: composition | extras.get(COMPOSITION, {}),
        **omit_keys(extras, (DESCRIPTION, STYLE, COMPOSITION, UNPLACED)),
    }


def to_ideogram_prompt(layout: Layout) -> str:
    """Serialize as compact JSON without escapes, the form that the model was trained on."""
    return json.dumps(to_ideogram(layout), ensure_ascii=False, separators=(",", ":"))


def _parse_element(element: Fields, find_label: Callable[[str], str | None]) -> LayoutObject:
    text = element.get("text") or ""
    phrase = element.get("desc") or text
    label = TEXT_LABEL if text else find_label(phrase) or phrase
    extras = build_extras(FORMAT, omit_keys(element, ("type", "bbox", "text", "desc")))
    return LayoutObject(label, phrase, parse_bbox(element["bbox"]), text=text, extras=extras)


def _build_element(item: LayoutObject) -> Fields:
    alignment = f", {item.align}-aligned" if item.text and item.align else ""
    element = {
        "type": "text" if item.text else "obj",
        "bbox": to_grid_box(item.box),
        **({"text": item.text} if item.text else {}),
        "desc": item.phrase + alignment,
    }
    colors = _find_colors(item.phrase)[:MAX_ELEMENT_COLORS]
    extras = omit_keys(item.extras.get(FORMAT, {}), element)
    return element | ({"color_palette": colors} if colors else {}) | extras


def _build_style(style: Mapping[str, str]) -> Fields:
    """Build a `style_description`, which has either `photo` or `art_style`."""
    if not style:
        return {}
    medium, manner, palette = (style.get(key, "") for key in ("medium", "style", "palette"))
    color_names = palette if re.search(r"\w", HEX_COLOR.sub("", palette)) else ""
    block: Fields = {
        "aesthetics": ", ".join(filter(None, [manner, color_names])),
        "lighting": style.get("light", ""),
    }
    if "photo" in (medium or manner or "photo").lower():  # the default medium of Ideogram's writer
        block |= {"photo": medium or manner or "photograph", "medium": "photograph"}
    else:
        block |= {"medium": medium or manner, "art_style": manner or medium}
    colors = _find_colors(palette)[:MAX_STYLE_COLORS]
    return block | ({"color_palette": colors} if colors else {})


def _find_colors(text: str) -> list[str]:
    return list(dict.fromkeys(color.upper() for color in HEX_COLOR.findall(text)))


def _describe_default_background(layout: Layout) -> str:
    """Describe a background for a caption that states none, since the model expects one."""
    subjects = [item for item in layout if not item.text]
    if len(subjects) < len(layout) and (not subjects or any(item.role for item in layout)):
        return "A backdrop of one flat color that fills the frame"
    subject = max(subjects, key=lambda item: compute_area(item.box)).label if subjects else "scene"
    return f"The usual surroundings of the {subject}, filling the frame"
