"""Call a diffusers pipeline once, with grounding in its first steps."""

import inspect
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

import torch
from PIL import Image

from layoutgen.errors import LayoutError
from layoutgen.generation.adapters import ModelAdapter
from layoutgen.generation.config import GenerationConfig
from layoutgen.generation.grounding import gligen, loras
from layoutgen.generation.grounding.prompts import encode_layout
from layoutgen.generation.grounding.regional import RegionalAttention
from layoutgen.layout import Layout
from layoutgen.limits import validate_seed
from layoutgen.pipeline import LayoutPipeline, get_default_pipeline

ProgressCallback = Callable[[int, int], object]
# Pipeline arguments that are derived from the layouts, the seeds and `GenerationConfig`.
RESERVED_ARGUMENTS = frozenset(
    "prompt prompt_embeds negative_prompt_embeds num_inference_steps guidance_scale generator "
    "true_cfg_scale num_images_per_prompt max_sequence_length callback_on_step_end "
    "return_dict".split()
)
_LOCKS: WeakKeyDictionary[Any, threading.Lock] = WeakKeyDictionary()


def get_grounding_method(adapter: ModelAdapter) -> str:
    if gligen.has_layers(adapter.pipe):
        return "gligen"
    return "isolated" if adapter.is_isolated else "regional"


def resolve_config(adapter: ModelAdapter, config: GenerationConfig) -> tuple[int, float, float]:
    """Return the steps, the guidance and the fraction of grounded steps."""
    is_gligen = gligen.has_layers(adapter.pipe)
    fraction = gligen.GROUNDING_FRACTION if is_gligen else adapter.grounding_fraction
    return config.apply_defaults(*adapter.get_defaults(), fraction)


def compute_batch_key(adapter: ModelAdapter, layout: Layout, config: GenerationConfig) -> Hashable:
    """Return a key shared by layouts that can be batched. Reject a prompt that is too long."""
    negative = _build_negative_prompt(adapter, layout, config)
    with _get_lock(adapter):
        window_count = max(adapter.count_windows(layout.prompt), adapter.count_windows(negative))
    return (
        (layout.width, layout.height, bool(layout.objects), bool(negative), window_count),
        loras.get_lora_names([layout]),
        tuple((item.reference, item.box) for item in layout if item.reference),  # one mask a batch
        None if adapter.supports_batching else layout,
    )


def validate_arguments(adapter: ModelAdapter, arguments: Mapping[str, Any]) -> None:
    pipeline_name = type(adapter.pipe).__name__
    for name in arguments:
        if name in RESERVED_ARGUMENTS or name in adapter.unsupported_arguments:
            raise LayoutError(
                f"`{name}` cannot be passed to {pipeline_name} with a layout: the renderer's "
                "own settings are seed, steps, guidance, grounding and negative_prompt"
            )
        if name not in _get_parameters(adapter):
            raise LayoutError(f"`{name}` is neither a setting nor an argument of {pipeline_name}")


@torch.no_grad()
def denoise_layouts(
    adapter: ModelAdapter,
    layouts: Sequence[Layout],
    seeds: Sequence[int],
    config: GenerationConfig,
    planner: LayoutPipeline | None = None,
    progress: ProgressCallback | None = None,
    **arguments: Any,
) -> Any:
    """Run the pipeline with `arguments` on `layouts`, which must have the same batch key."""
    pipe, (steps, guidance, fraction) = adapter.pipe, resolve_config(adapter, config)
    prompts = [layout.prompt for layout in layouts]
    negatives = [_build_negative_prompt(adapter, layout, config) for layout in layouts]
    size, parameters = (layouts[0].width, layouts[0].height), _get_parameters(adapter)
    defaults = {
        "width": size[0],
        "height": size[1],
        "num_inference_steps": steps,
        "generator": [torch.Generator().manual_seed(validate_seed(seed)) for seed in seeds],
    }
    if "strength" in parameters and "image" in arguments:  # it may take its size from the image
        arguments["image"] = _resize_image(arguments["image"], size)
    try:
        with _get_lock(adapter), ExitStack() as call_scope:
            step_scope = ExitStack()
            if fraction and any(layout.objects for layout in layouts):
                step_scope = _install_hooks(
                    adapter, layouts, adapter.uses_cfg(guidance), planner, call_scope
                )
                defaults |= adapter.get_grounding_arguments()

            def on_step_end(_: Any, step: int, __: Any, tensors: dict[str, Any]) -> dict[str, Any]:
                if step + 1 >= int(fraction * pipe.num_timesteps):  # step 0 is always grounded
                    step_scope.close()
                if progress:
                    progress(step + 1, pipe.num_timesteps)
                return tensors

            defaults |= adapter.build_arguments(prompts, negatives, guidance)
            defaults = {name: value for name, value in defaults.items() if name in parameters}
            return pipe(callback_on_step_end=on_step_end, **defaults | arguments)
    except (RuntimeError, MemoryError) as error:
        if not (isinstance(error, MemoryError) or "memory" in str(error).lower()):
            raise
        raise LayoutError(
            "out of memory: use --offload, a smaller --batch-size or a smaller canvas"
        ) from error


def _install_hooks(
    adapter: ModelAdapter,
    layouts: Sequence[Layout],
    uses_cfg: bool,
    planner: LayoutPipeline | None,
    call_scope: ExitStack,
) -> ExitStack:
    """Add the hooks to `call_scope`. Return the nested scope that ends with the grounded steps."""
    lora_names, is_gligen = loras.get_lora_names(layouts), gligen.has_layers(adapter.pipe)
    step_scope = call_scope.enter_context(ExitStack())
    # A compiled graph has no guard on hooks, so it could ignore them or keep old ones.
    (call_scope if lora_names else step_scope).enter_context(
        torch.compiler.set_stance("force_eager")
    )
    call_scope.enter_context(loras.deactivate_loras(adapter, lora_names))
    if is_gligen:
        inputs = gligen.encode_layouts(adapter.pipe, layouts)
        step_scope.enter_context(gligen.apply_grounding(adapter.denoiser, inputs, uses_cfg))
    if lora_names or not is_gligen:  # with GLIGEN, a LoRA's text layers still need phrase tokens
        planner = planner or get_default_pipeline()
        prompts = [encode_layout(adapter, layout, planner) for layout in layouts]
        size = layouts[0].width, layouts[0].height
        attention = RegionalAttention(adapter, prompts, size, uses_cfg)
        (call_scope if is_gligen else step_scope).enter_context(attention.install_hooks())
        if lora_names:
            call_scope.enter_context(loras.BoxLoras(attention, layouts).install_hooks())
    return step_scope


def _get_parameters(adapter: ModelAdapter) -> Mapping[str, Any]:
    return inspect.signature(adapter.pipe.__call__).parameters


def _resize_image(image: Any, size: tuple[int, int]) -> Any:
    return image.resize(size, Image.Resampling.LANCZOS) if isinstance(image, Image.Image) else image


def _get_lock(adapter: ModelAdapter) -> threading.Lock:
    """Return the lock for the denoiser's hooks and the tokenizers, which are not thread-safe."""
    return _LOCKS.setdefault(adapter.denoiser, threading.Lock())


def _build_negative_prompt(adapter: ModelAdapter, layout: Layout, config: GenerationConfig) -> str:
    if not adapter.uses_cfg(resolve_config(adapter, config)[1]):
        return ""
    return ", ".join(filter(None, [config.negative_prompt, *layout.negative]))
