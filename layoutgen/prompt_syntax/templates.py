"""Expand the choices and variables of Dynamic Prompts, and Midjourney's permutations."""

import random
import re
from collections.abc import Iterator

from layoutgen.errors import LayoutError

type Span = tuple[int, int]
type Segment = Span | str  # characters of the template, or the separator between two choices

MAX_DEPTH = 50  # of nested groups and variable references
MAX_EXPANSIONS = 20_000  # variables that refer to each other can grow exponentially
_DELIMITER = re.compile(r"\\.|[][{}|,]")
# `{2$$a|b|c}`, `{1-2$$ and $$a|b}`. A leading `~`, `!` or `@` names a sampler.
_HEADER = re.compile(
    r"\s*[~!@]?(?:(?P<minimum>\d{0,4})(?P<range>-?)(?P<maximum>\d{0,4})\$\$"
    r"(?:(?P<separator>[^${}|]*)\$\$)?)?"
)
_WEIGHT = re.compile(r"\s*(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})::")
# `${name}`, `${name:default}`, `${name=value}` and `${name=!value}`, which is evaluated once.
_VARIABLE = re.compile(r"\s*(?P<name>[A-Za-z_][\w-]*)\s*(?P<operator>=!|=|:|$)")


class TemplateExpander:
    """Choose from each `{a|b}` by `seed`. With `seed=None`, take the first of highest weight.

    With `has_permutations`, commas separate the options too, as in Midjourney's `{a, b}`.
    """

    def __init__(self, template: str, seed: int | None, has_permutations: bool = False) -> None:
        self._template = template
        self._random = None if seed is None else random.Random(seed)
        self._variables: dict[str, Span | list[Segment]] = {}
        self._expansion_count = 0
        self._groups = _find_groups(template, "|," if has_permutations else "|")

    def expand(self) -> list[Segment]:
        return list(self._expand_span((0, len(self._template)), 0))

    def _expand_span(self, span: Span, depth: int) -> Iterator[Segment]:
        self._count_expansions(1, depth)
        start, end = span
        position = start
        while (opening := self._template.find("{", position, end)) >= 0:
            position = opening + 1
            if opening not in self._groups:
                continue
            *separators, closing = self._groups[opening]
            variable = _VARIABLE.match(self._template, opening + 1, closing)
            header = _HEADER.match(self._template, opening + 1, closing)
            if variable and self._template[start:opening].endswith("$"):
                yield start, opening - 1
                yield from self._expand_variable(variable, closing, depth + 1)
            elif header and (separators or "$$" in header[0]):
                yield start, opening
                yield from self._expand_group(header, [*separators, closing], depth + 1)
            else:  # `{word}` is emphasis
                continue
            start = position = closing + 1
        yield start, end

    def _expand_variable(self, match: re.Match[str], end: int, depth: int) -> list[Segment]:
        name, operator, span = match["name"], match["operator"], (match.end(), end)
        if operator.startswith("="):
            self._variables[name] = [*self._expand_span(span, depth)] if "!" in operator else span
            return []
        value = self._variables.get(name, span if operator else match.span("name"))
        if isinstance(value, list):
            self._count_expansions(len(value), depth)
            return value
        return list(self._expand_span(value, depth))

    def _expand_group(
        self, header: re.Match[str], delimiters: list[int], depth: int
    ) -> Iterator[Segment]:
        start = header.end() if header[0].strip() else header.start()
        weights: dict[Span, float] = {}
        for end in (offset for offset in delimiters if offset >= header.end()):
            weight = _WEIGHT.match(self._template, start, end)
            option = self._trim_option(weight.end() if weight else start, end)
            weights[option], start = float(weight[1]) if weight else 1.0, end + 1
        for index in range(self._choose_count(header, len(weights))):
            if index:
                yield ", " if header["separator"] is None else header["separator"]
            option = max(weights, key=weights.__getitem__)
            if self._random and weights[option]:
                [option] = self._random.choices(list(weights), list(weights.values()))
            del weights[option]
            yield from self._expand_span(option, depth)

    def _choose_count(self, header: re.Match[str], option_count: int) -> int:
        minimum = min(int(header["minimum"] or 1), option_count)
        maximum = int(header["maximum"] or option_count) if header["range"] else minimum
        maximum = max(min(maximum, option_count), minimum)
        if self._random is None:
            return min(max(minimum, 1), maximum)
        return self._random.randint(minimum, maximum)

    def _trim_option(self, start: int, end: int) -> Span:
        """Drop indentation, and the space after a comma. `cat{| in a hat}` keeps its space."""
        option = self._template[start:end]
        if "\n" in option or self._template[start - 1] == ",":
            start += len(option) - len(option.lstrip())
            end = start + len(option.strip())
        return start, end

    def _count_expansions(self, count: int, depth: int) -> None:
        self._expansion_count += count
        if depth > MAX_DEPTH or self._expansion_count > MAX_EXPANSIONS:
            raise LayoutError(
                f"the caption's choices and variables exceed {MAX_DEPTH} levels of nesting or "
                f"{MAX_EXPANSIONS:,} expansions"
            )


def _find_groups(template: str, separators: str) -> dict[int, list[int]]:
    """Map the offset of each matched `{` to the offsets of its separators and of its `}`."""
    groups: dict[int, list[int]] = {}
    stack: list[list[int]] = []  # an opening bracket's offset, then its separators' offsets
    for match in _DELIMITER.finditer(template):
        innermost = template[stack[-1][0]] if stack else ""
        if match[0] in ("{", "["):
            stack.append([match.start()])
        elif innermost + match[0] in ("{}", "[]"):
            opening, *offsets = stack.pop()
            bars = [offset for offset in offsets if template[offset] == "|"]
            groups[opening] = [*(bars or offsets), match.start()]
        elif stack and match[0] in set(separators):
            stack[-1].append(match.start())
    return groups
