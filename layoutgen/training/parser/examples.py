"""Convert annotated prompts to the targets of the parser's networks."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from layoutgen.datasets.annotations import AnnotatedPrompt, ObjectAnnotation, SpanAnnotation
from layoutgen.language.numerals import parse_numbers
from layoutgen.layout import STYLE_KEYS
from layoutgen.parsing import label_schema as schema
from layoutgen.parsing.label_schema import (
    COUNT_MODES,
    MENTION_FLAGS,
    RELATIONS,
    TAGS,
    TEXT_FLAGS,
    ImpliedCatalog,
)
from layoutgen.parsing.tokenization import MentionSpan, Token, tokenize_prompt
from layoutgen.prompt_syntax.normalization import normalize_prompt
from layoutgen.scene import PRIOR_LOG_SIDE_OFFSET, PRIOR_Y_OFFSET
from layoutgen.training.parser.catalog import find_furnishings, find_tools

type Targets = dict[str, NDArray[np.float32]]
type Link = tuple[str, str, str]

UNKNOWN = -1  # a target that the record does not give
TAG_INDEX, FLAG_INDEX, RELATION_INDEX = (
    {name: index for index, name in enumerate(names)} for names in (TAGS, MENTION_FLAGS, RELATIONS)
)
PARENT_DIRECTIONS = {"holds": 1, "wears": 1, "on": -1, "in": -1}  # 1 if the subject is the parent
EDGE_TOLERANCE = 0.07  # of an empty region that lies against a side
POSSESSIVES = ("'s", "'")


@dataclass
class ParserExample:
    tokens: list[Token]
    mentions: list[MentionSpan]
    is_instruction: bool
    targets: Targets


def build_example(record: AnnotatedPrompt, catalog: ImpliedCatalog) -> ParserExample:
    tokens = tokenize_prompt(normalize_prompt(record.prompt))
    starts = [token.start for token in tokens]
    tags = np.zeros((len(tokens), len(TAGS)), np.float32)  # those that each token may have
    outside_tags = ("outside", *STYLE_KEYS) if "style" in record.unlabelled else ("outside",)
    tags[:, [TAG_INDEX[tag] for tag in outside_tags]] = 1
    if not record.spans and record.objects:  # a derived record teaches only its furnishings
        tags[:] = 1
    mentions: list[tuple[SpanAnnotation, MentionSpan]] = []
    for span in record.spans:
        first, end = bisect_left(starts, span.start), bisect_left(starts, span.end)
        if first == end:
            continue
        if span.kind == "mention" and end - first > 1 and tokens[end - 1].text in POSSESSIVES:
            end -= 1
        tags[first:end] = 0
        for index in range(first, end):
            is_name = None if span.name_start is None else tokens[index].end > span.name_start
            for tag in _choose_tags(span.kind, is_name, index == end - 1, record):
                tags[index, TAG_INDEX[tag]] = 1
        if span.object_keys:
            mentions.append((span, MentionSpan(span.kind, first, end, end - 1)))
    values = {"tags": tags} | _build_text_targets(record, catalog)
    values |= _build_object_targets(record, tokens, mentions, catalog)
    targets = {name: np.asarray(value, np.float32) for name, value in values.items()}
    return ParserExample(
        tokens, [mention for _, mention in mentions], record.is_instruction, targets
    )


def _choose_tags(
    kind: str, is_name: bool | None, is_last: bool, record: AnnotatedPrompt
) -> tuple[str, ...]:
    if kind == "mention" and is_last:
        return ("head",)
    if kind == "negation" and is_name is None and "fine" not in record.unlabelled:
        return (kind,)
    choices = {"mention": ("modifier", "name"), "negation": (kind, "negative")}.get(kind, (kind,))
    return choices if is_name is None else (choices[-is_name],)


def _may_be_design(record: AnnotatedPrompt) -> bool:
    """Check whether a record that lacks the design labels might need them."""
    has_text = any(span.kind == "text" for span in record.spans)
    return "design" in record.unlabelled and (has_text or record.shot == "flat")


def _build_text_targets(record: AnnotatedPrompt, catalog: ImpliedCatalog) -> dict[str, object]:
    furnishings = find_furnishings(record)
    flags = dict.fromkeys(TEXT_FLAGS, 0) | dict.fromkeys(record.flags & set(TEXT_FLAGS), 1)
    flags |= {"english": "foreign" not in record.flags, "furnish": bool(furnishings)}
    if "design" in record.unlabelled:
        if not any(item.span for item in record.objects.values()) and not record.is_instruction:
            flags["furnish"] = UNKNOWN
        if record.is_instruction:
            flags["amend setting"] = UNKNOWN
    if _may_be_design(record):
        flags["design"] = UNKNOWN
    sides = np.full((schema.EMPTY_REGION_COUNT, 2), UNKNOWN, np.float32)
    for x0, y0, x1, y1 in record.empty_regions:
        column, row = (
            1 + (high > 1 - EDGE_TOLERANCE) - (low < EDGE_TOLERANCE)
            for low, high in ((x0, x1), (y0, y1))
        )
        sides[3 * row + column] = x1 - x0, y1 - y0
    return {
        "text_flags": list(flags.values()),
        "shot": schema.SHOTS.index(record.shot) if record.shot else UNKNOWN,
        "panels": UNKNOWN if _may_be_design(record) else record.panel_count,
        "empty": sides[:, 0] > 0,
        "sides": sides.flatten(),
        "furnishings": [label in furnishings for label in catalog.furnishings]
        if furnishings
        else [],
    }


def _build_object_targets(
    record: AnnotatedPrompt,
    tokens: list[Token],
    mentions: list[tuple[SpanAnnotation, MentionSpan]],
    catalog: ImpliedCatalog,
) -> dict[str, object]:
    """Build the targets by object. `membership` says which mentions each object has."""
    objects = {key: item for key, item in record.objects.items() if item.span}
    rows = {key: row for row, key in enumerate(objects)}
    membership, introductions = np.zeros((2, len(rows), len(mentions)))
    numbers = {}
    for column, (span, mention) in enumerate(mentions):
        for key in (key for key in span.object_keys if key in rows):
            membership[rows[key], column] = 1
            if objects[key].span is span:
                introductions[rows[key], column] = 1
                words = [token.text.lower() for token in tokens[mention.start : mention.end]]
                numbers[key] = [value for value, _ in parse_numbers(words)]
    links = {link for link in _close_links(record, numbers) if link[0] in rows and link[2] in rows}
    relations = np.zeros((len(rows), len(rows), len(RELATIONS)), np.float32)
    flags = np.zeros((len(rows), len(MENTION_FLAGS)), np.float32)
    unknown_relations, unknown_flags = _find_unknown_labels(record)
    relations[..., [RELATION_INDEX[name] for name in unknown_relations]] = UNKNOWN
    flags[:, [FLAG_INDEX[name] for name in unknown_flags]] = UNKNOWN
    for subject, relation, other in links:
        relations[rows[subject], rows[other], RELATION_INDEX[relation]] = 1
    counts, tool_classes, tools = [], [], find_tools(record)
    for row, (key, item) in enumerate(objects.items()):
        has_members = any(link[1:] == ("member", key) for link in links)
        is_partitioned = not (item.boxes or item.count_mode)
        flags[row, FLAG_INDEX["partitioned"]] = is_partitioned if has_members else UNKNOWN
        flags[row, [FLAG_INDEX[name] for name in item.flags]] = 1
        parent_counts = [objects[b].count for a, name, b in links if (a, name) == (key, "each")]
        counts.append(_choose_count_mode(item, numbers.get(key, []), parent_counts))
        label = tools.get(key, ("", ""))[0]
        is_known = "fine" not in record.unlabelled and (not label or label in catalog.tools)
        tool_classes.append(["", *catalog.tools].index(label) if is_known else UNKNOWN)
    priors = [compute_box_prior(item, record.aspect) for item in objects.values()]
    return {
        "membership": membership,
        "introductions": introductions,
        "is_referring": [mention.kind != "attribute" for _, mention in mentions],
        "relations": relations,
        "flags": flags,
        "count": counts,
        "tool": tool_classes,
        "box_prior": np.reshape(priors, (-1, schema.BOX_PRIOR_SIZE)),
    }


def _find_unknown_labels(record: AnnotatedPrompt) -> tuple[list[str], list[str]]:
    relations, flags = list[str](), ["several"]
    if "fine" in record.unlabelled:
        relations += schema.FINE_RELATIONS
        flags += schema.FINE_FLAGS
    if "design" in record.unlabelled:
        relations += schema.DESIGN_RELATIONS if _may_be_design(record) else schema.GROUP_RELATIONS
        flags += [
            "proper",
            *(schema.DESIGN_FLAGS if _may_be_design(record) or record.is_instruction else ()),
        ]
    return relations, flags


def _close_links(record: AnnotatedPrompt, numbers: dict[str, list[int]]) -> set[Link]:
    """Return the record's links with all that they imply."""
    links = set(record.links)
    links |= {
        (a, schema.COARSE_RELATIONS[r], b) for a, r, b in links if r in schema.COARSE_RELATIONS
    }
    links |= {(b, schema.CONVERSE[r], a) for a, r, b in links if r in schema.CONVERSE}
    for subject, relation, other in record.links if "fine" in record.unlabelled else ():
        parent, child = (subject, other)[:: PARENT_DIRECTIONS.get(relation, 1)]
        parent_count, child_count = (record.objects[key].count or 0 for key in (parent, child))
        is_shared = 1 < parent_count <= child_count and child_count % parent_count == 0
        if (
            relation in PARENT_DIRECTIONS
            and is_shared
            and child_count not in numbers.get(child, ())
        ):
            links.add((child, "each", parent))
    return links


