"""Define the `layoutgen` command. Each subcommand imports its dependencies when it runs."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from layoutgen import __version__
from layoutgen.cli import convert, demo, edit, evaluate, generate, photos, plan, train
from layoutgen.errors import LayoutError

ERROR_STATUS = 2  # the command failed; 1 means that some rows or photos were skipped


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "layoutgen", description="Text to layout for image generation."
    )
    parser.add_argument("--version", action="version", version=f"layoutgen {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (plan, edit, convert, generate, demo, photos, train, evaluate):
        module.register_command(commands)
    args = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the system's code page
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = args.run(args) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (LayoutError, OSError) as error:
        has_filename = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}" if has_filename else error  # type: ignore[union-attr]
        print(f"layoutgen: error: {cause}", file=sys.stderr)
        return ERROR_STATUS
    except KeyboardInterrupt:
        return 130
    return status
