"""Build the jobs of `layoutgen generate`: each image's layout, seed and path."""

import argparse
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from layoutgen.cli import options
from layoutgen.errors import LayoutError
from layoutgen.files.captions import CaptionRow

if TYPE_CHECKING:
    from layoutgen.generation import GenerationConfig, Renderer
    from layoutgen.generation.jobs import Job
    from layoutgen.layout import Layout

# Exactly what `CaptionRow.get_stem` writes: a line from 1, and a sample from 2.
ROW_NAME = re.compile(r"((?!0{6})\d{6}|[1-9]\d{6,11})(?:-([2-9]|[1-9]\d{1,8}))?\.png")


class GenerationRequest:
    """Read the rows to plan, or the saved layouts, before any model loads."""

    def __init__(self, args: argparse.Namespace, skipped: options.SkipReporter) -> None:
        from layoutgen.layout_files import iter_named_layouts

        if args.input and (args.layout or args.image):
            raise LayoutError("--input cannot be combined with --layout or --image")
        if args.image and (args.width or args.height or args.best_of > 1):
            raise LayoutError("--image keeps its size and paints once: drop the size and --best-of")
        self.args, self.skipped, self.sides = args, skipped, options.get_canvas_options(args)
        self.layouts = (
            list(skipped.filter_errors(iter_named_layouts([args.layout]))) if args.layout else []
        )
        if args.image and len(self.layouts) > 1:
            raise LayoutError(f"{args.layout} holds several layouts: --image needs its own alone")
        needs_caption = args.image or not self.layouts
        self.rows = list(options.iter_caption_rows(args, skipped)) if needs_caption else []
        self.is_batch = args.input is not None or len(self.layouts) > 1

    def iter_jobs(
        self, renderer: "Renderer", settings: "GenerationConfig", seed: int
    ) -> Iterator["Job"]:
        """Yield the jobs. In a batch, skip each row that cannot be planned or encoded."""
        from layoutgen.generation.jobs import Job

        tasks = [(row, 0, partial(self._plan_row, row)) for row in self.rows]
        for (row, sample), (_, saved_layout) in zip(self._assign_rows(), self.layouts, strict=True):
            tasks.append((row, sample, partial(self._adapt_layout, saved_layout)))
        for row, sample, build_layout in tasks:
            try:
                layout = build_layout(renderer)
                renderer.compute_batch_key(layout, settings)
            except LayoutError as error:
                if not self.is_batch:
                    raise
                self.skipped(f"{'line' if self.rows else 'layout'} {row.line}: {error}")
            else:
                path = self.args.out
                path = path / f"{row.get_stem(sample)}.png" if self.is_batch else path
                yield Job(layout, row.get_seed(seed, sample), path, is_planned=bool(self.rows))

    def _plan_row(self, row: CaptionRow, renderer: "Renderer") -> "Layout":
        return renderer.plan(row.caption, row.get_layout_seed(self.args.seed), **self.sides)

    def _adapt_layout(self, layout: "Layout", renderer: "Renderer") -> "Layout":
        layout = replace(layout, caption=self.args.caption or layout.caption)
        return renderer.fit_canvas(layout, **self.sides)

    def _assign_rows(self) -> Sequence[tuple[CaptionRow, int]]:
        """Keep the rows that the layouts' image names encode, or else number them from 1."""
        names = [name for name, _ in self.layouts]
        matches = [match for name in dict.fromkeys(names) if (match := ROW_NAME.fullmatch(name))]
        if self.is_batch and len(matches) == len(names):
            return [(CaptionRow(int(match[1]), ""), int(match[2] or 1) - 1) for match in matches]
        return [(CaptionRow(line, ""), 0) for line in range(1, len(names) + 1)]
