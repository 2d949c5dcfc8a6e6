"""Read annotated prompts, as `corpus/README.md` describes them. As a command, validate files."""

import hashlib
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from layoutgen.errors import LayoutError
from layoutgen.geometry import Box
from layoutgen.layout import STYLE_KEYS
from layoutgen.parsing.label_schema import (
    FLAGS,
    GROUP_RELATIONS,
    LABEL_GROUPS,
    MAX_PANELS,
    PROMPT_FLAGS,
    RELATIONS,
    SHOTS,
)

MARK_TAG = rf"bg|no|{'|'.join(STYLE_KEYS)}|[=+]\d+(?:,\d+)*|t?\d+(?:<\d+)?"
INLINE_MARK = re.compile(rf"\[({MARK_TAG}) ([^\[\]]+)\]")
STANDOFF_MARK = re.compile(rf"({MARK_TAG})@(\d+)-(\d+)(?:\*(\d+))?")
HEADER = re.compile(r"# scheme 3(?:; unlabelled: (.+))?")
RECORD = re.compile(r"(?:T (.+)|S ([0-9a-f]{16}) ?(.*))\nF ?(.*)")
KINDS = {"bg": "background", "no": "negation", "+": "attribute", "t": "text", "=": "mention"}
PARENT_RELATIONS = ("labels", "on", "in", "inside")  # in a design, their subjects need no box


@dataclass
class SpanAnnotation:
    kind: str  # a value of `KINDS`, or a style key
    start: int  # character offsets in the prompt
    end: int
    name_start: int | None
    object_keys: list[str]  # that it introduces, mentions or describes


@dataclass
class ObjectAnnotation:
    span: SpanAnnotation | None  # None for an implied object
    count: int | None = 1
    boxes: list[Box] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    implied_label: str = ""
    group_box: Box | None = None
    # A teacher model predicts these directly, in place of a count and boxes.
    count_mode: str = ""
    box_prior: tuple[float, ...] = ()


@dataclass
class AnnotatedPrompt:
    prompt: str = ""  # empty for a stand-off record whose text is unavailable
    unlabelled: frozenset[str] = frozenset()  # members of `LABEL_GROUPS`
    spans: list[SpanAnnotation] = field(default_factory=list)
    objects: dict[str, ObjectAnnotation] = field(default_factory=dict)
    links: list[tuple[str, str, str]] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    empty_regions: list[Box] = field(default_factory=list)
    aspect: float = 1.0
    shot: str | None = None
    panel_count: int = 0
    is_instruction: bool = False


def compute_digest(prompt: str) -> str:
    """Return the key by which a stand-off record finds its text."""
    return hashlib.sha256(prompt.encode()).hexdigest()[:16]


def read_records(path: Path, prompts: Mapping[str, str] | None = None) -> list[AnnotatedPrompt]:
    """Read a file. `prompts` maps digests to the texts of its stand-off records."""
    first, *blocks = (block.strip() for block in path.read_text(encoding="utf-8").split("\n\n"))
    header = HEADER.fullmatch(first)
    unlabelled = frozenset((header[1] or "").split() if header else ())
    if not header or not unlabelled <= set(LABEL_GROUPS):
        raise LayoutError(f"{path}: expected the header '# scheme 3', got {first[:70]!r}")
    records, errors = [], []
    for block in filter(None, blocks):
        try:
            records.append(parse_record(block, unlabelled, prompts))
        except ValueError as error:
            errors.append(f"{path}: {error}: {block[:70]!r}")
    if errors:
        raise LayoutError("\n".join(errors))
    return records


def parse_record(
    block: str, unlabelled: frozenset[str] = frozenset(), prompts: Mapping[str, str] | None = None
) -> AnnotatedPrompt:
    if not (lines := RECORD.fullmatch(block)):
        raise ValueError("a record is a T or S line and an F line")
    annotated_text, digest, marks, facts = lines.groups()
    record = AnnotatedPrompt(unlabelled=unlabelled)
    if digest:
        record.prompt = (prompts or {}).get(digest, "")
        _read_standoff_marks(marks, record)
    else:
        _read_inline_marks(annotated_text, record)
    statements = [fact.split() for fact in facts.split(";") if fact.strip()]
    for words in sorted(statements, key=lambda words: words[0] != "imply"):
        _read_fact(words, record)
    _validate_record(record)
    return record


