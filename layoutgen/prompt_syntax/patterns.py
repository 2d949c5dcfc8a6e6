"""Define the syntax of image tools in one table, and remove it from captions.

Search `mask_quoted_text(unwrap_caption(caption))` with these patterns, so that quoted text is
never syntax.
"""

import html
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from layoutgen.prompt_syntax.templates import Segment, TemplateExpander

type Edit = tuple[int, int, str]  # start, end and replacement

_FLAGS = re.IGNORECASE | re.DOTALL
_NUMBER = r"(?:\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})"
_KEYWORD = r"(?:AND(?:_[A-Z]+)?|BREAK)\b"
_OPTION = r"(?:(?<![^\s,.])--[a-z]|(?<!\S)—(?=(?:ar|aspect|no|v|q|s|c|style|seed|niji)\b)[a-z])"
_SHELL_STRING = r"""(?:"(?:\\.|[^"\\])*+"|'[^']*+')"""
DEFAULT_STEP_COUNT = 20  # AUTOMATIC1111's, against which `[from:to:STEP]` is measured

# Includes the quotation marks. An apostrophe or an inch mark opens no quotation.
QUOTED = re.compile(
    r"""(?<!\w)"[^"]+"|“[^“”]+”|«[^«»]+»"""
    r"|(?<!\w)'(?!\d0s\b|\s)(?:[^'\n]|(?<=\w)'(?=\w))+'(?!\w)"
    r"|‘(?:[^‘’\n]|(?<=\w)’(?=\w))+’(?!\w)"
)
# AUTOMATIC1111's `# comment` and ComfyUI's `//` and `/* */`, but not `#FF0000` or `#1`.
COMMENT = re.compile(
    r"^[ \t]*+#(?![0-9a-f]{6}(?:[0-9a-f]{2})?\b|[a-f]{0,2}\d|([a-f])\1\1\b)[^\n]*"
    r"|(?<!\S)(?:#++[ \t](?!\d|[a-f] \w )|//)[^\n]*|/\*(?:(?!/\*|\*/).)*+\*/",
    _FLAGS | re.MULTILINE,
)
# A line of AUTOMATIC1111's "Prompts from file", and one of its arguments.
BATCH_LINE = re.compile(r"\s*(?:--[a-z].*?\s)?--prompt\s", re.DOTALL)
BATCH_ARGUMENT = re.compile(
    rf"(?<!\S)--(?P<name>[a-z_]+)\s+(?P<value>{_SHELL_STRING}(?=\s|$)|(?:(?!\s--[a-z]).)*+)",
    re.DOTALL,
)
# Midjourney's `--ar 16:9`; the groups are the two sides. Phones turn `--` into a dash.
ASPECT = re.compile(rf"(?:--|—)(?:ar|aspect)[ =]+({_NUMBER}) ?[:x/] ?({_NUMBER})", _FLAGS)
# PNG info's `Size: 832x1216`. `Size: 18x24` is in inches, and `Tile size:` is another setting.
SIZE = re.compile(
    r"(?:^|(?<=[\n,.])) ?size: ?(?=\d{3}|\d\d ?x ?\d{3})(\d{2,9}) ?x ?(\d{2,9})(?: ?px)?"
    r"(?= *(?:[,\r\n]|\.(?!\d)|$))",
    _FLAGS,
)
SIDE = re.compile(r"(?<!\S)--(w|width|h|height)[ =]+(\d{1,9})\b", _FLAGS)
# `--no dogs`, `Negative prompt: dogs`, `(dogs:-1)` and `dogs::-1`. One group holds the words.
NEGATIVE_PROMPT = re.compile(
    rf"(?:--(?:no|n|neg|negative[_-]prompt)|(?<!\S)—no)[\s=](.*?)(?={_OPTION}|\n|$)"
    r"|negative[ _]prompt ?:(.*?)(?=\bsteps: ?\d|\nsize: ?\d|$)"
    rf"|\(([^():]*): ?(?:-{_NUMBER}|0(?:\.0*)?) ?\)"
    rf"|(?:^|(?<=::)(?:-?{_NUMBER})?+)((?:[^:]|:(?!:))*+)(?=::-{_NUMBER})",
    _FLAGS,
)
# Any `--option`, with its values.
OPTION = re.compile(
    rf"{_OPTION}[\w-]*(?:(?:(?<=--style)|(?<=--p)|(?<=--profile)|(?<=--motion))[ =]\w[\w-]*"
    r"|(?:[ =]{1,9}(?:https?://\S+|-?[\d.][\d.:x/]*(?![a-z])|raw\b|random\b))*)",
    _FLAGS,
)
# What AUTOMATIC1111 writes under a prompt: `Steps: 20, Sampler: ...` to the end.
SETTINGS = re.compile(r"(?:^|(?<=[\n,.])) ?steps: ?\d.*|\bsteps: ?\d+ ?(?:,.*|$)", _FLAGS)
PREFIX = re.compile(r"^\s*+(?:/imagine(?: prompt:?)?|parameters(?::|\r?\n)|prompt:)", _FLAGS)
# `<lora:name:0.8>` and other extra networks. A textual inversion's `<cat-toy>` is a model token.
NETWORK = re.compile(r"<(?!https?:)[a-z_]{1,20}:[^<>]*>", _FLAGS)
_ATTRIBUTES = r"(?:\s+[\w-]+=[^<>]*)?\s*/?>"
HTML_BLOCK = re.compile(rf"</?(?:br|p|div|h[1-6]|li|[ou]l|blockquote){_ATTRIBUTES}", _FLAGS)
HTML_INLINE = re.compile(
    rf"</?(?:[abisu]|em|strong|span|font|mark|small|su[bp]|code){_ATTRIBUTES}", _FLAGS
)
HTML_ENTITY = re.compile(r"&(?:amp|nbsp|quot|apos|[lg]t|[nm]dash|#\d{2,5});")
EMBEDDING = re.compile(r"\bembedding:[^\s,:()]+", _FLAGS)
URL = re.compile(r"<?https?://\S+", _FLAGS)
# Dynamic Prompts' `__animals/farm_animal__`. Its file is not available, so its name stands in.
WILDCARD = re.compile(
    r"(?<!\w)__[~!@]?(?:[\w*.-]{1,80}/){0,9}([^\W_][\w-]{0,80}?)\*?(?:\([^()]*\))?__(?!\w)"
)
# AUTOMATIC1111's prompt editing, `[from:to:0.4]`, and alternation, `[cow|horse]`.
_OPERAND = r"(?:[^][():|]|\([^][()]*\))*+"
SCHEDULE = re.compile(rf"(?<!\\)\[({_OPERAND}):({_OPERAND}): ?({_NUMBER}) ?\]")
ALTERNATION = re.compile(rf"(?<!\\)\[\|?({_OPERAND})(?:\|{_OPERAND})+\]")
# Next to other words in capitals, AND and BREAK are ordinary words.
REGION_KEYWORD = re.compile(
    rf"\bADD(?:COMM|BASE|COL|ROW)\b|(?<![A-Z] )\b{_KEYWORD}|\b{_KEYWORD}(?! [A-Z]+\b|[.,]|$)"
)
# `MASK(x0 x1, y0 y1)` and similar calls; the groups are the name and the arguments.
REGION_CALL = re.compile(r"\b(I?MASK|MASK_SIZE|AREA|FEATHER)\(([\d\s.,a-z-]*)\)")
# Separators and weights of whole prompts: `cat::2`, `cat | dog`, and `:1.2` in `cat :1.2 AND dog`.
DIVIDER = re.compile(rf"::(?:-?{_NUMBER})?|\||(?<=\s):{_NUMBER}(?=\s+AND\b|\s*$)")
# A weight without brackets, `cat:1.2`.
BARE_WEIGHT = re.compile(r"(?<=[a-z]):\d\.\d+(?![\w:]| ?[)\]}])", _FLAGS)
# A closing bracket includes its weight: `:1.2)`, or Compel's `)1.2` and `)++`.
BRACKET = re.compile(
    r"(?P<escaped>\\[][(){}])|(?P<opening>[(\[{])"
    rf"|(?:(?<!\d): ?{_NUMBER} ?|: ?\d?\.\d{{1,20}} ?)?[)\]}}](?:{_NUMBER}|[+-]{{1,9}}(?!\w))?"
)
_GAP = re.compile(r"[\s,]{2,}")
_METADATA_KEY = re.compile(r"id|bbox|negative.*|aspect.?ratio|resolution|seed", _FLAGS)
_METADATA_VALUE = re.compile(r"obj|text|#[0-9a-f]{3,8}|\s*", _FLAGS)


