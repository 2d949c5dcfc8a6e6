"""Export the nodes when ComfyUI loads this repository from `custom_nodes`."""

import importlib.util
import sys
from pathlib import Path
from typing import Any


def _import_package(name: str, directory: str) -> Any:
    """Import by path: adding the root to `sys.path` would expose `tests` and `demo` too."""
    spec: Any = importlib.util.spec_from_file_location(
        name, Path(__file__).parent / directory / "__init__.py"
    )
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if (
    __name__ == "layoutgen"
):  # imported from the clone's parent directory, where it shadows the package
    _import_package("layoutgen", "layoutgen")
elif "nodes" in sys.modules:  # ComfyUI's loader
    if "layoutgen" not in sys.modules:
        _import_package("layoutgen", "layoutgen")
    _nodes = _import_package("layoutgen_comfyui", "pipelines/comfyui")
    NODE_CLASS_MAPPINGS = _nodes.NODE_CLASS_MAPPINGS
    NODE_DISPLAY_NAME_MAPPINGS = _nodes.NODE_DISPLAY_NAME_MAPPINGS
