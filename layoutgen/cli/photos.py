"""Implement `layoutgen annotate`, `layoutgen index` and `layoutgen illustrate`."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from layoutgen.cli import options
from layoutgen.errors import LayoutError
from layoutgen.files.text import read_text

if TYPE_CHECKING:
    from layoutgen.photos import Annotator


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "annotate", run_annotate, "write one layout a line for each photo"
    )
    parser.add_argument(
        "photos", nargs="+", type=Path, metavar="PHOTO", help="files or directories"
    )
    parser.add_argument("--concepts", default="", metavar="A,B", help="what to look for")
    parser.add_argument("--caption", default="", help="look for this caption's objects")
    parser.add_argument(
        "--captioned",
        action="store_true",
        help="use each photo's own caption: makes fine-tuning data",
    )
    parser.add_argument(
        "--method",
        action="append",
        choices=("owl", "fcn", "edgeboxes", "faces"),
        help="repeat to merge",
    )
    parser.add_argument(
        "--classifier", metavar="NAME_OR_DIR", help="the ResNet of fcn and edgeboxes"
    )
    parser.add_argument("--threshold", type=float, metavar="SCORE")
    _add_detector_options(parser)

    parser = options.add_command(
        commands, "index", run_index, "index a directory of photos, or update its index"
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--model", metavar="NAME_OR_DIR", help="a SigLIP model")
    parser.add_argument(
        "--layouts",
        action="store_true",
        help="store each photo's layout, to re-rank by counts and relations",
    )
    parser.add_argument(
        "--fit", type=Path, metavar="FOLDER", help="learn the kcca method from captioned photos"
    )
    parser.add_argument(
        "--prune", action="store_true", help="also forget missing photos of other directories"
    )
    _add_detector_options(parser)

    parser = options.add_command(commands, "illustrate", run_illustrate, "find photos for a text")
    parser.add_argument("text", nargs="?")
    parser.add_argument(
        "--input", metavar="FILE", help="an article or an HTML page; - is standard input"
    )
    parser.add_argument("--index", type=Path, required=True, metavar="DIR")
    parser.add_argument("--top", type=options.parse_positive_int, default=5, metavar="K")
    parser.add_argument(
        "--method", choices=("fused", "common", "signature", "kcca"), default="fused"
    )
    parser.add_argument("--layouts", action="store_true", help="give each hit's layout")
    parser.add_argument(
        "--sheet", type=Path, metavar="PNG", help="draw the hits on a contact sheet"
    )
    _add_detector_options(parser)
    options.add_overwrite_option(parser)


def _add_detector_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--detector", metavar="NAME_OR_DIR", help="an OWL-ViT or OWLv2 model")
    parser.add_argument("--device", help="by default a GPU, if there is one")


def _load_annotator(args: argparse.Namespace, methods: list[str] | None = None) -> "Annotator":
    from layoutgen.photos import Annotator

    models = {
        name: model for name in ("detector", "classifier") if (model := getattr(args, name, None))
    }
    return Annotator(methods or ["owl"], device=args.device, **models)


def run_annotate(args: argparse.Namespace) -> int:
    from layoutgen.photos.retrieval.discovery import (
        describe_read_error,
        find_photos,
        read_photo_captions,
    )

    skipped = options.SkipReporter()
    if not (photos := find_photos(args.photos, lambda error: skipped(describe_read_error(error)))):
        raise LayoutError(f"found no photos in {', '.join(map(str, args.photos))}")
    captions = read_photo_captions(photos, args.photos) if args.captioned else {}
    concepts = [name.strip() for name in args.concepts.split(",") if name.strip()]
    annotator = _load_annotator(args, args.method)
    for photo in photos:
        try:
            if args.captioned and not captions.get(photo):
                raise LayoutError(
                    f"{photo} has no caption: put one in {photo.stem}.txt or metadata.csv"
                )
            layout = annotator(photo, concepts, captions.get(photo, args.caption), args.threshold)
            print(json.dumps(layout.to_dict() | {"path": str(photo)}), flush=True)
        except LayoutError as error:
            skipped(error)
    return skipped.status


def run_index(args: argparse.Namespace) -> int:
    from layoutgen.photos import build_index

    annotator, skipped = _load_annotator(args) if args.layouts else None, options.SkipReporter()
    report = build_index(
        args.directory,
        args.out,
        model=args.model,
        device=args.device,
        annotator=annotator,
        fit=args.fit,
        prune=args.prune,
    )
    for reason in report.skipped:
        skipped(reason)
    summary = f"{report.added} added, {report.removed} removed, {report.unchanged} unchanged"
    if report.moved:
        summary += f", {report.moved} moved or copied"
    if report.missing:
        summary += f", {report.missing} missing elsewhere (--prune forgets them)"
    print(summary, file=sys.stderr)
    return skipped.status


def run_illustrate(args: argparse.Namespace) -> None:
    from layoutgen.files.images import save_image
    from layoutgen.runtime.storage import check_overwrite

    if (args.text is None) == (args.input is None):
        raise LayoutError("give either a text or --input FILE")
    if args.sheet:
        check_overwrite(args.sheet, args.overwrite)
    text = args.text
    if text and len(text) < 255 and Path(text).suffix and Path(text).is_file():
        args.input = text  # a file's name is no query
    if args.input:
        text = read_text(args.input)

    from layoutgen.photos import Illustrator
    from layoutgen.photos.retrieval.search import draw_hit_sheet

    illustrator = Illustrator(args.index, args.device)
    annotator = _load_annotator(args) if args.layouts and not all(illustrator.layouts) else None
    hits = illustrator(text, args.top, args.method, annotator)
    if not hits:
        print("layoutgen: no photo is where it was: index their new directory", file=sys.stderr)
    for hit in hits:
        line = {"path": str(hit.path), "score": round(hit.score, 5), "concepts": hit.concepts}
        if args.layouts and hit.layout is not None:
            line["layout"] = hit.layout.to_dict()
        print(json.dumps(line))
    if args.sheet:
        save_image(draw_hit_sheet(hits, args.layouts), args.sheet, args.overwrite)
