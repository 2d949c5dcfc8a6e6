"""Open photos, and read and write PNG files that embed their layout and settings."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from PIL import Image, ImageOps, PngImagePlugin

from layoutgen.errors import LayoutError
from layoutgen.layout import Layout
from layoutgen.runtime.storage import check_overwrite, check_version, write_atomically

VERSION = 1
RECORD_CHUNK = "layoutgen"
MAX_PIXELS = 120_000_000
PNG_SIGNATURE = b"\x89PNG"
ImageSource = str | os.PathLike[str] | Image.Image


@dataclass(frozen=True)
class GeneratedImage:
    """Hold a generated image, and the inputs that reproduce it."""

    image: Image.Image
    layout: Layout
    seed: int
    settings: dict[str, Any] = field(default_factory=dict)
    flagged: bool = False  # the safety checker blacked it out

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        record = {"layout": self.layout.to_dict(), "seed": self.seed, "settings": self.settings}
        record |= {"flagged": True} if self.flagged else {}
        chunks = PngImagePlugin.PngInfo()
        chunks.add_text(RECORD_CHUNK, json.dumps({"version": VERSION, **record}))
        save_image(self.image, Path(path), overwrite, pnginfo=chunks)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls._from_record(open_photo(path), path)

    @classmethod
    def peek(cls, path: Path) -> Self:
        """Read the record and the image's size, without decoding its pixels."""
        try:
            with Image.open(path) as image:
                return cls._from_record(image, path)
        except (OSError, Image.DecompressionBombError) as error:
            raise LayoutError(f"cannot read {path}: damaged, or not a picture") from error

    @classmethod
    def _from_record(cls, image: Image.Image, path: object) -> Self:
        try:
            record = json.loads(image.info[RECORD_CHUNK])
            check_version(record["version"], VERSION, path)
            layout, settings = Layout.from_dict(record["layout"]), dict(record["settings"])
            return cls(image, layout, record["seed"], settings, "flagged" in record)
        except (KeyError, TypeError, json.JSONDecodeError) as error:
            raise LayoutError(f"{path} carries no layout: layoutgen did not generate it") from error


def save_image(image: Image.Image, path: Path, overwrite: bool, **options: Any) -> None:
    """Save in the format of the path's suffix, or as a PNG if the suffix is unknown."""
    check_overwrite(path, overwrite)
    with write_atomically(path) as temporary_path:
        image.save(
            temporary_path, Image.registered_extensions().get(path.suffix.lower(), "PNG"), **options
        )


def is_png(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(PNG_SIGNATURE)) == PNG_SIGNATURE


def open_photo(source: ImageSource) -> Image.Image:
    """Open a photo as upright RGB, with transparency composited over white."""
    try:
        image = source if isinstance(source, Image.Image) else Image.open(source)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I"):  # sixteen bits, which `convert` would clip
            image = image.point(lambda value: value * (1 / 257))
        if not image.has_transparency_data:
            return image.convert("RGB")
        return Image.alpha_composite(
            Image.new("RGBA", image.size, "white"), image.convert("RGBA")
        ).convert("RGB")
    except Image.DecompressionBombError as error:
        raise LayoutError(f"{source} has more than the limit of {MAX_PIXELS:,} pixels") from error
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "damaged, or not a picture"
        raise LayoutError(f"cannot read {source}: {cause}") from error
