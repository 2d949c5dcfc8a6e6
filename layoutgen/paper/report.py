"""Format the results beside the paper's, and draw the best and worst predictions."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from layoutgen.drawing import draw_contact_sheet, draw_layout
from layoutgen.geometry import Array, clip_box, compute_iou
from layoutgen.layout import Layout, LayoutObject
from layoutgen.paper.reccoco import Pair

COLUMNS = ("acc_y", "F1_y", "r_x", "r_y", "R2", "IoU>=0.5", "mean IoU", "unclamped")
STATISTICS = {
    "images": 6407,
    "captions": 14928,
    "instances": 19559,
    "captions per image": 2.33,
    "pairs per caption": 1.31,
}
ALIGNMENT = {"subject": 86, "object": 85, "subject and object": 71, "relation": 56, "samples": 100}
# Tables 4 to 7. The last figure is the paper's "IoU", by the unclamped formula and folds by row.
PUBLISHED = {
    "concept triplet": (75.6, 75.4, 78.3, 63.4, 51.7, 14.9),
    "relation token": (77.9, 77.7, 70.4, 67.6, 47.3, 12.1),
    "VRD triplet": (71.7, 71.2, 87.2, 76.5, 46.9, 6.8),  # Visual Genome, 20,000 rows
    "caption, AVG": (77.8, 77.7, 80.0, 60.4, 53.8, 13.8),
    "caption, BiLSTM": (79.4, 79.5, 80.0, 64.9, 56.6, 15.0),
    "caption, BERT": (77.6, 77.7, 82.6, 65.2, 59.3, 16.4),
    "caption and relation, BERT": (79.5, 79.6, 82.6, 66.1, 58.6, 14.9),
    "caption without subject and object, BERT": (65.0, 65.1, 77.4, 20.1, 18.8, 2.3),
}


def format_tables(results: dict[str, Any]) -> str:
    rows: list[Sequence[object]] = []
    for name, row in results["rows"].items():
        for decoding, metrics in row["mean"].items():
            title = ", ".join(filter(None, (name, decoding)))
            rows.append(
                (title, row["settings"]["folds"], *(f"{metrics[column]:.1f}" for column in COLUMNS))
            )
        if name in PUBLISHED:
            rows.append(("*as published*", 10, *PUBLISHED[name][:5], "", "", PUBLISHED[name][5]))
    parts = [
        _format_table(
            (title, "Ours", "Paper"),
            (
                (metric, round(value, 2), published[metric])
                for metric, value in results[key].items()
            ),
        )
        for title, key, published in (
            ("Data set", "statistics", STATISTICS),
            ("Alignment", "alignment", ALIGNMENT),
        )
    ]
    parts.append(_format_table(("Model", "Folds", *COLUMNS), rows))
    if shipped := results.get("shipped"):
        parts.append(
            _format_table(
                ("Shipped weights, subject pinned", ""),
                ((metric, round(value, 1)) for metric, value in shipped.items()),
            )
        )
    return "\n\n".join(parts)


def draw_extremes(pairs: Sequence[Pair], predicted: Array, count: int = 8) -> Image.Image:
    overlaps = compute_iou([pair.concepts.object_box for pair in pairs], predicted)
    ranked = np.argsort(-overlaps)
    tiles = []
    for row in (*ranked[:count], *ranked[-count:]):
        pair, triplet = pairs[row], pairs[row].concepts
        boxes = {
            pair.words[0]: triplet.subject_box,
            f"true {pair.words[2]}": triplet.object_box,
            "predicted": predicted[row],
        }
        objects = [LayoutObject(name, name, clip_box(box)) for name, box in boxes.items()]
        layout = Layout(pair.caption, objects, round(300 * triplet.aspect), 300)
        tiles.append((draw_layout(layout, side=300), f"IoU {overlaps[row]:.2f}: {pair.caption}"))
    return draw_contact_sheet(tiles)


def _format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
