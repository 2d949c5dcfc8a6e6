"""Read layouts from every type of file that holds them."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from PIL.PngImagePlugin import PngImageFile

from layoutgen.drawing import PREVIEW_CHUNK
from layoutgen.errors import LayoutError
from layoutgen.files.images import RECORD_CHUNK, GeneratedImage, is_png
from layoutgen.files.text import (
    INVALID_JSON,
    TextSource,
    describe_source,
    iter_json_values,
    peek_first_line,
    read_valid_lines,
)
from layoutgen.formats import coco, flux, ideogram
from layoutgen.formats.dataset import NamedLayout, format_image_name
from layoutgen.formats.units import Fields, has_rows_with
from layoutgen.layout import Layout

_FIELD_ERRORS = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError)


class _Entry(NamedTuple):
    """Defer reading one layout, so that its error does not stop the others."""

    location: str  # the prefix of an error message
    image_name: str | None
    read: Callable[[], Layout]


def read_layouts(source: TextSource) -> list[Layout]:
    """Read layoutgen, COCO, FLUX.3 or Ideogram JSON, or a PNG that layoutgen wrote."""
    layouts = []
    for result in iter_named_layouts([source]):
        if isinstance(result, LayoutError):
            raise result
        layouts.append(result[1])
    return layouts


def iter_named_layouts(sources: Iterable[TextSource]) -> Iterator[NamedLayout | LayoutError]:
    """Yield each layout or its error. A layout without an image name is named by its position."""
    entries = (entry for source in sources for entry in _iter_entries(source))
    for position, (location, image_name, read) in enumerate(entries, 1):
        try:
            yield image_name or format_image_name(position), read()
        except LayoutError as error:
            yield LayoutError(f"{location}{error}")
        except _FIELD_ERRORS as error:
            yield LayoutError(f"{location}a field is missing or malformed ({error!r})")


def is_layout_file(path: Path) -> bool:
    """Return whether `path` holds layouts, unlike an ordinary photo."""
    if is_png(path):
        return bool({RECORD_CHUNK, PREVIEW_CHUNK} & _read_chunks(path).keys())
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson")


def has_boxes(fields: Fields) -> bool:
    """Return whether planning the caption in `fields` would discard boxes."""
    is_layout = "caption" in fields and has_rows_with(fields.get("objects"), "box")
    return is_layout or coco.is_coco(fields) or flux.is_flux(fields)


def _iter_entries(source: TextSource) -> Iterator[_Entry]:
    path, lines = Path(source), read_valid_lines(source)
    if path.is_dir():
        if not (image_paths := sorted(path.glob("[!.]*.png"))):
            raise LayoutError(f"{path} holds no PNG files")
        for image_path in image_paths:
            yield _Entry("", image_path.name, partial(_read_dataset_image, image_path))
        return
    if path.is_file() and is_png(path):
        if not (preview_json := _read_chunks(path).get(PREVIEW_CHUNK)):
            yield _Entry("", path.name, lambda: GeneratedImage.load(path).layout)
            return
        lines = io.StringIO(preview_json)
    first_line, lines = peek_first_line(lines)
    source_name, is_empty = describe_source(source), True
    values = iter_json_values(lines, source) if first_line.startswith(("{", "[")) else ()
    for line_number, value in values:
        for entry in _iter_json_entries(value, source_name, line_number):
            is_empty = False
            yield entry
    if is_empty:
        raise LayoutError(f"{source_name} holds no layouts: expected JSON or a layoutgen PNG")


def _iter_json_entries(value: Any, source_name: str, line_number: int) -> Iterator[_Entry]:
    if not coco.is_coco(value):
        fields = value if isinstance(value, dict) else {}
        name, path = fields.get("image"), fields.get("path")  # `generate` and `annotate`: `path`
        if not isinstance(name, str):
            name = PureWindowsPath(path).name if isinstance(path, str) else None
        yield _Entry(f"{source_name}, line {line_number}: ", name, partial(_parse_layout, value))
        return
    try:
        for record in coco.iter_records(value):
            name = str(record.image["file_name"])
            yield _Entry(f"{source_name}, image {name}: ", name, record.to_layout)
    except _FIELD_ERRORS as error:
        cause = error if isinstance(error, LayoutError) else repr(error)
        raise LayoutError(
            f"{source_name} has a missing or malformed COCO field: {cause}"
        ) from error


def _parse_layout(value: Any) -> Layout:
    if value is INVALID_JSON:
        raise LayoutError("not valid JSON")
    if isinstance(value, dict) and "objects" not in value:
        if flux.is_flux(value):
            return flux.from_flux(value)
        if ideogram.is_ideogram(value):
            return ideogram.from_ideogram(value, _find_label)
    return Layout.from_dict(value)


def _read_chunks(path: Path) -> dict[Any, Any]:
    """Return a PNG's text chunks without decoding its pixels."""
    try:
        with PngImageFile(path) as image:
            return image.info
    except (OSError, ValueError, SyntaxError):
        return {}  # `open_photo` reports the damage


def _read_dataset_image(path: Path) -> Layout:
    """Read a generated image's layout at the image's size, so that labels in pixels fit it."""
    result = GeneratedImage.load(path)
    if result.flagged:
        raise LayoutError(f"the safety checker blacked out {path}, so its boxes show nothing")
    return replace(result.layout, width=result.image.width, height=result.image.height)


@lru_cache(4096)
def _find_label(phrase: str) -> str | None:
    from layoutgen.pipeline import get_default_pipeline  # slow to load, and only Ideogram needs it

    try:
        return next((item.label for item in get_default_pipeline().parse(phrase).things), None)
    except LayoutError:
        return None