class Rule(NamedTuple):
    """Describe one construct of tool syntax, and what replaces it."""

    pattern: re.Pattern[str]
    parser_text: str = ""  # padded with spaces to the length of the match
    prompt_text: str = " "
    select_group: Callable[[re.Match[str]], int] | None = None  # a group that is kept
    is_native: bool = False  # ComfyUI or Forge reads it, so a weighted prompt keeps it


def _select_scheduled_group(match: re.Match[str]) -> int:
    """Return the group of `[from:to:when]` that is active for more steps, unless it is empty."""
    fraction = float(match[3]) / (1 if float(match[3]) < 1 else DEFAULT_STEP_COUNT)
    return 1 if match[1].strip() and (fraction >= 0.5 or not match[2].strip()) else 2


# In order of precedence. `iter_brackets` handles brackets afterwards, since they nest.
RULES = (
    Rule(COMMENT, prompt_text=""),
    Rule(PREFIX),
    Rule(HTML_BLOCK, "\n", "\n"),
    Rule(HTML_INLINE, prompt_text=""),
    Rule(NEGATIVE_PROMPT, ",", ", "),
    Rule(SETTINGS, prompt_text=""),
    Rule(SIZE, prompt_text=""),
    Rule(OPTION),
    Rule(NETWORK),
    Rule(EMBEDDING, is_native=True),
    Rule(URL),
    Rule(REGION_CALL),
    Rule(WILDCARD, prompt_text="", select_group=lambda _: 1),
    Rule(SCHEDULE, prompt_text="", select_group=_select_scheduled_group, is_native=True),
    Rule(ALTERNATION, prompt_text="", select_group=lambda _: 1, is_native=True),
    Rule(DIVIDER, ",", ", "),
    Rule(REGION_KEYWORD, "\n", ", "),
    Rule(BARE_WEIGHT, prompt_text="", is_native=True),
)


