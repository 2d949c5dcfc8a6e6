"""Look up the category, hypernyms and inflections of a noun."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from layoutgen.language.plurals import load_irregular_plurals, pluralize_regular
from layoutgen.runtime.storage import load_arrays, save_arrays
from layoutgen.scene import NOUN_CATEGORIES, NounCategory

LEXICON_FILE = "lexicon.safetensors"
PLURAL_SUFFIXES = (
    ("s", ""),
    ("es", ""),
    ("ies", "y"),
    ("ves", "f"),
    ("ves", "fe"),
    ("men", "man"),
    ("i", "us"),
)
INVARIANT_SUFFIXES = ("sheep", "fish", "deer", "craft")


@dataclass(frozen=True)
class Lexicon:
    categories: dict[str, NounCategory]  # keyed by singular name, which may be a compound
    irregular_singulars: dict[str, str]  # plural to singular
    hypernyms: dict[str, str]  # comma-separated: "dog,animal" for "terrier"

    @classmethod
    def load(cls, directory: Path) -> Self:
        arrays, settings = load_arrays(directory / LEXICON_FILE)
        categories: dict[str, NounCategory] = {}
        for category, names in arrays.items():
            categories |= dict.fromkeys(
                names.tobytes().decode().split("\n"), NounCategory(category)
            )
        return cls(categories, settings["irregular"], settings["broader"])

    def save(self, directory: Path, **settings: object) -> None:
        arrays = {}
        for category in NOUN_CATEGORIES:
            names = sorted(
                name for name, name_category in self.categories.items() if name_category == category
            )
            arrays[category.value] = np.frombuffer("\n".join(names).encode(), np.uint8)
        save_arrays(
            directory / LEXICON_FILE,
            arrays,
            irregular=self.irregular_singulars,
            broader=self.hypernyms,
            **settings,
        )

    def is_a(self, name: str, hypernym: str) -> bool:
        hypernyms = self.hypernyms.get(name) or self.hypernyms.get(name.rpartition(" ")[2], "")
        return hypernym in hypernyms.split(",")

    def get_category(self, name: str) -> NounCategory | None:
        """Return the category of the longest known suffix of `name`, of up to three words."""
        words = name.split() or [""]
        for length in range(min(len(words), 3), 0, -1):
            if category := self.categories.get(" ".join(words[-length:])):
                return category
        suffix = words[-1].rpartition("-")[2]
        return self.categories.get(suffix) if suffix.isalpha() else None  # skip the "16" of "F-16"

    def close_compound(self, name: str) -> str:
        """Return "motorcycle" for "motor cycle": the closed spelling, if only that is known."""
        closed = name.replace(" ", "", 1)
        return closed if name not in self.categories and closed in self.categories else name

    def singularize(self, word: str, is_plural: bool = False) -> str:
        """Return the singular. With `is_plural`, also strip -s from "glasses" and unknown words."""
        if word in self.irregular_singulars:
            return self.irregular_singulars[word]
        if word in self.categories and not (is_plural and re.search("[^isu]s$", word)):
            return word
        stems = [word.removesuffix(old) + new for old, new in PLURAL_SUFFIXES if word.endswith(old)]
        if known_stems := [stem for stem in stems if stem in self.categories]:
            return min(known_stems, key=lambda stem: self.categories[stem] == NounCategory.NAME)
        return stems[0] if stems and is_plural and len(word) > 2 else word

    def pluralize(self, name: str) -> str:
        """Inflect the last word of `name`, unless it is already plural."""
        prefix, space, word = name.rpartition(" ")
        if plural := load_irregular_plurals().get(word):
            return prefix + space + plural
        return prefix + space + pluralize_regular(word) if self.is_count_singular(word) else name

    def is_count_singular(self, word: str) -> bool:
        """Return whether `word` can only be read as one item, unlike "cats" or "sheep"."""
        if word in self._has_distinct_plural:
            return self._has_distinct_plural[word]
        return self.singularize(word, True) == word and not word.endswith(INVARIANT_SUFFIXES)

    @cached_property
    def _has_distinct_plural(self) -> dict[str, bool]:
        return {word: word != plural for plural, word in self.irregular_singulars.items()}
