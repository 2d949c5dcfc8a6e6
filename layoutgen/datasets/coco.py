"""Load a COCO data set as images with their boxes and captions, for training."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from layoutgen.datasets.files import find_file, read_json
from layoutgen.formats.coco import is_crowd, iter_records
from layoutgen.geometry import Box, compute_area


@dataclass
class CocoImage:
    id: int
    width: int
    height: int
    objects: dict[int, tuple[str, Box]] = field(default_factory=dict)  # by annotation id
    captions: list[str] = field(default_factory=list)


def find_coco_files(directory: Path, split: str) -> list[Path]:
    """Find a split's instance and caption files, such as `instances_train2017.json`."""
    return [find_file(directory, f"{part}_{split}*.json") for part in ("instances", "captions")]


def read_coco(directory: Path, split: str) -> list[CocoImage]:
    return parse_coco_images(map(read_json, find_coco_files(directory, split)))


def parse_coco_images(documents: Iterable[dict[str, Any]]) -> list[CocoImage]:
    """Merge COCO documents that hold boxes, captions or both for the same images."""
    images: dict[int, CocoImage] = {}
    for record in (record for document in documents for record in iter_records(document)):
        fields = record.image
        image = CocoImage(fields["id"], fields["width"], fields["height"])
        image = images.setdefault(image.id, image)
        image.captions += (" ".join(caption.split()) for caption in record.captions)
        for annotation in record.annotations:
            if not is_crowd(annotation) and compute_area(box := record.parse_box(annotation)) > 0:
                image.objects[annotation["id"]] = record.get_label(annotation), box
    return list(images.values())
