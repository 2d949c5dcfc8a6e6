"""Ground by regional attention: append each phrase to the caption, and mask it outside its box."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from layoutgen.generation.adapters import ModelAdapter
from layoutgen.generation.grounding.attention import (
    MaskedAttention,
    inject_attention_bias,
    inject_cross_attention_bias,
    to_bias,
)
from layoutgen.generation.grounding.masks import CAPTION, AttentionMaskBuilder, AttentionPolicy
from layoutgen.geometry import Box


@dataclass(frozen=True)
class RegionalPrompt:
    """Hold the conditioning that one layout adds to its caption."""

    boxes: Sequence[Box]
    segments: dict[int, Tensor]  # segment id to (tokens, width) embeddings
    mentions: Tensor  # see `AttentionMaskBuilder`

    def append_to(self, caption: Tensor) -> Tensor:
        return torch.cat([caption, *self.segments.values()]).to(caption)

    def create_builder(self, caption_length: int) -> AttentionMaskBuilder:
        lengths = torch.tensor([caption_length, *map(len, self.segments.values())])
        segment_ids = torch.tensor([CAPTION, *self.segments]).repeat_interleave(lengths)
        return AttentionMaskBuilder(self.boxes, segment_ids, self.mentions[:, :caption_length])


class RegionalAttention:
    """Provide the hooks for a batch of images of the same `size`."""

    attention_class: Callable[[Any, Tensor], MaskedAttention] = MaskedAttention

    def __init__(
        self,
        adapter: ModelAdapter,
        prompts: Sequence[RegionalPrompt],
        size: tuple[int, int],
        uses_cfg: bool,
    ) -> None:
        self.adapter, self.prompts, self.size, self.uses_cfg = adapter, prompts, size, uses_cfg
        # One for each batch row while the denoiser runs on the prompt, and empty otherwise.
        self.builders: list[AttentionMaskBuilder] = []
        self._is_positive = cycle(
            [True, False] if uses_cfg and adapter.has_negative_call else [True]
        )
        self._cache: dict[tuple[AttentionPolicy | None, int], Any] = {}

    @contextmanager
    def install_hooks(self) -> Iterator[None]:
        adapter = self.adapter
        with ExitStack() as hooks:
            hooks.callback(self._cache.clear)
            for hook in (
                adapter.denoiser.register_forward_pre_hook(self._append_phrases, with_kwargs=True),
                adapter.denoiser.register_forward_hook(lambda *_: self.builders.clear()),
            ):
                hooks.enter_context(hook)
            for layer, policy in zip(adapter.get_attention_layers(), cycle(adapter.policies)):
                hooks.enter_context(
                    inject_attention_bias(layer, partial(self._get_attentions, policy))
                    if adapter.has_joint_attention
                    else inject_cross_attention_bias(layer, partial(self._get_cross_bias, policy))
                )
            for layer in adapter.get_text_layers():
                hooks.enter_context(
                    inject_attention_bias(layer, partial(self._get_attentions, None))
                )
            yield

    def _append_phrases(self, denoiser: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not next(self._is_positive):
            return None
        adapter, image_count = self.adapter, len(self.prompts)
        inputs = (
            dict(zip(inspect.signature(denoiser.forward).parameters, args, strict=False)) | kwargs
        )
        texts = adapter.get_texts(inputs)
        self.builders = [AttentionMaskBuilder.from_caption(len(text)) for text in texts]
        rows = range(len(texts))  # with PAG, each prompt has two positive rows
        if self.uses_cfg and not adapter.has_negative_call:
            rows = rows[image_count:] if adapter.is_negative_first else rows[:image_count]
        for row, prompt in zip(rows, cycle(self.prompts)):
            caption = texts[row] if adapter.uses_segment(CAPTION) else texts[row][:0]
            texts[row], self.builders[row] = (
                prompt.append_to(caption),
                prompt.create_builder(len(caption)),
            )
        return (), inputs | adapter.replace_texts(inputs, texts)

    def _pad_builders(self, token_count: int) -> list[AttentionMaskBuilder]:
        return [b.pad_text(token_count, self.adapter.padding_segment) for b in self.builders]

    @property
    def _text_length(self) -> int:
        return max(len(builder.segment_ids) for builder in self.builders)

    def _get_cross_bias(self, policy: AttentionPolicy, hidden_states: Tensor) -> Tensor:
        length = hidden_states.shape[-2]
        if (policy, length) not in self._cache:
            grid = self.adapter.compute_grid_size(self.size, length)
            builders = self._pad_builders(self._text_length)
            masks = [b.build_cross_mask(policy, grid, length).to_dense() for b in builders]
            self._cache[policy, length] = to_bias(torch.stack(masks), hidden_states)
        return self._cache[policy, length]

    def _get_attentions(self, policy: AttentionPolicy | None, key: Tensor) -> list[MaskedAttention]:
        """Return each row's attention function. `policy` is None for a text-only layer."""
        if not self.builders:
            return []
        adapter, length = self.adapter, key.shape[2]
        if (policy, length) not in self._cache:
            grid, text_length = adapter.compute_grid_size(self.size), length
            if policy:
                text_length = adapter.count_text_tokens(length, self._text_length, grid)
            arguments = (
                policy or AttentionPolicy(),
                grid,
                length - text_length,
                adapter.is_image_first,
            )
            self._cache[policy, length] = [
                self.attention_class(builder.build_joint_mask(*arguments), key)
                for builder in self._pad_builders(text_length)
            ]
        return self._cache[policy, length]
