"""Estimate a physical size for each noun with a vector, from the annotated sizes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from layoutgen.geometry import Array
from layoutgen.language.lexicon import Lexicon
from layoutgen.language.word_vectors import SEMANTIC_DIMENSIONS, WordVectors
from layoutgen.scene import NounCategory

KERNEL_GAMMA, RIDGE = 2.0, 0.15  # of the kernel regression
SIZELESS_CATEGORIES = (NounCategory.ABSTRACT, NounCategory.PICTURE, None)


def read_sizes(corpus: Path) -> dict[str, Array]:
    rows = (
        line.split("\t")
        for path in sorted((corpus / "sizes").glob("*.tsv"))
        for line in path.read_text(encoding="utf-8").splitlines()
    )
    return {name.lower(): np.log([float(height), float(width)]) for name, height, width in rows}


def learn_sizes(
    annotated_sizes: dict[str, Array], vectors: WordVectors, lexicon: Lexicon
) -> dict[str, Array]:
    names = [
        name
        for name in vectors.word_indices
        if lexicon.categories.get(name) not in SIZELESS_CATEGORIES
    ]
    return (
        dict(zip(names, _predict_sizes(names, annotated_sizes, vectors), strict=True))
        | annotated_sizes
    )


def _predict_sizes(
    names: Sequence[str], annotated_sizes: dict[str, Array], vectors: WordVectors
) -> Array:
    def build_features(words: Sequence[str]) -> Array:
        table = vectors.table[[vectors.word_indices[word] for word in words]].astype(np.float64)
        table[:, :SEMANTIC_DIMENSIONS] /= (
            np.linalg.norm(table[:, :SEMANTIC_DIMENSIONS], axis=1, keepdims=True) + 1e-9
        )
        table[:, SEMANTIC_DIMENSIONS:] *= 0.3
        return table

    def compute_kernel(a: Array, b: Array) -> Array:
        return np.exp(KERNEL_GAMMA * (a @ b.T - ((a * a).sum(1)[:, None] + (b * b).sum(1)) / 2))

    training_names = [name for name in annotated_sizes if name in vectors.word_indices]
    x, y = (
        build_features(training_names),
        np.array([annotated_sizes[name] for name in training_names]),
    )
    weights = np.linalg.solve(compute_kernel(x, x) + RIDGE * np.eye(len(x)), y - y.mean(0))
    return compute_kernel(build_features(names), x) @ weights + y.mean(0)
