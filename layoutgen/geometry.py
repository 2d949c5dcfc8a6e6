"""Compute with boxes, given as `x0, y0, x1, y1` in 0-1 from the top left."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Box = tuple[float, float, float, float]
Array = NDArray[np.floating]


def clip_box(box: Iterable[float]) -> Box:
    x0, y0, x1, y1 = (min(max(0.0, float(value)), 1.0) for value in box)
    return x0, y0, x1, y1


def from_pixels(xyxy: Sequence[float], width: float, height: float) -> Box:
    return clip_box((xyxy[0] / width, xyxy[1] / height, xyxy[2] / width, xyxy[3] / height))


def to_pixels(box: Box, width: int, height: int) -> tuple[int, int, int, int]:
    """Convert `box` to integer pixel coordinates, at least one pixel wide and high."""
    x0, y0 = min(round(box[0] * width), width - 1), min(round(box[1] * height), height - 1)
    return x0, y0, max(round(box[2] * width), x0 + 1), max(round(box[3] * height), y0 + 1)


def compute_area(box: Sequence[float]) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def compute_center(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def compute_union(boxes: Iterable[Box]) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return min(x0), min(y0), max(x1), max(y1)


def intersect_boxes(a: Box, b: Box) -> Box:
    """Return the common part, which has no area if `a` and `b` are disjoint."""
    x0, y0 = max(a[0], b[0]), max(a[1], b[1])
    return x0, y0, max(min(a[2], b[2]), x0), max(min(a[3], b[3]), y0)


def mirror_box(box: Box) -> Box:
    return 1 - box[2], box[1], 1 - box[0], box[3]


def compute_areas(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def compute_intersection_area(a: Array, b: Array) -> Array:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def compute_iou(first: ArrayLike, second: ArrayLike) -> Array:
    """Compute intersection over union, broadcast over all axes but the last."""
    a, b = np.asarray(first), np.asarray(second)
    intersection = compute_intersection_area(a, b)
    return intersection / (compute_areas(a) + compute_areas(b) - intersection + 1e-12)
