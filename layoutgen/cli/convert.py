"""Implement `layoutgen convert`."""

import argparse

from layoutgen.cli import options, output

LAYOUT_FILE_HELP = (
    "layouts, COCO, FLUX.3 or Ideogram JSON, layoutgen PNGs or their directory; - is standard input"
)


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(
        commands, "convert", run_command, "write saved layouts in another format"
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help=LAYOUT_FILE_HELP)
    for side in ("--width", "--height"):
        parser.add_argument(side, type=int, help="of another canvas; one alone keeps the shape")
    parser.add_argument(
        "--renumber", action="store_true", help="name the images by position, from 000001.png"
    )
    output.add_output_options(parser)
    options.add_weights_option(parser)


def run_command(args: argparse.Namespace) -> int:
    from layoutgen.formats.dataset import format_image_name
    from layoutgen.layout_files import iter_named_layouts

    skipped, canvas = options.SkipReporter(), options.get_canvas_options(args)
    layouts = skipped.filter_errors(iter_named_layouts(args.files))
    if args.renumber:
        numbered = enumerate(layouts, 1)
        layouts = ((format_image_name(position), layout) for position, (_, layout) in numbered)
    output.write_layouts(((name, layout.resized(**canvas)) for name, layout in layouts), args)
    return skipped.status
