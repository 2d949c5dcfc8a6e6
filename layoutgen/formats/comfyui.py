"""Write ComfyUI's API workflow and node inputs. Prompts keep their weights; phrases get none."""

from typing import Any

from layoutgen.formats.units import (
    LATENT_CELL_SIZE,
    Fields,
    compute_latent_size,
    to_xywh,
    truncate_phrase,
)
from layoutgen.layout import Layout
from layoutgen.prompt_syntax.patterns import escape_parentheses

BOX_KEYS = ("x", "y", "width", "height")


def to_comfyui(layout: Layout) -> Fields:
    """Build an API workflow of core nodes, with one `GLIGENTextBoxApply` for each box."""
    graph: Fields = {}

    def add_node(class_type: str, **inputs: Any) -> list[Any]:
        graph[key := str(len(graph) + 1)] = {"class_type": class_type, "inputs": inputs}
        return [key, 0]

    model = add_node("CheckpointLoaderSimple", ckpt_name="v1-5-pruned-emaonly.safetensors")
    clip, vae = [model[0], 1], [model[0], 2]
    gligen = add_node("GLIGENLoader", gligen_name="gligen_sd14_textbox_pruned.safetensors")
    positive = add_node("CLIPTextEncode", text=layout.weighted_prompt, clip=clip)
    negative = add_node("CLIPTextEncode", text=layout.weighted_negative, clip=clip)
    for region in to_latent_regions(layout):
        models = {"clip": clip, "gligen_textbox_model": gligen}
        positive = add_node("GLIGENTextBoxApply", conditioning_to=positive, **models, **region)
    width, height = compute_latent_size(layout)
    latent = add_node("EmptyLatentImage", width=width, height=height, batch_size=1)
    sampling = {"seed": 0, "steps": 20, "cfg": 7.5, "sampler_name": "euler", "scheduler": "normal"}
    inputs = {"model": model, "positive": positive, "negative": negative, "latent_image": latent}
    samples = add_node("KSampler", denoise=1.0, **inputs, **sampling)
    images = add_node("VAEDecode", samples=samples, vae=vae)
    add_node("SaveImage", images=images, filename_prefix="layoutgen")
    return graph


def escape_phrase(phrase: str) -> str:
    """Escape `phrase`, so that ComfyUI reads no weight or embedding in it."""
    return escape_parentheses(phrase).replace("embedding:", "embedding :")


def to_latent_regions(layout: Layout) -> list[Fields]:
    """Return each phrase and its box in pixels, aligned to latent cells, for the GLIGEN node."""
    grid_size = [side // LATENT_CELL_SIZE for side in compute_latent_size(layout)]
    regions: list[Fields] = []
    for item in layout:
        pixels = (LATENT_CELL_SIZE * cell_count for cell_count in to_xywh(item.box, *grid_size))
        box = dict(zip(BOX_KEYS, pixels, strict=True))
        regions.append({"text": escape_phrase(truncate_phrase(item)), **box})
    return regions


def to_bounding_boxes(layout: Layout, size: tuple[int, int] | None = None) -> list[Fields]:
    """Return one frame of ComfyUI's `BOUNDING_BOX` type, in pixels of `size` or of the canvas."""
    boxes = []
    for item in layout:
        pixels = to_xywh(item.box, *size or layout.size)
        text_fields = {"type": "text", "text": item.text} if item.text else {}
        metadata = text_fields | {"desc": item.phrase}
        boxes.append(dict(zip(BOX_KEYS, pixels, strict=True)) | {"metadata": metadata})
    return boxes
