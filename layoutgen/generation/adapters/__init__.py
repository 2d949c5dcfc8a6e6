"""Register the model families. Each has one module, which subclasses `ModelAdapter`."""

import re
from collections.abc import Mapping
from typing import Any

from layoutgen.errors import LayoutError
from layoutgen.generation.adapters import (
    chroma,
    flux,
    flux2,
    krea2,
    qwen_image,
    qwen_image21,
    stable_diffusion,
    stable_diffusion3,
    z_image,
)
from layoutgen.generation.adapters.base import ModelAdapter

__all__ = ["ADAPTERS", "ModelAdapter", "create_adapter", "get_adapter_class"]

ADAPTERS: dict[str, type[ModelAdapter]] = {
    adapter.pipeline_name: adapter
    for adapter in (
        stable_diffusion.StableDiffusionAdapter,
        stable_diffusion.StableDiffusionXLAdapter,
        stable_diffusion3.StableDiffusion3Adapter,
        flux.FluxAdapter,
        flux2.Flux2Adapter,
        flux2.Flux2KleinAdapter,
        flux2.Flux2KleinKVAdapter,
        chroma.ChromaAdapter,
        krea2.Krea2Adapter,
        qwen_image.QwenImageAdapter,
        qwen_image21.QwenImage21Adapter,
        z_image.ZImageAdapter,
    )
}
# These parts of a pipeline's class name do not change its family.
PIPELINE_VARIANT = re.compile("Img2Img|ControlNet(Union)?|PAG")
REMEDY = (
    "use a text-to-image GLIGEN, Stable Diffusion, FLUX.1, FLUX.2, Chroma, Krea 2, Qwen-Image or "
    "Z-Image checkpoint; for FLUX.3 or Ideogram, export the layout with `layoutgen plan --format`"
)


def create_adapter(pipe: Any) -> ModelAdapter:
    for base_class in type(pipe).__mro__:
        if adapter_class := ADAPTERS.get(PIPELINE_VARIANT.sub("", base_class.__name__)):
            adapter = adapter_class(pipe)
            if adapter.requires_image:
                raise LayoutError(f"this checkpoint requires an input image: {REMEDY}")
            return adapter
    raise LayoutError(f"{type(pipe).__name__} is not supported: {REMEDY}")


def get_adapter_class(model_index: Mapping[str, Any], model: str) -> type[ModelAdapter]:
    """Select by `model_index.json`: by class name, or by components, as GLIGEN's is deprecated."""
    name = str(model_index.get("_class_name"))
    if name in ADAPTERS:
        return ADAPTERS[name]
    has_unet = model_index.get("unet", [None])[-1] == "UNet2DConditionModel"
    if has_unet and "CLIP" in str(model_index.get("text_encoder")):
        if "text_encoder_2" in model_index:
            return stable_diffusion.StableDiffusionXLAdapter
        return stable_diffusion.StableDiffusionAdapter
    raise LayoutError(f"{model} is a {name}: {REMEDY}")
