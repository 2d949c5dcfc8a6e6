"""Implement `layoutgen edit`."""

import argparse
import sys
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from layoutgen.cli import options, output
from layoutgen.cli.convert import LAYOUT_FILE_HELP
from layoutgen.errors import LayoutError

if TYPE_CHECKING:
    from layoutgen.formats.dataset import NamedLayout


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "edit", run_command, "change saved layouts by an instruction"
    )
    parser.add_argument("file", metavar="FILE", help=LAYOUT_FILE_HELP)
    parser.add_argument("instruction", metavar="INSTRUCTION", help='as in "make the cat smaller"')
    output.add_output_options(parser)
    options.add_weights_option(parser)


def run_command(args: argparse.Namespace) -> int:
    skipped = options.SkipReporter()
    output.write_layouts(skipped.filter_errors(_edit_layouts(args)), args)
    return skipped.status


def _edit_layouts(args: argparse.Namespace) -> Iterator["NamedLayout | LayoutError"]:
    from layoutgen.layout_files import iter_named_layouts

    load_pipeline = cache(lambda: options.load_pipeline(args))  # validate the file first
    for position, result in enumerate(iter_named_layouts([args.file]), 1):
        if isinstance(result, LayoutError):
            yield result
            continue
        name, layout = result
        edit = load_pipeline().edit_with_summary  # a loading error must not skip the layout
        try:
            edited, summary = edit(layout, args.instruction)
        except LayoutError as error:
            yield LayoutError(f"layout {position}: {error}")
        else:
            print(f"layout {position}: {summary}", file=sys.stderr)
            yield name, edited
