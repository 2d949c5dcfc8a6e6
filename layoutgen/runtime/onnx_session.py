"""Wrap an ONNX Runtime inference session."""

from collections.abc import Mapping
from typing import Any

import onnxruntime

from layoutgen.geometry import Array

DISABLED_OPTIMIZER = "SkipLayerNormFusion"  # several times slower than the unfused operators
NO_WEIGHTS: Mapping[str, Array] = {}


class OnnxSession:
    """Run an ONNX graph on one thread: operators are small, and thread pools are not fork-safe."""

    def __init__(self, graph: bytes, weights: Mapping[str, Array] = NO_WEIGHTS) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it caches an allocation plan per input shape
        # The session does not copy these buffers, so keep a reference to them.
        self._weights = [onnxruntime.OrtValue.ortvalue_from_numpy(w) for w in weights.values()]
        if weights:
            options.add_external_initializers(list(weights), self._weights)
        self._session = onnxruntime.InferenceSession(
            graph, options, ["CPUExecutionProvider"], disabled_optimizers=[DISABLED_OPTIMIZER]
        )
        self._inputs = [graph_input.name for graph_input in self._session.get_inputs()]

    def __call__(self, *inputs: object) -> list[Any]:
        return self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))
