"""Extract and weight the visual terms of a text."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import trafilatura

from layoutgen.errors import LayoutError
from layoutgen.geometry import Array
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.language.word_vectors import SEMANTIC_DIMENSIONS, WORD_PATTERN
from layoutgen.scene import SOLID_CATEGORIES, NounCategory

MAX_TEXT_LENGTH = 5_000_000  # characters
STOP_WORD_COUNT = 120  # the most frequent words, which the vector table lists after its symbols
SYMBOL_COUNT = 109
VISIBLE_WEIGHT = 3.0  # of a noun for an object or a place, relative to other words
HTML_PATTERN = re.compile(r"<(!doctype html|html|body|article|div|p)[\s>]", re.I)


def extract_main_text(text: str) -> str:
    """Strip the markup, menus and footers from an HTML page. Other text is unchanged."""
    if len(text) > MAX_TEXT_LENGTH:
        raise LayoutError(
            f"the text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}"
        )
    if text.lstrip().startswith("<") and HTML_PATTERN.search(text):
        text = trafilatura.extract(text, include_comments=False) or trafilatura.html2txt(text)
    if not text.strip():
        raise LayoutError("there is no text to illustrate")
    return text


def compute_term_weights(vocabulary: Vocabulary, text: str, max_terms: int) -> dict[str, float]:
    """Return the top terms by tf-idf, with frequency rank in place of document frequency."""
    word_indices, lexicon = vocabulary.vectors.word_indices, vocabulary.lexicon
    words = (word for word in WORD_PATTERN.findall(text.lower()) if word in word_indices)
    counts = Counter(
        stem if (stem := lexicon.singularize(word)) in word_indices else word for word in words
    )
    weights = {}
    for word, count in counts.items():
        rank, is_visible = (
            word_indices[word] - SYMBOL_COUNT,
            lexicon.categories.get(word) in (*SOLID_CATEGORIES, NounCategory.PLACE),
        )
        if rank > STOP_WORD_COUNT:
            weights[word] = (
                (1 + math.log(count))
                * math.log(min(rank, 5000) / 30)
                * (VISIBLE_WEIGHT if is_visible else 1)
            )
    return dict(sorted(weights.items(), key=lambda item: -item[1])[:max_terms])


def embed_normalized(vocabulary: Vocabulary, words: Sequence[str]) -> Array:
    rows = np.array(
        [vocabulary.vectors.embed(word)[:SEMANTIC_DIMENSIONS] for word in words]
    ).reshape(-1, SEMANTIC_DIMENSIONS)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


def compute_mean_vector(vocabulary: Vocabulary, text: str, max_terms: int = 10) -> Array:
    """Return the weighted mean of the top terms' vectors, as in the paper."""
    terms = compute_term_weights(vocabulary, text, max_terms)
    return (
        np.array(list(terms.values()))
        @ embed_normalized(vocabulary, list(terms))
        / (sum(terms.values()) or 1)
    )
