"""Tokenize a prompt, and encode its tokens and mentions as model inputs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from layoutgen.prompt_syntax.normalization import NormalizedPrompt

IntArray = NDArray[np.int64]
# A run of separators, which blanked tool syntax can leave, is one token.
TOKEN_PATTERN = re.compile(r"\n[\s,]*|,[ ,]*+(?!\n)|\d+(?:[.,]\d+)*|'[sS]\b|[^\W\d_]+|[^\s,]")
# Whether a word is repeated, is quoted, and is in an instruction. Letter case is left out, so that
# it cannot change a reading.
SHAPE_COUNT = 8
MAX_SUBWORDS_PER_TOKEN = 6
WINDOW_SIZE = 384  # subwords per encoder pass
MAX_CANDIDATES = 72  # per mention, which keeps linking linear in text length
MENTION_KINDS = ("mention", "text", "attribute")
TRAILING_PUNCTUATION = ("\n", ",", ".")  # is dropped, so that it cannot change a reading
SENTENCE_TERMINATORS = (".", "!", "?", "\n", ";", "。")


class Token(NamedTuple):
    text: str
    start: int = 0
    end: int = 0
    is_quoted: bool = False


class MentionSpan(NamedTuple):
    """Locate the tokens of an object mention, a text element or an attribute span."""

    kind: str
    start: int
    end: int
    head: int


def tokenize_prompt(prompt: NormalizedPrompt) -> list[Token]:
    quoted_offsets = {offset for start, end in prompt.quotations for offset in range(start, end)}
    mark_offsets = {offset for start, end in prompt.quotations for offset in (start, end - 1)}
    tokens = []
    for match in TOKEN_PATTERN.finditer(prompt.text):
        start, text = match.start(), match[0][0] if match[0][0] in "\n," else match[0]
        if start in mark_offsets:  # normalize the mark, and split the 's of 'sale'
            tokens.append(Token('"', start, start + 1, True))
            start, text = start + 1, text[1:]
        if text and (tokens or text not in "\n,"):
            tokens.append(Token(text, start, start + len(text), start in quoted_offsets))
    while tokens and tokens[-1].text in TRAILING_PUNCTUATION and not tokens[-1].is_quoted:
        tokens.pop()
    return tokens


class SubwordTokenizer:
    """Split tokens into the encoder's subwords."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.start_id, self.end_id, self.unknown_id = tokenizer.encode("[UNK]").ids
        self.encode_word = lru_cache(maxsize=20_000)(self._encode_word)

    def _encode_word(self, word: str) -> list[int]:
        text = " " + word.replace("\n", "¶")  # byte-level tokenizers mark a word by its space
        subword_ids = self.tokenizer.encode(text, add_special_tokens=False).ids
        return subword_ids[:MAX_SUBWORDS_PER_TOKEN] or [self.unknown_id]

    def split_windows(self, tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
        """Yield runs of at most `WINDOW_SIZE` subwords, split at sentence ends if possible."""
        start = boundary = 0
        if len(tokens) * MAX_SUBWORDS_PER_TOKEN <= WINDOW_SIZE:
            yield tokens
            return
        offsets = [0, *accumulate(len(self.encode_word(token.text)) for token in tokens)]
        for index, token in enumerate(tokens):
            if offsets[index + 1] - offsets[start] > WINDOW_SIZE:
                boundary = (
                    boundary if offsets[boundary] - offsets[start] > WINDOW_SIZE // 3 else index
                )
                yield tokens[start:boundary]
                start = boundary
            boundary = index + 1 if token.text in SENTENCE_TERMINATORS else boundary
        yield tokens[start:]

    def build_inputs(
        self, tokens: Sequence[Token], instruction: bool
    ) -> tuple[IntArray, IntArray, IntArray]:
        """Return subword ids, shape ids, and each token's first and last subword index."""
        stems = [_get_stem(token.text) for token in tokens]
        stem_counts, base = Counter(stems), 4 * instruction
        subword_ids, shapes, token_bounds = [self.start_id], [base], []
        for token, stem in zip(tokens, stems, strict=True):
            token_ids = self.encode_word(token.text)
            token_bounds.append((len(subword_ids), len(subword_ids) + len(token_ids) - 1))
            subword_ids += token_ids
            shapes += [base + 2 * token.is_quoted + (stem_counts[stem] > 1)] * len(token_ids)
        return (
            _to_int_array([*subword_ids, self.end_id]),
            _to_int_array([*shapes, base]),
            _to_int_array(token_bounds),
        )


def build_mention_inputs(
    tokens: Sequence[Token], mentions: Sequence[MentionSpan]
) -> tuple[IntArray, IntArray]:
    """Return a feature row and up to `MAX_CANDIDATES` candidate indices for each mention."""
    sentences = [0, *accumulate(token.text in SENTENCE_TERMINATORS for token in tokens)]
    stems: dict[str, int] = {}
    rows = [
        (
            *mention[1:],
            MENTION_KINDS.index(mention.kind),
            stems.setdefault(_get_stem(tokens[mention.head].text), len(stems)),
            sentences[mention.head],
        )
        for mention in mentions
    ]
    width = min(len(mentions), MAX_CANDIDATES)
    starts = [
        min(max(n - 3 * MAX_CANDIDATES // 4, 0), len(mentions) - width)
        for n in range(len(mentions))
    ]
    return _to_int_array(rows), _to_int_array([range(n, n + width) for n in starts])


def _get_stem(word: str) -> str:
    return word.lower().rstrip("es")


def _to_int_array(values: object) -> IntArray:
    return np.array(values, np.int64)
