"""Identify the model that generated a PNG, without storing any path."""

import hashlib
import inspect
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from PIL.Image import Image
from torch import nn

from layoutgen.generation.adapters import ModelAdapter

SAMPLE_SIZE = 256  # values per tensor; training changes nearly all, and a model has billions


def build_model_record(adapter: ModelAdapter) -> dict[str, Any]:
    pipe = adapter.pipe
    return {
        "model": get_model_name(pipe.name_or_path or ""),
        "weights": compute_fingerprint(adapter.models),
        "dtype": str(adapter.denoiser.dtype).removeprefix("torch."),
        "scheduler": type(pipe.scheduler).__name__,
        "schedule": _compute_digest(_get_custom_options(pipe.scheduler)),
    }


def get_model_name(model: object) -> str:
    return Path(str(model)).name


def compute_fingerprint(models: Iterable[nn.Module]) -> str:
    """Hash the current weights, including GLIGEN layers, LoRAs and their scales."""
    parts: list[Any] = []
    for model in models:
        for weight in model.parameters():
            parts.append(list(weight.shape))
            # Sequentially offloaded and quantized weights contribute only their shapes.
            if not weight.is_meta and type(weight.data) is torch.Tensor:
                flat = weight.data.flatten()
                sample = flat[:: len(flat) // SAMPLE_SIZE | 1].to("cpu", torch.float16, copy=True)
                parts.append(hashlib.sha256(sample.numpy().tobytes()).hexdigest())
        for layer in model.modules():
            if isinstance(layer, BaseTunerLayer) and not layer.disable_adapters:
                scales = getattr(layer, "scaling", {})
                parts.append([scales.get(name) for name in layer.active_adapters])
    return _compute_digest(parts)


def compute_image_fingerprint(images: Mapping[str, Image]) -> str:
    hashes = {name: hashlib.sha256(image.tobytes()).hexdigest() for name, image in images.items()}
    return _compute_digest(sorted(hashes.items()))


def find_differences(stored: Mapping[str, Any], expected: Mapping[str, Any]) -> list[str]:
    """Return the keys that differ. A record of release 0.1 lacks some, which are skipped."""
    if "weights" in stored:
        return [name for name in expected if stored.get(name) != expected[name]]
    legacy = {**stored, "model": stored.get("model") or None}
    return [name for name in expected if legacy.get(name) not in (expected[name], None)]


def _get_custom_options(scheduler: Any) -> dict[str, Any]:
    """Return the non-default options only, since diffusers' releases add new defaults."""
    options = inspect.signature(type(scheduler)).parameters
    return {
        name: value
        for name, value in sorted(scheduler.config.items())
        if name in options and value != options[name].default
    }


def _compute_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]