class SyntaxScan(NamedTuple):
    text: str  # the input with its syntax overwritten, at the same offsets
    edits: list[Edit]  # convert the input to a prompt
    negative_spans: list[tuple[int, int]]


def scan_syntax(masked: str, keep_native: bool = False) -> SyntaxScan:
    """Apply `RULES` to a caption whose quoted text is `masked`."""
    edits: list[Edit] = []
    negative_spans = []
    for rule in RULES:
        overwrites: list[Edit] = []
        for match in rule.pattern.finditer(masked):
            spans = [match.span()]
            if rule.is_native and keep_native:  # hide it from the later rules
                overwrites.append((*match.span(), "_" * len(match[0])))
                continue
            if rule.select_group:
                start, end = match.span(rule.select_group(match))
                spans = [(match.start(), start), (end, match.end())]
            if rule.pattern is NEGATIVE_PROMPT:
                negative_spans.append(match.span(match.lastindex or 0))
            for start, end in spans:
                edits.append((start, end, rule.prompt_text))
                overwrites.append((start, end, rule.parser_text.ljust(end - start)[: end - start]))
        masked = apply_edits(masked, overwrites) if overwrites else masked
    return SyntaxScan(masked, edits, negative_spans)


def iter_brackets(masked: str) -> Iterator[tuple[re.Match[str], int | None]]:
    """Yield each `BRACKET` match, with the offset of the bracket that it closes, or None."""
    openings: list[int] = []
    for match in BRACKET.finditer(masked):
        if match["opening"]:
            openings.append(match.start())
        yield match, openings.pop() if openings and match.lastgroup is None else None


def expand_template(caption: str, seed: int | None = None) -> list[Segment]:
    """Return the segments that remain once one option is chosen from each `{a|b}`."""
    if "{" not in caption or parse_json_prompt(caption) is not None:
        return [(0, len(caption))]
    comments = COMMENT.finditer(mask_quoted_text(caption))
    template = apply_edits(caption, [(*match.span(), " " * len(match[0])) for match in comments])
    # Other tools write emphasis as `{a, b}`, so only Midjourney's options make it a permutation.
    is_midjourney = "/imagine" in template or bool(OPTION.search(template))
    has_permutations = is_midjourney and not BATCH_LINE.match(template)
    return TemplateExpander(template, seed, has_permutations).expand()


def resolve_choices(caption: str, seed: int | None = None) -> str:
    """Replace each `{a|b}` in `caption` with the option that `seed` selects."""
    segments = expand_template(caption, seed)
    return "".join(part if isinstance(part, str) else caption[slice(*part)] for part in segments)


def to_plain_prompt(caption: str) -> str:
    """Return `caption` without tool syntax. One that has none is returned unchanged."""
    text = _remove_emphasis(_remove_tool_syntax(caption, keep_native=False))
    is_unchanged = text in (caption, _strip_outer_quotes(caption))
    return caption if is_unchanged else _collapse_separators(text)


def to_weighted_prompt(caption: str) -> str:
    """Return the prompt for ComfyUI and Forge, which read `(red:1.2)` and embeddings."""
    if parse_json_prompt(caption) is not None:
        return escape_parentheses(to_plain_prompt(caption))
    text = _remove_tool_syntax(caption, keep_native=True)
    if text != caption:
        text = _collapse_separators(text)
    return QUOTED.sub(lambda match: escape_parentheses(match[0]), text)


def escape_parentheses(text: str) -> str:
    """Escape the parentheses of plain `text` for a tool that would read them as weights."""
    return re.sub(r"\\?([()])", r"\\\1", text)


