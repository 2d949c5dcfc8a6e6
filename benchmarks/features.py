"""Time editing, converting, the ComfyUI nodes and each family's masks, on small and large inputs.

    python -m benchmarks.features

The nodes run against mocks of ComfyUI's core nodes.
"""

import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import torch

from benchmarks.speed import LAYOUTGEN, measure_median_time
from layoutgen import Layout, LayoutPipeline
from layoutgen.exports import FORMATS
from layoutgen.generation.adapters import ADAPTERS, ModelAdapter
from layoutgen.generation.grounding.masks import FactoredMask
from layoutgen.generation.grounding.mentions import find_mentions
from layoutgen.generation.grounding.regional import RegionalPrompt

SMALL_CAPTION = "an otter sitting on a canoe"
LARGE_CAPTION = (
    "A harbour at dawn. An otter sits on a canoe beside six barrels and five crates. Four sailors "
    "wave from a pier, six gulls fly above three masts, and three lanterns hang in the background."
)
NODES = Path(__file__).parents[1] / "pipelines" / "comfyui" / "__init__.py"
GRID_SIDE, PHRASE_TOKENS = 64, 8
LAYOUT_COUNT = 2000


def build_masks(adapter: type[ModelAdapter], layout: Layout) -> list[FactoredMask]:
    """Build the masks for one image at its native size. All steps reuse them."""
    segments = {index: torch.zeros(PHRASE_TOKENS, 1) for index in range(len(layout))}
    mentions = torch.eye(len(layout), adapter.window_size, dtype=torch.bool)
    prompt = RegionalPrompt([item.box for item in layout], segments, mentions)
    builder = prompt.create_builder(adapter.window_size)
    build_mask = (
        builder.build_joint_mask if adapter.has_joint_attention else builder.build_cross_mask
    )
    sides = [GRID_SIDE >> level for level in range(1 if adapter.has_joint_attention else 3)]
    return [
        build_mask(policy, (side, side), side**2) for policy in adapter.policies for side in sides
    ]


def run_convert(format: str, copies: int, layout: Layout) -> None:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "saved.jsonl").write_text(f"{layout.to_json()}\n" * copies)
        command = [*LAYOUTGEN, "convert", f"{directory}/saved.jsonl", "--format", format]
        command += ["--out", f"{directory}/out"] * (format not in FORMATS)
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def create_node_calls() -> dict[str, Callable[[Layout], object]]:
    core = MagicMock()
    for node in (core.GLIGENTextBoxApply, core.ConditioningSetMask):
        node.return_value.append = lambda *_, **__: ([],)
    with patch.dict(sys.modules, nodes=core):
        nodes = runpy.run_path(str(NODES))["NODE_CLASS_MAPPINGS"]

    def run_node(name: str, *arguments: Any) -> object:
        return nodes[f"Layoutgen{name}"]().run(*arguments)

    return {
        "ComfyUI, Plan Layout": lambda x: run_node("Plan", x.caption, 512, 512, 0),
        "ComfyUI, Preview Layout": lambda x: run_node("Preview", x),
        "ComfyUI, Apply Layout (Areas)": lambda x: run_node("ApplyAreas", x, [], core.clip, 1.0),
    }


def main() -> None:
    pipe = LayoutPipeline.from_pretrained()
    layouts = pipe([SMALL_CAPTION, LARGE_CAPTION])
    print("| Milliseconds |", " | ".join(f"{len(x)} boxes" for x in layouts), "|")

    def print_timing(name: str, function: Callable[[Layout], object], runs: int = 15) -> None:
        times = (f"{measure_median_time(function, [layout] * runs):,.1f}" for layout in layouts)
        print("|", " | ".join([name, *times]), "|", flush=True)

    print_timing("Planning", lambda x: pipe(x.caption))
    for instruction in ("make the otter smaller", "replace the otter with a seal"):
        print_timing(f"`{instruction}`", partial(pipe.edit, instruction=instruction))
    print_timing(
        "`add a kite`", lambda x: pipe.edit(replace(x, objects=x.objects[:29]), "add a kite")
    )
    print_timing("`like=`", lambda x: pipe(x.caption, like=x))
    print_timing("Every export, in all", lambda x: [x.export(format) for format in FORMATS])
    for name, function in create_node_calls().items():
        print_timing(name, function)
    print_timing(
        "Finding each object's words, for regional attention", partial(find_mentions, pipe)
    )
    for adapter in ADAPTERS.values():
        print_timing(f"Masks, {adapter.pipeline_name}", partial(build_masks, adapter), 3)
    print_timing("`convert`, one layout, cold", partial(run_convert, "flux", 1), 3)
    for format in ("flux", "coco", "yolo"):
        print_timing(
            f"`convert`, {LAYOUT_COUNT:,} layouts to `{format}`",
            partial(run_convert, format, LAYOUT_COUNT),
            1,
        )
    print_timing(
        f"`convert`, {LAYOUT_COUNT // 10} layouts to `masks`",
        partial(run_convert, "masks", LAYOUT_COUNT // 10),
        1,
    )


if __name__ == "__main__":
    main()
