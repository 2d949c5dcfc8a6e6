"""Draw previews of layouts, and contact sheets of previews."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from layoutgen.geometry import (
    Box,
    compute_area,
    compute_areas,
    compute_intersection_area,
    to_pixels,
)
from layoutgen.layout import Layout, LayoutObject
from layoutgen.runtime.resources import get_resource_path
from layoutgen.typography import LINE_HEIGHT, fit_text, split_words

# White text has a contrast ratio of at least 4.5 on each, as WCAG requires.
PALETTE = (
    "#2563eb", "#e11d48", "#047857", "#a16207", "#7c3aed",
    "#0e7490", "#c026d3", "#4d7c0f", "#c2410c", "#475569",
)  # fmt: skip
CANVAS_COLOR, INK_COLOR = "#f1f5f9", "#1e293b"
MAX_PREVIEW_SIDE = 1024
PREVIEW_CHUNK = "layoutgen-preview"  # the PNG text chunk that holds the layouts, as JSON lines
BASELINE_OFFSET = 0.946  # em from the top of a line, which centres DejaVu Sans in `LINE_HEIGHT`
TEXT_ANCHORS = {"left": "ls", "right": "rs"}
# Costs of a tag's position. Hiding all of one box costs 1.
TAG_OVERLAP_COST, TEXT_OVERLAP_COST, DISTANCE_COST, RANK_COST = 20, 4, 0.05, 0.005
MAX_REPEATED_TAG_COST = 0.25  # above it, the colour alone identifies a box whose tag is a repeat


class TextLine(NamedTuple):
    text: str
    x: float  # the left end, centre or right end, by the element's `align`
    y: float  # the baseline


def assign_colors(labels: Iterable[str]) -> dict[str, str]:
    unique_labels = dict.fromkeys(labels)
    return {label: PALETTE[index % len(PALETTE)] for index, label in enumerate(unique_labels)}


def typeset_text(item: LayoutObject, box: Box) -> tuple[float, list[TextLine]]:
    """Return the largest font size at which `item.text` fits `box`, in pixels, and its lines."""
    x0, y0, x1, y1 = box
    lines = [" ".join(line.split()) for line in item.text.strip().splitlines()]
    if len(lines) > 1:  # explicit line breaks replace wrapping
        line_width = max(sum(word.advance for word in split_words(line)) for line in lines)
        font_size = min((x1 - x0) / line_width, (y1 - y0) / (LINE_HEIGHT * len(lines)))
    else:
        font_size, lines = fit_text(item.text, x1 - x0, y1 - y0)
    x = {"left": x0, "right": x1}.get(item.align, (x0 + x1) / 2)
    top = (y0 + y1 - font_size * LINE_HEIGHT * len(lines)) / 2
    return font_size, [
        TextLine(line, x, top + font_size * (BASELINE_OFFSET + index * LINE_HEIGHT))
        for index, line in enumerate(lines)
    ]


def draw_layout(
    layout: Layout, image: Image.Image | None = None, side: int | None = None
) -> Image.Image:
    """Draw the boxes over `image`, or on a blank canvas whose longer side is `side`."""
    if image is None:
        scale = (side or min(max(layout.size), MAX_PREVIEW_SIDE)) / max(layout.size)
        width, height = (max(round(length * scale), 1) for length in layout.size)
        image = Image.new("RGB", (width, height), CANVAS_COLOR)
    canvas = image.convert("RGB")
    context = ImageDraw.Draw(canvas, "RGBA")
    tag_size = max(max(canvas.size) // 40, 11)
    colors = assign_colors(sorted(item.label for item in layout))
    for item in layout:
        color = colors[item.label]
        line_width = 1 if item.text.strip() else tag_size // 6 + 1
        context.rectangle(to_pixels(item.box, *canvas.size), color + "28", color, line_width)
    for item in (item for item in layout if item.text.strip()):
        font_size, lines = typeset_text(item, to_pixels(item.box, *canvas.size))
        font, anchor = _load_font(max(font_size, 2)), TEXT_ANCHORS.get(item.align, "ms")
        for line in lines:
            context.text((line.x, line.y), line.text, colors[item.label], font, anchor)
    for item, text, box in place_tags(layout, canvas.size, tag_size):
        context.rectangle(box, colors[item.label])
        context.text((box[0] + 3, box[1] + 1), text, "white", _load_font(tag_size))
    return _embed_layouts([layout], canvas)


def place_tags(
    layout: Layout, size: tuple[int, int], font_size: int
) -> list[tuple[LayoutObject, str, Box]]:
    """Position a name tag at each box, where it hides the least of the boxes and other tags."""
    font = _load_font(font_size)
    boxes = np.array([to_pixels(item.box, *size) for item in layout], float).reshape(-1, 4)
    costs = np.array([TEXT_OVERLAP_COST if item.text.strip() else 1 for item in layout])
    tags: list[tuple[LayoutObject, str, Box]] = []
    # Small boxes have the fewest good positions, so they choose first.
    for item in sorted(layout, key=lambda item: compute_area(item.box)):
        if item.text.strip():
            continue
        box, text = to_pixels(item.box, *size), " ".join(item.phrase.split())
        if font.getlength(text) > max(box[2] - box[0], 6 * font_size):
            text = " ".join(item.label.split())
        text += f" x{item.count}" if item.count > 1 else ""
        candidates = _list_tag_boxes(box, font.getlength(text) + 6, font_size + 4, size)
        tag_boxes = np.array([tag_box for *_, tag_box in tags]).reshape(-1, 4)
        hidden = compute_intersection_area(candidates[:, None], boxes) / compute_areas(boxes)
        overlaps = compute_intersection_area(candidates[:, None], tag_boxes) > 0
        gaps = np.maximum(candidates[:, 1] - box[3], box[1] - candidates[:, 3]).clip(0)
        totals = hidden @ costs + TAG_OVERLAP_COST * overlaps.sum(1)
        totals += DISTANCE_COST * (gaps > 0) + RANK_COST * (np.arange(len(candidates)) + gaps)
        is_repeat = any(tag_text == text for _, tag_text, _ in tags)
        fits_box = font.getlength(text) <= box[2] - box[0]
        if not is_repeat or (fits_box and totals.min() <= MAX_REPEATED_TAG_COST):
            tags.append((item, text, tuple(candidates[totals.argmin()].tolist())))
    return tags


def draw_contact_sheet(
    tiles: Sequence[tuple[Image.Image, str]], columns: int = 4, side: int = 300
) -> Image.Image:
    """Arrange images in a grid, each above its caption."""
    margin, footer = 10, 40
    columns = max(min(columns, len(tiles)), 1)
    row_count = -(-len(tiles) // columns)
    size = (columns * (side + margin) + margin, row_count * (side + footer + margin) + margin)
    sheet = Image.new("RGB", size, "white")
    context, font = ImageDraw.Draw(sheet), _load_font(12)
    for index, (image, caption) in enumerate(tiles):
        x = margin + index % columns * (side + margin)
        y = margin + index // columns * (side + footer + margin)
        thumbnail = image.copy()
        thumbnail.thumbnail((side, side))
        offset = x + (side - thumbnail.width) // 2, y + (side - thumbnail.height) // 2
        sheet.paste(thumbnail, offset)
        lines = textwrap.wrap(caption, int(side / 6.6), max_lines=2, placeholder="...")
        context.text((x, y + side + 4), "\n".join(lines), INK_COLOR, font)
    return sheet


def draw_layout_sheet(layouts: Sequence[Layout], columns: int = 4, side: int = 300) -> Image.Image:
    tiles = [(draw_layout(layout, side=side), layout.caption) for layout in layouts]
    return _embed_layouts(layouts, draw_contact_sheet(tiles, columns, side))


def _list_tag_boxes(box: Box, width: float, height: float, size: tuple[int, int]) -> np.ndarray:
    """List a tag's candidate positions on the canvas, in order of preference."""
    x0, y0, x1, y1 = box
    tops = y0, y0 - height, y1 - height, y1, (y0 + y1 - height) / 2, y0 - 2 * height, y1 + height
    positions = [(left, top) for top in tops for left in (x0, x1 - width)]
    positions += [(x1, y0), (x0 - width, y0)]
    corners = np.minimum(positions, (size[0] - width, size[1] - height)).clip(0)
    return np.hstack([corners, corners + np.array([width, height])])


def _embed_layouts(layouts: Sequence[Layout], preview: Image.Image) -> Image.Image:
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text(PREVIEW_CHUNK, "\n".join(layout.to_json() for layout in layouts))
    preview.encoderinfo = {"pnginfo": chunks}  # the default options of `save`
    return preview


@lru_cache(32)
def _load_font(size: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(get_resource_path("fonts") / "DejaVuSans.ttf", size)
