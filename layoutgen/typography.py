"""Text measurement and line wrapping in the bundled font. Lengths are in em."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

from PIL import ImageFont

from layoutgen.runtime.resources import get_resource_path

LINE_HEIGHT = 1.2
FONT_FAMILY = "DejaVu Sans"
REFERENCE_SIZE = 200  # pixels; large enough that hinting does not affect advances
MIN_WORD_WIDTH = 0.3
# Lines break at whitespace, and after any CJK character.
BREAK_SEGMENT = re.compile(r"(?:[^\s\u2e80-\u9fff]+|[\u2e80-\u9fff])\s*")


class Word(NamedTuple):
    text: str  # with its trailing whitespace
    width: float
    advance: float  # `width` plus the trailing space


class FittedText(NamedTuple):
    font_size: float
    lines: list[str]


@cache
def _load_font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(get_resource_path("fonts") / "DejaVuSans.ttf", REFERENCE_SIZE)


@lru_cache(maxsize=4096)
def _measure_character(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":
        return 1.0
    return _load_font().getlength(character) / REFERENCE_SIZE


@lru_cache(maxsize=1024)
def split_words(text: str) -> tuple[Word, ...]:
    """Split `text` at its break opportunities. Return at least one word."""
    words = []
    for segment in BREAK_SEGMENT.findall(text) or [""]:
        word = segment.rstrip()
        width = max(sum(map(_measure_character, word)), MIN_WORD_WIDTH)
        space = " " if word != segment else ""
        words.append(Word(word + space, width, width + sum(map(_measure_character, space))))
    return tuple(words)


def wrap_words(words: tuple[Word, ...], max_width: float) -> tuple[list[int], float]:
    """Wrap greedily. Return each line's first word index, and the width of the widest line."""
    starts, offset, widest = [0], 0.0, 0.0
    for index, (_, width, advance) in enumerate(words):
        if offset and offset + width > max_width + 1e-6:
            starts.append(index)
            offset = 0.0
        widest = max(widest, offset + width)
        offset += advance
    return starts, widest


def balance_lines(words: tuple[Word, ...], max_width: float) -> tuple[list[int], float]:
    """Return the narrowest wrapping that has no more lines than the one at `max_width`."""
    starts, width = wrap_words(words, max_width)
    while len(starts) > 1:
        narrower_starts, narrower_width = wrap_words(words, width - 0.01)
        if len(narrower_starts) > len(starts) or narrower_width >= width:
            break
        starts, width = narrower_starts, narrower_width
    return starts, width


def fit_text(text: str, width: float, height: float) -> FittedText:
    """Return the largest font size, in the unit of `width`, at which `text` fits the box."""
    words = split_words(text)
    best_size, best_starts, max_width = -1.0, [0], float("inf")
    while True:
        starts, line_width = wrap_words(words, max_width)
        height_limit = height / (LINE_HEIGHT * len(starts))
        if (size := min(width / line_width, height_limit)) > best_size:
            best_size, best_starts = size, starts
        if height_limit <= best_size or line_width > max_width:
            break
        max_width = line_width - 0.01
    spans = zip(best_starts, [*best_starts[1:], len(words)], strict=True)
    lines = ["".join(word.text for word in words[start:end]).rstrip() for start, end in spans]
    return FittedText(best_size, lines)
