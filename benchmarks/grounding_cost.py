"""Measure the time and memory of a grounded denoising step, relative to the stock step.

    python -m benchmarks.grounding_cost [--compare] [--families FLUX.1 SDXL]
    python -m benchmarks.grounding_cost --device cpu --layers 2

The denoisers have their published shapes and random weights, so no download is needed. A step is
one call of the denoiser; on SDXL and SD3.5 its batch has a negative row. `--compare` adds the
alternative implementations of masked attention.
"""

import argparse
import gc
import importlib.util
import random
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import diffusers
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel
from torch.nn.functional import one_hot, pad, scaled_dot_product_attention

if __name__ == "__main__":  # skip the package's `__init__`, which imports the planner
    spec: Any = importlib.util.find_spec("layoutgen.generation")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)

from layoutgen.generation.adapters import ADAPTERS, ModelAdapter
from layoutgen.generation.grounding.attention import MaskedAttention
from layoutgen.generation.grounding.masks import GLOBAL_PROMPT, FactoredMask
from layoutgen.generation.grounding.regional import RegionalAttention, RegionalPrompt

BOX_COUNTS = (10, 30)
CAPTION_TOKENS, GLOBAL_TOKENS = 80, 40  # without padding
Denoiser = tuple[Any, dict[str, Any]]  # the model and its inputs


def build_flux(layers: int | None, side: int) -> Denoiser:
    model = diffusers.FluxTransformer2DModel(
        num_layers=layers or 19, num_single_layers=layers or 38
    )
    return model, {
        "hidden_states": torch.randn(1, side**2, 64),
        "encoder_hidden_states": torch.randn(1, 512, 4096),
        "pooled_projections": torch.randn(1, 768),
        "timestep": torch.ones(1),
        "img_ids": torch.zeros(side**2, 3),
        "txt_ids": torch.zeros(512, 3),
    }


def build_klein(layers: int | None, side: int) -> Denoiser:
    model = diffusers.Flux2Transformer2DModel(
        num_layers=layers or 8,
        num_single_layers=layers or 24,
        num_attention_heads=32,
        joint_attention_dim=12288,
        guidance_embeds=False,
    )
    return model, {
        "hidden_states": torch.randn(1, side**2, 128),
        "encoder_hidden_states": torch.randn(1, 512, 12288),
        "timestep": torch.ones(1),
        "img_ids": torch.zeros(1, side**2, 4),
        "txt_ids": torch.zeros(1, 512, 4),
    }


def build_z_image(layers: int | None, side: int) -> Denoiser:
    depth = {"n_layers": layers or 30, "n_refiner_layers": 1 if layers else 2}
    return diffusers.ZImageTransformer2DModel(axes_lens=[1536, 512, 512], **depth), {
        "x": [torch.randn(16, 1, 2 * side, 2 * side)],
        "t": torch.ones(1),
        "cap_feats": [torch.randn(CAPTION_TOKENS, 2560)],
    }


def build_qwen_image(layers: int | None, side: int) -> Denoiser:
    return diffusers.QwenImageTransformer2DModel(num_layers=layers or 60), {
        "hidden_states": torch.randn(1, side**2, 64),
        "encoder_hidden_states": torch.randn(1, CAPTION_TOKENS, 3584),
        "encoder_hidden_states_mask": None,
        "timestep": torch.ones(1),
        "img_shapes": [[(1, side, side)]],
    }


def build_sd3(layers: int | None, side: int) -> Denoiser:
    model = diffusers.SD3Transformer2DModel(
        num_layers=layers or 38,
        num_attention_heads=38,
        caption_projection_dim=2432,
        pos_embed_max_size=side,
        qk_norm="rms_norm",
    )
    return model, {
        "hidden_states": torch.randn(2, 16, 2 * side, 2 * side),
        "encoder_hidden_states": torch.randn(2, 333, 4096),
        "pooled_projections": torch.randn(2, 2048),
        "timestep": torch.ones(2),
    }


def build_sdxl(layers: int | None, side: int) -> Denoiser:
    model = diffusers.UNet2DConditionModel(
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(320, 640, 1280),
        transformer_layers_per_block=layers or (1, 2, 10),
        attention_head_dim=(5, 10, 20),
        cross_attention_dim=2048,
        use_linear_projection=True,
    )
    return model, {
        "sample": torch.randn(2, 4, 2 * side, 2 * side),
        "timestep": torch.ones(2),
        "encoder_hidden_states": torch.randn(2, 77, 2048),
    }


