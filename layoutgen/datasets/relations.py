"""Read subject-predicate-object triplets and their boxes from V-COCO and VRD."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from layoutgen.datasets.coco import CocoImage
from layoutgen.datasets.files import find_file, read_json
from layoutgen.geometry import Box, compute_area, from_pixels


@dataclass(frozen=True)
class Triplet:
    image: str
    aspect: float
    subject: str
    predicate: str
    object: str
    subject_box: Box
    object_box: Box


def read_vrd(directory: Path) -> Iterator[Triplet]:
    """Yield VRD's training set, if `directory` has it. Canvas sizes come from the photos."""
    for photos in list(directory.rglob("sg_train_images"))[:1]:
        path = find_file(directory, "annotations_train.json")
        names, predicates = (
            read_json(path.with_name(f"{stem}.json")) for stem in ("objects", "predicates")
        )
        for name, rows in read_json(path).items():
            if not (photos / name).exists():
                continue
            with Image.open(photos / name) as photo:
                width, height = photo.size
            for row in rows:
                endpoints = row["subject"], row["object"]
                edges = (endpoint["bbox"] for endpoint in endpoints)
                boxes = [from_pixels((x0, y0, x1, y1), width, height) for y0, y1, x0, x1 in edges]
                if all(compute_area(box) > 0 for box in boxes):
                    first_label, second_label = (
                        names[endpoint["category"]] for endpoint in endpoints
                    )
                    predicate = predicates[row["predicate"]]
                    yield Triplet(
                        name, width / height, first_label, predicate, second_label, *boxes
                    )


def find_vcoco_file(directory: Path) -> Path:
    return find_file(directory, "vcoco_all.json", "vcoco_trainval.json")


def read_vcoco(directory: Path, photos: Iterable[CocoImage]) -> Iterator[Triplet]:
    """Yield the V-COCO pairs that occur in `photos`."""
    photo_by_id = {photo.id: photo for photo in photos}
    for action in read_json(find_vcoco_file(directory)):
        row_count = len(action["image_id"])
        roles = action["role_object_id"]  # a whole column for each role, the agent's first
        for role_index in range(row_count, len(roles)):
            row = role_index % row_count
            photo = photo_by_id.get(action["image_id"][row])
            if (
                photo
                and action["label"][row]
                and {roles[row], roles[role_index]} <= photo.objects.keys()
            ):
                (subject, subject_box), (name, object_box) = (
                    photo.objects[roles[row]],
                    photo.objects[roles[role_index]],
                )
                verb = action["action_name"].split("_on_")[0] + " on" * (
                    "_on_" in action["action_name"]
                )
                aspect = photo.width / photo.height
                yield Triplet(str(photo.id), aspect, subject, verb, name, subject_box, object_box)
