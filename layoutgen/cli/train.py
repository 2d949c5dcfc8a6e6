"""Implement `layoutgen train`."""

import argparse
from pathlib import Path

from layoutgen.cli import options
from layoutgen.errors import LayoutError, require_extra
from layoutgen.runtime.resources import get_resource_path

PARTS = ("words", "sizes", "parser", "regressor", "references")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PHOTO_ENCODER = "google/siglip-base-patch16-224"


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "train", run_command, "fine-tune on your own boxes, or rebuild the weights"
    )
    parser.add_argument(
        "data",
        nargs="+",
        type=Path,
        help="COCO JSON or layout files to fine-tune on, or the directory of public data",
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="a new directory; repeat the command to resume",
    )
    parser.add_argument("--steps", type=options.parse_positive_int)
    options.add_weights_option(parser)
    rebuilding = parser.add_argument_group("rebuilding")
    rebuilding.add_argument("--part", action="append", choices=PARTS, help="all, by default")
    rebuilding.add_argument("--corpus", type=Path, default=Path("corpus"), metavar="DIR")
    rebuilding.add_argument(
        "--wordnet", type=Path, default=Path("/usr/share/wordnet"), metavar="DIR"
    )
    rebuilding.add_argument("--encoder", default=ENCODER, metavar="NAME_OR_DIR")
    rebuilding.add_argument(
        "--teacher", default="", metavar="NAME_OR_DIR", help="a larger encoder to distil from"
    )
    rebuilding.add_argument("--vectors", default="en_core_web_lg", metavar="SPACY_MODEL")
    rebuilding.add_argument("--photo-encoder", default=PHOTO_ENCODER, metavar="NAME_OR_DIR")


def run_command(args: argparse.Namespace) -> None:
    with require_extra("train"):
        from layoutgen.training.rebuilding import rebuild
        from layoutgen.training.sources import Sources
        from layoutgen.training.tuning import fine_tune

        base = args.weights or get_resource_path("weights")
        if len(args.data) == 1 and args.data[0].is_dir():
            models = args.encoder, args.vectors, args.photo_encoder, args.teacher
            sources = Sources(args.data[0], args.corpus, args.wordnet, *models)
            rebuild(sources, args.out, base, args.part or PARTS, args.steps)
        elif args.part:
            raise LayoutError("--part rebuilds from the directory of public data, not from files")
        else:
            fine_tune(args.data, args.out, base, args.steps)
