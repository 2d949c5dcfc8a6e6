"""Train two toy text-to-image models on captioned coloured shapes, for `toy_grounding.py`.

    python -m benchmarks.toy_models DIRECTORY [--minutes 3]

They are diffusers' UNet and FLUX transformer, very small, on 16-pixel images with no VAE.
They are conditioned on captions only, so all control over position comes from the grounding.
"""

import argparse
import random
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import (
    ConfigMixin,
    DDIMScheduler,
    FlowMatchEulerDiscreteScheduler,
    FluxPipeline,
    FluxTransformer2DModel,
    ModelMixin,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import Tensor, nn
from transformers import (
    CLIPTextConfig,
    CLIPTextModel,
    PreTrainedTokenizerFast,
    T5Config,
    T5EncoderModel,
)

SIDE, TOKENS, WIDTH, BATCH_SIZE = 16, 16, 64, 20
COLOURS = {
    "red": (1, -1, -1),
    "green": (-1, 1, -1),
    "blue": (-1, -1, 1),
    "yellow": (1, 1, -1),
    "cyan": (-1, 1, 1),
    "magenta": (1, -1, 1),
}
SHAPES = ("square", "circle", "triangle")
CAPTION_DROPOUT = 0.1  # fraction of the images, for classifier-free guidance
FLOW_SHIFT = 3.0  # towards high noise, where positions are decided
Shape = tuple[str, str, tuple[int, int, int, int]]  # colour, name, box in pixels


def sample_shapes(rng: random.Random) -> list[Shape]:
    """Sample one to three non-overlapping shapes of different colours."""
    colours = rng.sample(list(COLOURS), rng.randint(1, 3))
    while True:
        boxes, coverage = [], np.zeros((SIDE, SIDE), int)
        for _ in colours:
            size = rng.randint(5, 7)
            x, y = rng.randint(0, SIDE - size), rng.randint(0, SIDE - size)
            boxes.append((x, y, x + size, y + size))
            coverage[y : y + size, x : x + size] += 1
        if coverage.max() == 1:
            return [(c, rng.choice(SHAPES), box) for c, box in zip(colours, boxes, strict=True)]


def build_caption(shapes: list[Shape]) -> str:
    return " and ".join(f"a {colour} {name}" for colour, name, _ in shapes)


def draw_shapes(shapes: list[Shape]) -> np.ndarray:
    """Return a (3, height, width) image in -1 to 1, with a grey background."""
    image = np.zeros((SIDE, SIDE, 3), np.float32)
    for colour, name, (x0, y0, x1, y1) in shapes:
        y, x = (np.mgrid[: y1 - y0, : x1 - x0] + 0.5) / (x1 - x0) * 2 - 1
        inside = {"square": x < 1, "circle": x**2 + y**2 < 1, "triangle": 2 * abs(x) < y + 1.3}
        image[y0:y1, x0:x1][inside[name]] = COLOURS[colour]
    return image.transpose(2, 0, 1)


class IdentityVae(ModelMixin, ConfigMixin):
    """Replace the VAE with the identity function."""

    config_name = "config.json"

    def __init__(self) -> None:
        super().__init__()
        self.register_to_config(
            block_out_channels=[3], latent_channels=3, scaling_factor=1, shift_factor=0
        )
        self.gain = nn.Parameter(torch.ones(()), requires_grad=False)

    def decode(self, latents: Tensor, **_: Any) -> tuple[Tensor]:
        return (latents * self.gain,)


def _build_tokenizer(template: str) -> Any:
    words = ["<pad>", "<start>", "<unknown>", "<end>", "a", "and", *COLOURS, *SHAPES]
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unknown>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    special_tokens = [("<start>", 1), ("<end>", 3)]
    core.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=special_tokens
    )
    special = {"pad_token": "<pad>", "bos_token": "<start>", "eos_token": "<end>"}
    return PreTrainedTokenizerFast(tokenizer_object=core, model_max_length=TOKENS, **special)


def _build_shared_components() -> dict[str, Any]:
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_attention_heads": 2}
    ids = {"vocab_size": 16, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 3}
    config = CLIPTextConfig(num_hidden_layers=1, max_position_embeddings=TOKENS, **sizes, **ids)
    return {
        "vae": IdentityVae(),
        "text_encoder": CLIPTextModel(config),
        "tokenizer": _build_tokenizer("<start> $A <end>"),
    }


def build_unet_pipeline() -> Any:
    unet = UNet2DConditionModel(
        sample_size=SIDE,
        in_channels=3,
        out_channels=3,
        block_out_channels=(24, 64),
        layers_per_block=1,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        norm_num_groups=8,
        cross_attention_dim=WIDTH,
        attention_head_dim=4,
        use_linear_projection=True,
    )
    scheduler = DDIMScheduler(
        beta_schedule="scaled_linear",
        beta_start=0.00085,
        beta_end=0.012,
        prediction_type="v_prediction",
        rescale_betas_zero_snr=True,
        timestep_spacing="trailing",
        steps_offset=1,
        clip_sample=False,
    )
    no_safety_checker = {"safety_checker": None, "feature_extractor": None}
    return StableDiffusionPipeline(
        unet=unet,
        scheduler=scheduler,
        requires_safety_checker=False,
        **no_safety_checker,
        **_build_shared_components(),
    )


