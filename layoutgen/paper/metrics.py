"""Compute the paper's metrics, in percent."""

import numpy as np

from layoutgen.geometry import Array, compute_areas, compute_iou


def to_center_format(boxes: Array) -> Array:
    """Convert to the paper's targets: center x, center y, half width and half height."""
    return np.hstack([boxes[:, :2] + boxes[:, 2:], boxes[:, 2:] - boxes[:, :2]]) / 2


def from_center_format(rows: Array) -> Array:
    return np.hstack([rows[:, :2] - rows[:, 2:], rows[:, :2] + rows[:, 2:]])


def compute_metrics(subjects: Array, targets: Array, predicted: Array) -> dict[str, float]:
    anchor, expected, actual = map(to_center_format, (subjects, targets, predicted))
    is_below, is_predicted_below = expected[:, 1] > anchor[:, 1], actual[:, 1] > anchor[:, 1]
    classes = [(is_below, is_predicted_below), (~is_below, ~is_predicted_below)]
    iou = compute_iou(targets, predicted)
    metrics = {
        "acc_y": np.mean([(a & b).sum() / max(int(a.sum()), 1) for a, b in classes]),
        "F1_y": np.mean([2 * (a & b).sum() / max(int(a.sum() + b.sum()), 1) for a, b in classes]),
        "r_x": np.corrcoef(expected[:, 0], actual[:, 0])[0, 1],
        "r_y": np.corrcoef(expected[:, 1], actual[:, 1])[0, 1],
        "R2": np.mean(1 - ((expected - actual) ** 2).mean(0) / expected.var(0)),
        "IoU>=0.5": np.mean(iou >= 0.5),
        "mean IoU": iou.mean(),
        "unclamped": np.mean(compute_unclamped_iou(targets, predicted) >= 0.5),
    }
    return {name: 100 * float(value) for name, value in metrics.items()}


def compute_unclamped_iou(a: Array, b: Array) -> Array:
    """Apply the released scorer's formula, in which boxes apart on both axes intersect."""
    intersection = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).prod(1)
    return intersection / (compute_areas(a) + compute_areas(b) - intersection)
