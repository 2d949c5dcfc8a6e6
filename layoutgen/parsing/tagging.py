"""Decode the tagger's logits into token tags, mention spans and text-level labels."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from heapq import nlargest
from itertools import pairwise

import numpy as np

from layoutgen.errors import LayoutError
from layoutgen.geometry import Array, Box
from layoutgen.limits import MAX_NOUN_PHRASES
from layoutgen.parsing import label_schema
from layoutgen.parsing.graph import Graph
from layoutgen.parsing.label_schema import MASKED_LOGIT, TAGS, TEXT_FLAGS, ImpliedCatalog
from layoutgen.parsing.tokenization import MentionSpan, Token
from layoutgen.prompt_syntax.normalization import NormalizedPrompt
from layoutgen.scene import Furnishing

MIN_FURNISH_LOGIT = 1.0  # an unasked box is worse than a missing suggestion
MAX_FURNISHINGS = 10
EMPTY_FRACTIONS = (1 / 5, 1 / 4, 1 / 3, 2 / 5, 1 / 2, 2 / 3, 3 / 4, 1)  # that people ask for
MIN_ENGLISH_LOGIT = -2.5  # a text with a lower "english" logit is rejected
# A mention ends with its head, and no modifier follows the start of its name.
ALLOWED_NEXT_TAGS = {"modifier": ("modifier", "name", "head"), "name": ("name", "head")}
TRANSITION_LOGITS = np.array(
    [[MASKED_LOGIT * (b not in ALLOWED_NEXT_TAGS.get(a, TAGS)) for b in TAGS] for a in TAGS]
)
FORBIDDEN_TRANSITIONS = {(a, b) for a, b in np.argwhere(TRANSITION_LOGITS).tolist()}


def decode_tags(
    graph: Graph, catalog: ImpliedCatalog, tag_logits: Array, text_logits: Array
) -> list[MentionSpan]:
    """Set the tags and text-level fields of `graph`, and return its mention spans."""
    logits = label_schema.split_outputs(text_logits, catalog.text_outputs)
    logits = {name: values.tolist() for name, values in logits.items() if name != "furnishings"}
    graph.panel_count = logits["panels"].index(max(logits["panels"]))
    graph.is_foreign = logits["flags"][TEXT_FLAGS.index("english")] < MIN_ENGLISH_LOGIT
    graph.flags = {name for name, x in zip(TEXT_FLAGS, logits["flags"], strict=True) if x > 0}
    graph.shot = label_schema.select_argmax(label_schema.SHOTS, logits["shot"])
    graph.empty_regions = [
        _decode_empty_region(n, logits["sides"]) for n, x in enumerate(logits["empty"]) if x > 0
    ]
    graph.tags = _decode_tag_sequence(_constrain_quotations(tag_logits, graph.tokens, graph.prompt))
    if (head_count := graph.tags.count("head")) > MAX_NOUN_PHRASES:
        raise LayoutError(
            f"the caption has {head_count:,} noun phrases; the limit is {MAX_NOUN_PHRASES}"
        )
    if logits["flags"][TEXT_FLAGS.index("furnish")] > MIN_FURNISH_LOGIT and not head_count:
        graph.furnishings = decode_furnishings(catalog, text_logits)
    return _build_mentions(graph)


def decode_furnishings(catalog: ImpliedCatalog, text_logits: Array) -> tuple[Furnishing, ...]:
    logits = label_schema.split_outputs(text_logits, catalog.text_outputs)["furnishings"].tolist()
    candidates = zip(catalog.furnishings.items(), logits, strict=True)
    furnishings = (Furnishing(*entry, logit) for entry, logit in candidates)
    return tuple(nlargest(MAX_FURNISHINGS, furnishings, key=lambda item: item.logit))


def _decode_empty_region(index: int, sides: Sequence[float]) -> Box:
    """Return a box aligned to the edges that cell `index` of a 3 by 3 grid touches."""
    width, height = (
        min(EMPTY_FRACTIONS, key=lambda fraction: abs(fraction - 1 / (1 + math.exp(-logit))))
        for logit in sides[2 * index : 2 * index + 2]
    )
    row, column = divmod(index, 3)
    width, height = (1 if index in (1, 7) else width), (1 if index in (3, 5) else height)
    x, y = (1 - width) * column / 2, (1 - height) * row / 2
    return x, y, x + width, y + height


def _constrain_quotations(
    logits: Array, tokens: Sequence[Token], prompt: NormalizedPrompt
) -> Array:
    """Force the tokens of each quotation to be all text elements, or none."""
    text_tag, starts = TAGS.index("text"), [token.start for token in tokens]
    for quotation in prompt.quotations:
        first, last = (bisect_left(starts, edge) for edge in quotation)
        is_text = (logits[first:last].argmax(1) == text_tag).mean() >= 0.5
        logits[first:last, text_tag] = -MASKED_LOGIT if is_text else MASKED_LOGIT
    return logits


def _decode_tag_sequence(logits: Array) -> list[str]:
    """Return the argmax tags, or the Viterbi path if those contain a forbidden transition."""
    path = logits.argmax(1).tolist()
    if not FORBIDDEN_TRANSITIONS.isdisjoint(pairwise([*path, 0])):
        totals, backpointers = np.zeros(len(TAGS)) + TRANSITION_LOGITS[0], []
        for scores in np.maximum(logits - logits.max(1, keepdims=True), -1e3):
            path_scores = totals[:, None] + TRANSITION_LOGITS
            backpointers.append(path_scores.argmax(0))
            totals = path_scores.max(0) + scores
        path = [(totals + TRANSITION_LOGITS[:, 0]).argmax()]
        for backpointer in backpointers[:0:-1]:
            path.append(backpointer[path[-1]])
        path.reverse()
    return [TAGS[index] for index in path]


def _build_mentions(graph: Graph) -> list[MentionSpan]:
    mentions, start = [], 0
    for index, tag in enumerate(graph.tags):
        if tag == "head" and any(token.text.isalnum() for token in graph.tokens[start : index + 1]):
            mentions.append(MentionSpan("mention", start, index + 1, index))
        start = start if tag in ALLOWED_NEXT_TAGS else index + 1
    quotation_starts = {start for start, _ in graph.prompt.quotations}
    for kind in ("text", "attribute"):
        for first, last in graph.find_tag_runs(kind):
            boundaries = [
                n for n in range(first + 1, last) if graph.tokens[n].start in quotation_starts
            ]
            for start, end in pairwise([first, *(boundaries if kind == "text" else []), last]):
                if kind == "attribute":
                    end = graph.trim_dangling(start, end)
                if any(
                    token.text.isalnum() or token.is_quoted for token in graph.tokens[start:end]
                ):
                    mentions.append(MentionSpan(kind, start, end, end - 1))
    return sorted(mentions, key=lambda mention: mention.start)
