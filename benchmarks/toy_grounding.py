"""Measure how often a toy model's shapes are in their boxes, for each regional attention recipe.

    python -m benchmarks.toy_grounding DIRECTORY [--scenes 100] [--seed 3] [--sheet PNG]

DIRECTORY is the output of `toy_models.py`. The isolated recipes were selected on seed 1.
"""

import argparse
import random
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import toy_models as toys
from layoutgen import Layout, LayoutObject
from layoutgen.generation import GenerationConfig
from layoutgen.generation.adapters import ModelAdapter
from layoutgen.generation.adapters.base import Arguments
from layoutgen.generation.adapters.flux import FluxAdapter
from layoutgen.generation.adapters.flux2 import Flux2Adapter
from layoutgen.generation.adapters.stable_diffusion import StableDiffusionAdapter
from layoutgen.generation.adapters.z_image import ZImageAdapter
from layoutgen.generation.denoising import denoise_layouts
from layoutgen.geometry import from_pixels
from layoutgen.scene import Scene

STEPS, BATCH_SIZE = 10, 50
MIN_COVERAGE = 0.3  # the fraction of a box that has its shape's colour
MIN_PRECISION, TIGHT_PRECISION = 0.5, 0.7  # the fraction of that colour that is in the box
MIN_SHAPE_AREA = 8  # pixels
PALETTE = np.array([*toys.COLOURS.values(), (0, 0, 0)])
STUB_PLANNER: Any = SimpleNamespace(parse=Scene)  # the captions contain each phrase literally
Recipe = tuple[str, ModelAdapter, GenerationConfig]


class CfgFluxAdapter(FluxAdapter):
    """Use classifier-free guidance, since the toy has no distilled guidance."""

    window_size, has_negative_call = toys.TOKENS, True

    def uses_cfg(self, guidance: float) -> bool:
        return guidance > 1

    def build_arguments(
        self, prompts: list[str], negatives: list[str], guidance: float
    ) -> Arguments:
        return super().build_arguments(prompts, negatives, guidance) | {"true_cfg_scale": guidance}


def create_recipes(name: str, pipe: Any) -> Iterator[Recipe]:
    adapter_class, guidance = (
        (StableDiffusionAdapter, 7.5) if name == "unet" else (CfgFluxAdapter, 3.5)
    )
    config = GenerationConfig(STEPS, guidance)
    yield "no grounding", adapter_class(pipe), GenerationConfig(STEPS, guidance, grounding=0)
    yield "default", adapter_class(pipe), config
    if name == "transformer":
        for family in (Flux2Adapter, ZImageAdapter):
            adapter = adapter_class(pipe)
            adapter.policies = family.policies
            yield f"default of {family.pipeline_name}", adapter, config
    adapter = adapter_class(pipe)
    adapter.isolate_boxes()
    yield "isolated", adapter, config


def build_layout(shapes: list[toys.Shape]) -> Layout:
    size = toys.SIDE, toys.SIDE
    objects = [
        LayoutObject(name, f"a {colour} {name}", from_pixels(box, *size))
        for colour, name, box in shapes
    ]
    return Layout(toys.build_caption(shapes), objects, *size)


def render_scenes(
    adapter: ModelAdapter, config: GenerationConfig, scenes: list[list[toys.Shape]]
) -> np.ndarray:
    """Return (scenes, height, width, 3) images in 0-1. Each recipe gets the same noise."""
    images = []
    for batch in batched(enumerate(map(build_layout, scenes)), BATCH_SIZE):
        seeds, layouts = zip(*batch, strict=True)
        output = denoise_layouts(adapter, layouts, seeds, config, STUB_PLANNER, output_type="np")
        images.append(output.images)
    return np.concatenate(images)


def compute_scores(images: np.ndarray, scenes: list[list[toys.Shape]]) -> np.ndarray:
    """Return the fractions of shapes that are drawn, in their box, and tightly in their box.

    The last value is the fraction of images with a shape of a colour that was not requested.
    """
    nearest = np.square(images[..., None, :] * 2 - 1 - PALETTE).sum(-1).argmin(-1)
    rows, surplus = [], []
    for colours, shapes in zip(nearest, scenes, strict=True):
        requested = [colour for colour, *_ in shapes]
        other_areas = [
            (colours == n).sum() for n, name in enumerate(toys.COLOURS) if name not in requested
        ]
        surplus.append(max(other_areas) >= MIN_SHAPE_AREA)
        for colour, _, (x0, y0, x1, y1) in shapes:
            colour_mask = colours == list(toys.COLOURS).index(colour)
            box_mask = colour_mask[y0:y1, x0:x1]
            precision = box_mask.sum() / colour_mask.sum() if box_mask.mean() >= MIN_COVERAGE else 0
            rows.append(
                (
                    colour_mask.sum() >= MIN_COVERAGE * box_mask.size,
                    precision >= MIN_PRECISION,
                    precision >= TIGHT_PRECISION,
                )
            )
    return np.append(np.mean(rows, 0), np.mean(surplus))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--scenes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument(
        "--sheet", type=Path, help="the expected images, then a row for each recipe"
    )
    args = parser.parse_args()
    rng = random.Random(args.seed)
    scenes = [toys.sample_shapes(rng) for _ in range(args.scenes)]
    rows = [np.stack([*map(toys.draw_shapes, scenes)]).transpose(0, 2, 3, 1) / 2 + 0.5]
    print(
        f"{sum(map(len, scenes))} shapes\n\n| Model | Recipe | Drawn | In box | Tight | Surplus |"
    )
    print("| --- " * 6 + "|")
    for name in toys.TOYS:
        for recipe, adapter, config in create_recipes(name, toys.load_model(name, args.directory)):
            rows.append(render_scenes(adapter, config, scenes))
            cells = " | ".join(f"{score:.0%}" for score in compute_scores(rows[-1], scenes))
            print(f"| {name} | {recipe} | {cells} |", flush=True)
    if args.sheet:
        padded = np.pad(np.stack(rows)[:, :20], [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)])
        sheet = np.vstack([np.hstack(row) for row in padded]).repeat(4, 0).repeat(4, 1)
        Image.fromarray((sheet * 255).astype(np.uint8)).save(args.sheet)


if __name__ == "__main__":
    main()
