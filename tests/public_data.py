"""Write a few synthetic records in the formats of the public datasets."""

import gzip
import json
import random

from PIL import Image

CAPTION = "a man riding a brown horse"
CATEGORY_NAMES = {1: "person", 2: "horse"}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(content)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


def build_coco(ids, caption=CAPTION):
    """Return COCO's instances and captions documents. The rider is always above the horse."""
    rng = random.Random(0)
    images, boxes = [{"id": image_id, "width": 200, "height": 100} for image_id in ids], []
    for image_id in ids:
        x, y, size = rng.uniform(0, 100), rng.uniform(0, 20), rng.uniform(30, 50)
        for category, bbox in ((1, [x + 10, y, 20, 40]), (2, [x, y + 25, size + 30, size])):
            boxes.append(
                {
                    "id": 2 * image_id + category,
                    "image_id": image_id,
                    "category_id": category,
                    "bbox": bbox,
                }
            )
    categories = [{"id": category_id, "name": name} for category_id, name in CATEGORY_NAMES.items()]
    captions = [{"image_id": image_id, "caption": caption} for image_id in ids]
    return {"images": images, "annotations": boxes, "categories": categories}, {
        "images": images,
        "annotations": captions,
    }


def write_datasets(directory):
    for split, ids in (("train2017", range(60)), ("val", range(60, 70)), ("test", range(70, 75))):
        for part, document in zip(("instances", "captions"), build_coco(ids), strict=True):
            write_json(directory / "coco" / f"{part}_{split}.json.gz", document)
    ids = list(range(75))
    roles = [2 * i + category for category in CATEGORY_NAMES for i in ids]
    write_json(
        directory / "vcoco_all.json",
        [{"action_name": "ride", "image_id": ids, "label": [1] * 75, "role_object_id": roles}],
    )
    _write_vrd(directory / "vrd")
    words = [*CAPTION.split(), "person", "ride", "cat", "sit", "sofa"]
    synonyms = {"man": "person", "riding": "ride"}
    rows = (
        f"{w} " + " ".join(str(float(synonyms.get(w, w) == axis)) for axis in words) for w in words
    )
    (directory / "glove.txt").write_text("\n".join(rows))


def _write_vrd(directory):
    (directory / "sg_train_images").mkdir(parents=True)
    rows = {}
    for i in range(40):
        Image.new("L", (400, 300)).save(directory / "sg_train_images" / f"{i}.jpg")
        cat, sofa = [60, 180, 120, 200], [120 - i, 270, 2 * i, 360]  # ymin, ymax, xmin, xmax
        roles = {"subject": {"category": 1, "bbox": cat}, "object": {"category": 0, "bbox": sofa}}
        rows[f"{i}.jpg"] = [{"predicate": 0, **roles}]
    write_json(directory / "annotations_train.json", rows)
    write_json(directory / "objects.json", ["sofa", "cat"])
    write_json(directory / "predicates.json", ["sit on"])
