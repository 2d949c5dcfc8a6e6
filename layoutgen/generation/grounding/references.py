"""Apply each object's reference image in its box, through IP-Adapter's masks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from layoutgen.errors import LayoutError
from layoutgen.formats.masks import draw_mask
from layoutgen.generation.adapters import ModelAdapter
from layoutgen.layout import Layout, LayoutObject

IP_ADAPTER_ARGUMENTS = {"ip_adapter_image", "ip_adapter_image_embeds"}
PLACEHOLDER_SIZE = (224, 224)
MASK_SCALE = 4  # diffusers' bicubic downsampling then stays within one latent pixel


def group_by_reference(layout: Layout) -> dict[str, list[LayoutObject]]:
    names = dict.fromkeys(item.reference for item in layout if item.reference)
    return {name: [item for item in layout if item.reference == name] for name in names}


def validate_references(
    adapter: ModelAdapter, layout: Layout, references: Mapping[str, Image.Image]
) -> None:
    for name in group_by_reference(layout):
        if adapter.has_joint_attention:
            remedy = "diffusers has IP-Adapter masks only for Stable Diffusion 1, 2 and XL"
        elif name not in references:
            remedy = "pass --reference NAME=IMAGE, or call `renderer.load_reference(name, image)`"
        elif not _count_ip_adapters(adapter):
            remedy = "pass --ip-adapter FILE, or call `renderer.load_ip_adapter(path)`"
        else:
            continue
        raise LayoutError(f"the layout uses the reference image {name!r}: {remedy}")


def add_reference_arguments(
    adapter: ModelAdapter,
    layout: Layout,
    references: Mapping[str, Image.Image],
    arguments: dict[str, Any],
) -> dict[str, Any]:
    """Return the pipeline's `arguments`, with the layout's reference images and their masks."""
    groups, adapter_count = group_by_reference(layout), _count_ip_adapters(adapter)
    has_user_image = not IP_ADAPTER_ARGUMENTS.isdisjoint(arguments)
    if groups and has_user_image:
        raise LayoutError("`ip_adapter_image` cannot be combined with a layout's reference images")
    if has_user_image or not adapter_count:
        return arguments
    # A UNet with an IP-Adapter requires an image, so the default is one with an empty mask.
    images = [references[name] for name in groups] or [Image.new("RGB", PLACEHOLDER_SIZE)]
    grid = adapter.compute_grid_size((layout.width, layout.height))
    masks = np.array([draw_mask(objects, grid) for objects in groups.values() or [[]]]) / 255
    masks = masks.repeat(MASK_SCALE, 1).repeat(MASK_SCALE, 2)
    attention_kwargs = arguments.get("cross_attention_kwargs") or {}
    mask_kwargs = {"ip_adapter_masks": [torch.from_numpy(masks).float()[None]] * adapter_count}
    return arguments | {
        "ip_adapter_image": [images] * adapter_count,
        "cross_attention_kwargs": attention_kwargs | mask_kwargs,
    }


def _count_ip_adapters(adapter: ModelAdapter) -> int:
    """Count the IP-Adapters that accept masks, which are those of a UNet."""
    projection = None if adapter.has_joint_attention else adapter.denoiser.encoder_hid_proj
    return len(getattr(projection, "image_projection_layers", ()))
