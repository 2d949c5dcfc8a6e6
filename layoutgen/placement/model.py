"""Run the regressor, which `training/regressor/model.py` defines.

Its file holds the weights by name, and three ONNX graphs that take them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from layoutgen.errors import LayoutError
from layoutgen.geometry import Array
from layoutgen.language.word_vectors import WordVectors
from layoutgen.placement.features import Features
from layoutgen.runtime.onnx_session import OnnxSession
from layoutgen.scene import Scene

REGRESSOR_FILE = "regressor.safetensors"
VERSION = 3
GRAPHS = ("encoder", "decoder", "counts")
OPEN_COUNTS = range(2, 10)
CONTACT_CLASSES = ("apart", "touch", "overlap")  # followed by the probability of support


class Encoding(NamedTuple):
    """What the encoder computes once for scenes of n instances each."""

    states: Array  # (scenes, n, width)
    pairs: Array  # (scenes, n, n, pair width)
    contacts: (
        Array  # (scenes, n, n, 4): the contact classes, and whether the row rests on the column
    )
    selectors: Array  # (scenes, n, n, 4): anchor, sibling, neighbor, placed
    aspects: Array  # (scenes, n, 1)


class Regressor:
    def __init__(
        self, arrays: dict[str, Any], settings: dict[str, Any], vectors: WordVectors
    ) -> None:
        self.vectors, self.settings = vectors, settings
        self.weights = {name: array for name, array in arrays.items() if name not in GRAPHS}
        try:
            self.min_size: float = settings["smallest"]  # the root of the minimum area
            self._encoder, self._decoder, self._counts = (
                OnnxSession(arrays[graph].tobytes(), self._select_weights(graph))
                for graph in GRAPHS
            )
        except Exception as error:  # ONNX Runtime's exceptions have no common base
            raise LayoutError(f"{REGRESSOR_FILE} does not hold a layoutgen regressor") from error

    def encode(self, scenes: Sequence[Features]) -> Encoding:
        """Encode scenes of equal instance count. Without padding, no batch changes a result."""
        embed = self.vectors.embed
        texts = np.array([[list(map(embed, row)) for row in scene.texts] for scene in scenes])
        values = np.array([scene.values for scene in scenes])
        flags = np.array([scene.flags for scene in scenes], np.float32)
        return Encoding(*self._encoder(texts, values, flags))

    def predict_mixtures(self, encoding: Encoding, row: int, boxes: Array) -> Array:
        """Return each scene's distribution over `row`'s box, given `boxes` of the earlier rows."""
        states, pairs, _, selectors, aspects = encoding
        inputs = states[:, row], pairs[:, row], selectors[:, row], aspects[:, row], boxes
        mixtures: Array = self._decoder(*inputs)[0]
        return mixtures

    def predict_counts(self, scene: Scene, quantile: float) -> list[int]:
        """Return each object's count. An open plural takes `quantile` of its distribution."""
        counts = []
        for thing in scene.things:
            if thing.count is not None:
                counts.append(thing.count)
                continue
            texts = self.vectors.find_known_suffix(thing.label), thing.quantity
            [[logits]] = self._counts(*(self.vectors.embed(text)[None] for text in texts))
            cumulative = np.exp(logits - logits.max()).cumsum()
            counts.append(OPEN_COUNTS[cumulative.searchsorted(quantile * cumulative[-1])])
        return [
            count if thing.per_object_index is None else counts[thing.per_object_index]
            for thing, count in zip(scene.things, counts, strict=True)
        ]

    def _select_weights(self, graph: str) -> dict[str, Array]:
        prefix = f"{graph}."
        return {n.removeprefix(prefix): w for n, w in self.weights.items() if n.startswith(prefix)}
