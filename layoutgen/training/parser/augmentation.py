"""Apply changes to an example that leave its reading the same."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random
from string import ascii_lowercase

import numpy as np

from layoutgen.datasets.annotations import AnnotatedPrompt
from layoutgen.language.lexicon import Lexicon
from layoutgen.language.numerals import is_numeral
from layoutgen.layout import STYLE_KEYS
from layoutgen.parsing.label_schema import TAGS
from layoutgen.parsing.tokenization import Token, tokenize_prompt
from layoutgen.prompt_syntax.normalization import normalize_prompt
from layoutgen.scene import NounCategory
from layoutgen.training.framings import FRAMING_WORDS
from layoutgen.training.parser.examples import TAG_INDEX, ParserExample

# Probabilities for each example, and for each eligible noun or word.
SWAP_PROBABILITY, NOUN_SWAP_PROBABILITY = 0.25, 0.5
MASK_PROBABILITY, TYPO_PROBABILITY, STYLE_PROBABILITY = 0.04, 0.25, 0.25
MAX_STYLE_PHRASES, MAX_STYLE_LENGTH = 4, 40
CONTENT_TAGS = [TAG_INDEX[tag] for tag in ("name", "attribute", "text", "background", "negative")]
SWAPPABLE = (NounCategory.PERSON, NounCategory.ANIMAL, NounCategory.OBJECT, NounCategory.BUILDING)


class Augmenter:
    def __init__(
        self, lexicon: Lexicon, names: Iterable[str], records: Sequence[AnnotatedPrompt]
    ) -> None:
        self.lexicon, self.nouns = lexicon, defaultdict(list)
        for name in sorted({name.rpartition(" ")[2] for name in names}):
            if lexicon.singularize(name, True) == name:
                self.nouns[lexicon.categories.get(name)].append(name)
        self.styles = [
            (span.kind, text)
            for record in records
            for span in record.spans
            if span.kind in STYLE_KEYS
            for text in record.prompt[span.start : span.end].lower().split(", ")
            if len(text) < MAX_STYLE_LENGTH
            and FRAMING_WORDS.isdisjoint(text.replace("-", " ").split())
        ]

    def __call__(self, examples: Iterable[ParserExample], rng: Random) -> list[ParserExample]:
        """Augment a batch. All get a style suffix or none does, which keeps their lengths alike."""
        adds_style = bool(self.styles) and rng.random() < STYLE_PROBABILITY
        return [self._augment_example(example, rng, adds_style) for example in examples]

    def _augment_example(
        self, example: ParserExample, rng: Random, adds_style: bool
    ) -> ParserExample:
        targets = example.targets
        swaps = self._choose_swaps(example, rng) if rng.random() < SWAP_PROBABILITY else {}
        if swaps:  # another noun has another size
            targets = targets | {"box_prior": np.full_like(targets["box_prior"], np.nan)}
        tokens = []
        for token, is_content in zip(
            example.tokens, targets["tags"][:, CONTENT_TAGS].sum(1).tolist(), strict=True
        ):
            text = swaps.get(token.text.lower(), token.text)
            if (
                is_content
                and len(text) > 4
                and rng.random() < MASK_PROBABILITY
                and not is_numeral(text.lower())
            ):
                text = "[MASK]"
            tokens.append(token if text == token.text else token._replace(text=text))
        if rng.random() < TYPO_PROBABILITY:
            index = rng.randrange(len(tokens))
            tokens[index] = tokens[index]._replace(text=_add_typo(tokens[index].text, rng))
        example = replace(example, tokens=tokens, targets=targets)
        is_caption = not example.is_instruction and targets["text_flags"][0] > 0
        if adds_style and is_caption:
            example = self._append_style(example, rng)
        return example

    def _append_style(self, example: ParserExample, rng: Random) -> ParserExample:
        tokens, tags = list(example.tokens), []
        separators = [rng.choice([",", ",", "."]), *[","] * rng.randrange(MAX_STYLE_PHRASES)]
        tokens += [Token(".")] * (separators[0] == "," and rng.random() < 0.2)  # as in "a cat., 4k"
        tags += ["outside"] * (len(tokens) - len(example.tokens))
        for separator in separators:
            kind, text = rng.choice(self.styles)
            phrase = tokenize_prompt(normalize_prompt(text))
            tokens += [Token(separator), *phrase]
            tags += ["outside", *[kind] * len(phrase)]
        rows = np.eye(len(TAGS), dtype=np.float32)[[TAG_INDEX[tag] for tag in tags]]
        targets = example.targets | {"tags": np.vstack([example.targets["tags"], rows])}
        return replace(example, tokens=tokens, targets=targets)

    def _choose_swaps(self, example: ParserExample, rng: Random) -> dict[str, str]:
        """Choose other nouns of the same category for objects that have only one noun."""
        swaps, targets, lexicon = dict[str, str](), example.targets, self.lexicon
        for membership, tool in zip(targets["membership"].tolist(), targets["tool"], strict=True):
            mentions = (
                m for m, is_member in zip(example.mentions, membership, strict=True) if is_member
            )
            heads = {example.tokens[m.head].text.lower() for m in mentions if m.kind == "mention"}
            nouns = {lexicon.singularize(head) for head in heads if len(head) > 2}
            nouns = {noun for noun in nouns if lexicon.categories.get(noun) in SWAPPABLE}
            if len(nouns) == 1 and tool <= 0 and rng.random() < NOUN_SWAP_PROBABILITY:
                [noun] = nouns
                other = rng.choice(self.nouns[lexicon.categories[noun]] or [noun])
                if (plural := lexicon.pluralize(noun)) != noun:
                    swaps |= {noun: other, plural: lexicon.pluralize(other)}
        return swaps


def _add_typo(word: str, rng: Random) -> str:
    """Transpose, drop, double or replace an inner letter."""
    if len(word) < 4 or not word.isalpha() or is_numeral(word.lower()):
        return word
    index = rng.randrange(1, len(word) - 2)
    first, second = word[index], word[index + 1]
    typo = rng.choice(
        [second + first, second, first * 2 + second, rng.choice(ascii_lowercase) + second]
    )
    return word[:index] + typo + word[index + 2 :]
