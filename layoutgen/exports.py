"""Export layouts to other tools. `layoutgen.formats` implements each format."""

import json
from collections.abc import Callable
from typing import Any

from layoutgen.errors import LayoutError
from layoutgen.formats.coco import to_coco
from layoutgen.formats.comfyui import to_bounding_boxes, to_comfyui
from layoutgen.formats.flux import to_flux, to_flux_prompt
from layoutgen.formats.forge_couple import to_forge_couple
from layoutgen.formats.gligen import to_gligen
from layoutgen.formats.ideogram import to_ideogram, to_ideogram_prompt
from layoutgen.formats.instance_diffusion import to_instance_diffusion
from layoutgen.formats.lmd import to_lmd
from layoutgen.formats.masks import to_masks
from layoutgen.formats.svg import to_svg
from layoutgen.formats.yolo import to_yolo, to_yolo_config
from layoutgen.layout import Layout

__all__ = [
    "DIRECTORY_FORMATS",
    "FORMATS",
    "export_layout",
    "to_bounding_boxes",
    "to_coco",
    "to_comfyui",
    "to_flux",
    "to_flux_prompt",
    "to_forge_couple",
    "to_gligen",
    "to_ideogram",
    "to_ideogram_prompt",
    "to_instance_diffusion",
    "to_lmd",
    "to_masks",
    "to_svg",
    "to_yolo",
    "to_yolo_config",
]

FORMATS: dict[str, Callable[[Layout], dict[str, Any] | str]] = {
    "json": Layout.to_dict,
    "gligen": to_gligen,
    "flux": to_flux,
    "flux-prompt": to_flux_prompt,
    "ideogram": to_ideogram_prompt,
    "comfyui": to_comfyui,
    "forge-couple": to_forge_couple,
    "lmd": to_lmd,
    "instance-diffusion": to_instance_diffusion,
    "coco": to_coco,
    "svg": to_svg,
}
DIRECTORY_FORMATS = ("masks", "yolo")  # each consists of several files


def export_layout(layout: Layout, format: str) -> str:
    if format not in FORMATS:
        raise LayoutError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    result = FORMATS[format](layout)
    return result if isinstance(result, str) else json.dumps(result)
