"""Combine the context-free data on nouns: vectors, categories and physical sizes."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from layoutgen.geometry import Array
from layoutgen.language.lexicon import Lexicon
from layoutgen.language.phrases import add_article
from layoutgen.language.word_vectors import WordVectors
from layoutgen.runtime.storage import load_arrays, save_arrays
from layoutgen.scene import NounCategory, SceneObject

SIZES_FILE = "sizes.safetensors"
MIN_CLASS_SIMILARITY = 0.68  # for a label to match a class of the same category
PERSON_LABEL = "person"


class Vocabulary:
    def __init__(self, vectors: WordVectors, lexicon: Lexicon, sizes: dict[str, Array]) -> None:
        self.vectors, self.lexicon, self.sizes = vectors, lexicon, sizes
        self._find_class_cached = lru_cache(maxsize=4096)(self._find_class)

    @classmethod
    def load(cls, directory: Path, sizes_directory: Path | None = None) -> Self:
        vectors, (arrays, _) = (
            WordVectors.load(directory),
            load_arrays((sizes_directory or directory) / SIZES_FILE),
        )
        names = arrays["names"].tobytes().decode().split("\n")
        return cls(vectors, Lexicon.load(directory), dict(zip(names, arrays["sizes"], strict=True)))

    def save_sizes(self, directory: Path, **settings: object) -> None:
        names = np.frombuffer("\n".join(self.sizes).encode(), np.uint8)
        sizes = np.array(list(self.sizes.values()), np.float32)
        save_arrays(directory / SIZES_FILE, {"names": names, "sizes": sizes}, **settings)

    def create_object(self, label: str, phrase: str = "") -> SceneObject:
        """Build a `SceneObject` from a bare `label`, such as a detector's, without parsing."""
        category = self.lexicon.get_category(label.lower()) or NounCategory.OBJECT
        return SceneObject(
            label,
            phrase or add_article(label),
            category=category,
            log_size=self.get_log_size(label),
        )

    def get_log_size(self, label: str) -> tuple[float, ...]:
        """Return the log height and width in metres of the longest known suffix of `label`."""
        words = label.lower().partition(" of ")[0].split()
        suffixes = (" ".join(words[start:]) for start in range(len(words)))
        return next(
            (tuple(self.sizes[suffix].tolist()) for suffix in suffixes if suffix in self.sizes), ()
        )

    def find_class(self, label: str, classes: Sequence[str]) -> str | None:
        """Return the member of `classes` that covers `label`: "person" for "pedestrian"."""
        return self._find_class_cached(label, tuple(classes))

    def _find_class(self, label: str, classes: tuple[str, ...]) -> str | None:
        class_by_name = {self._normalize_name(name): name for name in reversed(classes)}
        label = self._normalize_name(label)
        category = self.create_object(label).category
        if label in class_by_name:
            return class_by_name[label]
        suffixes = [name for name in class_by_name if label.endswith(f" {name}")]
        if hypernyms := [
            *sorted(
                (n for n in suffixes if self.create_object(n).category == category),
                key=len,
                reverse=True,
            ),
            *(
                name
                for name in class_by_name
                if name != PERSON_LABEL and self.lexicon.is_a(label, name)
            ),
            *(
                name
                for name in class_by_name
                if name == PERSON_LABEL and category == NounCategory.PERSON
            ),
        ]:
            return class_by_name[hypernyms[0]]
        known_suffix, similarity = (
            self.vectors.find_known_suffix(label),
            self.vectors.compute_similarity,
        )

        def score_class(
            name: str,
        ) -> float:  # head nouns separate "tennis ball" from "tennis racket"
            heads = known_suffix.rpartition(" ")[2], name.rpartition(" ")[2]
            return (similarity(known_suffix, name) + 2 * similarity(*heads)) / 3

        nearest = max(class_by_name, key=score_class, default="")
        is_similar = (
            score_class(nearest) > MIN_CLASS_SIMILARITY
            and self.create_object(nearest).category == category
        )
        return class_by_name[nearest] if is_similar else None

    def _normalize_name(self, name: str) -> str:
        *words, head = name.lower().replace("_", " ").split() or [""]
        return " ".join([*words, self.lexicon.singularize(head)])
