"""Start the demo as a Hugging Face Space, with options from environment variables."""

import os
import shlex
import sys

from layoutgen.cli import main

if __name__ == "__main__":
    host = os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1")
    options = shlex.split(os.environ.get("LAYOUTGEN_DEMO_OPTIONS", ""))
    sys.exit(main(["demo", "--host", host, *options, *sys.argv[1:]]))
