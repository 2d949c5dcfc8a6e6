"""Implement `layoutgen generate`."""

import argparse
import json
import secrets
import sys
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layoutgen.cli import models, options
from layoutgen.cli.generate_jobs import GenerationRequest
from layoutgen.errors import LayoutError, require_extra

if TYPE_CHECKING:
    from layoutgen.files.images import GeneratedImage
    from layoutgen.generation import GenerationConfig, Renderer
    from layoutgen.generation.jobs import RerankingConfig
    from layoutgen.layout import Layout


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(commands, "generate", run_command, "plan and render images")
    options.add_caption_options(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="PNG", help="a directory, for several images"
    )
    parser.add_argument(
        "--layout", type=Path, metavar="JSON", help="render this layout, or a generated PNG's"
    )
    parser.add_argument("--image", type=Path, help="add the caption's objects to this image")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--steps", type=options.parse_positive_int)
    parser.add_argument("--guidance", type=float)
    parser.add_argument(
        "--grounding",
        type=float,
        metavar="FRACTION",
        help="the fraction of steps that see the boxes",
    )
    parser.add_argument("--negative-prompt", metavar="TEXT")
    parser.add_argument("--batch-size", type=options.parse_positive_int, default=1, metavar="N")
    parser.add_argument(
        "--best-of",
        type=options.parse_positive_int,
        default=1,
        metavar="N",
        help="keep the most faithful of N",
    )
    parser.add_argument(
        "--detector", metavar="NAME_OR_DIR", help="the OWL-ViT model for --best-of and --image"
    )
    models.add_model_options(parser)
    options.add_overwrite_option(parser)


def run_command(args: argparse.Namespace) -> int:
    from layoutgen.limits import validate_seed
    from layoutgen.runtime.storage import check_overwrite

    skipped = options.SkipReporter()
    request = GenerationRequest(args, skipped)
    if not request.is_batch:
        check_overwrite(args.out, args.overwrite)
        if args.out.suffix.lower() != ".png":
            raise LayoutError(
                f"--out must end in .png, since only a PNG carries its layout: {args.out}"
            )

    with require_extra("generate"):
        from layoutgen.generation.jobs import run_jobs, write_labels
        from layoutgen.runtime.devices import get_process_assignment

    previous = _load_generated_image(args.layout) if args.layout else None
    settings = _resolve_config(args, previous)
    # A batch's seeds are fixed, so that a second run and other processes continue the same work.
    default_seed = previous.seed if previous else 0 if request.is_batch else secrets.randbits(32)
    seed = validate_seed(default_seed if args.seed is None else args.seed)
    process, device = get_process_assignment()
    renderer = models.load_renderer(args, device)
    if previous:
        _warn_if_model_differs(args.layout, previous, renderer)
        if not request.sides:
            request.sides = {"width": previous.layout.width, "height": previous.layout.height}
    if args.image:
        image_layout = request.layouts[0][1] if request.layouts else _find_image_layout(args)
        result = renderer.add(args.image, image_layout, args.caption, seed, **vars(settings))
        result.save(args.out, args.overwrite)
        _print_result(args.out, result)
        return 0
    for job, result in run_jobs(
        renderer,
        request.iter_jobs(renderer, settings, seed),
        settings,
        _configure_reranking(args),
        batch_size=args.batch_size,
        process=process,
        overwrite=args.overwrite,
    ):
        _print_result(job.path, result)
    if request.is_batch:
        write_labels(args.out)
    return skipped.status


def _load_generated_image(path: Path) -> "GeneratedImage | None":
    from layoutgen.files.images import RECORD_CHUNK, GeneratedImage, is_png, open_photo

    has_record = path.is_file() and is_png(path) and RECORD_CHUNK in open_photo(path).info
    return GeneratedImage.load(path) if has_record else None


def _resolve_config(
    args: argparse.Namespace, previous: "GeneratedImage | None"
) -> "GenerationConfig":
    """Merge the options over the settings of `previous`, which apply only to its own model."""
    from layoutgen.generation import GenerationConfig
    from layoutgen.generation.checkpoints import DEFAULT_MODEL
    from layoutgen.generation.records import get_model_name

    stored = previous.settings if previous else {}
    if (stored_model := stored.get("model")) and stored_model != get_model_name(
        args.model or DEFAULT_MODEL
    ):
        if not args.model and not args.image:  # a file should not choose what is downloaded
            raise LayoutError(
                f"{args.layout} was made with the model {stored_model!r}: give --model"
            )
        stored = {"negative_prompt": stored.get("negative_prompt", "")}
    names = [field.name for field in fields(GenerationConfig)]
    overrides = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    return GenerationConfig(**{name: stored[name] for name in names if name in stored} | overrides)


def _warn_if_model_differs(path: Path, previous: "GeneratedImage", renderer: "Renderer") -> None:
    from layoutgen.generation.records import build_model_record, find_differences

    record = build_model_record(renderer.adapter) | {"method": renderer.method}
    if changed_fields := ", ".join(find_differences(previous.settings, record)):
        stored_model = previous.settings.get("model")
        _print_warning(
            f"{path} was made with {stored_model!r}, and this model differs in {changed_fields}"
        )


def _load_annotator(args: argparse.Namespace) -> Any:
    from layoutgen.photos import Annotator

    return Annotator(detector=args.detector) if args.detector else Annotator()


def _configure_reranking(args: argparse.Namespace) -> "RerankingConfig":
    from layoutgen.generation.jobs import RerankingConfig
    from layoutgen.generation.records import compute_fingerprint

    if args.best_of == 1:
        return RerankingConfig()
    annotator = _load_annotator(args)
    return RerankingConfig(
        args.best_of,
        lambda result: annotator.faithfulness(result.image, result.layout),
        compute_fingerprint(detector.model for detector in annotator.detectors),
    )


def _find_image_layout(args: argparse.Namespace) -> "Layout":
    """Return the layout of `--image`: its embedded one, or else the detector's."""
    result = _load_generated_image(args.image)
    return result.layout if result else _load_annotator(args)(args.image)


def _print_result(path: Path, result: "GeneratedImage") -> None:
    if result.flagged:
        _print_warning(f"the safety checker blacked out {path}; try another seed")
    print(
        json.dumps(result.layout.to_dict() | {"path": str(path), "seed": result.seed}), flush=True
    )


def _print_warning(text: str) -> None:
    print(f"layoutgen: {text}", file=sys.stderr)
