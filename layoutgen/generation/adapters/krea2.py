"""Adapt Krea 2."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import pad

from layoutgen.generation.adapters.base import Arguments, Span, tokenize_to_spans
from layoutgen.generation.adapters.transformer import TransformerAdapter, remove_padding


class Krea2Adapter(TransformerAdapter):
    pipeline_name = "Krea2Pipeline"
    single_file_types = ("krea2",)
    transformer_class_name = "Krea2Transformer2DModel"
    has_negative_call = True
    global_layer_pattern = rf"{TransformerAdapter.global_layer_pattern}|layerwise|projector"

    def get_defaults(self) -> tuple[int, float]:
        steps = self.get_distilled_steps(8)
        return (steps or 8, 0.0) if steps or self.pipe.config.is_distilled else (28, 4.5)

    def uses_cfg(self, guidance: float) -> bool:
        return guidance > 0

    def get_token_spans(self, text: str, length: int | None = None) -> list[Span]:
        pipe = self.pipe
        template = f"{pipe.prompt_template_encode_prefix}{{}}{pipe.prompt_template_encode_suffix}"
        spans = tokenize_to_spans(pipe.tokenizer, text, template)
        return spans[pipe.prompt_template_encode_start_idx :]

    def get_attention_layers(self) -> list[nn.Module]:
        return [block.attn for block in self.denoiser.transformer_blocks]

    def get_text_layers(self) -> list[nn.Module]:
        return [block.attn for block in self.denoiser.text_fusion.refiner_blocks]

    def get_texts(self, inputs: Arguments) -> list[Tensor]:
        return remove_padding(inputs["encoder_hidden_states"], inputs["encoder_attention_mask"])

    def replace_texts(self, inputs: Arguments, texts: list[Tensor]) -> Arguments:
        image_ids = inputs["position_ids"][inputs["encoder_hidden_states"].shape[1] :]
        return super().replace_texts(inputs, texts) | {
            "position_ids": pad(image_ids, (0, 0, max(map(len, texts)), 0)),
            "encoder_attention_mask": None,
        }

    def _encode_prompts(self, prompts: list[str], length: int, **options: Any) -> list[Tensor]:
        return remove_padding(*self.pipe.encode_prompt(prompts, max_sequence_length=length))
