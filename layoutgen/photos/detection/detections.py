"""Define `Detection`, and merge the outputs of detectors."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from layoutgen.geometry import Box, clip_box, compute_area, compute_iou

MERGE_IOU = 0.5


class Detection(NamedTuple):
    label: str
    box: Box
    score: float


def merge_detections(runs: Sequence[Iterable[Detection]]) -> list[Detection]:
    """Merge overlapping boxes of one label, and sort the result by descending score.

    A merged box is the weighted mean, and its score the noisy OR of each run's maximum score.
    """
    ranked = sorted(
        ((d, run_index) for run_index, run in enumerate(runs) for d in run),
        key=lambda x: -x[0].score,
    )
    clusters: dict[str, list[list[tuple[Detection, int]]]] = {}
    for detection, run in ranked:
        label_clusters = clusters.setdefault(detection.label, [])
        overlaps = (
            compute_iou(detection.box, [cluster[0][0].box for cluster in label_clusters])
            if label_clusters
            else np.zeros(1)
        )
        if overlaps.max() > MERGE_IOU:
            label_clusters[overlaps.argmax()].append((detection, run))
        elif compute_area(detection.box) > 0:
            label_clusters.append([(detection, run)])
    merged = []
    for cluster in (cluster for label_clusters in clusters.values() for cluster in label_clusters):
        box = np.average([d.box for d, _ in cluster], 0, [d.score**2 + 1e-12 for d, _ in cluster])
        max_scores = {run: d.score for d, run in reversed(cluster)}
        score = 1 - float(np.prod([1 - score for score in max_scores.values()]))
        merged.append(Detection(cluster[0][0].label, clip_box(box), score))
    return sorted(merged, key=lambda detection: -detection.score)
