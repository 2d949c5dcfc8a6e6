"""Implement `layoutgen plan`."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layoutgen.cli import options, output
from layoutgen.errors import LayoutError
from layoutgen.files.captions import CaptionRow
from layoutgen.limits import validate_seed

if TYPE_CHECKING:
    from layoutgen.formats.dataset import NamedLayout
    from layoutgen.layout import Layout
    from layoutgen.pipeline import LayoutPipeline

BATCH_SIZE = 256  # layouts
MIN_PARALLEL_BATCHES = 4  # for fewer, starting processes costs more than it saves
DEFAULT_MAX_JOBS = 4  # each process loads its own weights
Batch = Sequence[tuple[CaptionRow, int]]  # each row with the number of a sample


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "plan", run_command, "write one layout a line for each caption"
    )
    options.add_caption_options(parser)
    parser.add_argument(
        "--samples",
        type=options.parse_positive_int,
        default=1,
        metavar="N",
        help="layouts for each caption",
    )
    parser.add_argument(
        "--seed", type=int, help="of the first sample; without one it is the most plausible layout"
    )
    parser.add_argument(
        "--pin",
        type=_parse_pin,
        action="append",
        default=[],
        metavar="NAME=X0,Y0,X1,Y1",
        help="fix a box",
    )
    parser.add_argument(
        "--like", type=Path, metavar="FILE", help="borrow the composition of a photo or a layout"
    )
    options.add_content_options(parser)
    parser.add_argument(
        "--jobs",
        type=options.parse_positive_int,
        metavar="N",
        help=f"processes for a big input; by default one a core, up to {DEFAULT_MAX_JOBS}",
    )
    output.add_output_options(parser)


def run_command(args: argparse.Namespace) -> int:
    skipped = options.SkipReporter()
    output.write_layouts(_plan_layouts(args, skipped), args)
    return skipped.status


@dataclass(frozen=True)
class _Planner:
    pipe: "LayoutPipeline"
    seed: int | None
    pins: dict[str, list[float]]
    like: "Layout | None"
    content: dict[str, Any]  # `fill` and `cast`
    width: int | None = None
    height: int | None = None

    def __call__(self, batch: Batch) -> list[tuple[CaptionRow, int, "Layout | LayoutError"]]:
        try:
            return [(*task, layout) for task, layout in zip(batch, self._plan(batch), strict=True)]
        except LayoutError as error:  # bisect to isolate the invalid rows
            half = len(batch) // 2
            return self(batch[:half]) + self(batch[half:]) if half else [(*batch[0], error)]

    def _plan(self, batch: Batch) -> list["Layout"]:
        from layoutgen.pipeline import resolve_caption

        seeded_rows = [(row, row.get_layout_seed(self.seed, sample)) for row, sample in batch]
        tasks = [(resolve_caption(row.caption, seed), seed) for row, seed in seeded_rows]
        captions = list(dict(tasks))
        scenes = dict(zip(captions, self.pipe.parse_all(captions), strict=True))
        seeded_scenes = [(scenes[caption], seed) for caption, seed in tasks]
        size = self.width, self.height
        return self.pipe.place_all(seeded_scenes, *size, self.pins, self.like, **self.content)


def _plan_layouts(
    args: argparse.Namespace, skipped: options.SkipReporter
) -> Iterator["NamedLayout"]:
    from layoutgen.runtime.parallel import count_usable_cores, map_in_processes

    sides = options.get_canvas_options(args)
    validate_seed(args.seed or 0)
    tasks = (
        (row, sample)
        for row in options.iter_caption_rows(args, skipped)
        for sample in range(args.samples)
    )
    batches = iter(lambda: list(islice(tasks, BATCH_SIZE)), [])
    head = list(islice(batches, MIN_PARALLEL_BATCHES))  # validate before the models load
    content = options.read_content_options(args)
    like = _read_composition(args.like) if args.like else None
    pipe = options.load_pipeline(args)
    planner = _Planner(pipe, args.seed, dict(args.pin), like, content, **sides)
    job_count = (
        (args.jobs or min(count_usable_cores(), DEFAULT_MAX_JOBS))
        if len(head) == MIN_PARALLEL_BATCHES
        else 1
    )
    all_batches = chain(head, batches)
    results = (
        map_in_processes(planner, all_batches, job_count)
        if job_count > 1
        else map(planner, all_batches)
    )
    reported_line = None
    for row, sample, result in chain.from_iterable(results):
        if not isinstance(result, LayoutError):
            if not result.objects and not sample:
                prefix = f"line {row.line}: " if args.input else ""
                print(f"note: {prefix}{result.explain_empty()}", file=sys.stderr)
            yield f"{row.get_stem(sample)}.png", result
        elif args.input is None:
            raise result
        elif row.line != reported_line:
            reported_line = row.line
            skipped(f"line {row.line}: {result}")


def _read_composition(path: Path) -> "Layout":
    from layoutgen.layout_files import is_layout_file, read_layouts

    if is_layout_file(path):
        return read_layouts(path)[0]
    from layoutgen.photos import Annotator

    return Annotator()(path)


def _parse_pin(text: str) -> tuple[str, list[float]]:
    name, _, box = text.rpartition("=")
    try:
        return name, [float(value) for value in box.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write a pin as NAME=X0,Y0,X1,Y1, not {text!r}") from None
