"""Adapt Chroma: FLUX.1 with classifier-free guidance, masked padding and no CLIP."""

from typing import Any

import torch
from torch import Tensor

from layoutgen.generation.adapters.base import Arguments, Span, tokenize_to_spans
from layoutgen.generation.adapters.transformer import TransformerAdapter


class ChromaAdapter(TransformerAdapter):
    pipeline_name = "ChromaPipeline"
    # diffusers' ChromaInpaintPipeline reads `guidance_embeds`, which Chroma's config lacks.
    inpaint_pipeline_name = None
    single_file_types = ("chroma",)
    transformer_class_name = "ChromaTransformer2DModel"
    has_negative_call = True
    global_layer_pattern = rf"{TransformerAdapter.global_layer_pattern}|distilled_guidance"

    def get_defaults(self) -> tuple[int, float]:
        return (steps, 1.0) if (steps := self.get_distilled_steps(8)) else (35, 5.0)

    def get_token_spans(self, text: str, length: int | None = None) -> list[Span]:
        return tokenize_to_spans(self.pipe.tokenizer, text, **self._get_padding_options(length))

    def replace_texts(self, inputs: Arguments, texts: list[Tensor]) -> Arguments:
        """Keep the caption's mask, as the negative call does, and extend it over the phrases."""
        length, caption_length = max(map(len, texts)), len(inputs["txt_ids"])
        mask = inputs["attention_mask"]
        phrase_mask = mask.new_ones(len(mask), length - caption_length)
        return super().replace_texts(inputs, texts) | {
            "txt_ids": inputs["txt_ids"].new_zeros(length, 3),
            "attention_mask": torch.cat(
                [mask[:, :caption_length], phrase_mask, mask[:, caption_length:]], 1
            ),
        }

    def _encode_prompts(self, prompts: list[str], length: int, **options: Any) -> list[Tensor]:
        return super()._encode_prompts(prompts, length, do_classifier_free_guidance=False)
