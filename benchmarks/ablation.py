"""Measure what each input and step of scene placement contributes, on the `dev` prompts.

python -m benchmarks.ablation BENCH
"""

import argparse
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import hard_prompts
from benchmarks.templates import read_jsonl
from layoutgen import LayoutPipeline, Scene
from layoutgen.placement import composition, config
from layoutgen.placement.model import Regressor
from layoutgen.placement.solver import Solver

# One Gaussian around a box in the middle, whatever the words and the other boxes.
CONSTANT_MIXTURE = np.array(
    [[0, 0.5, 0.55, -1, -0.9, *np.log([0.2, 0.15, 0.5, 0.5]), 0, 0, 0.5]], np.float32
)
NO_SHRINKAGE = config.MODE_DECODING._replace(shape_shrinkage=0, size_shrinkage=0)
STEPS: dict[str, Any] = {
    "Everything": nullcontext(),
    "A constant Gaussian for the regressor": patch.object(
        Regressor, "predict_mixtures", lambda *args: np.stack([CONSTANT_MIXTURE] * len(args[-1]))
    ),
    "No shrinkage to the mean size and shape": patch.object(config, "MODE_DECODING", NO_SHRINKAGE),
    "No predicted supports": patch.object(config, "MIN_SUPPORT_PROBABILITY", 1),
    "No separation": patch.object(Solver, "separate_overlaps", lambda *_: None),
    "No stated constraints": patch.object(composition, "build_constraints", lambda _: []),
}
INPUTS = {"No box priors": "box_prior", "No real sizes": "log_size"}
METRICS = ("well_placed", "no_collision_fault", "relations", "no_size_fault", "proportions")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    bench, pipe = parser.parse_args().bench, LayoutPipeline.from_pretrained()
    cases = [case for case in read_jsonl(bench / "hard" / "dev.jsonl") if case["kind"] == "scene"]
    scenes = pipe.parse_all([case["prompt"] for case in cases])

    def print_row(name: str, transform: Callable[[Scene], Scene] = lambda scene: scene) -> None:
        layouts = [
            pipe.place(transform(scene), case["width"], case["height"]).to_dict()
            for scene, case in zip(scenes, cases, strict=True)
        ]
        scores = hard_prompts.score_layouts(cases, layouts)
        print("|", " | ".join([name, *(f"{scores[f'scene_{m}']:.1f}" for m in METRICS)]), "|")

    def remove_field(field: str) -> Callable[[Scene], Scene]:
        blank: dict[str, Any] = {field: ()}
        return lambda scene: replace(scene, things=tuple(replace(t, **blank) for t in scene.things))

    print("| |", " | ".join(METRICS), "|")
    for name, patched in STEPS.items():
        with patched:
            print_row(name)
    for name, field in INPUTS.items():
        print_row(name, remove_field(field))


if __name__ == "__main__":
    main()
