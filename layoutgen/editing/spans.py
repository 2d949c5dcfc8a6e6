"""Edit a parsed caption token by token, keeping the remaining words grammatical."""

import re
from collections.abc import Callable, Iterable, Sequence

from layoutgen.language import clauses
from layoutgen.language.function_words import DETERMINERS, LIST_CONJUNCTION
from layoutgen.language.instruction_words import MASS_TEXT_NOUNS, ROLE_NOUNS
from layoutgen.parsing.graph import Graph
from layoutgen.parsing.tokenization import SENTENCE_TERMINATORS
from layoutgen.prompt_syntax.patterns import replace_unquoted
from layoutgen.scene import Span

CLAUSE_PUNCTUATION = ",.;:!?\n"
OBJECT_TAGS = ("modifier", "name", "head", "text", "attribute")
MAX_INTRODUCTION_LENGTH = 5  # in tokens: `a big bold title reading "X"`
CLOSING_BRACKETS = re.compile(r"(?::[\d.]+)?[)\]}]*")
CLEANUP_RULES = [
    (re.compile(r"[(\[{]+[\s,]*(?::[\d.]+)?[)\]}]+"), ""),  # a weight with no content
    (re.compile(r"(?:--no|negative prompt:)\s*(?=--|$)", re.IGNORECASE), ""),
    (re.compile(r"[ \t]+(?=[ ,.;])"), ""),
    (re.compile(r"[,;]+(?=[,.;]|\s*$| --)|(?<=\.)[,.](?!\.)"), ""),
    (re.compile(rf"^[\s,.;]+(?:{LIST_CONJUNCTION} )?"), ""),
]


