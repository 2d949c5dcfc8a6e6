"""Adapt Z-Image."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import pad

from layoutgen.errors import LayoutError
from layoutgen.generation.adapters.base import Arguments, Span, tokenize_to_spans
from layoutgen.generation.adapters.transformer import TransformerAdapter
from layoutgen.generation.grounding.masks import (
    CAPTION,
    UNMASKED,
    AttentionPolicy,
    GridSize,
)

SEQUENCE_MULTIPLE = 32  # the model pads the text and the image to multiples of this


class ZImageAdapter(TransformerAdapter):
    pipeline_name = "ZImagePipeline"
    inpaint_pipeline_name = "ZImageInpaintPipeline"
    single_file_types = ("z-image-turbo",)
    transformer_class_name = "ZImageTransformer2DModel"
    # InvokeAI leaves image-to-image attention unmasked here, or each box is a separate image.
    policies = (AttentionPolicy(), UNMASKED)
    is_image_first = True
    padding_segment = CAPTION  # the padding tokens are learned, and the model attends to them
    is_negative_first = False

    def get_defaults(self) -> tuple[int, float]:
        is_turbo = self.pipe.scheduler.config.get("shift") == 3  # the base model's is 6
        return (8, 0.0) if is_turbo else (50, 5.0)

    def uses_cfg(self, guidance: float) -> bool:
        return guidance > 0

    def get_token_spans(self, text: str, length: int | None = None) -> list[Span]:
        template = self._get_chat_template(enable_thinking=True)
        return tokenize_to_spans(self.pipe.tokenizer, text, template)

    def get_attention_layers(self) -> list[nn.Module]:
        return [block.attention for block in self.denoiser.layers]

    def get_text_layers(self) -> list[nn.Module]:
        return [block.attention for block in self.denoiser.context_refiner]

    def count_text_tokens(self, sequence_length: int, text_length: int, grid: GridSize) -> int:
        return sequence_length - _round_up(grid[0] * grid[1])

    def get_texts(self, inputs: Arguments) -> list[Tensor]:
        return list(inputs["cap_feats"])

    def replace_texts(self, inputs: Arguments, texts: list[Tensor]) -> Arguments:
        # The positions of the padding and of the image follow those of the text.
        limit = self.denoiser.config.axes_lens[0] - 2 * SEQUENCE_MULTIPLE
        if (length := max(map(len, texts))) > limit:
            raise LayoutError(
                f"the prompt and phrases have {length:,} tokens; the limit is {limit:,}"
            )
        # A ControlNet's residuals cover the caption's tokens too.
        added_count = _round_up(length) - _round_up(max(map(len, inputs["cap_feats"])))
        residuals = inputs.get("controlnet_block_samples")
        if residuals:
            residuals = {
                key: pad(value, (0, 0, 0, added_count)) for key, value in residuals.items()
            }
        return {"cap_feats": texts, "controlnet_block_samples": residuals}

    def _encode_prompts(self, prompts: list[str], length: int, **options: Any) -> list[Tensor]:
        return super()._encode_prompts(prompts, length, do_classifier_free_guidance=False)


def _round_up(length: int) -> int:
    return length + -length % SEQUENCE_MULTIPLE
