"""Measure each annotation method's AP50 and speed on COCO photos, against plain OWL-ViT.

    python benchmarks/photo_layouts.py DATA PHOTOS [--first 100] [--methods plain owl fcn edgeboxes]

PHOTOS holds photos named by their COCO id. The speeds are comparable, since methods alternate.
"""

import argparse
import contextlib
import io
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from layoutgen.datasets.files import find_file, read_json
from layoutgen.files.images import open_photo
from layoutgen.geometry import from_pixels
from layoutgen.photos import Annotator
from layoutgen.photos.detection.detections import Detection, merge_detections
from layoutgen.photos.detection.owl import OwlDetector
from layoutgen.photos.retrieval.discovery import find_photos


class PlainOwl(OwlDetector):
    """Run OWL-ViT as transformers' documentation does."""

    @torch.inference_mode()
    def __call__(self, photo: Image.Image, concepts: Sequence[str]) -> list[Detection]:
        inputs = self.processor(
            text=[[f"a photo of a {c}" for c in concepts]], images=photo, return_tensors="pt"
        )
        [result] = self.processor.post_process_grounded_object_detection(self.model(**inputs), 0.01)
        rows = zip(*(result[key].tolist() for key in ("labels", "boxes", "scores")), strict=True)
        return [
            Detection(concepts[label], from_pixels(box, 1, 1), score) for label, box, score in rows
        ]


def compute_ap50(ground_truth: dict[str, Any], predictions: dict[int, list[Detection]]) -> float:
    category_ids = {row["name"]: row["id"] for row in ground_truth["categories"]}
    sizes = {row["id"]: (row["width"], row["height"]) for row in ground_truth["images"]}
    results = [
        {
            "image_id": image,
            "category_id": category_ids[label],
            "score": score,
            "bbox": [x0 * w, y0 * h, (x1 - x0) * w, (y1 - y0) * h],
        }
        for image, detections in predictions.items()
        for w, h in [sizes[image]]
        for label, (x0, y0, x1, y1), score in detections
    ]
    boxes = [
        {"iscrowd": 0, "area": 1, **row}
        for row in ground_truth["annotations"]
        if row["image_id"] in predictions
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {"info": {}, **ground_truth, "annotations": boxes}
        coco.createIndex()
        evaluator = COCOeval(coco, coco.loadRes(results), "bbox")
        evaluator.params.imgIds = list(predictions)
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return 100 * float(evaluator.stats[1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--methods", nargs="+", default=["plain", "owl", "fcn", "edgeboxes"])
    args = parser.parse_args()
    ground_truth = read_json(find_file(args.data, "instances_test*.json"))
    concepts = [row["name"] for row in ground_truth["categories"]]
    detectors = {
        method: PlainOwl() if method == "plain" else Annotator([method]).detectors[0]
        for method in args.methods
    }
    predictions: dict[str, dict[int, list[Detection]]] = defaultdict(dict)
    seconds = defaultdict(list)
    for path in find_photos([args.photos])[: args.first]:
        photo = open_photo(path)
        for method, detector in detectors.items():
            start = time.perf_counter()
            detections = detector(photo, concepts)
            predictions[method][int(path.stem)] = (
                detections if method == "plain" else merge_detections([detections])
            )
            seconds[method].append(time.perf_counter() - start)
    if {"fcn", "edgeboxes"} <= predictions.keys():
        for image, detections in predictions["fcn"].items():
            predictions["fcn and edgeboxes, merged"][image] = merge_detections(
                [detections, predictions["edgeboxes"][image]]
            )
            predictions["fcn and edgeboxes, concatenated"][image] = (
                detections + predictions["edgeboxes"][image]
            )
    for method, by_image in predictions.items():
        speed = f", {median(seconds[method]):.2f} s a photo" if method in seconds else ""
        print(f"{method}: AP50 {compute_ap50(ground_truth, by_image):.1f}{speed}")


if __name__ == "__main__":
    main()
