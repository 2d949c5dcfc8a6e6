"""Read and write COCO JSON, including the variants of Label Studio, CVAT and Roboflow."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple, TextIO

from layoutgen.errors import LayoutError
from layoutgen.formats.dataset import (
    NamedLayout,
    collect_labels,
    ensure_unique_names,
    format_image_name,
    get_class_index,
    spool_layouts,
)
from layoutgen.formats.units import Fields, build_extras, omit_keys, to_xywh
from layoutgen.geometry import Box, from_pixels
from layoutgen.layout import DEFAULT_SIDE, Layout, LayoutObject

FORMAT = "coco"
SECTIONS = ("images", "categories", "annotations")
OBJECT_KEYS = ("phrase", "count", "text", "score")  # fields of `LayoutObject` in an annotation
GEOMETRY_KEYS = ("bbox", "rotated_bbox", "area", "segmentation", "keypoints", "num_keypoints")
# Keys of `extras` that hold the other fields of a layout's document and an object's category.
DOCUMENT, CATEGORY = "_document", "_category"


class CocoRecord(NamedTuple):
    """Hold one image's rows of a COCO document."""

    image: Fields
    annotations: list[Fields]  # those that have a shape
    captions: list[str]
    categories: dict[Any, Fields]  # by id
    metadata: Fields  # the document's `info`, `licenses` and so on

    def get_label(self, annotation: Fields) -> str:
        return self.categories[annotation["category_id"]]["name"].strip()

    def parse_box(self, annotation: Fields) -> Box:
        return _parse_box(annotation, float(self.image["width"]), float(self.image["height"]))

    def to_layout(self) -> Layout:
        extras = omit_keys(self.image, ("id", "file_name", "caption", "width", "height"))
        size = self.image.get("width"), self.image.get("height")
        if not (size[0] and size[1]):  # Label Studio's size for an image without annotations
            if self.annotations:
                raise LayoutError("the image has annotations, but no `width` and `height`")
            extras["width"], extras["height"] = size
        width, height = (round(float(side or DEFAULT_SIDE)) for side in size)
        if len(self.captions) > 1:
            extras["captions"] = self.captions
        if self.metadata:
            extras[DOCUMENT] = self.metadata
        objects = [self._parse_object(row, width, height) for row in self.annotations]
        caption = next(iter(self.captions), "")
        return Layout(caption, objects, width, height, extras=build_extras(FORMAT, extras))

    def _parse_object(self, annotation: Fields, width: int, height: int) -> LayoutObject:
        label, box = self.get_label(annotation), self.parse_box(annotation)
        fields = {"phrase": label, "count": 2 if is_crowd(annotation) else 1}
        fields |= {key: annotation[key] for key in OBJECT_KEYS if annotation.get(key) is not None}
        extras = omit_keys(annotation, ("id", "image_id", "category_id", *OBJECT_KEYS))
        defaults = _build_geometry(box, width, height)
        if angle := _get_rotation(annotation):  # other COCO readers ignore the attribute
            bbox = _compute_enclosing_bbox(annotation)
            extras |= {"bbox": bbox, "rotated_bbox": [*annotation["bbox"], angle]}
            extras["attributes"] = extras["attributes"] | {"rotation": 0.0}
        if all(extras.get(key, defaults.get(key)) == defaults.get(key) for key in GEOMETRY_KEYS):
            extras = omit_keys(extras, GEOMETRY_KEYS)
        if bool(extras.get("iscrowd")) == is_crowd(annotation):
            extras.pop("iscrowd", None)
        category = omit_keys(self.categories[annotation["category_id"]], ("id",))
        if {"supercategory": ""} | category != {"supercategory": "", "name": label}:
            extras[CATEGORY] = category
        return LayoutObject(label, box=box, extras=build_extras(FORMAT, extras), **fields)  # type: ignore[arg-type]


def is_coco(fields: Any) -> bool:
    return isinstance(fields, dict) and "annotations" in fields and "images" in fields


def is_crowd(annotation: Fields) -> bool:
    """Read `iscrowd`, which CVAT also sets on a single object that is stored as a mask."""
    attributes = _get_attributes(annotation)
    if "occluded" in attributes and isinstance(annotation.get("segmentation"), dict):
        return bool(attributes.get("is_crowd"))
    return annotation.get("iscrowd") not in (None, 0, "0")


def iter_records(document: Fields) -> Iterator[CocoRecord]:
    """Group the rows of a document that holds boxes, captions or both by image."""
    categories = {row["id"]: row for row in document.get("categories", [])}
    metadata = {key: value for key, value in omit_keys(document, SECTIONS).items() if value}
    rows_by_image = defaultdict(list)
    for row in document["annotations"]:
        rows_by_image[row["image_id"]].append(row)
    if unknown_ids := rows_by_image.keys() - {image["id"] for image in document["images"]}:
        raise LayoutError(f"an annotation's `image_id` is not in `images`: {unknown_ids.pop()!r}")
    for image in document["images"]:
        rows = rows_by_image[image["id"]]
        annotations = [row for row in rows if "bbox" in row or "caption" not in row]
        captions = [row["caption"] for row in (image, *rows) if row.get("caption")]
        yield CocoRecord(image, annotations, captions, categories, metadata)