class SpanEditor:
    """Record a replacement for each token. An empty one deletes the token."""

    def __init__(self, caption: str, graph: Graph) -> None:
        self.caption, self.tokens, self.tags = caption, graph.tokens, list(graph.tags)
        self.words = [token.text.lower() for token in graph.tokens]
        self.replacements: dict[int, str] = {}

    def find_tokens(self, span: Span) -> list[int]:
        return [n for n, token in enumerate(self.tokens) if span[0] <= token.start < span[1]]

    def find_mention(self, span: Span) -> list[int]:
        """Return the tokens of `span` with what introduces them: "his", "the title"."""
        if not (indices := self.find_tokens(span)):
            return []
        start, gap = indices[0], self.find_gap(indices[0], -1, "")[0]
        if self.tags[start] == "text":
            gap = gap[:MAX_INTRODUCTION_LENGTH]
            nouns = [
                n
                for n in gap
                if self.words[n].removesuffix("s") in (*ROLE_NOUNS, *MASS_TEXT_NOUNS)
                and set(self.words[n + 1 : start]) <= {*clauses.TEXT_VERBS, ":"}
            ]
            for index in gap if nouns else ():
                if (
                    index < nouns[0]
                    and self.words[index] in clauses.INCOMPLETE_ENDINGS - DETERMINERS
                ):
                    break
                if self.words[index] in CLAUSE_PUNCTUATION and index < nouns[0]:
                    break
                start = index
                if index < nouns[0] and self.words[index] in DETERMINERS:
                    break
        elif start and self.words[start - 1] in (DETERMINERS if gap else clauses.POSSESSIVES):
            start -= 1
        for index in range(start, indices[0]):
            self.tags[index] = "modifier"
        return list(range(start, indices[-1] + 1))

    def find_gap(
        self, index: int, step: int, stops: str = CLAUSE_PUNCTUATION
    ) -> tuple[list[int], int | None]:
        """Return the untagged tokens from `index` on, and the tagged token that ends them.

        That token is None if the clause ends first. Deleted tokens are skipped.
        """
        gap: list[int] = []
        while 0 <= (index := index + step) < len(self.tokens):
            if self.replacements.get(index) == "":
                continue
            if self.words[index][0] in stops and not self.tokens[index].is_quoted:
                break
            if self.tags[index] != "outside":
                return gap, index
            gap.append(index)
        return gap, None

    def replace(self, indices: Sequence[int], text: str = "") -> None:
        """Replace the tokens at `indices` with `text`."""
        self.replacements |= dict.fromkeys(indices, "") | dict.fromkeys(sorted(indices)[:1], text)

    def get_word(self, index: int) -> str:
        return self.replacements.get(index, self.words[index])

    def delete_modifier(self, indices: Sequence[int]) -> None:
        """Delete an attribute or a setting, with the words that introduce it."""
        if indices:
            (left, before), (right, after) = self._find_gaps(indices)
            self.replace(indices)
            if before is None and after is None:
                self.replace([*left, *right])
            self._trim(left)

    def delete_object(self, indices: Sequence[int], is_linked: Callable[[int, int], bool]) -> None:
        """Delete a mention and join its neighbors. `is_linked` tests two tokens' objects."""
        if not indices:
            return
        (left, before), (right, after) = self._find_gaps(indices)
        has_previous, has_next = (
            n is not None and self.tags[n] in OBJECT_TAGS for n in (before, after)
        )
        left_conjunction, right_conjunction = map(self._cut_at_conjunction, (left, right))
        self.replace(indices)
        if has_previous and has_next:
            assert before is not None and after is not None
            continues = right and (left_conjunction or clauses.is_participle(self.words[right[0]]))
            if right_conjunction:
                self.replace([*(left_conjunction or left), *right_conjunction[:-1]])
            elif continues and is_linked(before, after):
                self.replace(left_conjunction or left)
                self._agree_with_singular(right, before)
            else:
                self.replace([*(left_conjunction or left), *right], LIST_CONJUNCTION)
        elif has_previous:
            assert before is not None
            self.replace([*(left_conjunction or left), *(right if after is None else ())])
            if left_conjunction:
                self._agree_with_singular(right, before)
                self._close_list(before)
        elif has_next:
            comma = indices[0] - 1
            is_listed = comma > 0 and self.get_word(comma) == "," and right_conjunction == right
            is_listed = is_listed and bool(right) and self.tags[comma - 1] in OBJECT_TAGS
            self.replace([comma] if is_listed and self.get_word(comma - 1) else right)
        elif not (left and after is None and self._delete_list_comma([*indices, *right][-1])):
            self.replace(right[:-1] if after is not None else right)
            self._trim(left)
            if [self.get_word(n) for n in left[-1:]] == [""] and left_conjunction:
                self._close_list(left[-1] - 2)
        else:
            self.replace(right)

    def render(self, additions: Iterable[str], removed_negatives: Iterable[str]) -> str:
        """Return the caption, with `additions` before any closing period and tool syntax."""
        caption, additions = self.caption, list(additions)
        if not self.replacements and not additions:
            return caption
        last = len(self.tokens) - 1 - (len(self.tokens) > 1 and self.words[-1] in ".!")
        parts, position, needs_capital = [], 0, False
        for index, token in enumerate(self.tokens):
            text = self.replacements.get(index, caption[token.start : token.end])
            is_first = not index or self.words[index - 1][0] in SENTENCE_TERMINATORS
            needs_capital |= is_first and index in self.replacements and token.text.istitle()
            if needs_capital and text:
                text, needs_capital = text[0].upper() + text[1:], False
            separator = caption[position : token.start]
            parts += [separator if text or separator.strip(" ") else "", text]
            position = token.end
            if index == last and (closing := CLOSING_BRACKETS.match(caption, position)):
                parts += [closing[0], *(f", {addition}" for addition in additions)]
                position = closing.end()
        syntax = caption[position:]
        for name in removed_negatives:
            syntax = re.sub(rf"\b{re.escape(name)}\b,?", "", syntax, flags=re.IGNORECASE)
        text = "".join([*parts, syntax])
        for pattern, replacement in CLEANUP_RULES:
            text = replace_unquoted(pattern, replacement, text)
        return text.strip()

    def _find_gaps(self, indices: Sequence[int]) -> list[tuple[list[int], int | None]]:
        return [self.find_gap(indices[0], -1), self.find_gap(indices[-1], 1)]

    def _cut_at_conjunction(self, gap: list[int]) -> list[int]:
        """Return `gap` up to and including its first conjunction, or nothing if it has none."""
        ends = (
            n + 1 for n, index in enumerate(gap) if self.get_word(index) in clauses.COORDINATORS
        )
        return gap[: next(ends, 0)]

    def _trim(self, left: list[int]) -> None:
        """Delete the words at the end of the leftward gap `left` that cannot end a clause."""
        for index in left:
            if self.get_word(index) not in (*clauses.INCOMPLETE_ENDINGS, ""):
                break
            self.replace([index])

    def _agree_with_singular(self, right: list[int], subject: int) -> None:
        if right and not self.words[subject].endswith("s"):
            verb = self.get_word(right[0])
            if (singular := clauses.inflect_verb(verb, is_plural=False)) != verb:
                self.replace(right[:1], singular)

    def _close_list(self, index: int) -> None:
        """Turn "a, b" into "a and b", where `index` is the last token of "b"."""
        while index > 0 and self.tags[index] in OBJECT_TAGS:
            index -= 1
        if index > 0 and self.get_word(index) == "," and self.tags[index - 1] in OBJECT_TAGS:
            self.replace([index], f" {LIST_CONJUNCTION}")

    def _delete_list_comma(self, index: int) -> bool:
        """Delete the comma after `index` if an object follows it, as in "a poster with X, Y"."""
        following = self.words[index + 1 : index + 3]
        if following[:1] == [","] and following[1:] and self.tags[index + 2] in OBJECT_TAGS:
            self.replace([index + 1])
            return True
        return False
