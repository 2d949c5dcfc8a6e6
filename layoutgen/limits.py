"""Define the input limits, and validate values against them."""

from numbers import Integral
from typing import Any

from layoutgen.errors import LayoutError

MAX_BOXES = 30  # GLIGEN's limit
MAX_CAPTION_LENGTH = 10_000  # characters
MAX_SEED = 2**64 - 1
MAX_NOUN_PHRASES = 300  # noun phrases in a caption; a prompt of 300 words has about a hundred
MIN_SIDE, MAX_SIDE = 8, 32_768  # of a canvas


def validate_int(value: Any, name: str, minimum: int, maximum: int) -> int:
    """Return `value` as an int, or raise `LayoutError` if it is not an integer in range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, (int, Integral))
        or not minimum <= int(value) <= maximum
    ):
        raise LayoutError(f"{name} must be an integer from {minimum} to {maximum:,}, got {value!r}")
    return int(value)


def validate_side(value: Any, name: str) -> int:
    return validate_int(value, name, MIN_SIDE, MAX_SIDE)


def validate_seed(value: Any) -> int:
    return validate_int(value, "seed", 0, MAX_SEED)


def validate_caption(caption: object) -> str:
    if not isinstance(caption, str):
        raise LayoutError(f"caption must be a str, got {type(caption).__name__}")
    if not caption.strip():
        raise LayoutError("the caption is empty")
    if len(caption) > MAX_CAPTION_LENGTH:
        raise LayoutError(
            f"the caption has {len(caption):,} characters; the limit is {MAX_CAPTION_LENGTH:,}"
        )
    return caption
