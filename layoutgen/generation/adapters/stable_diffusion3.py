"""Adapt Stable Diffusion 3 and 3.5."""

from typing import Any

from torch import Tensor

from layoutgen.errors import LayoutError
from layoutgen.generation.adapters.base import Span, tokenize_to_spans
from layoutgen.generation.adapters.transformer import TransformerAdapter


class StableDiffusion3Adapter(TransformerAdapter):
    pipeline_name = "StableDiffusion3Pipeline"
    inpaint_pipeline_name = "StableDiffusion3InpaintPipeline"
    single_file_types = ("sd3", "sd35_medium", "sd35_large")
    transformer_class_name = "SD3Transformer2DModel"
    window_size, max_windows = 256, 2  # for T5, whose tokens follow CLIP's
    is_image_first = True

    @property
    def native_side(self) -> int:
        return int(self.pipe.default_sample_size * self.pipe.vae_scale_factor)

    def get_defaults(self) -> tuple[int, float]:
        if steps := self.get_distilled_steps(4):
            return steps, 1.0
        return 28, 4.5 if self.denoiser.config.qk_norm else 7.0  # only 3.5 has `qk_norm`

    def get_token_spans(self, text: str, length: int | None = None) -> list[Span]:
        spans = tokenize_to_spans(self.pipe.tokenizer, text, padding="max_length", truncation=True)
        if self.pipe.text_encoder_3:
            spans += tokenize_to_spans(self.pipe.tokenizer_3, text)
        return spans

    def count_windows(self, text: str) -> int:
        if self.pipe.text_encoder_3:
            return self._count_token_windows(len(tokenize_to_spans(self.pipe.tokenizer_3, text)))
        if len(tokenize_to_spans(self.pipe.tokenizer, text)) > self.pipe.tokenizer_max_length:
            raise LayoutError("the prompt exceeds CLIP's limit: load the model with its T5 encoder")
        return 1

    def _encode_prompts(self, prompts: list[str], length: int, **options: Any) -> list[Tensor]:
        options |= {"prompt_2": None, "prompt_3": None, "do_classifier_free_guidance": False}
        return super()._encode_prompts(prompts, length, **options)
