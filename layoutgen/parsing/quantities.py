"""Compute an entity's count from its predicted count mode and the numbers in its mention."""

import math
from dataclasses import dataclass

from layoutgen.language.function_words import ARTICLES, DETERMINERS
from layoutgen.language.lexicon import Lexicon
from layoutgen.language.numerals import MAX_COUNT
from layoutgen.parsing.graph import Entity, Graph
from layoutgen.scene import NounCategory

NUMERIC_MODES = ("first", "product", "double")
OPEN_MODES = ("open", "mass")
YEARS = range(1001, 2100)
COUNTABLE_CATEGORIES = (
    NounCategory.ANIMAL,
    NounCategory.OBJECT,
    NounCategory.CLOTHING,
    NounCategory.BUILDING,
)


@dataclass
class Quantity:
    count: int | None
    crowd: bool
    end: int  # the index of the first token after the quantifier
    portion: str  # "slice", where there are several slices of something


def parse_quantity(entity: Entity, graph: Graph, lexicon: Lexicon) -> Quantity:
    mention = entity.mentions[0]
    words = {n: graph.tokens[n].text.lower() for n in range(mention.start, mention.end)}
    numbers, head = entity.numbers, words[mention.head]
    values = [value for value, _ in numbers]
    of_indices = [
        n for n in range(mention.start, graph.find_name_start(mention)) if words[n] == "of"
    ]
    is_singular = lexicon.singularize(head, True) == head and "of" not in words.values()
    is_singular = is_singular and lexicon.is_count_singular(head)

    number_tokens = graph.tokens[mention.start + numbers[0][1] - 1 : mention.end] if numbers else []
    is_attached = len(number_tokens) > 2 and number_tokens[0].end == number_tokens[1].start

    def is_consistent(mode: str) -> bool:
        """Reject a `mode` that contradicts an explicit number or a bare singular noun."""
        if mode in NUMERIC_MODES:
            return bool(numbers)
        if numbers and mode == "1":
            unit = (
                words[of_indices[0] - 1] if of_indices and of_indices[0] > mention.start else head
            )
            return unit == lexicon.singularize(unit, True) or bool(
                graph.get_related(entity, "member")
            )
        if numbers:
            return mode in OPEN_MODES and (
                is_attached or values[0] in YEARS
            )  # "3d printers", "1960 cars"
        is_bare = words[mention.start] not in DETERMINERS - ARTICLES
        return not (
            mode in OPEN_MODES
            and is_singular
            and is_bare
            and lexicon.get_category(head) in COUNTABLE_CATEGORIES
        )

    mode = next(filter(is_consistent, entity.count_modes))
    count = None if mode in OPEN_MODES else _compute_count(mode, values)
    if mode == "mass" and is_singular:  # "a crowd", "rice"
        count = 1
    # The quantifier ends with the last number or "of", or else with the determiners.
    ends = [mention.start + end for _, end in numbers[: len(numbers) if mode == "product" else 1]]
    ends = [
        end for end in ends if end < mention.end and mode not in OPEN_MODES
    ]  # not in "a blue one"
    end = max(
        [
            mention.start,
            *(ends if count in values or mode != "1" else []),
            *(n + 1 for n in of_indices if count != 1),
        ]
    )
    end = min(end, mention.head)
    while end < mention.head and words[end] in DETERMINERS:
        end += 1
    unit = words.get(of_indices[-1] - 1, "") if of_indices and count != 1 else ""
    portion = lexicon.singularize(unit)
    return Quantity(count, mode == "mass" and count != 1, end, portion if portion != unit else "")


def _compute_count(mode: str, values: list[int]) -> int:
    if mode.isdigit():
        return int(mode)
    return min(
        {"first": values[0], "double": 2 * values[0]}.get(mode, math.prod(values)), MAX_COUNT
    )
