"""Load a checkpoint as a maintained pipeline, with GLIGEN's layers where they fit."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import diffusers
import torch

from layoutgen.errors import LayoutError, wrap_load_errors
from layoutgen.generation.adapters import create_adapter, get_adapter_class
from layoutgen.generation.grounding.gligen import (
    copy_layers,
    has_default_shape,
    has_layers,
    is_compatible,
)
from layoutgen.generation.single_files import load_single_file

DEFAULT_MODEL = "masterful/gligen-1-4-generation-text-box"
VARIANTS = ("fp16", "bf16")


def load_pipeline(model: str, device: str, dtype: torch.dtype | None, gligen: str | bool) -> Any:
    """Load `model`. `gligen` names the source of GLIGEN layers; True is `DEFAULT_MODEL`."""
    with wrap_load_errors(model):
        load = load_single_file if Path(model).is_file() else _load_directory
        pipe = load(model, device, dtype)
    create_adapter(pipe)  # rejects an unsupported model before the next download
    source_model = has_default_shape(pipe) and DEFAULT_MODEL if gligen is True else gligen
    if source_model and not has_layers(pipe):
        if not is_compatible(pipe):
            raise LayoutError("`gligen` requires a Stable Diffusion 1 or 2 model")
        with wrap_load_errors(source_model):
            options = {"subfolder": "unet", "dtype": pipe.unet.dtype}
            source_unet = _load_any_variant(diffusers.UNet2DConditionModel, source_model, **options)
            copy_layers(source_unet, pipe.unet)
    return pipe


def load_lora(pipe: Any, source: str, adapter_name: str) -> None:
    """Load a LoRA from a file, a directory or a Hub repository."""
    path = Path(source)  # offline, diffusers requires a file's directory and name separately
    location, weight_name = (str(path.parent), path.name) if path.is_file() else (source, None)
    with wrap_load_errors(source):
        pipe.load_lora_weights(location, weight_name=weight_name, adapter_name=adapter_name)
    if not any(adapter_name in names for names in pipe.get_list_adapters().values()):
        raise LayoutError(f"{source} has no LoRA layers for this model: use one of its family")


def load_ip_adapter(pipe: Any, path: Path) -> None:
    """Load an IP-Adapter file, and the `image_encoder` beside it unless `pipe` has one."""
    if not path.is_file() or not hasattr(pipe, "unet"):
        raise LayoutError(f"{path} must be an IP-Adapter file, for Stable Diffusion 1, 2 or XL")
    if pipe.image_encoder is None and not path.with_name("image_encoder").is_dir():
        raise LayoutError(f"{path} needs its CLIP model in {path.with_name('image_encoder')}")
    is_offloaded = hasattr(pipe.unet, "_hf_hook")
    with wrap_load_errors(path):
        pipe.load_ip_adapter(str(path.parent), subfolder="", weight_name=path.name)
    if is_offloaded:  # the new image encoder needs a hook too
        pipe.enable_model_cpu_offload(device=pipe._execution_device)


def _load_directory(model: str, device: str, dtype: torch.dtype | None) -> Any:
    adapter_class = get_adapter_class(_load_model_index(model), model)
    pipeline_class = getattr(diffusers, adapter_class.pipeline_name)
    return _load_any_variant(
        pipeline_class, model, dtype=dtype or adapter_class.select_dtype(device)
    )


def _load_model_index(model: str) -> Any:
    try:
        return diffusers.DiffusionPipeline.load_config(model)
    except OSError:
        with suppress(OSError):  # FLUX.3 has only a modular index, and gets its own error message
            return diffusers.ModularPipeline.load_config(model)
        raise


def _load_any_variant(model_class: Any, model: str, **options: Any) -> Any:
    """Load `model`, even if it has only half-precision files, which need `variant`."""
    try:
        return model_class.from_pretrained(model, **options)
    except OSError:
        for variant in VARIANTS:
            with suppress(OSError, ValueError):
                return model_class.from_pretrained(model, variant=variant, **options)
        raise
