"""Write one binary mask for each object."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from layoutgen.formats.dataset import NamedLayout, WrittenFiles, ensure_unique_names, get_stem
from layoutgen.geometry import to_pixels
from layoutgen.layout import Layout, LayoutObject
from layoutgen.limits import MAX_BOXES
from layoutgen.runtime.storage import check_overwrite, write_atomically


def to_masks(layout: Layout) -> list[Image.Image]:
    """Return an image of the canvas for each object, white inside its box."""
    return [draw_mask([item], layout.size) for item in layout]


def draw_mask(objects: Sequence[LayoutObject], size: tuple[int, int]) -> Image.Image:
    pixels = np.zeros(size[::-1], np.uint8)  # unlike `Image.new`, allocates only written pages
    for item in objects:
        x0, y0, x1, y1 = to_pixels(item.box, *size)
        pixels[y0:y1, x0:x1] = 255
    return Image.fromarray(pixels)


def write_masks(layouts: Iterable[NamedLayout], directory: Path, overwrite: bool) -> WrittenFiles:
    """Write `NAME_01.png` and so on. With `overwrite`, delete an image's surplus earlier masks."""
    for stem, layout in ensure_unique_names(layouts, get_stem):
        paths = [directory / f"{stem}_{number:02}.png" for number in range(1, MAX_BOXES + 1)]
        for item, path in zip(layout, paths, strict=False):
            check_overwrite(path, overwrite)
            with write_atomically(path) as temporary_path:
                draw_mask([item], layout.size).save(temporary_path)
        for path in paths[len(layout) :] if overwrite else ():
            path.unlink(missing_ok=True)
        yield layout, paths[: len(layout)]
