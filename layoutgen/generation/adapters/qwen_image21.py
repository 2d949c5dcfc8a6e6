"""Adapt Qwen-Image 2.1, whose text tokens are a causal prefix of the sequence."""

from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from layoutgen.generation.adapters.base import Arguments, Span, tokenize_to_spans
from layoutgen.generation.adapters.qwen_image import QwenImageAdapter


class QwenImage21Adapter(QwenImageAdapter):
    pipeline_name = "QwenImage21Pipeline"
    inpaint_pipeline_name = None
    single_file_types = ("qwen-image-2.1",)
    transformer_class_name = "QwenImage21Transformer2DModel"
    unsupported_arguments = ("image", "use_kv_cache")  # its tokens are inserted into the text
    supports_batching = False  # image positions depend on the longest text in the batch
    patch_size = 1

    @property
    def native_side(self) -> int:
        return int(64 * self.pipe.vae_scale_factor)

    @property
    def side_multiple(self) -> int:
        return int(2 * self.pipe.vae_scale_factor)

    def get_defaults(self) -> tuple[int, float]:
        return self.get_distilled_steps(8) or 40, 1.0

    def get_token_spans(self, text: str, length: int | None = None) -> list[Span]:
        tokenizer, template = self.pipe.processor.tokenizer, self.pipe.prompt_template_t2i
        return tokenize_to_spans(tokenizer, text, template)[self.pipe._drop_idx :]

    def get_grounding_arguments(self) -> Arguments:
        return {"use_kv_cache": False}  # the cache would keep the phrases after the grounded steps

    def replace_texts(self, inputs: Arguments, texts: list[Tensor]) -> Arguments:
        added_count = max(map(len, texts)) - inputs["encoder_hidden_states"].shape[1]
        image_mask = pad(inputs["img_mask"], (added_count, 0))
        return super().replace_texts(inputs, texts) | {"img_mask": image_mask}

    def _encode_prompts(self, prompts: list[str], length: int, **options: Any) -> list[Tensor]:
        return list(self.pipe.encode_prompt(prompts)[0])
