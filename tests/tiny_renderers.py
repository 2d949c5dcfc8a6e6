"""Build renderers for the tiny pipelines of every family, and record their outputs."""

from dataclasses import replace
from functools import cache, partial

import tiny
import tiny_transformers
import torch
from peft import LoraConfig
from peft.utils import get_peft_model_state_dict

from layoutgen.generation import GenerationConfig, Renderer
from layoutgen.generation.denoising import denoise_layouts

UNETS = {"sd": partial(tiny.build_stable_diffusion, gated=False), "sdxl": tiny.build_sdxl}
TRANSFORMERS = list(tiny_transformers.FAMILIES)
FAMILY_NAMES = [*UNETS, *TRANSFORMERS]


def build_pipeline(name):
    pipe = UNETS[name]() if name in UNETS else tiny_transformers.build_pipeline(name)
    pipe.set_progress_bar_config(disable=True)
    return pipe


def build_renderer(name, **options):
    return Renderer(build_pipeline(name), **options)


get_shared_renderer = cache(build_renderer)


def render_pixels(renderer, *layouts, **settings):
    """Return float images, since tiny models change by less than an 8-bit level."""
    config, seeds = GenerationConfig(**{"steps": 2, **settings}), [1] * len(layouts)
    return denoise_layouts(renderer.adapter, layouts, seeds, config, output_type="np").images


def replace_woman(layout, **fields):
    return replace(layout, objects=[layout[0], replace(layout[1], **fields)])


def record_outputs(module, function):
    """Return the outputs of `module`, or the first element of each, while `function` runs."""
    outputs = []

    def append_output(_, __, output):
        outputs.append(output[0] if isinstance(output, tuple) else output)

    with module.register_forward_hook(append_output):
        function()
    return outputs


def save_lora(pipe, directory, target_modules=("to_v",), seed=0, component=None):
    """Add a random LoRA to the denoiser of `pipe`, or to `component`, and save it."""
    torch.manual_seed(seed)
    component = component or ("unet" if hasattr(pipe, "unet") else "transformer")
    model = getattr(pipe, component)
    model.add_adapter(LoraConfig(r=2, target_modules=target_modules, init_lora_weights=False))
    layers = {f"{component}_lora_layers": get_peft_model_state_dict(model)}
    pipe.save_lora_weights(directory, **layers)
    return directory / "pytorch_lora_weights.safetensors"
