"""Decode the linker's logits into entities, flags and relations."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from layoutgen.geometry import Array
from layoutgen.language.function_words import INDEFINITE_ARTICLES
from layoutgen.language.numerals import parse_numbers
from layoutgen.parsing import label_schema
from layoutgen.parsing.graph import Entity, Graph
from layoutgen.parsing.label_schema import (
    CONVERSE,
    COUNT_MODES,
    DESIGN_RELATIONS,
    MASKED_LOGIT,
    MENTION_FLAGS,
    RELATIONS,
    ROLE_FLAGS,
    ImpliedCatalog,
)
from layoutgen.parsing.tokenization import IntArray, MentionSpan

MIN_LIST_LENGTH = 4  # a shorter list could be one entity and its appositions
MIN_ANTECEDENT_RATIO = 0.25  # of the best odds, for further antecedents of a "several" mention
# A missed position or relation spoils a layout more often than an extra one does.
MIN_SCENE_ODDS, MIN_DESIGN_ODDS, SURE_ODDS = 0.6, 0.4, 4.0
CONTACT_RELATIONS = ("on", "in", "holds", "wears", "touches")
OPPOSITE_FLAGS = {"@left": "@right", "@right": "@left", "@top": "@bottom", "@bottom": "@top"}
MIN_LOGIT = -7.0  # lower logits contribute negligible odds
MIN_TOOL_MARGIN = 0.5  # by which an implied object's logit must exceed that of none
SEVERAL_FLAG_INDEX = MENTION_FLAGS.index("several")


def decode_links(
    graph: Graph,
    catalog: ImpliedCatalog,
    mentions: list[MentionSpan],
    mention_logits: Array,
    link_logits: Array,
    candidate_indices: IntArray,
) -> None:
    """Set `graph.entities` and `graph.relations` from the linker's outputs."""
    logits, candidates = (
        label_schema.split_outputs(mention_logits, catalog.mention_outputs),
        candidate_indices.tolist(),
    )
    pointers = link_logits[..., 0].tolist()
    for index in _find_list_items(graph, mentions):
        pointers[index][candidates[index].index(index)] = -MASKED_LOGIT
    antecedents = _resolve_antecedents(
        mentions, logits["flags"][:, SEVERAL_FLAG_INDEX].tolist(), pointers, candidates
    )
    entities = {}
    for index in (
        index for index, entity_indices in enumerate(antecedents) if entity_indices == [index]
    ):
        count, box_prior = logits["count"][index].tolist(), logits["box_prior"][index].tolist()
        count_modes = [
            mode for _, mode in sorted(zip(count, COUNT_MODES, strict=True), reverse=True)
        ]
        tool_logits = logits["tool"][index]
        tool_index = int(tool_logits.argmax())
        is_implied = tool_logits[tool_index] > tool_logits[0] + MIN_TOOL_MARGIN
        tool = list(catalog.tools.items())[tool_index - 1] if is_implied else None
        mention = mentions[index]
        numbers = parse_numbers(
            [token.text.lower() for token in graph.tokens[mention.start : mention.end]]
        )
        entities[index] = Entity([mention], numbers, count_modes, tool, tuple(box_prior))
    graph.entities = list(entities.values())
    for index, (mention, entity_indices) in enumerate(zip(mentions, antecedents, strict=True)):
        for entity in (
            entities[entity_index] for entity_index in entity_indices if index not in entities
        ):
            (entity.attribute_spans if mention.kind == "attribute" else entity.mentions).append(
                mention
            )

    # Any mention of an entity can carry a flag or a relation, so sum the odds over mentions.
    referents = [
        entity_indices if mention.kind != "attribute" else []
        for mention, entity_indices in zip(mentions, antecedents, strict=True)
    ]
    flag_odds: dict[Entity, dict[str, float]] = {e: defaultdict(float) for e in graph.entities}
    for odds, index, flag in _iter_odds(logits["flags"]):
        for entity_index in referents[index]:
            flag_odds[entities[entity_index]][MENTION_FLAGS[flag]] += odds
    min_odds = MIN_DESIGN_ODDS if "design" in graph.flags else MIN_SCENE_ODDS
    for entity, entity_odds in flag_odds.items():
        entity.flags = _select_flags(entity_odds, min_odds)
        entity.role_odds = {flag: odds for flag, odds in entity_odds.items() if flag in ROLE_FLAGS}
    thresholds = dict.fromkeys(
        DESIGN_RELATIONS if "design" in graph.flags else CONTACT_RELATIONS, min_odds
    )
    relations: dict[tuple[int, str, int], float] = defaultdict(float)
    for odds, index, slot, relation in _iter_odds(link_logits[..., 1:]):
        for subject in referents[index]:
            for other in referents[candidates[index][slot]]:
                relations[subject, RELATIONS[relation], other] += odds
    graph.relations = [
        (entities[a], name, entities[b]) for a, name, b in _select_relations(relations, thresholds)
    ]