def _choose_count_mode(
    item: ObjectAnnotation, numbers: list[int], parent_counts: list[int | None]
) -> int:
    if item.count_mode:
        return COUNT_MODES.index(item.count_mode)
    count = item.count
    if parent_counts and (count is None or None in parent_counts):
        count = numbers[0] if numbers else 1
    elif parent_counts and count:
        count = max(count // (sum(filter(None, parent_counts)) or 1), 1)
    if count is None:
        return COUNT_MODES.index("mass" if len(item.boxes) == 1 else "open")
    values = (numbers[0], math.prod(numbers), 2 * numbers[0]) if numbers else ()
    mode = COUNT_MODES[values.index(count)] if count in values else str(count)
    return COUNT_MODES.index(mode) if mode in COUNT_MODES else UNKNOWN


def compute_box_prior(item: ObjectAnnotation, aspect: float) -> list[float]:
    """Return the mean box, with sides on a square of the canvas's area. NaN is unknown."""
    if item.box_prior:
        return list(item.box_prior)
    if not (boxes := item.boxes or ([item.group_box] if item.group_box else [])):
        return [math.nan] * schema.BOX_PRIOR_SIZE
    x0, y0, x1, y1 = np.array(boxes).T
    sides = np.log([(x1 - x0) * aspect**0.5, (y1 - y0) / aspect**0.5]) + PRIOR_LOG_SIDE_OFFSET
    prior = np.mean(
        [2 * abs(x0 + x1 - 1) - 0.5, 2 * (y0 + y1) - PRIOR_Y_OFFSET, *sides], 1
    ).tolist()
    return prior if item.boxes else [math.nan, prior[1], math.nan, math.nan]
