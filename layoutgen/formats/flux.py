"""Read and write FLUX.3's arguments, and write its final prompt. Boxes put y first."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import count

from layoutgen.formats.units import (
    Fields,
    build_extras,
    has_rows_with,
    omit_keys,
    round_to_multiple,
    swap_axes,
    to_grid_box,
)
from layoutgen.layout import DEFAULT_SIDE, TEXT_LABEL, Layout, LayoutObject, validate_box
from layoutgen.prompt_syntax.patterns import QUOTED, mask_quoted_text

FORMAT = "flux"
FLUX_SIDE, FLUX_STEP = 1024, 16
TEXT_ID_PREFIX = re.compile(r"[A-Z][a-z]_Text")  # starts with a two-letter language code
# By the first word of a letter's Unicode name.
SCRIPT_LANGUAGES = {
    "CJK": "Zh", "HIRAGANA": "Ja", "KATAKANA": "Ja", "HANGUL": "Ko", "CYRILLIC": "Ru",
    "GREEK": "El", "ARABIC": "Ar", "HEBREW": "He", "DEVANAGARI": "Hi", "BENGALI": "Bn",
    "TAMIL": "Ta", "THAI": "Th", "GEORGIAN": "Ka", "ARMENIAN": "Hy",
}  # fmt: skip
# Letters that identify a language within its script, in order of precedence.
LETTER_LANGUAGES = {
    "[\u3041-\u30fa]": "Ja", "[ґєії]": "Uk", "[پچژگ]": "Fa", "[ăđơư\u1ea1-\u1ef9]": "Vi",
    "[ąęłńśźż]": "Pl", "[ěřů]": "Cs", "[ğış]": "Tr", "[őű]": "Hu", "[ãõ]": "Pt", "[ñ¿¡]": "Es",
    "å": "Sv", "[ßäöü]": "De", "[œêçâîû]": "Fr",
}  # fmt: skip
NAMED_LANGUAGES = {
    "English": "En", "French": "Fr", "German": "De", "Spanish": "Es", "Italian": "It",
    "Portuguese": "Pt", "Dutch": "Nl", "Swedish": "Sv", "Polish": "Pl", "Turkish": "Tr",
    "Indonesian": "Id", "Latin": "La", "Japanese": "Ja", "Ukrainian": "Uk", "Persian": "Fa",
}  # fmt: skip
_LANGUAGE_NAME = "|".join(NAMED_LANGUAGES)
LANGUAGE_MENTION = re.compile(
    rf"\bin ({_LANGUAGE_NAME})\b(?! [a-z])"
    rf"|\b({_LANGUAGE_NAME}) (?:text|title|words?|headline|slogan|greeting|lettering)\b",
    re.IGNORECASE,
)


def is_flux(fields: Fields) -> bool:
    return "prompt" in fields and has_rows_with(fields.get("boxes"), "bbox")


def from_flux(fields: Fields) -> Layout:
    size = {name: fields[name] for name in ("width", "height") if name in fields}
    layout = Layout.from_dict({"caption": fields["prompt"], "objects": [], **size})
    layout = replace(layout, objects=list(map(_parse_row, fields["boxes"])))
    objects = []
    for item, row, default_id in zip(layout, fields["boxes"], _assign_ids(layout), strict=True):
        has_default_id = row.get("id") in (default_id, None, "")
        extras = omit_keys(row, ("desc", "bbox", "id") if has_default_id else ("desc", "bbox"))
        objects.append(replace(item, extras=build_extras(FORMAT, extras)))
    extras = omit_keys(fields, ("prompt", "boxes", *size))
    if size and layout.has_square_area(DEFAULT_SIDE):  # stated, so it must not be doubled
        extras |= {"width": layout.width, "height": layout.height}
    return replace(layout, objects=objects, extras=build_extras(FORMAT, extras))


def to_flux(layout: Layout) -> Fields:
    """Return the arguments for FLUX.3, whose prompt upsampler reads `boxes`."""
    boxes = []
    for box_id, item in zip(_assign_ids(layout), layout, strict=True):
        row = {"id": box_id, "desc": item.description, "bbox": swap_axes(item.box)}
        boxes.append(row | omit_keys(item.extras.get(FORMAT, {}), row))
    width, height = compute_flux_size(layout)
    arguments = {"prompt": layout.prompt, "boxes": boxes, "width": width, "height": height}
    return arguments | omit_keys(layout.extras.get(FORMAT, {}), arguments)


def to_flux_prompt(layout: Layout) -> str:
    """Write the upsampler's output format: a caption that cites ids, then a JSON list of boxes."""
    caption = " ".join(layout.prompt.split())
    # Outside quoted text, angle brackets are reserved for ids.
    characters = zip(caption, mask_quoted_text(caption), strict=True)
    caption = "".join(character for character, masked in characters if masked not in "<>")
    citations: dict[int, str] = defaultdict(str)
    unmentioned, rows = [], []
    for box_id, item in zip(_assign_ids(layout), layout, strict=True):
        rows.append({"id": box_id, "bbox": to_grid_box(item.box), "desc": item.description})
        if end := _find_mention_end(item, caption):
            citations[end] += f" <{box_id}>"
        else:
            unmentioned.append(" ".join([*re.findall(r"[\w'-]+", item.label), f"<{box_id}>"]))
    for end in sorted(citations, reverse=True):
        caption = caption[:end] + citations[end] + caption[end:]
    if unmentioned:
        caption = ", ".join(filter(None, [caption.removesuffix("."), *unmentioned]))
    return f"{caption} {json.dumps(rows, ensure_ascii=False)}" if rows else caption


