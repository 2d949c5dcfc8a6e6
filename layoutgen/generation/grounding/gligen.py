"""Ground with GLIGEN's gated attention layers."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from layoutgen.errors import LayoutError
from layoutgen.formats.units import truncate_phrase
from layoutgen.layout import Layout
from layoutgen.limits import MAX_BOXES

GROUNDING_FRACTION = 0.3  # the default of diffusers' GLIGEN pipeline
SD1_SHAPE = (768, [320, 640, 1280, 1280])  # the text width and channels that GLIGEN was trained on
SD1_BLOCK_COUNT = 16  # a pruned model has the same widths, and fewer blocks


def is_compatible(pipe: Any) -> bool:
    """Return whether `pipe` has a UNet and a single CLIP encoder, which excludes SDXL."""
    return hasattr(pipe, "unet") and not hasattr(pipe, "text_encoder_2")


def has_layers(pipe: Any) -> bool:
    return is_compatible(pipe) and _is_gated(pipe.unet)


def has_default_shape(pipe: Any) -> bool:
    """Return whether the default model's layers fit `pipe`, without downloading them."""
    if not is_compatible(pipe):
        return False
    config = pipe.unet.config
    shape = config.cross_attention_dim, list(config.block_out_channels)
    return shape == SD1_SHAPE and len(_get_blocks(pipe.unet)) == SD1_BLOCK_COUNT


def copy_layers(source_unet: Any, unet: Any) -> None:
    """Add the GLIGEN layers of `source_unet` to `unet`. They run only in calls with boxes."""
    blocks, source_blocks = _get_blocks(unet), _get_blocks(source_unet)
    shapes, source_shapes = (
        {name: block.attn2.to_k.weight.shape for name, block in mapping.items()}
        for mapping in (blocks, source_blocks)
    )
    if not _is_gated(source_unet) or shapes != source_shapes:
        raise LayoutError("`gligen` must name a model with GLIGEN layers and this UNet's shapes")
    for name, block in blocks.items():
        block.fuser = source_blocks[name].fuser.to(unet.device, unet.dtype)
    unet.position_net = source_unet.position_net.to(unet.device, unet.dtype)
    unet.register_to_config(attention_type="gated")  # so that a saved copy loads them again


def encode_layouts(pipe: Any, layouts: Sequence[Layout]) -> dict[str, Tensor]:
    """Return the inputs of the UNet's `position_net`, with one row for each layout."""
    device, dtype = pipe._execution_device, pipe.text_encoder.dtype
    # Unused slots are learned null tokens, so dropping them would change the image.
    shape = (len(layouts), MAX_BOXES)
    boxes, masks = torch.zeros(*shape, 4), torch.zeros(shape)
    embeddings = torch.zeros(*shape, pipe.unet.position_net.positive_len)
    for row, layout in enumerate(layouts):
        count, phrases = len(layout), [truncate_phrase(item) for item in layout]
        tokens = pipe.tokenizer(phrases, padding=True, truncation=True, return_tensors="pt")
        embeddings[row, :count] = pipe.text_encoder(**tokens.to(device)).pooler_output
        boxes[row, :count], masks[row, :count] = torch.tensor([item.box for item in layout]), 1
    inputs = {"boxes": boxes, "positive_embeddings": embeddings, "masks": masks}
    return {name: value.to(device, dtype) for name, value in inputs.items()}


@contextmanager
def apply_grounding(unet: Any, inputs: dict[str, Tensor], uses_cfg: bool) -> Iterator[None]:
    """Pass `inputs`, the result of `encode_layouts`, to each call of `unet`."""
    image_count = len(inputs["masks"])

    def add_inputs(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        repeat_count = len(args[0]) // image_count  # CFG and PAG each add a copy of the batch
        gligen = {name: torch.cat([value] * repeat_count) for name, value in inputs.items()}
        if uses_cfg:
            gligen["masks"][:image_count] = 0
        attention_kwargs = (kwargs.get("cross_attention_kwargs") or {}) | {"gligen": gligen}
        return args, kwargs | {"cross_attention_kwargs": attention_kwargs}

    with ExitStack() as stack:
        # diffusers' GLIGEN pipeline leaves the layers of a shared UNet disabled.
        for block in _get_blocks(unet).values():
            stack.callback(setattr, block.fuser, "enabled", block.fuser.enabled)
            block.fuser.enabled = True
        stack.enter_context(unet.register_forward_pre_hook(add_inputs, with_kwargs=True))
        yield


def _is_gated(unet: Any) -> bool:
    return hasattr(unet, "position_net")


def _get_blocks(unet: Any) -> dict[str, Any]:
    return {name: block for name, block in unet.named_modules() if hasattr(block, "attn2")}
