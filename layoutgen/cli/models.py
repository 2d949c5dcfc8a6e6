"""Define the image model options that `generate` and `demo` share, and load the model."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from layoutgen.cli import options

if TYPE_CHECKING:
    from layoutgen.generation import Renderer


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        metavar="NAME_OR_DIR",
        help="a GLIGEN, Stable Diffusion, FLUX, Chroma, Krea 2, Qwen-Image or Z-Image checkpoint",
    )
    parser.add_argument(
        "--gligen", metavar="NAME_OR_DIR", help="copy this checkpoint's GLIGEN layers, or `none`"
    )
    parser.add_argument("--lora", action="append", default=[], metavar="NAME_OR_FILE")
    for option, description in (("--box-lora", "LoRA"), ("--reference", "reference image")):
        parser.add_argument(
            option,
            type=_parse_named_file,
            action="append",
            default=[],
            metavar="NAME=FILE",
            help=f"the {description} for the boxes that use NAME",
        )
    parser.add_argument("--ip-adapter", type=Path, metavar="FILE", help="required by --reference")
    parser.add_argument("--isolate", action="store_true", help="mask attention more strictly")
    parser.add_argument("--device")
    parser.add_argument("--offload", action="store_true", help="keep idle models off the GPU")


def load_renderer(args: argparse.Namespace, device: str | None = None) -> "Renderer":
    from layoutgen.generation import Renderer
    from layoutgen.generation.checkpoints import DEFAULT_MODEL, load_lora

    gligen = {None: True, "none": False}.get(args.gligen, args.gligen)
    renderer = Renderer.from_pretrained(
        args.model or DEFAULT_MODEL,
        device=args.device or device,
        offload=args.offload,
        gligen=gligen,
        isolate=args.isolate,
        planner=options.load_pipeline(args),
    )
    names = [f"global_lora_{index}" for index in range(len(args.lora))]
    for source, name in zip(args.lora, names, strict=True):
        load_lora(renderer.pipe, source, name)
    if names:
        renderer.pipe.set_adapters(names)
    for name, path in args.box_lora:
        renderer.load_box_lora(name, path)
    if args.ip_adapter:
        renderer.load_ip_adapter(args.ip_adapter)
    for name, path in args.reference:
        renderer.load_reference(name, path)
    return renderer


def _parse_named_file(value: str) -> tuple[str, Path]:
    name, _, path = value.partition("=")
    if not name or not path:
        raise argparse.ArgumentTypeError(f"expected NAME=FILE, got {value!r}")
    return name, Path(path).expanduser()
