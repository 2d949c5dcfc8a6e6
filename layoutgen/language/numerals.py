"""Parse and spell English numbers."""

import re
from collections.abc import Sequence

UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen""".split()
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
VALUES = {word: n for n, word in enumerate(UNITS)} | {w: 20 + 10 * n for n, w in enumerate(TENS)}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
DIGITS = re.compile(r"[0-9]+(?:,[0-9]{3})*")
RANGE_WORDS = ("-", "–", "to", "or")
MAX_COUNT = 10**15


def is_numeral(word: str) -> bool:
    return word in VALUES or word in SCALES or bool(DIGITS.fullmatch(word))


def parse_numbers(words: Sequence[str]) -> list[tuple[int, int]]:
    """Return `(value, end_index)` for each number in the lower-case `words`."""
    numbers: list[tuple[int, int]] = []
    for index, word in enumerate(words):
        if not is_numeral(word):
            continue
        previous, end = numbers[-1] if numbers else (0, -9)
        gap = " ".join(words[end:index]) if 0 <= index - end < 2 else None
        if word in SCALES:
            previous = numbers.pop()[0] if gap == "" else 1
            value = (
                previous * SCALES[word] // (2 if "half" in words[max(index - 2, 0) : index] else 1)
            )
        else:
            value = VALUES[word] if word in VALUES else int(word.replace(",", "")[:20])
            place_value = (
                100 if previous % 100 == 0 else 10 if previous % 10 == 0 and previous > 10 else 0
            )
            if (
                word in VALUES
                and value < place_value
                and gap in ("", "-", "and" * (place_value == 100))
            ):
                value += numbers.pop()[0]
        numbers.append((min(value, MAX_COUNT), index + 1))
    return _merge_ranges(numbers, words)


def _merge_ranges(numbers: list[tuple[int, int]], words: Sequence[str]) -> list[tuple[int, int]]:
    """Read "3-4" or "two or three" as the lower bound, ending after the upper one."""
    merged = numbers[:1]
    for value, end in numbers[1:]:
        lower, lower_end = merged[-1]
        if value > lower and end - lower_end == 2 and words[lower_end] in RANGE_WORDS:
            merged[-1] = lower, end
        else:
            merged.append((value, end))
    return merged


def spell_number(number: int) -> str:
    return UNITS[number] if number < len(UNITS) else str(number)