def compute_flux_size(layout: Layout) -> tuple[int, int]:
    """Round the canvas to `FLUX_STEP`. One of the default area is scaled to FLUX's area first."""
    extras = layout.extras.get(FORMAT, {})
    is_stated = (extras.get("width"), extras.get("height")) == layout.size
    is_default = layout.has_square_area(DEFAULT_SIDE) and not is_stated
    scale = FLUX_SIDE / DEFAULT_SIDE if is_default else 1
    width, height = (round_to_multiple(side * scale, FLUX_STEP) for side in layout.size)
    return width, height


def detect_language(item: LayoutObject) -> str:
    """Return the language code of a text element, from its phrase, its letters or its script."""
    if mention := LANGUAGE_MENTION.search(mask_quoted_text(item.description)):
        return NAMED_LANGUAGES[(mention[1] or mention[2]).title()]
    for letters, code in LETTER_LANGUAGES.items():
        if re.search(letters, item.text.lower()):
            return code
    scripts = Counter(
        unicodedata.name(letter, "").partition(" ")[0] for letter in item.text if letter.isalpha()
    )
    return SCRIPT_LANGUAGES.get(max(scripts, key=scripts.__getitem__, default=""), "En")


def _parse_row(row: Fields) -> LayoutObject:
    noun = _strip_index(row.get("id") or "object")
    phrase = row.get("desc") or noun
    quotations = QUOTED.findall(phrase) if TEXT_ID_PREFIX.fullmatch(noun) else []
    text = quotations[-1][1:-1] if quotations else ""
    label = TEXT_LABEL if text else noun.replace("_", " ")
    return LayoutObject(label, phrase, validate_box(swap_axes(row["bbox"]), label), text=text)


def _strip_index(box_id: str) -> str:
    return re.sub(r"_\d+$", "", box_id)


def _assign_ids(layout: Layout) -> list[str]:
    """Keep each id that was read, and number the other boxes from the left, then from the top."""
    ids: dict[int, str] = {}
    for index, item in enumerate(layout):
        stored_id = str(item.extras.get(FORMAT, {}).get("id", ""))
        is_current = item.text or _strip_index(stored_id).replace("_", " ") == item.label
        if stored_id and is_current and stored_id not in ids.values():
            ids[index] = stored_id
    for index, item in sorted(enumerate(layout), key=lambda pair: pair[1].box[:2]):
        noun = "_".join(re.findall("[A-Za-z]+", item.label)) or "object"
        prefix = f"{detect_language(item)}_Text" if item.text else noun
        candidates = (f"{prefix}_{number}" for number in count(1))
        ids.setdefault(index, next(name for name in candidates if name not in ids.values()))
    return [ids[index] for index in range(len(layout))]


def _find_mention_end(item: LayoutObject, caption: str) -> int | None:
    if item.text:
        quotations = QUOTED.finditer(caption)
        words = item.text.split()
        return next((match.end() for match in quotations if match[0][1:-1].split() == words), None)
    for name in (re.sub("^(?:an?|the) ", "", item.phrase), item.label):
        mention = rf"\b{re.escape(name)}(?:e?s)?(?![\w'’-])"
        if match := re.search(mention, mask_quoted_text(caption), re.IGNORECASE):
            return match.end()
    return None
