"""Build English noun phrases."""

import re

VOWEL_SOUND = re.compile(r"(?!uni|us[eu]|ute|uk|ufo|eu|one\b)[aeiou]|hour|hon[eo][sr]|heir|8", re.I)


def add_article(phrase: str) -> str:
    """Prefix `phrase` with "a" or "an", according to its first sound."""
    return f"{'an' if VOWEL_SOUND.match(phrase) else 'a'} {phrase}"


def describe_text_element(quoted_text: str) -> str:
    return f"the text {quoted_text}"
