"""Encode a layout's phrases and global prompt for regional attention."""

import torch

from layoutgen.generation.adapters import ModelAdapter
from layoutgen.generation.grounding.loras import apply_text_encoder_loras
from layoutgen.generation.grounding.masks import GLOBAL_PROMPT
from layoutgen.generation.grounding.mentions import build_global_prompt, find_mentions
from layoutgen.generation.grounding.regional import RegionalPrompt
from layoutgen.layout import Layout
from layoutgen.pipeline import LayoutPipeline


def encode_layout(adapter: ModelAdapter, layout: Layout, planner: LayoutPipeline) -> RegionalPrompt:
    mention_spans = find_mentions(planner, layout)
    segments = dict(enumerate(adapter.encode_phrases([item.description for item in layout])))
    for index, item in enumerate(layout):
        with apply_text_encoder_loras(adapter, item.loras) as has_layers:
            if has_layers:
                [segments[index]] = adapter.encode_phrases([item.description])
    if adapter.uses_segment(GLOBAL_PROMPT):
        segments[GLOBAL_PROMPT] = adapter.encode_text(build_global_prompt(layout, mention_spans))
    starts, ends = torch.tensor(adapter.get_token_spans(layout.prompt)).T
    mentions = torch.zeros(len(layout), len(starts), dtype=torch.bool)
    for row, spans in zip(mentions, mention_spans, strict=True):
        for start, end in spans:
            row |= starts.clamp(min=start) < ends.clamp(max=end)
    return RegionalPrompt([item.box for item in layout], segments, mentions)
