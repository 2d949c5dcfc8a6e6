"""Adapt FLUX.1."""

from typing import Any

from torch import Tensor

from layoutgen.generation.adapters.base import Arguments, Span, tokenize_to_spans
from layoutgen.generation.adapters.transformer import TransformerAdapter


class FluxAdapter(TransformerAdapter):
    pipeline_name = "FluxPipeline"
    inpaint_pipeline_name = "FluxInpaintPipeline"
    single_file_types = ("flux-dev", "flux-schnell")
    transformer_class_name = "FluxTransformer2DModel"
    unsupported_arguments = ("true_cfg_scale",)

    @property
    def requires_image(self) -> bool:
        return bool(self.denoiser.config.in_channels != self.denoiser.out_channels)

    def get_defaults(self) -> tuple[int, float]:
        if not self.denoiser.config.guidance_embeds:  # schnell
            return 4, 0.0
        return self.get_distilled_steps(8) or 28, 3.5

    def uses_cfg(self, guidance: float) -> bool:
        return False

    def get_token_spans(self, text: str, length: int | None = None) -> list[Span]:
        return tokenize_to_spans(self.pipe.tokenizer_2, text, **self._get_padding_options(length))

    def replace_texts(self, inputs: Arguments, texts: list[Tensor]) -> Arguments:
        position_ids = inputs["txt_ids"].new_zeros(max(map(len, texts)), 3)
        return super().replace_texts(inputs, texts) | {"txt_ids": position_ids}

    def _encode_prompts(self, prompts: list[str], length: int, **options: Any) -> list[Tensor]:
        return super()._encode_prompts(prompts, length, prompt_2=None, **options)