# The pipeline, its builder, and a phrase's tokens: about 8, plus any chat template or CLIP padding.
FAMILIES = {
    "FLUX.1": ("FluxPipeline", build_flux, 8),
    "klein-9B": ("Flux2KleinPipeline", build_klein, 20),
    "SDXL": ("StableDiffusionXLPipeline", build_sdxl, 77),
    "Z-Image": ("ZImagePipeline", build_z_image, 16),
    "Qwen-Image": ("QwenImagePipeline", build_qwen_image, 13),
    "SD3.5-large": ("StableDiffusion3Pipeline", build_sd3, 17),
}


class CudnnAttention(MaskedAttention):
    """Run the default implementation on cuDNN's kernel."""

    def __call__(self, *args: Any, **options: Any) -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return super().__call__(*args, **options)


class GroupedAttention(MaskedAttention):
    """Make one unmasked call for each class of queries, on the keys that it attends to."""

    def __init__(self, mask: FactoredMask, like: Tensor) -> None:
        super().__init__(mask, like)
        self.groups = [
            [
                selected.nonzero()[:, 0].to(like.device)
                for selected in (mask.query_classes == i, row)
            ]
            for i, row in enumerate(mask.rows)
        ]

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> Tensor:
        output = torch.empty_like(query)
        for queries, keys in self.groups:
            inputs = query[:, :, queries], key[:, :, keys], value[:, :, keys]
            output[:, :, queries] = scaled_dot_product_attention(*inputs)
        return output


class ChannelAttention(MaskedAttention):
    """Encode the mask in extra query and key channels, for one unmasked call."""

    def __init__(self, mask: FactoredMask, like: Tensor) -> None:
        super().__init__(mask, like)
        padding = (0, -len(mask.rows) % 64)
        self.query_channels = pad(one_hot(mask.query_classes, len(mask.rows)), padding).to(like)
        self.key_channels = pad(~mask.rows.T * -1e4, padding).to(like)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> Tensor:
        scale, shape = query.shape[3] ** -0.5, (*query.shape[:2], -1, -1)
        query = torch.cat([query, self.query_channels.expand(shape)], 3)
        key = torch.cat([key, self.key_channels.expand(shape)], 3)
        return scaled_dot_product_attention(query, key, value, scale=scale)


class FlexAttention(MaskedAttention):
    """Run FlexAttention, compiled for each sequence length."""

    def __init__(self, mask: FactoredMask, like: Tensor) -> None:
        super().__init__(mask, like)
        rows, classes, length = mask.rows.to(like.device), self.query_classes, like.shape[2]
        self.block_mask = flex_attention.create_block_mask(
            lambda _, __, q, k: rows[classes[q], k], None, None, length, length, like.device
        )

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> Tensor:
        return compile_flex_attention()(query, key, value, block_mask=self.block_mask)


@cache
def compile_flex_attention() -> Callable[..., Tensor]:
    return torch.compile(flex_attention.flex_attention, dynamic=False)


def create_prompt(
    adapter: ModelAdapter, text: Tensor, box_count: int, phrase_length: int
) -> RegionalPrompt:
    """Create random, overlapping boxes. Each has three tokens of `text` as its mention."""
    rng, boxes = random.Random(0), []
    for _ in range(box_count):
        width, height = (rng.uniform(0.4, 1.2) / box_count**0.5 for _ in range(2))
        x, y = rng.uniform(0, 1 - width), rng.uniform(0, 1 - height)
        boxes.append((x, y, x + width, y + height))
    lengths = dict.fromkeys(range(box_count), phrase_length)
    if adapter.uses_segment(GLOBAL_PROMPT):
        lengths[GLOBAL_PROMPT] = max(GLOBAL_TOKENS, phrase_length)
    segments = {i: torch.randn(n, text.shape[1]).to(text) for i, n in lengths.items()}
    mentions = torch.arange(len(text)) // 3 == torch.arange(box_count)[:, None]
    return RegionalPrompt(boxes, segments, mentions)


