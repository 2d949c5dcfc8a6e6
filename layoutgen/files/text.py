"""Read users' text files. Each function takes a path, or "-" for standard input."""

import io
import json
import re
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from layoutgen.errors import LayoutError

TextSource = str | Path
UNDECODED = re.compile("[\0\udc80-\udcff]")
CODE_FENCE = re.compile(r"\s*```\w*\s*")  # surrounds text that was copied from a chat
NUL_CHECK_LINE_COUNT = 10  # UTF-16 and binary files have a NUL within this many lines
INVALID_JSON = object()  # the value of a line that does not parse
_NON_SPACE = re.compile(r"\S|\Z")


def describe_source(source: TextSource) -> str:
    return "standard input" if str(source) == "-" else str(source)


def read_lines(source: TextSource) -> Iterator[str]:
    """Yield lines. Invalid UTF-8 matches `UNDECODED`, so that it invalidates only its line."""
    binary = sys.stdin.buffer if str(source) == "-" else Path(source).open("rb")  # noqa: SIM115
    with io.TextIOWrapper(binary, "utf-8-sig", "surrogateescape") as file:
        for line_number, line in enumerate(file):
            if line_number < NUL_CHECK_LINE_COUNT and "\0" in line:
                raise _create_encoding_error(source)
            yield "\n" if CODE_FENCE.fullmatch(line) else line


def read_valid_lines(source: TextSource) -> Iterator[str]:
    for line in read_lines(source):
        if UNDECODED.search(line):
            raise _create_encoding_error(source)
        yield line


def read_text(source: TextSource) -> str:
    return "".join(read_valid_lines(source))


def peek_first_line(lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """Return the first non-blank line, and an iterator over all lines."""
    head = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    return "".join(head).strip(), chain(head, lines)


def iter_json_values(lines: Iterator[str], source: TextSource) -> Iterator[tuple[int, Any]]:
    """Yield JSON lines with their line numbers, or a document's items with their positions."""
    first_line, lines = peek_first_line(lines)
    if first_line.startswith("[") or first_line.endswith(("{", "[", ",")):
        yield from enumerate(_parse_document("".join(lines).strip(), source), 1)
        return
    for line_number, line in enumerate(lines, 1):
        if line.strip():
            try:
                value = json.loads(line.removeprefix("\ufeff"))  # files get joined with `cat`
            except (ValueError, RecursionError):
                value = INVALID_JSON
            yield line_number, value


def _parse_document(text: str, source: TextSource) -> list[Any]:
    """Parse one value, or concatenated values as `jq` writes them. A list gives its items."""
    items: list[Any] = []
    position = 0
    while position < len(text):
        try:
            value, end = json.JSONDecoder().raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise LayoutError(f"{describe_source(source)} is not valid JSON: {error}") from error
        items += value if isinstance(value, list) else [value]
        position = next(_NON_SPACE.finditer(text, end)).start()
    return items


def _create_encoding_error(source: TextSource) -> LayoutError:
    return LayoutError(
        f"{describe_source(source)} is not UTF-8 text: save it as UTF-8, or CSV UTF-8"
    )