def build_transformer_pipeline() -> Any:
    transformer = FluxTransformer2DModel(
        in_channels=12,
        num_layers=2,
        num_single_layers=4,
        attention_head_dim=24,
        num_attention_heads=3,
        joint_attention_dim=WIDTH,
        pooled_projection_dim=WIDTH,
        axes_dims_rope=(4, 10, 10),
    )
    sizes = {"d_model": WIDTH, "d_kv": 16, "d_ff": WIDTH, "num_layers": 1, "num_heads": 2}
    t5 = T5Config(vocab_size=16, dropout_rate=0.0, **sizes)
    return FluxPipeline(
        transformer=transformer,
        scheduler=FlowMatchEulerDiscreteScheduler(shift=FLOW_SHIFT),
        text_encoder_2=T5EncoderModel(t5),
        tokenizer_2=_build_tokenizer("$A <end>"),
        **_build_shared_components(),
    )


def _compute_unet_loss(pipe: Any, images: Tensor, captions: list[str]) -> Tensor:
    noise, timesteps = torch.randn_like(images), torch.randint(1000, (len(images),))
    text, _ = pipe.encode_prompt(captions, "cpu", 1, False)
    prediction = pipe.unet(
        pipe.scheduler.add_noise(images, noise, timesteps), timesteps, text
    ).sample
    return (
        (prediction.float() - pipe.scheduler.get_velocity(images, noise, timesteps)).square().mean()
    )


def _compute_transformer_loss(pipe: Any, images: Tensor, captions: list[str]) -> Tensor:
    clean = pipe._pack_latents(images, *images.shape)
    noise, uniform = torch.randn_like(clean), torch.rand(len(clean), 1, 1)
    sigma = FLOW_SHIFT * uniform / (1 + (FLOW_SHIFT - 1) * uniform)
    text, pooled, text_ids = pipe.encode_prompt(captions, max_sequence_length=TOKENS)
    image_ids = pipe._prepare_latent_image_ids(1, SIDE // 2, SIDE // 2, "cpu", torch.float32)
    noisy = clean.lerp(noise, sigma)
    prediction = pipe.transformer(noisy, text, pooled, sigma.flatten(), image_ids, text_ids).sample
    return (prediction.float() - (noise - clean)).square().mean()


TOYS = {
    "unet": (build_unet_pipeline, _compute_unet_loss),
    "transformer": (build_transformer_pipeline, _compute_transformer_loss),
}


def _get_modules(pipe: Any) -> nn.ModuleDict:
    return nn.ModuleDict({n: p for n, p in pipe.components.items() if isinstance(p, nn.Module)})


def load_model(name: str, directory: Path) -> Any:
    pipe = TOYS[name][0]()
    _get_modules(pipe).eval().load_state_dict(torch.load(directory / f"{name}.pt"))
    pipe.set_progress_bar_config(disable=True)
    return pipe


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Apply Muon's Newton-Schulz iteration in float32; `torch.optim.Muon` needs fast bfloat16."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (-4.775 * gram + 2.0315 * gram @ gram) @ matrix
    return matrix


def train_model(name: str, directory: Path, minutes: float) -> None:
    torch.manual_seed(0)
    build_pipeline, compute_loss = TOYS[name]
    pipe, rng = build_pipeline(), random.Random(0)
    modules = _get_modules(pipe)
    weights = [weight for weight in modules.parameters() if weight.requires_grad]
    momenta = {w: torch.zeros_like(w) for w in weights if w.ndim == 2 and min(w.shape) > 16}
    adam = torch.optim.AdamW([w for w in weights if w not in momenta], betas=(0.9, 0.95))
    start, losses = time.process_time(), list[float]()
    while (progress := (time.process_time() - start) / (60 * minutes)) < 1:
        scenes = [sample_shapes(rng) for _ in range(BATCH_SIZE)]
        captions = [build_caption(shapes) * (rng.random() > CAPTION_DROPOUT) for shapes in scenes]
        loss = compute_loss(pipe, torch.from_numpy(np.stack([*map(draw_shapes, scenes)])), captions)
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        learning_rate = 5e-3 * min(progress / 0.02, 1, (1 - progress) / 0.6)
        adam.param_groups[0]["lr"] = learning_rate
        adam.step()
        for weight, momentum in momenta.items():
            if weight.grad is not None:
                update = orthogonalize_matrix(
                    weight.grad.lerp(momentum.lerp_(weight.grad, 0.1), 0.9)
                )
                weight.data -= learning_rate * 0.2 * max(weight.shape) ** 0.5 * update
        modules.zero_grad()
        losses.append(loss.item())
        if len(losses) % 200 == 0:
            print(f"{name}: {progress:.0%}, loss {np.mean(losses[-200:]):.4f}", flush=True)
    torch.save(modules.state_dict(), directory / f"{name}.pt")
    print(f"{name}: {sum(map(torch.numel, weights)):,} weights, {len(losses):,} steps", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--minutes", type=float, default=3, help="CPU time for each model")
    args = parser.parse_args()
    args.directory.mkdir(parents=True, exist_ok=True)
    for toy in TOYS:
        train_model(toy, args.directory, args.minutes)
