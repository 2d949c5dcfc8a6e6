"""Define `Annotator`, which converts a photo to a layout with detection scores."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

from layoutgen.errors import LayoutError
from layoutgen.files.images import ImageSource, open_photo
from layoutgen.geometry import compute_area, compute_iou
from layoutgen.language.common_objects import COMMON_OBJECTS
from layoutgen.layout import Layout, LayoutObject
from layoutgen.limits import MAX_BOXES, MAX_SIDE, MIN_SIDE
from layoutgen.photos.detection import classifiers, owl
from layoutgen.photos.detection.detections import Detection, merge_detections
from layoutgen.pipeline import get_default_pipeline
from layoutgen.runtime.devices import select_device

METHODS = ("owl", "fcn", "edgeboxes", "faces")
DUPLICATE_IOU = 0.8  # boxes that overlap this much are one object, whatever their labels


class Detector(Protocol):
    threshold: float  # the default minimum score

    def __call__(self, photo: Image.Image, concepts: Sequence[str]) -> list[Detection]: ...


class Annotator:
    def __init__(
        self,
        methods: Sequence[str] = ("owl",),
        detector: str = owl.MODEL,
        classifier: str = classifiers.MODEL,
        device: str | None = None,
    ) -> None:
        """Load a detector for each of `methods`. Their detections are merged."""
        if not methods or not set(methods) <= set(METHODS):
            raise LayoutError(f"`methods` must be among {', '.join(METHODS)}, got {methods!r}")
        device = device or select_device()
        load_classifier = cache(
            lambda: classifiers.Classifier(
                get_default_pipeline().vocabulary.vectors, classifier, device
            )
        )
        factories: dict[str, Callable[[], Detector]] = {
            "owl": lambda: owl.OwlDetector(detector, device),
            "fcn": lambda: classifiers.SlidingDetector(load_classifier()),
            "edgeboxes": lambda: classifiers.ProposalDetector(load_classifier()),
            "faces": classifiers.FaceDetector,
        }
        self.detectors = [factories[name]() for name in dict.fromkeys(methods)]

    def __call__(
        self,
        photo: ImageSource,
        concepts: Sequence[str] = (),
        caption: str = "",
        threshold: float | None = None,
    ) -> Layout:
        """Detect `concepts`, or else the objects in `caption`, or else `COMMON_OBJECTS`."""
        image = open_photo(photo)
        scene = get_default_pipeline().parse(caption) if caption.strip() else None
        scene_objects = scene.things if scene else ()
        concepts = [concepts] if isinstance(concepts, str) else concepts
        labels = list(
            dict.fromkeys(concepts or [item.label for item in scene_objects] or COMMON_OBJECTS)
        )
        detector_outputs = [
            [
                detection
                for detection in detector(image, labels)
                if detection.score >= (detector.threshold if threshold is None else threshold)
            ]
            for detector in self.detectors
        ]
        detections: list[Detection] = []
        for candidate in merge_detections(detector_outputs):
            if len(detections) < MAX_BOXES and all(
                compute_iou(candidate.box, detection.box) < DUPLICATE_IOU
                for detection in detections
            ):
                detections.append(candidate)
        label_counts = Counter(item.label for item in scene_objects)
        phrases = {
            item.label: item.phrase for item in scene_objects if label_counts[item.label] == 1
        }
        objects = [  # depth is unknown, so smaller boxes go in front
            LayoutObject(
                detection.label,
                phrases.get(detection.label, detection.label),
                detection.box,
                score=round(detection.score, 4),
            )
            for detection in sorted(detections, key=lambda detection: -compute_area(detection.box))
        ]
        width, height = (min(max(side, MIN_SIDE), MAX_SIDE) for side in image.size)
        summary = caption or ", ".join(dict.fromkeys(detection.label for detection in detections))
        return Layout(summary, objects, width, height, scene.background if scene else "")

    def faithfulness(self, image: ImageSource, layout: Layout) -> float:
        """Return the mean IoU of `layout` with the detections. An unmatched box counts as 0."""
        labels = {item.label for item in layout}
        if not labels:
            return 1.0
        detected, iou_sum, box_count = self(image, sorted(labels)), 0.0, 0
        for label in labels:
            expected_boxes, detected_boxes = (
                [o.box for o in objects if o.label == label] for objects in (layout, detected)
            )
            box_count += max(len(expected_boxes), len(detected_boxes))
            if detected_boxes:
                overlaps = compute_iou(
                    np.array(expected_boxes)[:, None], np.array(detected_boxes)[None]
                )
                iou_sum += overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
        return float(iou_sum / box_count)
