"""Convert uploads and downloads. They are sent as base64, so a client never names a path."""

import base64
import io
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from PIL import Image

from layoutgen import Layout, LayoutError, exports
from layoutgen.files.images import GeneratedImage
from layoutgen.formats.dataset import collect_labels
from layoutgen.formats.masks import draw_mask
from layoutgen.layout_files import is_layout_file, read_layouts

from .jobs import Json

FORMATS = [*exports.FORMATS, "yolo", "masks", "preview"]
MAX_MASK_SIDE = 4096
MAX_UPLOAD_BYTES = 40_000_000
EXTRAS_KEY = "demo"  # the entry of `Layout.extras` in which Save stores the editor's state


def export_file(layout: Json, format: str) -> Json:
    name, content = _export_layout(Layout.from_dict(layout), format)
    return {"name": name, "base64": base64.b64encode(content).decode()}


def load_layout(file: Json) -> Json:
    """Return a file's first layout, its saved editor state, and a PNG's generation settings."""
    with store_upload(file) as path:
        try:
            layouts = read_layouts(path)
        except LayoutError as error:
            if is_layout_file(path) or not _is_image(path, str(file["name"])):
                raise
            raise LayoutError(
                f"{path} holds no layout: to read a photo, use the Photos tab"
            ) from error
        extras = dict(layouts[0].extras)
        response: Json = {"saved": extras.pop(EXTRAS_KEY, {}), "count": len(layouts)}
        response["layout"] = replace(layouts[0], extras=extras).to_dict()
        with suppress(LayoutError):
            response["settings"] = serialize_settings(GeneratedImage.load(path))
        return response


def serialize_settings(result: GeneratedImage) -> Json:
    return result.settings | {"seed": str(result.seed)}  # JavaScript's numbers lack 64 bits


@contextmanager
def store_upload(file: Json) -> Iterator[Path]:
    """Write `file` to a temporary path, which error messages replace with its name."""
    name, content = str(file["name"]), base64.b64decode(file["base64"])
    if not content:
        raise LayoutError(f"{name} is empty")
    if len(content) > MAX_UPLOAD_BYTES:
        raise LayoutError(f"{name} is larger than the limit of {MAX_UPLOAD_BYTES // 10**6} MB")
    with tempfile.TemporaryDirectory(prefix="layoutgen") as directory:
        path = Path(directory) / "upload"
        path.write_bytes(content)
        try:
            yield path
        except LayoutError as error:
            raise LayoutError(str(error).replace(str(path), name)) from error


def encode_png(result: GeneratedImage) -> str:
    with tempfile.TemporaryDirectory(prefix="layoutgen") as directory:
        result.save(path := Path(directory) / "image.png")
        return base64.b64encode(path.read_bytes()).decode()


def encode_jpeg(photo: Image.Image) -> str:
    return base64.b64encode(_encode_image(photo, "JPEG")).decode()


def _is_image(path: Path, name: str) -> bool:
    """Return whether `name` has an image's suffix, or `path` has an image's header."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(path):
        return True
    return Path(name).suffix.lower() in {*Image.registered_extensions(), ".heic", ".heif"}


def _export_layout(layout: Layout, format: str) -> tuple[str, bytes]:
    if format == "preview":
        return "layout.png", _encode_image(layout.draw(), "PNG")
    if format == "yolo":
        classes = collect_labels([layout])
        labels, config = exports.to_yolo(layout, classes), exports.to_yolo_config(classes)
        return "yolo.zip", _create_zip(
            {"labels/layout.txt": _encode_text(labels), "data.yaml": _encode_text(config)}
        )
    if format == "masks":
        if max(size := (layout.width, layout.height)) > MAX_MASK_SIDE:
            raise LayoutError(f"masks require a width and height of at most {MAX_MASK_SIDE}")
        masks = {
            f"{number:02}.png": _encode_image(draw_mask([item], size), "PNG")
            for number, item in enumerate(layout, 1)
        }
        return "masks.zip", _create_zip({"layout.json": _encode_text(layout.to_json())} | masks)
    text = layout.export(format)
    if format in ("json", "svg"):
        return f"layout.{format}", _encode_text(text)
    return f"{format}.{'json' if text.startswith('{') else 'txt'}", _encode_text(text)


def _encode_text(text: str) -> bytes:
    return text.encode(errors="replace")


def _create_zip(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _encode_image(image: Image.Image, format: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format)
    return buffer.getvalue()
