"""Read a cast: the names of characters, each with a description."""

import json
from pathlib import Path

from layoutgen.errors import LayoutError
from layoutgen.files.text import read_text


def read_cast(path: Path) -> dict[str, str]:
    """Read a JSON object, or lines of `Name: description`."""
    text = read_text(path).strip()
    if text.startswith(("{", "[")):
        try:
            entries = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise LayoutError(f"{path} is not valid JSON: {error}") from error
        if not isinstance(entries, dict) or not all(isinstance(v, str) for v in entries.values()):
            raise LayoutError(f"{path} must map each name to a description")
        return entries
    cast = {}
    for number, line in enumerate(text.splitlines(), 1):
        name, _, description = (part.strip() for part in line.partition(":"))
        if name and description:
            cast[name] = description
        elif line.strip() and not name.startswith("#"):
            raise LayoutError(
                f"{path}, line {number}: expected `Name: description`, got {line!r:.60}"
            )
    return cast
