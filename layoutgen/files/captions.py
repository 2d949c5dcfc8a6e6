"""Read captions from text, a table or JSON, one row at a time."""

import csv
import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from layoutgen.errors import LayoutError
from layoutgen.files.text import (
    INVALID_JSON,
    UNDECODED,
    TextSource,
    describe_source,
    iter_json_values,
    peek_first_line,
    read_lines,
)
from layoutgen.limits import MAX_SEED, validate_seed
from layoutgen.prompt_syntax.patterns import COMMENT, to_plain_prompt

FORMATS = ("text", "csv", "tsv", "json", "jsonl", "ndjson")  # a file's suffix, or an option
COLUMNS = ("caption", "prompt")
JSON_PROMPT_KEYS = {"subjects", "high_level_description"}  # FLUX.2's and Ideogram's
JSON_OPENING = re.compile(r'\[\s*(\{\s*)?("|$)|\{\s*("|$)')
DELIMITERS = ",;\t|"
MAX_RECORD_LINES = 100  # lines that one quoted cell may span
MAX_HEADER_LINE = 30  # the last line on which a table's header may be
SAMPLE_STRIDE = (
    2**32
)  # between the seeds of a row's samples, so that they differ from other rows' seeds


class CaptionRow(NamedTuple):
    """Hold a caption. Its name and seed depend on its line, and not on the other rows."""

    line: int  # 0 for a caption that is in no file
    caption: str
    error: str = ""
    fields: dict[str, Any] | None = None  # the whole row of a table, by lower-case column

    def get_stem(self, sample: int = 0) -> str:
        """Return the stem of its image and label files."""
        if not self.line:
            return f"{sample + 1:06}"
        return f"{self.line:06}-{sample + 1}" if sample else f"{self.line:06}"

    def get_seed(self, base_seed: int, sample: int = 0) -> int:
        """Return its seed, in a run whose first line has `base_seed`."""
        offset = self.line - 1 + sample * SAMPLE_STRIDE if self.line else sample
        return (validate_seed(base_seed) + offset) % (MAX_SEED + 1)

    def get_layout_seed(self, base_seed: int | None, sample: int = 0) -> int | None:
        """Return the planning seed. Without `base_seed`, sample 0 is the most probable layout."""
        return None if base_seed is None and sample == 0 else self.get_seed(base_seed or 0, sample)


def read_captions(
    source: TextSource, column: str | None = None, format: str | None = None
) -> Iterator[CaptionRow]:
    """Yield the rows of a file, or of standard input for "-", except blanks and comments."""
    column_names = (_normalize_key(column),) if column else COLUMNS
    first_line, lines = peek_first_line(read_lines(source))
    format = format or _detect_format(source, first_line, column)
    rows: Iterator[CaptionRow]
    if format == "text" or not first_line:
        rows = (
            CaptionRow(line_number, line)
            for line_number, line in enumerate(lines, 1)
            if COMMENT.sub("", line).strip()
        )
    elif format in ("csv", "tsv"):
        rows = _read_table(describe_source(source), lines, column_names)
    else:
        rows = (_parse_json_row(*entry, column_names) for entry in iter_json_values(lines, source))
    for row in rows:
        error = "not UTF-8 text" if UNDECODED.search(row.caption) else row.error
        yield row._replace(caption=row.caption.strip(), error=error)


def _detect_format(source: TextSource, first_line: str, column: str | None) -> str:
    """Use the suffix, or else detect JSON. A header is ambiguous with a line of tags."""
    if (suffix := Path(source).suffix.lower()[1:]) in FORMATS:
        return suffix
    if JSON_OPENING.match(first_line):
        return "json"
    if column:
        return "csv"
    if ", " not in first_line and _find_header_delimiter(first_line, COLUMNS):
        raise LayoutError(
            f"{describe_source(source)} starts with {first_line[:60]!r}, which may be a header "
            "or a caption: give --input-format csv, or --input-format text"
        )
    return "text"


def _parse_json_row(line_number: int, value: Any, column_names: tuple[str, ...]) -> CaptionRow:
    if value is INVALID_JSON:
        return CaptionRow(line_number, "", "not valid JSON")
    if isinstance(value, str):
        return CaptionRow(line_number, value)
    fields = (
        {_normalize_key(key): cell for key, cell in value.items()}
        if isinstance(value, dict)
        else {}
    )
    matches = {fields[name] for name in column_names if isinstance(fields.get(name), str)}
    if not matches and column_names == COLUMNS and JSON_PROMPT_KEYS & fields.keys():
        matches = {json.dumps(value, ensure_ascii=False)}
    if len(matches) > 1:
        return CaptionRow(
            line_number, "", "has both a caption and a prompt: choose with --column", fields
        )
    error = "" if matches else f"has no {' or '.join(column_names)}"
    return CaptionRow(line_number, "".join(matches), error, fields)


