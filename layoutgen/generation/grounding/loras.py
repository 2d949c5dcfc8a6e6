"""Apply each object's LoRAs to the tokens of its box and of its phrase only."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import cycle, islice
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from torch.nn.functional import pad

from layoutgen.errors import LayoutError
from layoutgen.generation.adapters import ModelAdapter
from layoutgen.generation.grounding.masks import rasterize_boxes
from layoutgen.generation.grounding.regional import RegionalAttention
from layoutgen.layout import Layout

# From a layer's name, a LoRA's name and the layer's output to the LoRA's weight; None skips it.
WeightFunction = Callable[[str, str, Tensor], Tensor | float | None]


def to_adapter_name(name: str) -> str:
    return name.replace(".", "_")  # a module's name cannot contain a dot


def get_lora_names(layouts: Iterable[Layout]) -> tuple[str, ...]:
    return tuple(sorted({name for layout in layouts for item in layout for name in item.loras}))


def validate_loras(adapter: ModelAdapter, names: Iterable[str]) -> None:
    for name in names:
        layers = [layer for _, layer in _find_layers(adapter.models, [name])]
        if not layers:
            raise LayoutError(
                f"the layout uses the LoRA {name!r}, which is not loaded: pass "
                "--box-lora NAME=FILE, or call `renderer.load_box_lora(name, path)`"
            )
        key = to_adapter_name(name)
        if any(key in layer.lora_variant or key in layer.merged_adapters for layer in layers):
            raise LayoutError(f"the LoRA {name!r} is a DoRA or fused, so it cannot be masked")


@contextmanager
def preserve_active_adapters(adapter: ModelAdapter) -> Iterator[None]:
    """Restore the active adapters on exit, since loading a LoRA activates it."""
    previous = {layer: list(layer.active_adapters) for _, layer in _get_layers(adapter.models)}
    try:
        yield
    finally:
        for _, layer in _get_layers(adapter.models):
            layer.set_adapter(previous.get(layer, []))


@contextmanager
def deactivate_loras(adapter: ModelAdapter, names: Collection[str]) -> Iterator[None]:
    """Remove `names` from the active adapters, which apply to the whole image."""
    keys = set(map(to_adapter_name, names))
    with preserve_active_adapters(adapter) if keys else nullcontext():
        for _, layer in _find_layers(adapter.models, names):
            layer.set_adapter([key for key in layer.active_adapters if key not in keys])
        yield


@contextmanager
def apply_text_encoder_loras(adapter: ModelAdapter, weights: Mapping[str, float]) -> Iterator[bool]:
    """Apply LoRAs to the text encoders. Yield whether they have any layers there."""
    models = [model for model in adapter.models if model is not adapter.denoiser]
    with _add_lora_outputs(models, weights, lambda _, name, __: weights[name]) as has_layers:
        yield has_layers


class BoxLoras:
    """Provide the denoiser's hooks. `attention` supplies the positions of the phrases' tokens."""

    def __init__(self, attention: RegionalAttention, layouts: Sequence[Layout]) -> None:
        self.attention, self.adapter, self.layouts = attention, attention.adapter, layouts
        self._text_length = self._image_length = 0
        self._cache: dict[tuple[Any, ...], Tensor] = {}

    @contextmanager
    def install_hooks(self) -> Iterator[None]:
        """Install the hooks, after those of `attention`, which change the text's length."""
        denoiser = self.adapter.denoiser
        with (
            denoiser.register_forward_pre_hook(self._read_lengths, with_kwargs=True),
            _add_lora_outputs([denoiser], get_lora_names(self.layouts), self._get_weights),
        ):
            yield

    def _read_lengths(self, _: Any, __: Any, kwargs: dict[str, Any]) -> None:
        if "hidden_states" in kwargs:
            self._image_length = kwargs["hidden_states"].shape[1]
            self._text_length = kwargs["encoder_hidden_states"].shape[1]

    def _get_weights(self, layer_name: str, name: str, output: Tensor) -> Tensor | None:
        if output.ndim < 3 or re.search(self.adapter.global_layer_pattern, layer_name):
            return None  # its output has no token axis, as in a timestep embedding
        is_text = bool(re.search(self.adapter.text_layer_pattern, layer_name))
        shape = output.shape[2:] if output.ndim == 4 else output.shape[1:2]  # 4 for a convolution
        key = name, is_text, shape, self._text_length, bool(self.attention.builders)
        if key not in self._cache:
            weights = self._build_weights(name, is_text, len(output), shape.numel()).to(output)
            self._cache[key] = (
                weights.view(-1, 1, *shape) if output.ndim == 4 else weights[..., None]
            )
        return self._cache[key]

    def _build_weights(self, name: str, is_text: bool, row_count: int, length: int) -> Tensor:
        """Return the LoRA's (rows, length) weights. Overlapping boxes take the later one's."""
        adapter, builders = self.adapter, self.attention.builders
        grid = adapter.compute_grid_size(self.attention.size, None if is_text else length)
        text_length = length if is_text else 0
        image_lengths = (grid[0] * grid[1], self._image_length)
        if adapter.has_joint_attention and not is_text and length not in image_lengths:
            text_length = adapter.count_text_tokens(length, self._text_length, grid)
        weights = torch.zeros(row_count, length)
        for row, layout in enumerate(islice(cycle(self.layouts), row_count)):
            image_mask = rasterize_boxes([item.box for item in layout], grid, length - text_length)
            segment_ids = builders[row].segment_ids if builders else torch.zeros(0)
            segment_ids = pad(segment_ids, (0, text_length - len(segment_ids)), value=-1)
            for index, item in enumerate(layout):
                if name in item.loras:
                    weights[row, torch.cat([segment_ids == index, image_mask[:, index]])] = (
                        item.loras[name]
                    )
        return weights.roll(-text_length, 1) if adapter.is_image_first else weights


def _get_layers(models: Iterable[nn.Module]) -> list[tuple[str, Any]]:
    modules = (pair for model in models for pair in model.named_modules())
    return [(name, layer) for name, layer in modules if isinstance(layer, LoraLayer)]


def _find_layers(models: Iterable[nn.Module], names: Collection[str]) -> list[tuple[str, Any]]:
    keys = set(map(to_adapter_name, names))
    layers = _get_layers(models) if keys else []
    return [(name, layer) for name, layer in layers if not keys.isdisjoint(layer.lora_A)]


@contextmanager
def _add_lora_outputs(
    models: Iterable[nn.Module], names: Collection[str], get_weight: WeightFunction
) -> Iterator[bool]:
    def add_outputs(
        layer_name: str, layer: Any, args: tuple[Tensor, ...], output: Tensor
    ) -> Tensor:
        for name in names:
            key = to_adapter_name(name)
            if key in layer.lora_A and (weight := get_weight(layer_name, name, output)) is not None:
                down, up = layer.lora_A[key], layer.lora_B[key]
                delta = up(down(args[0].to(down.weight.dtype))) * layer.scaling[key]
                output = output + (delta * weight).to(output.dtype)
        return output

    with ExitStack() as hooks:
        layers = _find_layers(models, names)
        for layer_name, layer in layers:
            hook = partial(add_outputs, layer_name)
            hooks.enter_context(layer.register_forward_hook(hook, prepend=True))
        yield bool(layers)
