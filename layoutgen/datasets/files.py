"""Find and open data files, gzipped or not."""

import gzip
import json
from pathlib import Path
from typing import IO, Any

from layoutgen.errors import LayoutError


def find_file(directory: Path, *patterns: str) -> Path:
    """Return the first file at any depth that matches a pattern, with or without `.gz`."""
    for pattern in patterns:
        if matches := sorted([*directory.rglob(pattern), *directory.rglob(f"{pattern}.gz")]):
            return matches[0]
    raise LayoutError(f"{directory} holds no {patterns[0]}; docs/training.md lists the data files")


def open_text(path: Path) -> IO[str]:
    if path.suffix == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    with open_text(path) as file:
        return json.load(file)