def _read_table(
    name: str, lines: Iterator[str], column_names: tuple[str, ...]
) -> Iterator[CaptionRow]:
    head = list(islice(lines, MAX_HEADER_LINE))
    index, delimiter = _find_header(name, head, column_names)
    header = [_normalize_key(cell) for cell in _split_cells(head[index], delimiter)]
    columns = [title for title in header if title in column_names]
    if len(columns) > 1:
        titles = " and ".join(map(repr, columns))
        raise LayoutError(f"{name} has the columns {titles}: keep one, or choose with --column")
    # A lone column is often typed without quotes, and then its commas are text.
    delimiter = delimiter if len(header) > 1 else "\x1f"
    body = chain(head[index + 1 :], lines)
    for line_number, cells in _iter_records(body, delimiter, index + 2, header.index(columns[0])):
        if cells is None:
            yield CaptionRow(line_number, "", "has a quotation mark that is never closed")
        elif any(cell.strip() for cell in cells[len(header) :]):
            message = f"has {len(cells)} cells under {len(header)} headings: quote the caption"
            yield CaptionRow(line_number, "", message)
        elif "".join(cells).strip() and list(map(_normalize_key, cells)) != header:
            fields = dict(zip(header, cells, strict=False))
            yield CaptionRow(line_number, fields.get(columns[0], ""), "", fields)


def _find_header(name: str, head: list[str], column_names: tuple[str, ...]) -> tuple[int, str]:
    """Return the header's index and delimiter. A title, even "Prompt", may precede it."""
    matches = [
        (index, delimiter)
        for index, line in enumerate(head)
        if (delimiter := _find_header_delimiter(line, column_names))
    ]
    wide_matches = [
        (index, delimiter)
        for index, delimiter in matches
        if _count_filled_cells(head[index], delimiter) > 1
    ]
    if (
        wide_matches and wide_matches[0][1] not in head[matches[0][0]]
    ):  # a spreadsheet would have padded a title
        if ", " not in head[wide_matches[0][0]]:
            lines = f"line {matches[0][0] + 1} or on line {wide_matches[0][0] + 1}"
            raise LayoutError(f"{name} may have its header on {lines}: remove or quote the other")
        wide_matches = []
    for index, delimiter in (wide_matches or matches)[:1]:
        if all(
            _count_filled_cells(title, delimiter)
            < max(_count_filled_cells(head[index], delimiter), 3)
            for title in head[:index]
        ):
            return index, delimiter
    expected = " or ".join(map(repr, column_names))
    raise LayoutError(f"{name} has no {expected} column: add a header, or name it with --column")


def _iter_records(
    lines: Iterator[str], delimiter: str, line_number: int, column: int
) -> Iterator[tuple[int, list[str] | None]]:
    """Yield each record with its line number. An unclosed quote invalidates only its line."""
    lookahead = deque(islice(lines, MAX_RECORD_LINES))
    while lookahead:
        reader = csv.reader(lookahead, delimiter=delimiter, skipinitialspace=True, strict=True)
        cells: list[str] | None
        try:
            cells, length = next(reader), reader.line_num
        except csv.Error:  # on one line, text after a closing quote is harmless
            is_closed = lookahead[0].count('"') % 2 == 0
            cells, length = _split_cells(lookahead[0], delimiter) if is_closed else None, 1
        caption = "".join((cells or [])[column : column + 1])
        if "\n" in caption and caption[-1].isdigit() and to_plain_prompt(caption) == caption:
            cells, length = None, 1  # what seemed to close it is an inch mark, not `--ar 16:9"`
        yield line_number, cells
        line_number += length
        for _ in range(length):
            lookahead.popleft()
        lookahead.extend(islice(lines, length))


def _find_header_delimiter(line: str, column_names: tuple[str, ...]) -> str | None:
    return next(
        (
            delimiter
            for delimiter in DELIMITERS
            if any(_normalize_key(cell) in column_names for cell in _split_cells(line, delimiter))
        ),
        None,
    )


def _count_filled_cells(line: str, delimiter: str) -> int:
    return sum(bool(cell.strip()) for cell in _split_cells(line, delimiter))


def _split_cells(line: str, delimiter: str) -> list[str]:
    return next(
        csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), []
    )


def _normalize_key(name: str) -> str:
    return name.strip().lower()
