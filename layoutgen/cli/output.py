"""Write the layouts of `plan`, `convert` and `edit`: formats, classes and a preview."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from layoutgen.cli import options
from layoutgen.errors import LayoutError

if TYPE_CHECKING:
    from layoutgen.formats.dataset import NamedLayout

MAX_PREVIEW_LAYOUTS = 48
MAX_REPORTED_LABELS = 50


def add_output_options(parser: argparse.ArgumentParser) -> None:
    from layoutgen.exports import DIRECTORY_FORMATS, FORMATS

    parser.add_argument("--format", choices=[*FORMATS, *DIRECTORY_FORMATS], default="json")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"the directory for {' and '.join(DIRECTORY_FORMATS)}; by default the format's name",
    )
    parser.add_argument(
        "--classes", metavar="FILE", help="map labels onto this list, which has one name a line"
    )
    parser.add_argument(
        "--preview", type=Path, metavar="PNG", help=f"draw the first {MAX_PREVIEW_LAYOUTS} layouts"
    )
    options.add_overwrite_option(parser)


def write_layouts(layouts: Iterator["NamedLayout"], args: argparse.Namespace) -> None:
    """Validate the output options, then consume and write `layouts`."""
    from layoutgen.exports import DIRECTORY_FORMATS
    from layoutgen.files.classes import ClassMapper, read_classes

    if args.out and args.format not in DIRECTORY_FORMATS:
        raise LayoutError(f"--format {args.format} goes to standard output: use > FILE, not --out")
    classes = None
    if args.classes:
        classes = ClassMapper(
            read_classes(args.classes), lambda: options.load_pipeline(args).vocabulary.lexicon
        )
        layouts = ((name, classes.relabel(layout)) for name, layout in layouts)
    if args.preview:
        layouts = _write_preview(layouts, args.preview, args.overwrite)
    _export_layouts(layouts, classes.names if classes else None, args)
    if classes:
        _report_omitted("left out, as matching no class", classes.unmatched)


def _export_layouts(
    layouts: Iterator["NamedLayout"], classes: Sequence[str] | None, args: argparse.Namespace
) -> None:
    from layoutgen.formats.coco import write_coco
    from layoutgen.formats.dataset import format_image_name
    from layoutgen.formats.masks import write_masks
    from layoutgen.formats.yolo import write_yolo

    directory = args.out or Path(args.format)
    if args.format == "coco":
        write_coco(layouts, sys.stdout, classes)
    elif args.format == "masks":
        for layout, paths in write_masks(layouts, directory, args.overwrite):
            print(json.dumps(layout.to_dict() | {"masks": list(map(str, paths))}))
    elif args.format == "yolo":
        crowds: Counter[str] = Counter()
        for layout, [path] in write_yolo(layouts, directory, classes, args.overwrite):
            crowds.update(item.label for item in layout if item.count > 1)
            print(json.dumps(layout.to_dict() | {"labels": str(path)}))
        _report_omitted("left out, as YOLO cannot mark a crowd", crowds)
    elif args.format == "json":  # store each image name that differs from the default
        for position, (name, layout) in enumerate(layouts, 1):
            name_field = {} if name == format_image_name(position) else {"image": name}
            print(json.dumps(layout.to_dict() | name_field))
    else:
        for _, layout in layouts:
            print(layout.export(args.format))


def _write_preview(
    layouts: Iterator["NamedLayout"], path: Path, overwrite: bool
) -> Iterator["NamedLayout"]:
    from layoutgen.drawing import draw_layout_sheet
    from layoutgen.files.images import save_image
    from layoutgen.runtime.storage import check_overwrite

    check_overwrite(path, overwrite)
    head = list(islice(layouts, MAX_PREVIEW_LAYOUTS))
    if previewed_layouts := [layout for _, layout in head]:
        save_image(
            draw_layout_sheet(previewed_layouts)
            if len(previewed_layouts) > 1
            else previewed_layouts[0].draw(),
            path,
            overwrite,
        )
    return chain(head, layouts)


def _report_omitted(reason: str, labels: Counter[str]) -> None:
    if labels:
        summary = ", ".join(
            f"{label} ({count:,})" for label, count in labels.most_common(MAX_REPORTED_LABELS)
        )
        remainder = (
            f", and {len(labels) - MAX_REPORTED_LABELS:,} more labels"
            if len(labels) > MAX_REPORTED_LABELS
            else ""
        )
        print(f"layoutgen: {reason}: {summary}{remainder}", file=sys.stderr)