def _iter_odds(logits: Array) -> Iterator[tuple[Any, ...]]:
    """Yield `(odds, *indices)` for each logit above `MIN_LOGIT`."""
    indices = (logits > MIN_LOGIT).nonzero()
    odds = (math.exp(min(logit, 20)) for logit in logits[indices].tolist())
    return zip(odds, *(axis.tolist() for axis in indices), strict=True)


def _select_flags(odds: dict[str, float], min_odds: float) -> set[str]:
    """Return the likely flags. Of two opposite positions, both stay only if both are sure."""
    return {
        flag
        for flag, value in odds.items()
        if value > (min_odds if flag[0] == "@" else 1)
        and value >= min(odds.get(OPPOSITE_FLAGS.get(flag, ""), 0), SURE_ODDS)
    }


def _select_relations(
    odds: dict[tuple[int, str, int], float], thresholds: dict[str, float]
) -> list[tuple[int, str, int]]:
    """Return the likely relations, multiplying in the odds of any converse."""
    selected = [
        (a, name, b)
        for (a, name, b), value in odds.items()
        if value * (odds.get((b, CONVERSE[name], a), 0) + 0.05 if name in CONVERSE else 1)
        > thresholds.get(name, 1)
    ]
    return sorted(selected, key=lambda r: (max(r[0], r[2]), min(r[0], r[2]), r))


def _find_list_items(graph: Graph, mentions: list[MentionSpan]) -> set[int]:
    """Return the indices of mentions in long lists with "a" or "an". Each is a new entity."""
    runs: list[list[int]] = [[]]
    for index, mention in enumerate(mentions):
        if (
            mention.kind != "mention"
            or graph.tokens[mention.start].text.lower() not in INDEFINITE_ARTICLES
        ):
            continue
        end = mentions[runs[-1][-1]].end if runs[-1] else -2
        if mention.start != end + 1 or graph.tokens[end].text != ",":
            runs.append([])
        runs[-1].append(index)
    return {index for run in runs if len(run) >= MIN_LIST_LENGTH for index in run}


def _resolve_antecedents(
    mentions: list[MentionSpan],
    several_logits: list[float],
    pointers: list[list[float]],
    candidate_indices: list[list[int]],
) -> list[list[int]]:
    """Return, for each mention, the indices of the first mentions of its entities."""
    is_referring = [mention.kind != "attribute" for mention in mentions]
    weights = []
    for logits, candidates in zip(pointers, candidate_indices, strict=True):
        referring_logits = {
            other: x for other, x in zip(candidates, logits, strict=True) if is_referring[other]
        }
        max_logit = max(referring_logits.values(), default=0)
        weights.append({other: math.exp(x - max_logit) for other, x in referring_logits.items()})
    antecedents = [
        [n] if 2 * row.get(n, 0) > sum(row.values()) else [] for n, row in enumerate(weights)
    ]
    if not any(antecedents):
        antecedents[is_referring.index(True)] = [is_referring.index(True)]
    for index in sorted(
        (n for n, row in enumerate(antecedents) if not row), key=lambda n: not is_referring[n]
    ):
        odds: dict[int, float] = defaultdict(float)
        for candidate, weight in weights[index].items():
            for entity_index in antecedents[candidate]:
                odds[entity_index] += weight
        threshold = max(odds.values(), default=0) * (
            MIN_ANTECEDENT_RATIO if several_logits[index] > 0 else 1
        )
        antecedents[index] = [
            entity_index for entity_index, weight in odds.items() if weight >= threshold
        ]
    return antecedents
