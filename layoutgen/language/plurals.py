"""Provide the regular plural rule, and the table of exceptions to it.

`python -m layoutgen.training.plurals` generates the table from inflect and LemmInflect, so neither
library is imported at run time.
"""

import re
from functools import cache
from pathlib import Path

PLURALS_PATH = Path(__file__).with_name("plurals.txt")


def pluralize_regular(word: str) -> str:
    if re.search("[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    if word.endswith("man") and not word.endswith("human"):
        return f"{word[:-2]}en"
    return word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")


@cache
def load_irregular_plurals() -> dict[str, str]:
    """Return the plural of each singular noun that the regular rule inflects wrongly."""
    rows = (line.split() for line in PLURALS_PATH.read_text("utf-8").splitlines())
    return {row[0]: row[1] for row in rows if row[0] != "#"}
