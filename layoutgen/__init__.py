"""Text to layout for image generation, in milliseconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from layoutgen.errors import LayoutError

if TYPE_CHECKING:
    from layoutgen.layout import Layout, LayoutObject
    from layoutgen.pipeline import LayoutPipeline
    from layoutgen.scene import Scene

__version__ = "0.3.0"
__all__ = ["Layout", "LayoutError", "LayoutObject", "LayoutPipeline", "Scene"]

# Imported on first use, so that `layoutgen --help` need not wait for the models' libraries.
_MODULES = {
    "Layout": "layout",
    "LayoutObject": "layout",
    "LayoutPipeline": "pipeline",
    "Scene": "scene",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'layoutgen' has no attribute {name!r}")
    return getattr(import_module(f"layoutgen.{_MODULES[name]}"), name)
