"""Install ONNX Runtime unless a build of it is present. ComfyUI-Manager runs this file.

All builds provide the `onnxruntime` module, so installing the CPU build over `onnxruntime-gpu`
would remove CUDA from other nodes.
"""

import importlib.util
import subprocess
import sys
import tomllib
from pathlib import Path

if __name__ == "__main__" and importlib.util.find_spec("onnxruntime") is None:
    project = tomllib.loads(Path(__file__).with_name("pyproject.toml").read_text("utf-8"))[
        "project"
    ]
    requirements = [line for line in project["dependencies"] if line.startswith("onnxruntime")]
    subprocess.run([sys.executable, "-m", "pip", "install", *requirements], check=True)
