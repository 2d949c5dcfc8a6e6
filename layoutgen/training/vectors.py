"""Distil a small table of word vectors from a sentence encoder, spaCy's vectors and WordNet."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise

import numpy as np
import spacy
from scipy.linalg import orthogonal_procrustes
from sentence_transformers import SentenceTransformer

from layoutgen.datasets.wordnet import WordNet
from layoutgen.errors import wrap_load_errors
from layoutgen.geometry import Array
from layoutgen.language.word_vectors import SEMANTIC_DIMENSIONS, WORD_PATTERN, WordVectors
from layoutgen.scene import NOUN_CATEGORIES, NounCategory

MAX_WORD_RANK, MAX_NOUN_RANK = 24_000, 130_000  # the second applies to concrete nouns


def distil_vectors(
    texts: Iterable[str],
    wordnet: WordNet,
    static_model: str,
    encoder_model: str,
    before: WordVectors,
) -> WordVectors:
    with wrap_load_errors(static_model):
        vocab = spacy.load(static_model, exclude=["tagger", "parser", "ner"]).vocab
    with wrap_load_errors(encoder_model):
        encoder = SentenceTransformer(encoder_model)
    ranks = {vocab.strings[key]: rank for rank, key in enumerate(vocab.vectors.key2row)}
    words = _select_words(texts, ranks, wordnet)
    static = np.array([np.array([*map(vocab.get_vector, word.split())]).mean(0) for word in words])
    encoded = encoder.encode(words, batch_size=512)
    semantic_vectors = _project_principal_components(
        np.hstack([_normalize_and_center(static), _normalize_and_center(np.asarray(encoded))])
    )
    semantic_vectors = _align_vectors(before, words, semantic_vectors)
    lexical_features = np.array([_compute_lexical_features(word, wordnet, ranks) for word in words])
    return WordVectors(words, np.hstack([semantic_vectors, 1.5 * lexical_features]))


def _select_words(texts: Iterable[str], ranks: dict[str, int], wordnet: WordNet) -> list[str]:
    """Return words by descending frequency, followed by the compounds that `texts` use."""
    unigram_counts: Counter[str] = Counter()
    bigram_counts: Counter[str] = Counter()
    for text in texts:
        words = WORD_PATTERN.findall(text.lower())
        unigram_counts.update(words)
        bigram_counts.update(map(" ".join, pairwise(words)))

    def is_concrete(word: str) -> bool:
        fractions = wordnet.get_category_fractions(word)
        return (
            bool(fractions)
            and fractions.get(NounCategory.ABSTRACT, 0) + fractions.get(NounCategory.NAME, 0) < 0.5
        )

    ranked = list(
        dict.fromkeys(word.lower() for word in islice(ranks, MAX_NOUN_RANK) if word.isalpha())
    )
    selected = [*",.:;-'\"", "'s", *map(str, range(101)), *ranked[:MAX_WORD_RANK]]
    selected += [
        word
        for word, count in unigram_counts.most_common()
        if count >= 3 or any(wordnet.get_pos_fractions(word))
    ]
    selected += filter(is_concrete, ranked[MAX_WORD_RANK:])
    selected += [
        bigram
        for bigram in bigram_counts
        if bigram in wordnet.senses["noun"] and is_concrete(bigram)
    ]
    return list(dict.fromkeys(selected))


def _compute_lexical_features(word: str, wordnet: WordNet, ranks: dict[str, int]) -> list[float]:
    fractions = wordnet.get_category_fractions(word)
    is_capitalized = ranks.get(word.title(), np.inf) < ranks.get(word, np.inf)
    return [
        *(fractions.get(category, 0) for category in NOUN_CATEGORIES),
        *wordnet.get_pos_fractions(word),
        is_capitalized,
    ]


def _normalize_and_center(rows: Array) -> Array:
    scaled = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)
    return scaled - scaled.mean(0)


def _project_principal_components(rows: Array) -> Array:
    variances, axes = np.linalg.eigh(np.cov(rows.T))
    # Half whitening: the strongest axes mostly encode frequency and would dominate the rest.
    projected = (rows @ axes / np.abs(variances) ** 0.25)[:, ::-1][:, :SEMANTIC_DIMENSIONS]
    return 0.5 * projected / projected.std()


def _align_vectors(before: WordVectors, words: list[str], semantic_vectors: Array) -> Array:
    """Rotate to the axes of `before`, in which users' existing indexes were fitted."""
    shared_indices = [row for row, word in enumerate(words) if word in before.word_indices]
    previous_vectors = before.table[
        [before.word_indices[words[row]] for row in shared_indices], :SEMANTIC_DIMENSIONS
    ]
    return (
        semantic_vectors
        @ orthogonal_procrustes(semantic_vectors[shared_indices], previous_vectors)[0]
    )
