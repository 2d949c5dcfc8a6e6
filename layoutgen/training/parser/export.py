"""Export the trained networks for ONNX Runtime, with 8-bit weights."""

import tempfile
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from layoutgen.parsing.model import PARSER_FILE, VERSION
from layoutgen.parsing.tokenization import (
    MentionSpan,
    SubwordTokenizer,
    Token,
    build_mention_inputs,
)
from layoutgen.runtime.storage import save_arrays
from layoutgen.training.onnx_graphs import export_graph, map_over_sequences
from layoutgen.training.parser.loss import ParserLoss
from layoutgen.training.parser.model import Tagger


def save_parser(
    model: ParserLoss, tokenizer: SubwordTokenizer, directory: Path, **training: Any
) -> None:
    tokens = [Token(text) for text in "a kookaburra on a post by a gate".split()]
    mentions = [MentionSpan("mention", start, start + 2, start + 1) for start in (0, 3, 6)]
    inputs = [torch.from_numpy(array)[None] for array in tokenizer.build_inputs(tokens, False)]
    tagger = export_graph(_fuse_attention(model.tagger), inputs, [[1], [1], [1]])
    rows, candidates = (
        torch.from_numpy(array)[None] for array in build_mention_inputs(tokens, mentions)
    )
    linker = export_graph(
        model.linker,
        [model.tagger(*inputs)[0].detach(), rows, candidates[..., :2].contiguous()],
        [[1], [1], [1, 2]],
    )
    parts = {
        "tagger": map_over_sequences(_quantize_graph(tagger)),
        "linker": map_over_sequences(_quantize_graph(linker)),
        "tokenizer": tokenizer.tokenizer.to_str().encode(),
    }
    arrays = {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}
    save_arrays(
        directory / PARSER_FILE, arrays, version=VERSION, catalog=model.catalog, training=training
    )


class _FusedAttention(nn.Module):
    """Computes a layer's attention in one ONNX operator, for a text without padding."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        projections = attention.query, attention.key, attention.value
        self.projection = nn.Linear(attention.query.in_features, 3 * attention.query.out_features)
        self.projection.weight = nn.Parameter(torch.cat([layer.weight for layer in projections]))
        self.projection.bias = nn.Parameter(torch.cat([layer.bias for layer in projections]))
        self.heads: int = attention.num_attention_heads

    def forward(self, hidden: Tensor, *_: object, **__: object) -> tuple[Tensor, None]:
        query, key, value = self.projection(hidden).chunk(3, -1)
        heads = self.heads
        attended = torch.onnx.ops.attention(
            query, key, value, q_num_heads=heads, kv_num_heads=heads
        )
        return attended[0], None


def _fuse_attention(tagger: Tagger) -> Tagger:
    tagger = deepcopy(tagger)
    tagger.encoder.set_attn_implementation("eager")
    for layer in tagger.encoder.encoder.layer:
        layer.attention.self = _FusedAttention(layer.attention.self)
    return tagger


def _quantize_graph(graph: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "quantized.onnx")
        del graph.graph.value_info[:]
        # Seven bits: processors without VNNI overflow on the eighth.
        quantize_dynamic(graph, path, ["MatMul", "Gather"], per_channel=True, reduce_range=True)
        return onnx.load(path)
