"""Blank the tool syntax in a caption at unchanged offsets, and extract what it specifies."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from layoutgen.language.function_words import CONTINUATION_WORDS
from layoutgen.prompt_syntax import patterns

DEFAULT_BATCH_SIDE = 512  # AUTOMATIC1111's, for a side that a batch line omits
# Characters that an image model reads and the parser does not.
IGNORED_TEXT = re.compile(
    r"\b(?i:score_\d\w*|(?:source|rating)_[a-z]+)|(?<=\d)\+(?=[a-z])"
    rf"|(?<=[a-z])\r?\n(?=(?:{'|'.join(CONTINUATION_WORDS)}) )"  # a wrapped line
    r"|[_*#\\~^=<>`]|[^\w\s!-~“”‘’«»—–、。•]"
)
PUNCTUATION = str.maketrans("、•’", ",,'")
CAPITALS = re.compile("[A-Z]{3}")  # every regional keyword matches


@dataclass(frozen=True)
class NormalizedPrompt:
    text: str  # has the length of the caption
    quotations: list[tuple[int, int]]  # including their marks
    negative: list[str]
    aspect: float | None
    masked_source: str  # with its syntax, and with quoted text masked
    is_regional: bool  # whether it may contain regional keywords


def normalize_prompt(caption: str) -> NormalizedPrompt:
    """Normalize `caption`. Each `{a|b}` that is still unresolved is read as its default option."""
    source, masked = _prepare_source(caption)
    scan = patterns.scan_syntax(masked)
    text = _blank_punctuation(scan.text)
    quotations = [
        match.span() for match in patterns.QUOTED.finditer(source) if text[match.start()] != " "
    ]
    text = patterns.apply_edits(text, [(*span, source[slice(*span)]) for span in quotations])
    negative = [name for span in scan.negative_spans for name in _list_names(source[slice(*span)])]
    ratio = patterns.ASPECT.search(masked)
    width, height = _find_size(masked) or (map(float, ratio.groups()) if ratio else (0, 0))
    aspect = width / height if width and height else None
    return NormalizedPrompt(
        text, quotations, negative, aspect, masked, bool(CAPITALS.search(masked))
    )


def parse_canvas_size(caption: str) -> tuple[int, int] | None:
    """Return the size in pixels from `Size: 832x1216` or `--width 768 --height 512`, if any."""
    if ":" not in caption and "--" not in caption:
        return None
    return _find_size(_prepare_source(caption)[1])


def to_weighted_negative(
    caption: str,
    negative: Sequence[str],
    escape: Callable[[str], str] = patterns.escape_parentheses,
) -> str:
    """Join `negative` for ComfyUI and Forge, with the weights and embeddings in `caption`."""
    source, masked = _prepare_source(caption)
    terms, covered_names = [], set()
    for span in patterns.scan_syntax(masked).negative_spans:
        for term in _split_terms(source[slice(*span)]):
            names = _list_names(term)
            if set(names) <= set(negative):  # otherwise the layout no longer excludes it
                terms.append(patterns.to_weighted_prompt(term.strip()))
                covered_names.update(names)
    plain_terms = (name for name in negative if name not in covered_names)
    return ", ".join(filter(None, [*map(escape, plain_terms), *terms]))


def _prepare_source(caption: str) -> tuple[str, str]:
    """Return the unwrapped caption with its default choices, and its form for pattern matching."""
    source = caption if caption.isascii() else "".join(map(_normalize_character, caption))
    if "{" in source:
        spans = (part for part in patterns.expand_template(source) if not isinstance(part, str))
        edits = [(*span, source[slice(*span)]) for span in spans]
        source = patterns.apply_edits(" " * len(source), edits)
    source = patterns.unwrap_caption(source)
    masked = patterns.mask_quoted_text(source)
    return source, patterns.COMMENT.sub(lambda match: " " * len(match[0]), masked)


def _find_size(masked: str) -> tuple[int, int] | None:
    if size := patterns.SIZE.search(masked):
        return int(size[1]), int(size[2])
    if sides := {name[0].lower(): int(side) for name, side in patterns.SIDE.findall(masked)}:
        return sides.get("w", DEFAULT_BATCH_SIDE), sides.get("h", DEFAULT_BATCH_SIDE)
    return None


def _blank_punctuation(text: str) -> str:
    """Blank weights and `IGNORED_TEXT`. An unmatched `)`, as in "4) a cow", is not a weight."""
    edits = [
        (*match.span(), " " * len(match[0]))
        for match, opening in patterns.iter_brackets(text)
        if opening is not None or match[0][0] != ")"
    ]
    text = patterns.apply_edits(text, edits)
    text = patterns.HTML_ENTITY.sub(
        lambda match: html.unescape(match[0]).ljust(len(match[0])), text
    )
    return IGNORED_TEXT.sub(lambda match: " " * len(match[0]), text).translate(PUNCTUATION)


def _list_names(negative_prompt: str) -> list[str]:
    """Split a negative prompt into lower-case names without syntax."""
    text = _blank_punctuation(patterns.scan_syntax(negative_prompt).text).lower()
    names = (" ".join(part.split()).strip(" .;)") for part in re.split("[,\n]", text))
    return [name for name in names if name]


def _split_terms(prompt: str) -> Iterator[str]:
    """Split `prompt` at each comma and line break that is outside brackets."""
    groups = [
        (opening, match.end(), "_" * (match.end() - opening))
        for match, opening in patterns.iter_brackets(prompt)
        if opening is not None
    ]
    for term in re.finditer(r"[^,\n]+", patterns.apply_edits(prompt, groups)):
        yield prompt[slice(*term.span())]


def _normalize_character(character: str) -> str:
    """Map `character` to one character, so that a full-width form becomes ASCII."""
    folded = unicodedata.normalize("NFKC", character)
    return folded if len(folded) == 1 and not "\ud800" <= folded <= "\udfff" else " "
