"""Parse English fractions, multiples and canvas formats: "by a quarter", "1.5x", "9:16"."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from layoutgen.language.numerals import VALUES

DENOMINATORS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "tenth": 10}
MULTIPLES = {"twice": 2, "double": 2, "triple": 3, "treble": 3, "quadruple": 4, "halve": 0.5}
NAMED_RATIOS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("story", "stories", "reel", "reels", "tiktok"), (9, 16)),
    **dict.fromkeys(("widescreen", "youtube"), (16, 9)),
    **dict.fromkeys(("portrait", "vertical"), (2, 3)),
    **dict.fromkeys(("landscape", "horizontal"), (3, 2)),
    **dict.fromkeys(("a3", "a4", "a5"), (21, 29.7)),
    "square": (1, 1),
    "letter": (17, 22),
}
MIN_PIXEL_SIDE = 64  # "4x5" is a ratio, and "800x600" is a size

_DECIMAL = r"\d{1,6}(?:\.\d{1,6})?"
_NUMBER = rf"(?<![\w.])(?:{_DECIMAL}|{'|'.join(VALUES)})(?: (?:- )?(?:{'|'.join(VALUES)}))?"
_PERCENTAGE = re.compile(rf"({_NUMBER}) (?:%|per ?cent)")
_MULTIPLE = re.compile(rf"({_NUMBER})( and a half)? (?:x|×|times)(?!\w)|factor of ({_NUMBER})")
_FRACTION = re.compile(
    rf"(?:({_NUMBER}) (?:- )?)?(?<!the )\b({'|'.join(DENOMINATORS)})s?\b"
    r"|\b(\d{1,3}) / ([1-9]\d{0,2})\b|\bevery (?:other|second)\b"
)
_ABSOLUTE_PREFIX = re.compile(r"\b(?:to|at) (?:(?:about|around|roughly|just|only|an?) )*$")
_ABSOLUTE_SUFFIX = re.compile(r" (?:as|(?:of )?(?:the|its|their) (?:\w+ )?(?:size|width|height))\b")
_RATIO = re.compile(rf"({_DECIMAL}) ?(?:[:x×/]|by) ?({_DECIMAL})")


class Amount(NamedTuple):
    value: float
    is_absolute: bool  # the result is `value` times the original; otherwise `value` is the change

    def to_factor(self, sign: int) -> float:
        """Return the ratio of the result to the original. `sign` is -1 for a decrease."""
        if not self.is_absolute:
            return 1 + sign * self.value
        return 1 / self.value if sign < 0 and self.value > 1 else self.value  # "twice as small"


def parse_amount(words: Sequence[str]) -> Amount | None:
    """Return the first percentage, multiple or fraction in the lower-case tokens `words`."""
    text = " ".join(words)
    if match := _PERCENTAGE.search(text):
        value = _parse_number(match[1]) / 100
    elif match := _MULTIPLE.search(text):
        return Amount(_parse_number(match[1] or match[3]) + 0.5 * bool(match[2]), True)
    elif multiples := [MULTIPLES[word] for word in words if word in MULTIPLES]:
        return Amount(multiples[0], True)
    elif match := _FRACTION.search(text):
        value = _parse_number(match[1] or match[3] or "1") / int(
            match[4] or DENOMINATORS.get(match[2], 2)
        )
    else:
        return None
    is_absolute = _ABSOLUTE_PREFIX.search(text[: match.start()]) or _ABSOLUTE_SUFFIX.match(
        text, match.end()
    )
    return Amount(value, bool(is_absolute))


def parse_canvas_format(text: str) -> tuple[float, float] | None:
    """Return the last width and height that `text` names, in pixels or as a ratio."""
    if ratios := _RATIO.findall(text.lower()):
        width, height = map(float, ratios[-1])
        return (width, height) if width and height else None
    names = [word for word in re.findall(r"\w+", text.lower()) if word in NAMED_RATIOS]
    return NAMED_RATIOS[names[-1]] if names else None


def _parse_number(text: str) -> float:
    return sum(
        VALUES[word] if word in VALUES else float(word) for word in text.replace("-", "").split()
    )