def to_coco(
    *layouts: Layout, names: Sequence[str] | None = None, classes: Sequence[str] | None = None
) -> Fields:
    """Build one document. `names` are the image files, and `classes` get the ids from 1."""
    classes = collect_labels(layouts) if classes is None else classes
    names = names or [format_image_name(position) for position in range(1, len(layouts) + 1)]
    named_layouts = list(ensure_unique_names(zip(names, layouts, strict=True)))
    metadata, sections = _build_document(named_layouts, classes)
    return metadata | {key: list(rows) for key, rows in sections.items()}


def write_coco(layouts: Iterable[NamedLayout], file: TextIO, classes: Sequence[str] | None) -> None:
    """Write one document to `file`, with one layout in memory at a time."""
    with spool_layouts(ensure_unique_names(layouts)) as spool:
        metadata, sections = _build_document(spool, classes or sorted(spool.labels))
        file.write(json.dumps(metadata).removesuffix("}"))
        for key, rows in sections.items():
            file.write(f', "{key}": [')
            file.writelines(", " * bool(index) + json.dumps(row) for index, row in enumerate(rows))
            file.write("]")
        file.write("}\n")


def _build_document(
    layouts: Iterable[NamedLayout], classes: Sequence[str]
) -> tuple[Fields, dict[str, Iterator[Fields]]]:
    """Return the metadata, and lazy sections that each iterate over `layouts` again."""
    metadata: Fields = {}
    category_fields: dict[str, Fields] = {}
    for _, layout in layouts:
        metadata = layout.extras.get(FORMAT, {}).get(DOCUMENT, {}) | metadata
        for item in layout:
            if category := item.extras.get(FORMAT, {}).get(CATEGORY):
                category_fields.setdefault(category.get("name"), category)

    def iter_images() -> Iterator[Fields]:
        for image_id, (name, layout) in enumerate(layouts, 1):
            image = {"id": image_id, "file_name": name, "caption": layout.caption}
            size = {"width": layout.width, "height": layout.height}
            is_default = not layout.objects and layout.size == (DEFAULT_SIDE, DEFAULT_SIDE)
            ignored_keys = (DOCUMENT, *image, *(() if is_default else size))
            yield image | size | omit_keys(layout.extras.get(FORMAT, {}), ignored_keys)

    def iter_annotations() -> Iterator[Fields]:
        annotation_ids = count(1)
        for image_id, (_, layout) in enumerate(layouts, 1):
            for item in layout:
                ids = {"id": next(annotation_ids), "image_id": image_id}
                ids["category_id"] = get_class_index(item, classes) + 1
                yield ids | _build_annotation(item, *layout.size)

    categories = (
        {"id": category_id, "name": name, "supercategory": ""} | category_fields.get(name, {})
        for category_id, name in enumerate(classes, 1)
    )
    sections = zip(SECTIONS, (iter_images(), categories, iter_annotations()), strict=True)
    return {"info": {}} | metadata, dict(sections)


def _build_annotation(item: LayoutObject, width: int, height: int) -> Fields:
    extras = omit_keys(item.extras.get(FORMAT, {}), (CATEGORY,))
    has_geometry = extras.get("bbox") or extras.get("segmentation")
    if has_geometry and math.dist(_parse_box(extras, width, height), item.box) > 1e-9:
        # The box or the canvas has changed, so the shape that was read no longer fits.
        if isinstance(extras.get("segmentation"), dict):
            extras.pop("iscrowd", None)
        extras = omit_keys(extras, GEOMETRY_KEYS)
    if bbox := extras.pop("bbox", None):
        extras["bbox"] = [int(value) if value.is_integer() else value for value in map(float, bbox)]
    fields = {key: value for key, value in item.to_dict().items() if key in OBJECT_KEYS}
    geometry = _build_geometry(item.box, width, height)
    return geometry | {"iscrowd": int(item.count > 1)} | extras | fields


def _build_geometry(box: Box, width: int, height: int) -> Fields:
    bbox = to_xywh(box, width, height)
    return {"bbox": bbox, "area": bbox[2] * bbox[3], "segmentation": []}


def _parse_box(annotation: Fields, width: float, height: float) -> Box:
    """Return the box that encloses `bbox`, after any rotation, or else the polygons."""
    if not annotation.get("bbox"):
        polygons = annotation.get("segmentation")
        if not polygons or not isinstance(polygons, list):
            raise LayoutError(f"annotation {annotation.get('id')!r} has no `bbox` or polygon")
        values = [float(value) for polygon in polygons for value in polygon]
        xs, ys = values[::2], values[1::2]
        return from_pixels((min(xs), min(ys), max(xs), max(ys)), width, height)
    x, y, box_width, box_height = _compute_enclosing_bbox(annotation)
    return from_pixels((x, y, x + box_width, y + box_height), width, height)


def _compute_enclosing_bbox(annotation: Fields) -> list[float]:
    x, y, width, height = map(float, annotation["bbox"])  # Roboflow may write strings
    angle = math.radians(_get_rotation(annotation))
    cosine, sine = (round(abs(function(angle)), 12) for function in (math.cos, math.sin))
    size = width * cosine + height * sine, width * sine + height * cosine
    return [x + (width - size[0]) / 2, y + (height - size[1]) / 2, *size]


def _get_rotation(annotation: Fields) -> float:
    """Return the angle in degrees by which CVAT rotates `bbox` about its centre."""
    return float(_get_attributes(annotation).get("rotation") or 0) if annotation.get("bbox") else 0


def _get_attributes(annotation: Fields) -> Fields:
    attributes = annotation.get("attributes")
    return attributes if isinstance(attributes, dict) else {}
