"""Adapt Qwen-Image."""

from typing import ClassVar

from torch import Tensor

from layoutgen.generation.adapters.base import Arguments, Span, tokenize_to_spans
from layoutgen.generation.adapters.transformer import TransformerAdapter, remove_padding


class QwenImageAdapter(TransformerAdapter):
    pipeline_name = "QwenImagePipeline"
    inpaint_pipeline_name: ClassVar[str | None] = "QwenImageInpaintPipeline"
    window_size = 1024
    has_negative_call = True

    @property
    def native_side(self) -> int:
        return int(166 * self.pipe.vae_scale_factor)

    def get_defaults(self) -> tuple[int, float]:
        return (steps, 1.0) if (steps := self.get_distilled_steps(8)) else (50, 4.0)

    def get_token_spans(self, text: str, length: int | None = None) -> list[Span]:
        spans = tokenize_to_spans(self.pipe.tokenizer, text, self.pipe.prompt_template_encode)
        return spans[self.pipe.prompt_template_encode_start_idx :]

    def build_arguments(
        self, prompts: list[str], negatives: list[str], guidance: float
    ) -> Arguments:
        arguments = super().build_arguments(prompts, [text or " " for text in negatives], guidance)
        return arguments | {"guidance_scale": None, "true_cfg_scale": guidance}

    def get_texts(self, inputs: Arguments) -> list[Tensor]:
        return remove_padding(inputs["encoder_hidden_states"], inputs["encoder_hidden_states_mask"])

    def replace_texts(self, inputs: Arguments, texts: list[Tensor]) -> Arguments:
        return super().replace_texts(inputs, texts) | {"encoder_hidden_states_mask": None}
