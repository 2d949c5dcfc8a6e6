"""Store the static word vectors that the parser and the regressor share."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from layoutgen.geometry import Array
from layoutgen.language.function_words import ARTICLES
from layoutgen.runtime.storage import load_arrays, save_arrays

VECTORS_FILE = "words.safetensors"
SEMANTIC_DIMENSIONS = 111  # the leading columns; the rest are WordNet features
WORD_PATTERN = re.compile(r"[^\W\d_]+")


class WordVectors:
    def __init__(self, words: Sequence[str], table: Array) -> None:
        self.word_indices = {word: row for row, word in enumerate(words)}
        self.table = table.astype(np.float32)
        self.embed = lru_cache(maxsize=4096)(self._embed)

    @classmethod
    def load(cls, directory: Path) -> Self:
        arrays, _ = load_arrays(directory / VECTORS_FILE)
        return cls(arrays["words"].tobytes().decode().split("\n"), arrays["table"])

    def save(self, directory: Path, **settings: object) -> None:
        words = np.frombuffer("\n".join(self.word_indices).encode(), np.uint8)
        save_arrays(
            directory / VECTORS_FILE,
            {"words": words, "table": self.table.astype(np.float16)},
            **settings,
        )

    def _embed(self, text: str) -> Array:
        """Return the vector of `text`, else the mean over its known words, else zeros."""
        if text in self.word_indices:
            return self.table[self.word_indices[text]]
        words = (word for word in WORD_PATTERN.findall(text.lower()) if word not in ARTICLES)
        rows = [self.word_indices[word] for word in words if word in self.word_indices]
        return self.table[rows].sum(0) / max(len(rows), 1)

    def find_known_suffix(self, label: str) -> str:
        """Return the longest suffix that has a vector: "fire truck" for "toy fire truck"."""
        words = label.split()
        suffixes = (" ".join(words[start:]) for start in range(len(words)))
        return next((suffix for suffix in suffixes if suffix in self.word_indices), label)

    def compute_similarity(self, first: str, second: str) -> float:
        a, b = self.embed(first)[:SEMANTIC_DIMENSIONS], self.embed(second)[:SEMANTIC_DIMENSIONS]
        return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-9))