def mask_quoted_text(caption: str) -> str:
    """Overwrite the text between quotation marks with underscores, keeping every offset."""
    return QUOTED.sub(lambda match: match[0][0] + "_" * (len(match[0]) - 2) + match[0][-1], caption)


def parse_json_prompt(caption: str) -> dict[str, Any] | None:
    """Return the fields of a caption that is a JSON object, as written for FLUX.2 and Ideogram."""
    text = caption.strip().removeprefix("```json").strip("`").strip()
    try:
        return json.loads(text, strict=False) if text.startswith("{") else None
    except (ValueError, RecursionError):
        return None


def iter_descriptions(fields: dict[str, Any]) -> Iterator[str]:
    """Yield the descriptive strings of a JSON prompt in order, with each `text` quoted."""
    pending: list[tuple[str, Any]] = [("", fields)]
    while pending:
        key, value = pending.pop()
        if _METADATA_KEY.fullmatch(key):
            continue
        if isinstance(value, dict):
            pending += reversed(value.items())
        elif isinstance(value, list):
            pending += ((key, member) for member in reversed(value))
        elif key == "text" and isinstance(value, str) and value.strip():
            yield quote_text(value)
        elif isinstance(value, str) and not _METADATA_VALUE.fullmatch(value):
            yield value.strip()


def quote_text(text: str) -> str:
    return f"“{text}”" if '"' in text else f'"{text}"'


def unwrap_caption(caption: str) -> str:
    """Blank the quoting around a whole caption or a batch line's values, keeping every offset."""
    if BATCH_LINE.match(caption):
        return BATCH_ARGUMENT.sub(_unwrap_argument, caption)
    return _strip_outer_quotes(caption)


def replace_unquoted(pattern: re.Pattern[str], replacement: str, text: str) -> str:
    """Replace each match of `pattern` that is outside quotation marks."""
    matches = pattern.finditer(mask_quoted_text(text))
    return apply_edits(text, [(*match.span(), replacement) for match in matches])


def apply_edits(text: str, edits: list[Edit]) -> str:
    """Apply `edits` in order of position, skipping any that lies within another."""
    parts, position = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if end > position:
            parts += [text[position:start], replacement]
            position = end
    return "".join([*parts, text[position:]])


def _strip_outer_quotes(caption: str) -> str:
    match = QUOTED.search(caption)
    if not match or match[0] != caption.strip().rstrip("."):
        return caption
    return apply_edits(caption, [(*match.span(), f" {match[0][1:-1]} ")])


def _unwrap_argument(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"]
    if re.fullmatch(_SHELL_STRING, value, re.DOTALL):
        value = re.sub(r'\\"(.*?)\\"', r' "\1" ', f" {value[1:-1]} ")
    if name == "prompt":  # the line break ends a negative prompt that comes before it
        return "\n".ljust(len(match[0]) - len(value)) + value
    if name in ("negative_prompt", "width", "height"):
        return f"--{name}".ljust(len(match[0]) - len(value)) + value
    return " " * len(match[0])


def _remove_tool_syntax(caption: str, keep_native: bool) -> str:
    text = unwrap_caption(resolve_choices(caption))
    if (fields := parse_json_prompt(text)) is not None:
        descriptions = (part.removesuffix(".") for part in iter_descriptions(fields))
        text = ". ".join(dict.fromkeys(descriptions))
    text = apply_edits(text, scan_syntax(mask_quoted_text(text), keep_native).edits)
    entities = HTML_ENTITY.finditer(mask_quoted_text(text))
    return apply_edits(text, [(*match.span(), html.unescape(match[0])) for match in entities])


def _remove_emphasis(text: str) -> str:
    """Remove the brackets that are weights. Those of a remark, as in "a cat (asleep)", stay."""
    edits: list[Edit] = []
    for match, start in iter_brackets(mask_quoted_text(text)):
        if match["escaped"]:
            edits.append((*match.span(), match[0][1]))
        elif start is not None:
            follows_words = text[max(start - 2, 0) : start].rstrip(" ")[-1:] not in ",([{\n"
            if not (match[0] == ")" and follows_words and text[start + 1] != "("):
                edits += [(start, start + 1, ""), (*match.span(), "")]
    return apply_edits(text, edits)


def _collapse_separators(text: str) -> str:
    """Shorten each run of commas and whitespace, which removed syntax leaves."""

    def choose_separator(gap: re.Match[str]) -> str:
        follows_stop = text[gap.start() - 1 : gap.start()] in ".;!?"
        return ", " if "," in gap[0] and not follows_stop else "\n" if "\n" in gap[0] else " "

    gaps = _GAP.finditer(mask_quoted_text(text))
    edits = [(*gap.span(), choose_separator(gap)) for gap in gaps]
    return apply_edits(text, edits).strip(" ,\t\r\n")
