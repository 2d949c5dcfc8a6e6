"""Select the canvas size at which a model renders a layout."""

from dataclasses import replace

from layoutgen.errors import LayoutError
from layoutgen.formats.units import round_to_multiple
from layoutgen.generation.adapters import ModelAdapter
from layoutgen.layout import DEFAULT_SIDE, Layout

MAX_PIXELS = 4096 * 4096


def fit_canvas(
    adapter: ModelAdapter, layout: Layout, width: int | None = None, height: int | None = None
) -> Layout:
    """Use the size in the arguments or in `layout`, or the native area for a default canvas.

    A single side keeps the layout's aspect ratio.
    """
    if width is None and height is None and _has_default_canvas(adapter, layout):
        return scale_to_native_area(adapter, layout)
    return round_canvas(adapter, layout.resized(width, height))


def scale_to_native_area(adapter: ModelAdapter, layout: Layout) -> Layout:
    """Scale to the area that the model was trained on, and keep the aspect ratio."""
    scale = adapter.native_side / (layout.width * layout.height) ** 0.5
    return _set_canvas(adapter, layout, layout.width * scale, layout.height * scale)


def scale_within_native_area(adapter: ModelAdapter, layout: Layout) -> Layout:
    """Round down, since FLUX.2's inpainting shrinks a larger image and misaligns the masks."""
    multiple = adapter.side_multiple
    scale = adapter.native_side / (layout.width * layout.height) ** 0.5 / multiple
    sides = (int(side * scale + 1e-6) * multiple for side in (layout.width, layout.height))
    return _set_canvas(adapter, layout, *sides)


def round_canvas(adapter: ModelAdapter, layout: Layout) -> Layout:
    """Round the sides to the nearest multiples of `adapter.side_multiple`."""
    return _set_canvas(adapter, layout, layout.width, layout.height)


def _has_default_canvas(adapter: ModelAdapter, layout: Layout) -> bool:
    """Return whether the canvas is the planner's default, and differs from the model's."""
    if layout.has_square_area(adapter.native_side):
        return False
    is_smaller = layout.width * layout.height < adapter.native_side**2
    has_default_side = min(layout.width, layout.height) == DEFAULT_SIDE and is_smaller
    return has_default_side or layout.has_square_area(DEFAULT_SIDE)


def _set_canvas(adapter: ModelAdapter, layout: Layout, width: float, height: float) -> Layout:
    width, height = (round_to_multiple(side, adapter.side_multiple) for side in (width, height))
    if width * height > MAX_PIXELS:
        raise LayoutError(f"{width} by {height} exceeds the limit of {MAX_PIXELS:,} pixels")
    return replace(layout, width=width, height=height)
