"""Embed the fixed concepts and captions that each photo is scored against."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from layoutgen.geometry import Array
from layoutgen.language.common_objects import RETRIEVAL_TEMPLATE
from layoutgen.photos.retrieval.encoder import MODEL, ImageTextEncoder
from layoutgen.runtime.resources import get_resource_path
from layoutgen.runtime.storage import load_arrays, save_arrays

FILE = "references.safetensors"
NEIGHBOR_COUNT = 16  # the captions over which hubness is averaged
INVERSE_TEMPERATURE = 60.0
SIGNATURE_MASS = 0.9  # the fraction of a photo's activation that its signature keeps
MAX_CONCEPTS = 40


@dataclass(frozen=True)
class ReferenceEmbeddings:
    names: Sequence[str]
    concepts: Array
    captions: Array

    @classmethod
    def encode(
        cls, encoder: ImageTextEncoder, names: Sequence[str], captions: Sequence[str] = ()
    ) -> Self:
        concepts = encoder.encode_texts([RETRIEVAL_TEMPLATE.format(name) for name in names])
        return cls(names, concepts, encoder.encode_texts(captions) if captions else concepts)

    @classmethod
    def from_model(cls, model: str, encoder: ImageTextEncoder) -> Self:
        """Load the bundled embeddings for the default model, or encode them for another."""
        default = cls.load(get_resource_path("weights"))
        return default if model == MODEL else cls.encode(encoder, default.names)

    @classmethod
    def load(cls, directory: Path) -> Self:
        arrays, settings = load_arrays(directory / FILE)
        return cls(
            settings["names"],
            *(arrays[name].astype(np.float32) for name in ("concepts", "captions")),
        )

    def save(self, directory: Path, **settings: object) -> None:
        arrays = {"concepts": self.concepts, "captions": self.captions}
        save_arrays(
            directory / FILE,
            {k: v.astype(np.float16) for k, v in arrays.items()},
            names=list(self.names),
            **settings,
        )

    def is_encoded_by(self, encoder: ImageTextEncoder) -> bool:
        [embedding] = self.encode(encoder, self.names[:1]).concepts
        return embedding.shape == self.concepts[0].shape and bool(
            embedding @ self.concepts[0] > 0.999
        )

    def compute_hubness(self, photos: Array) -> Array:
        """Return each photo's mean similarity to its nearest reference captions."""
        return np.sort(photos @ self.captions.T, 1)[:, -NEIGHBOR_COUNT:].mean(1)

    def compute_signature(self, photo: Array) -> dict[int, float]:
        """Map the top concepts' indices to weights, until they cover `SIGNATURE_MASS`."""
        scores = self.concepts @ photo
        order = np.argsort(-scores)[:MAX_CONCEPTS]
        weights = np.exp(INVERSE_TEMPERATURE * (scores[order] - scores.max()))
        concept_count = int((weights.cumsum() < SIGNATURE_MASS * weights.sum()).sum()) + 1
        return dict(
            zip(
                order[:concept_count].tolist(),
                np.sqrt(weights[:concept_count] / weights.sum()).tolist(),
                strict=True,
            )
        )
