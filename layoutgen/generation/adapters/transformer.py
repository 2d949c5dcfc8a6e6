"""Define the base class for diffusion transformers, which attend jointly over text and image."""

from abc import abstractmethod
from typing import Any

from torch import Tensor, nn

from layoutgen.generation.adapters.base import PADDING_SPAN, ModelAdapter, Span
from layoutgen.generation.grounding.masks import CAPTION, UNMASKED, AttentionPolicy

MIN_ENCODER_LENGTH = 96  # T5 attends to padding, so a phrase is encoded with some and then trimmed


class TransformerAdapter(ModelAdapter):
    denoiser_name = "transformer"
    has_joint_attention = True
    # InvokeAI's masks for FLUX.1 and Krea 2. The caption's style reaches boxes in unmasked layers.
    policies: tuple[AttentionPolicy, ...] = (
        AttentionPolicy(image_attention="background"),
        UNMASKED,
    )
    isolated_policies = (
        AttentionPolicy(image_attention="none"),
        AttentionPolicy(box_segment=CAPTION),
    )
    isolated_grounding_fraction = 0.75
    text_layer_pattern = r"add_(\w+_proj|out)|context|txt_|text_fusion"

    @abstractmethod
    def get_token_spans(self, text: str, length: int | None = None) -> list[Span]:
        """Return the token spans. An encoder that pads does so to `length`, or to one window."""

    def encode_phrases(self, phrases: list[str]) -> list[Tensor]:
        """Return the embeddings without padding tokens."""
        token_counts = (len(self.get_token_spans(phrase, 1)) for phrase in phrases)
        length = min(max(MIN_ENCODER_LENGTH, *token_counts), self.window_size)
        results = []
        for phrase, tokens in zip(phrases, self._encode_prompts(phrases, length), strict=True):
            spans = self.get_token_spans(phrase, length)[: len(tokens)]
            results.append(tokens[[i for i, span in enumerate(spans) if span != PADDING_SPAN]])
        return results

    def get_attention_layers(self) -> list[nn.Module]:
        return [block.attn for block in self.denoiser.modules() if hasattr(block, "attn")]

    def _encode_prompts(self, prompts: list[str], length: int, **options: Any) -> list[Tensor]:
        options |= {"prompt": [*prompts], "max_sequence_length": length}
        return list(self.pipe.encode_prompt(**options)[0])

    def _get_padding_options(self, length: int | None) -> dict[str, Any]:
        return {"padding": "max_length", "max_length": length or self.window_size}

    def _get_chat_template(self, **options: Any) -> str:
        messages = [{"role": "user", "content": "{}"}]
        options |= {"tokenize": False, "add_generation_prompt": True}
        return str(self.pipe.tokenizer.apply_chat_template(messages, **options))


def remove_padding(embeddings: Tensor, mask: Tensor | None) -> list[Tensor]:
    """Return each row of `embeddings` without the tokens where `mask` is 0."""
    if mask is None:
        return list(embeddings)
    return [row[is_real[: len(row)].bool()] for row, is_real in zip(embeddings, mask, strict=True)]
