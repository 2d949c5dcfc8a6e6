"""Render layouts with diffusers' maintained pipelines."""

from layoutgen.errors import require_extra

with require_extra("generate"):
    from pillow_heif import register_heif_opener

    from layoutgen.generation.config import GenerationConfig
    from layoutgen.generation.renderer import Renderer

register_heif_opener()  # an input image may be a phone's HEIC file

__all__ = ["GenerationConfig", "Renderer"]
