"""Define shared options, and read captions while reporting invalid rows."""

import argparse
import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layoutgen.errors import LayoutError
from layoutgen.files.captions import FORMATS, CaptionRow, read_captions
from layoutgen.files.cast import read_cast
from layoutgen.files.text import describe_source
from layoutgen.limits import validate_caption, validate_side

if TYPE_CHECKING:
    from layoutgen.pipeline import LayoutPipeline

Commands = Any  # argparse keeps the type of `add_subparsers` private


def add_command(
    commands: Commands, name: str, run_command: Callable[..., int | None], summary: str
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run_command)
    return parser


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be an integer of at least 1, got {text!r}")
    return int(text)


def add_caption_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("caption", nargs="?")
    parser.add_argument(
        "--input", metavar="FILE", help="captions as text, CSV or JSON lines; - is standard input"
    )
    parser.add_argument("--input-format", choices=FORMATS, help="if the input's name does not say")
    parser.add_argument("--column", help="the input's column, if it is not `caption` or `prompt`")
    parser.add_argument("--width", type=int)
    parser.add_argument("--height", type=int)
    add_weights_option(parser)


def add_content_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fill",
        action=argparse.BooleanOptionalAction,
        help="add the objects that the setting suggests to every scene, or imply none",
    )
    parser.add_argument(
        "--cast",
        type=Path,
        metavar="FILE",
        help="characters, as JSON or as `Name: description` lines",
    )


def read_content_options(args: argparse.Namespace) -> dict[str, Any]:
    return {"fill": args.fill, "cast": read_cast(args.cast) if args.cast else None}


def add_weights_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="DIR",
        help="layoutgen weights, instead of the shipped ones",
    )


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace files that exist")


def get_canvas_options(args: argparse.Namespace) -> dict[str, Any]:
    sides = {"width": args.width, "height": args.height}
    return {name: validate_side(side, name) for name, side in sides.items() if side is not None}


def load_pipeline(args: argparse.Namespace) -> "LayoutPipeline":
    gc.disable()  # importing allocates many long-lived objects, which need no collection
    try:
        from layoutgen.pipeline import LayoutPipeline, get_default_pipeline

        return (
            LayoutPipeline.from_pretrained(args.weights) if args.weights else get_default_pipeline()
        )
    finally:
        gc.freeze()
        gc.enable()


class SkipReporter:
    """Report each skipped input on standard error, and track the exit status."""

    def __init__(self) -> None:
        self.status = 0

    def __call__(self, reason: object) -> None:
        print(f"layoutgen: skipped: {reason}", file=sys.stderr)
        self.status = 1

    def filter_errors[Item](self, results: Iterable[Item | LayoutError]) -> Iterator[Item]:
        """Yield the results and report the errors. If all are errors, raise the first."""
        pending_errors, succeeded = [], False
        for result in results:
            if isinstance(result, LayoutError):
                pending_errors.append(result)
            else:
                succeeded = True
                yield result
            while succeeded and pending_errors:
                self(pending_errors.pop(0))
        if pending_errors:
            raise pending_errors[0]


def iter_caption_rows(args: argparse.Namespace, skipped: SkipReporter) -> Iterator[CaptionRow]:
    """Yield the caption argument, or the valid rows of `--input`."""
    if (args.caption is None) == (args.input is None):
        raise LayoutError("give either a caption or --input FILE")
    if args.input is None:
        yield CaptionRow(0, validate_caption(args.caption))
        return
    from layoutgen.layout_files import has_boxes

    name, is_empty = describe_source(args.input), True
    advice = "use `layoutgen convert` or `layoutgen generate --layout`, which keep the boxes"
    if args.input.lower().endswith(".png"):
        raise LayoutError(f"{name} is an image, not a list of captions: {advice}")
    for row in read_captions(args.input, args.column, args.input_format):
        is_empty = False
        if not args.column and has_boxes(row.fields or {}):
            raise LayoutError(
                f"{name} holds layouts: {advice}, or plan again with --column caption"
            )
        try:
            if row.error:
                raise LayoutError(row.error)
            validate_caption(row.caption)
        except LayoutError as error:
            skipped(f"line {row.line}: {error}")
        else:
            yield row
    if is_empty:
        raise LayoutError(f"{name} holds no captions")
