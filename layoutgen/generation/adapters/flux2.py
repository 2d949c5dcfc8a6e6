"""Adapt FLUX.2 dev, klein and klein-KV."""

from typing import ClassVar

import torch
from torch import Tensor

from layoutgen.generation.adapters.base import Arguments, Span, tokenize_to_spans
from layoutgen.generation.adapters.transformer import TransformerAdapter
from layoutgen.generation.grounding.masks import GLOBAL_PROMPT, AttentionPolicy


class Flux2Adapter(TransformerAdapter):
    pipeline_name = "Flux2Pipeline"
    # InvokeAI masks every layer of FLUX.2, so boxes need the global prompt for the style.
    policies = (AttentionPolicy(box_segment=GLOBAL_PROMPT, image_attention="background"),)

    def get_defaults(self) -> tuple[int, float]:
        return 50, 4.0

    def uses_cfg(self, guidance: float) -> bool:
        return False

    def get_token_spans(self, text: str, length: int | None = None) -> list[Span]:
        from diffusers.pipelines.flux2.pipeline_flux2 import format_input

        processor, [messages] = self.pipe.tokenizer, format_input(["{}"], self.pipe.system_message)
        template = processor.apply_chat_template(messages, tokenize=False)  # includes the BOS token
        options = self._get_padding_options(length) | {"add_special_tokens": False}
        return tokenize_to_spans(
            getattr(processor, "tokenizer", processor), text, template, **options
        )

    def replace_texts(self, inputs: Arguments, texts: list[Tensor]) -> Arguments:
        position_ids = inputs["txt_ids"].new_zeros(len(texts), max(map(len, texts)), 4)
        position_ids[..., 3] = torch.arange(position_ids.shape[1], device=position_ids.device)
        return super().replace_texts(inputs, texts) | {"txt_ids": position_ids}


class Flux2KleinAdapter(Flux2Adapter):
    pipeline_name = "Flux2KleinPipeline"
    inpaint_pipeline_name: ClassVar[str | None] = "Flux2KleinInpaintPipeline"
    has_negative_call = True

    @property
    def is_distilled(self) -> bool:
        return bool(self.pipe.config.is_distilled)

    def get_defaults(self) -> tuple[int, float]:
        return (4, 1.0) if self.is_distilled else (50, 4.0)

    def uses_cfg(self, guidance: float) -> bool:
        return guidance > 1 and not self.is_distilled

    def get_token_spans(self, text: str, length: int | None = None) -> list[Span]:
        template = self._get_chat_template(enable_thinking=False)
        options = self._get_padding_options(length)
        return tokenize_to_spans(self.pipe.tokenizer, text, template, **options)

    def build_arguments(
        self, prompts: list[str], negatives: list[str], guidance: float
    ) -> Arguments:
        arguments = super().build_arguments(prompts, negatives, guidance)
        if self.uses_cfg(guidance):  # the pipeline accepts a negative prompt only as embeddings
            embeddings = self._encode_prompts(negatives, self.window_size)
            arguments["negative_prompt_embeds"] = torch.stack(embeddings)
        return arguments


class Flux2KleinKVAdapter(Flux2KleinAdapter):
    pipeline_name = "Flux2KleinKVPipeline"
    inpaint_pipeline_name = None
    unsupported_arguments = ("image",)  # its cached tokens lie between the text and the image

    @property
    def is_distilled(self) -> bool:
        return True
