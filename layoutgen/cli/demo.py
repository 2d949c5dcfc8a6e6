"""Implement `layoutgen demo`."""

import argparse
import importlib
import os
import sys
from functools import partial
from pathlib import Path

from layoutgen.cli import models, options
from layoutgen.errors import require_extra
from layoutgen.runtime.resources import get_resource_path


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(commands, "demo", run_command, "serve the Gradio app")
    parser.add_argument("--port", type=int, help="7860, or the next free one")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--share", action="store_true", help="also make a public link")
    parser.add_argument(
        "--index", type=Path, metavar="DIR", help="photos to search in the Photos tab"
    )
    parser.add_argument(
        "--detector", metavar="NAME_OR_DIR", help="the OWL-ViT or OWLv2 model that reads photos"
    )
    models.add_model_options(parser)
    options.add_weights_option(parser)


def run_command(args: argparse.Namespace) -> None:
    # In a checkout the app lies beside the package, and is made a part of it here as in the wheel.
    package = sys.modules["layoutgen"].__path__
    if (parent := str(get_resource_path("demo").parent)) not in package:
        package.append(parent)
    with require_extra("demo"):
        server = importlib.import_module("layoutgen.demo.server")
    services_class = server.Services
    if os.environ.get("SPACES_ZERO_GPU") == "true":
        services_class = importlib.import_module("layoutgen.demo.zerogpu").ZeroGPUServices
    loader = partial(models.load_renderer, args)
    services = services_class(
        options.load_pipeline(args), loader, bool(args.model), args.index, args.detector
    )
    server.serve_app(services, args.host, args.port, args.share)