def _validate_record(record: AnnotatedPrompt) -> None:
    mentioned = {key for span in record.spans for key in span.object_keys}
    groups = {group for _, relation, group in record.links if relation == "member"}
    if unknown := (mentioned | groups) - set(record.objects):
        raise ValueError(f"thing {min(unknown)} is never introduced")
    parent_relations = PARENT_RELATIONS if "design" in record.flags else PARENT_RELATIONS[:1]
    children = {key for key, relation, _ in record.links if relation in parent_relations}
    for key, item in record.objects.items():
        needs_box = record.shot and item.span and key not in groups | children
        if needs_box and not (item.boxes or item.group_box):
            raise ValueError(f"thing {key} lacks its boxes")


def _read_inline_marks(annotated_text: str, record: AnnotatedPrompt) -> None:
    prompt, position = "", 0
    for match in INLINE_MARK.finditer(annotated_text):
        prompt += annotated_text[position : match.start()]
        (tag, words), start, position = match.groups(), len(prompt), match.end()
        prompt += words.replace("*", "")
        _add_span(
            record, tag, start, len(prompt), start + words.index("*") if "*" in words else None
        )
    record.prompt = (prompt + annotated_text[position:]).replace("¶", "\n")
    if "[" in record.prompt or "]" in record.prompt:
        raise ValueError("a mark is broken or nested")


def _read_standoff_marks(marks: str, record: AnnotatedPrompt) -> None:
    for mark in marks.split():
        if not (match := STANDOFF_MARK.fullmatch(mark)):
            raise ValueError(f"bad mark {mark!r}")
        tag, start, end, name_start = match.groups()
        _add_span(record, tag, int(start), int(end), int(name_start) if name_start else None)


def _add_span(
    record: AnnotatedPrompt, tag: str, start: int, end: int, name_start: int | None
) -> None:
    keys, _, group = tag.partition("<")
    kind = tag if tag in STYLE_KEYS else KINDS.get(tag) or KINDS.get(tag[0], "mention")
    span = SpanAnnotation(kind, start, end, name_start, re.findall(r"\d+", keys))
    record.spans.append(span)
    if tag[0].isdigit() or kind == "text":
        if span.object_keys[0] in record.objects or (kind == "mention" and name_start is None):
            raise ValueError(f"thing {keys} needs one introducing mark, with one *")
        record.objects[span.object_keys[0]] = ObjectAnnotation(span)
    if group:
        record.links.append((span.object_keys[0], "member", group))


def _read_fact(words: list[str], record: AnnotatedPrompt) -> None:
    objects = record.objects
    match words:
        case ["edit"]:
            record.is_instruction = True
        case ["imply", key, *label] if label and key not in objects:
            objects[key] = ObjectAnnotation(None, implied_label=" ".join(label).lower())
        case ["ar", ratio]:
            width, height = map(float, ratio.split(":"))
            record.aspect = width / height
        case ["shot", shot] if shot in SHOTS:
            record.shot = shot
        case ["panels", count] if 2 <= int(count) <= MAX_PANELS:
            record.panel_count = int(count)
        case ["empty", box]:
            record.empty_regions.append(_parse_box(box))
        case _ if " ".join(words) in PROMPT_FLAGS:
            record.flags.add(" ".join(words))
        case [arrangement, *keys] if f"in {arrangement}" in GROUP_RELATIONS and keys:
            group_box = _parse_box(keys.pop()) if "," in keys[-1] else None
            if not set(keys) <= set(objects):
                raise ValueError(f"bad group {' '.join(words)!r}")
            record.links += [(a, f"in {arrangement}", b) for a, b in combinations(keys, 2)]
            for key in keys:
                objects[key].group_box = group_box or objects[key].group_box
        case [key, count, *boxes] if key in objects and re.fullmatch(r"x(\d+|\?)", count):
            objects[key].count = None if count == "x?" else int(count[1:])
            objects[key].boxes = list(map(_parse_box, boxes)) or objects[key].boxes
        case [key, box] if key in objects and "," in box:
            objects[key].boxes = [_parse_box(box)]
        case [key, flag] if key in objects and flag in FLAGS:
            objects[key].flags.add(flag)
        case [key, relation, *others] if (
            relation in RELATIONS and others and {key, *others} <= set(objects)
        ):
            record.links += [(key, relation, other) for other in others]
        case _:
            raise ValueError(f"bad fact {' '.join(words)!r}")


def _parse_box(text: str) -> Box:
    x0, y0, x1, y1 = (int(value) / 100 for value in text.split(","))
    if not (0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1):
        raise ValueError(f"bad box {text}")
    return x0, y0, x1, y1


def main(paths: list[str]) -> int:
    status = 0
    for path in paths:
        try:
            print(f"{path}: {len(read_records(Path(path)))} records")
        except LayoutError as error:
            print(error, file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