def measure_step(step: Callable[[], object], args: argparse.Namespace) -> tuple[float, float]:
    """Return the median milliseconds, and on CUDA the peak MiB above the weights and inputs."""
    is_cuda, durations, baseline = args.device == "cuda", [], 0
    if is_cuda:
        torch.cuda.reset_peak_memory_stats()
        baseline = torch.cuda.memory_allocated()
    for _ in range(args.repeats + 1):  # the first call builds the masks and selects kernels
        start = time.perf_counter() if is_cuda else time.process_time()
        step()
        if is_cuda:
            torch.cuda.synchronize()
        durations.append((time.perf_counter() if is_cuda else time.process_time()) - start)
    memory = (torch.cuda.max_memory_allocated() - baseline) / 2**20 if is_cuda else float("nan")
    return statistics.median(durations[1:]) * 1000, memory


def measure_family(
    family: str, size: int, cases: list[tuple[Any, int]], args: argparse.Namespace
) -> None:
    """Print a row for the stock step, and one for each `(attention_class, box_count)`."""
    pipeline_name, build_denoiser, phrase_length = FAMILIES[family]
    with torch.device(args.device):
        model, inputs = build_denoiser(args.layers, size // 16)
    adapter = ADAPTERS[pipeline_name](
        SimpleNamespace(transformer=model, unet=model, vae_scale_factor=8)
    )
    step, texts = partial(model.eval(), **inputs), adapter.get_texts(inputs)
    stock_time, memory = measure_step(step, args)
    print(f"| {family} | {size} | stock | 0 | {stock_time:.1f} | 1 | {memory:.0f} |", flush=True)
    for attention_class, box_count in cases:
        if attention_class is not MaskedAttention and not adapter.has_joint_attention:
            continue
        prompt = create_prompt(adapter, texts[0], box_count, phrase_length)
        attention = RegionalAttention(adapter, [prompt], (size, size), uses_cfg=len(texts) > 1)
        attention.attention_class = attention_class
        try:
            check_deadline(args)
            with attention.install_hooks():
                duration, memory = measure_step(step, args)
            result = f"{duration:.1f} | {duration / stock_time:.3f} | {memory:.0f}"
        except Exception as error:
            result = describe_error(error)
        print(
            f"| {family} | {size} | {attention_class.__name__} | {box_count} | {result} |",
            flush=True,
        )


def check_deadline(args: argparse.Namespace) -> None:
    if time.perf_counter() > args.deadline:
        raise TimeoutError(f"--timeout {args.timeout:g} has expired")


def describe_error(error: Exception) -> str:
    return f"failed: {type(error).__name__}: {' '.join(str(error).split())[:160]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--layers", type=int, help="blocks of each type; all by default")
    parser.add_argument("--size", type=int, default=1024, help="the image's side in pixels")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], help="float32 on the CPU")
    parser.add_argument("--timeout", type=float, default=float("inf"), help="in seconds")
    parser.add_argument("--compare", action="store_true")
    args = parser.parse_args()
    args.deadline = time.perf_counter() + args.timeout
    is_cuda = args.device == "cuda"
    torch.set_grad_enabled(False)
    torch.set_default_dtype(getattr(torch, args.dtype or ("bfloat16" if is_cuda else "float32")))
    cases = [(MaskedAttention, count) for count in BOX_COUNTS]
    runs: list[tuple[str, int, Any]] = [(family, args.size, cases) for family in args.families]
    if is_cuda:  # four times the tokens, to show how memory grows
        runs.append((args.families[0], 2 * args.size, cases[:1]))
    if args.compare:  # last, so that a timeout skips only these
        alternatives = [(CudnnAttention, 10), (ChannelAttention, 10), (GroupedAttention, 10)]
        runs += [(family, args.size, alternatives) for family in args.families[:2]]
        runs.append((args.families[0], args.size, [(FlexAttention, 10)]))
    print(torch.cuda.get_device_name() if is_cuda else "CPU", "with torch", torch.__version__)
    print(
        "| Family | Side | Attention | Boxes | Step, ms | Ratio | Peak MiB |\n" + "| --- " * 7 + "|"
    )
    for family, size, family_cases in runs:
        try:
            check_deadline(args)
            measure_family(family, size, family_cases, args)
        except Exception as error:
            print(f"| {family} | {size} | {describe_error(error)} |", flush=True)
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
