"""Write the prompt and mapping of Forge Couple's advanced mode."""

import re

from layoutgen.formats.units import Fields
from layoutgen.layout import Layout
from layoutgen.prompt_syntax.normalization import to_weighted_negative
from layoutgen.prompt_syntax.patterns import QUOTED, escape_parentheses

# Forge has no escape for comments, networks and Couple's common prompts, so these go full-width.
FULL_WIDTH_FORMS = str.maketrans("#<>{}", "＃＜＞｛｝")


def to_forge_couple(layout: Layout) -> Fields:
    """Return one prompt line for each row of the mapping, which gives both x values first."""
    prompt = QUOTED.sub(lambda match: _escape_text(match[0]), layout.weighted_prompt)
    lines = map(_format_line, [prompt, *(_escape_text(item.description) for item in layout)])
    rows = [[x0, x1, y0, y1, 1.0] for x0, y0, x1, y1 in (item.box for item in layout)]
    arguments = {"prompt": "\n".join(lines), "mapping": [[0.0, 1.0, 0.0, 1.0, 0.5], *rows]}
    if negative := to_weighted_negative(layout.caption, layout.negative, _escape_text):
        arguments["negative_prompt"] = _format_line(negative)
    return arguments


def _escape_text(text: str) -> str:
    return re.sub(r"[][]", r"\\\g<0>", escape_parentheses(text)).translate(FULL_WIDTH_FORMS)


def _format_line(text: str) -> str:
    """Join `text` into one line. Forge splits at AND and BREAK even within quotation marks."""
    return re.sub(r"\b(?:AND|BREAK)\b", lambda match: match[0].lower(), " ".join(text.split()))
