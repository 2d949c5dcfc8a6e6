"""Define the ComfyUI nodes, which the repository's root `__init__.py` exports."""

from typing import Any

import numpy as np
import torch
from nodes import ConditioningSetMask, GLIGENTextBoxApply

from layoutgen import Layout, exports
from layoutgen.formats.comfyui import escape_phrase, to_latent_regions
from layoutgen.formats.masks import draw_mask
from layoutgen.formats.units import LATENT_CELL_SIZE, compute_latent_size
from layoutgen.limits import MAX_SEED
from layoutgen.pipeline import get_default_pipeline

LAYOUT, CLIP, CONDITIONING = ("LAYOUT",), ("CLIP",), ("CONDITIONING",)
TEXT = ("STRING", {"multiline": True, "dynamicPrompts": True})  # the frontend resolves {a|b}
SIDE = ("INT", {"default": 512, "min": 0, "max": 8192, "step": 8, "tooltip": "0 follows --ar"})
VARIATION = ("INT", {"default": 0, "min": 0, "max": MAX_SEED, "tooltip": "0 is the most plausible"})
EDITOR_SIDE = 1024  # the default canvas of ComfyUI's box editor


class Node:
    CATEGORY, FUNCTION = "layoutgen", "run"
    INPUTS: Any
    OPTIONAL: Any = ()

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": dict(cls.INPUTS), "optional": dict(cls.OPTIONAL)}


class LayoutSource(Node):
    """Output a layout, with the inputs of the text encoders and the latent image."""

    RETURN_TYPES: tuple[str, ...] = ("LAYOUT", "STRING", "STRING", "INT", "INT", "STRING")
    RETURN_NAMES: tuple[str, ...] = (
        "layout",
        "prompt",
        "negative",
        "width",
        "height",
        "plain_prompt",
    )

    @staticmethod
    def build_outputs(layout: Layout) -> tuple[Any, ...]:
        prompts = layout.weighted_prompt, layout.weighted_negative
        return layout, *prompts, *compute_latent_size(layout), layout.prompt


class Plan(LayoutSource):
    TITLE, DESCRIPTION = "Plan Layout", "Plans boxes for a caption."
    INPUTS = (("caption", TEXT), ("width", SIDE), ("height", SIDE), ("variation", VARIATION))

    def run(self, caption: str, width: int, height: int, variation: int) -> tuple[Any, ...]:
        pipe = get_default_pipeline()
        return self.build_outputs(pipe(caption, width or None, height or None, variation or None))


class PlanLike(LayoutSource):
    TITLE, DESCRIPTION = "Plan Layout Like", "Keeps a layout's composition under a new caption."
    INPUTS = (("layout", LAYOUT), ("caption", TEXT))

    def run(self, layout: Layout, caption: str) -> tuple[Any, ...]:
        return self.build_outputs(get_default_pipeline()(caption, like=layout))


class Edit(LayoutSource):
    TITLE, DESCRIPTION = "Edit Layout", 'Follows an instruction, such as "make the cat smaller".'
    INPUTS = (("layout", LAYOUT), ("instruction", TEXT))
    RETURN_TYPES = (*LayoutSource.RETURN_TYPES, "STRING")
    RETURN_NAMES = (*LayoutSource.RETURN_NAMES, "summary")

    def run(self, layout: Layout, instruction: str) -> tuple[Any, ...]:
        if not instruction.strip():
            return *self.build_outputs(layout), ""
        edited, summary = get_default_pipeline().edit_with_summary(layout, instruction)
        return *self.build_outputs(edited), summary


class Preview(Node):
    TITLE = "Preview Layout"
    INPUTS, RETURN_TYPES = (("layout", LAYOUT),), ("IMAGE",)

    def run(self, layout: Layout) -> tuple[torch.Tensor]:
        return (_to_tensor(layout.draw()),)


class ApplyGligen(Node):
    TITLE = "Apply Layout (GLIGEN)"
    INPUTS = (
        ("layout", LAYOUT),
        ("conditioning", CONDITIONING),
        ("clip", CLIP),
        ("gligen", ("GLIGEN",)),
    )
    RETURN_TYPES = CONDITIONING

    def run(self, layout: Layout, conditioning: Any, clip: Any, gligen: Any) -> tuple[Any]:
        for region in to_latent_regions(layout):
            (conditioning,) = GLIGENTextBoxApply().append(conditioning, clip, gligen, **region)
        return (conditioning,)


class ApplyAreas(Node):
    TITLE = "Apply Layout (Areas)"
    STRENGTH = ("FLOAT", {"default": 1.0, "min": 0.0, "max": 10.0, "step": 0.05})
    INPUTS = (
        ("layout", LAYOUT),
        ("conditioning", CONDITIONING),
        ("clip", CLIP),
        ("strength", STRENGTH),
    )
    RETURN_TYPES = CONDITIONING

    def run(self, layout: Layout, conditioning: Any, clip: Any, strength: float) -> tuple[Any]:
        width, height = compute_latent_size(layout)
        for item in layout:
            tokens = clip.tokenize(escape_phrase(item.description))
            encoded = clip.encode_from_tokens_scheduled(tokens)
            mask = _to_tensor(
                draw_mask([item], (width // LATENT_CELL_SIZE, height // LATENT_CELL_SIZE))
            )
            # Areas and "mask bounds" fail on latents with a time axis, as Qwen-Image's have.
            (masked,) = ConditioningSetMask().append(encoded, mask, "default", strength)
            conditioning = conditioning + masked
        return (conditioning,)


class BoundingBoxes(Node):
    TITLE = "Layout to Bounding Boxes"
    DESCRIPTION = "Boxes in pixels. Set width and height to those of the node that receives them."
    CANVAS_SIDE = ("INT", {"default": EDITOR_SIDE, "min": 64, "max": 16384, "step": 8})
    INPUTS, OPTIONAL = (("layout", LAYOUT),), (("width", CANVAS_SIDE), ("height", CANVAS_SIDE))
    RETURN_TYPES = ("BOUNDING_BOX",)

    def run(
        self, layout: Layout, width: int = EDITOR_SIDE, height: int = EDITOR_SIDE
    ) -> tuple[Any]:
        """Return one list of boxes for each frame, as the core nodes do."""
        return ([exports.to_bounding_boxes(layout, (width, height))],)


def _to_tensor(image: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(image))[None] / 255


NODES: Any = (Plan, PlanLike, Edit, Preview, ApplyGligen, ApplyAreas, BoundingBoxes)
NODE_CLASS_MAPPINGS = {f"Layoutgen{node.__name__}": node for node in NODES}
NODE_DISPLAY_NAME_MAPPINGS = {name: node.TITLE for name, node in NODE_CLASS_MAPPINGS.items()}
