"""Read a user's captioned boxes, from COCO JSON or layouts, as training examples."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from layoutgen.datasets.coco import CocoImage, parse_coco_images
from layoutgen.datasets.files import read_json
from layoutgen.editing.matching import match_instances
from layoutgen.errors import LayoutError
from layoutgen.layout import Layout
from layoutgen.layout_files import read_layouts
from layoutgen.training.regressor.examples import ExampleBuilder, LayoutExample, sort_left_to_right


def read_examples(files: Sequence[Path], builder: ExampleBuilder) -> list[LayoutExample]:
    documents = {path: _read_coco_document(path) for path in files}
    try:
        images = parse_coco_images(filter(None, documents.values()))
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise LayoutError(f"the COCO JSON has a missing or invalid field: {error!r}") from error
    layouts = [
        layout for path, coco in documents.items() if not coco for layout in read_layouts(path)
    ]
    examples = [*builder.from_captions(images), *_convert_layouts(layouts, builder)]
    # Bare boxes are examples too, and they are all that is left where no caption names a category.
    examples += (example for image in images for example in builder.from_boxes(image))
    if examples := [example for example in examples if any(example.boxes)]:
        return examples
    raise LayoutError(f"{', '.join(map(str, files))}: found no boxes to learn from")


def _read_coco_document(path: Path) -> dict[str, Any] | None:
    try:
        document = read_json(path)
    except (
        json.JSONDecodeError,
        UnicodeError,
    ):  # several lines, or a fault that the other reader names
        return None
    return document if isinstance(document, dict) and "annotations" in document else None


def _convert_layouts(layouts: Sequence[Layout], builder: ExampleBuilder) -> Iterator[LayoutExample]:
    for layout, scene in zip(
        layouts, (builder.parse_caption(x.caption) for x in layouts), strict=True
    ):
        matches = match_instances(builder.vocabulary, scene, layout)
        boxes = [sort_left_to_right(layout[n].box for n in indices) for indices in matches]
        crowds = {
            index
            for index, indices in enumerate(matches)
            if any(layout[n].count > 1 for n in indices)
        }
        yield LayoutExample(scene, boxes, layout.width / layout.height, frozenset(crowds))
        if sum(map(len, matches)) < len(layout):
            objects = dict(enumerate((item.label, item.box) for item in layout))
            yield from builder.from_boxes(CocoImage(0, layout.width, layout.height, objects))
