"""Store examples as tensors, grouped by instance count, and draw batches from them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from layoutgen.language.word_vectors import WordVectors
from layoutgen.placement.features import FEATURE_INDEX, FLAG_INDEX, extract_features
from layoutgen.placement.model import OPEN_COUNTS
from layoutgen.scene import Relation
from layoutgen.training.loop import Batch
from layoutgen.training.regressor.examples import LayoutExample

UNKNOWN = -1
MIRRORED_FEATURES = (("at left", "at right"), ("room x0", "room x1"))
MIRRORED_FLAGS = ((Relation.LEFT, Relation.RIGHT), ("at left", "at right"))


@dataclass
class FeatureTensors:
    """Scenes by instance count, with each text as its row in `table`."""

    buckets: dict[int, dict[str, Any]]
    table: Any

    @classmethod
    def from_examples(
        cls,
        examples: Iterable[LayoutExample],
        vectors: WordVectors,
        choose_pins: Callable[[LayoutExample], Sequence[int]],
    ) -> Self:
        """`choose_pins` returns the instances of an example that come first."""
        text_ids: dict[str, int] = defaultdict(lambda: len(text_ids), {"": 0})
        scenes: dict[int, list[dict[str, Any]]] = defaultdict(list)
        for example in examples:
            arrays = _encode_example(example, choose_pins(example), vectors, text_ids)
            scenes[len(arrays["boxes"])].append(arrays)
        buckets = {
            count: {name: np.stack([scene[name] for scene in rows]) for name in rows[0]}
            for count, rows in scenes.items()
        }
        return cls(buckets, np.array([vectors.embed(text) for text in text_ids], np.float16))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        shifted, offset = defaultdict(list), 0
        for part in parts:
            for count, bucket in part.buckets.items():
                shifted[count].append(bucket | {"texts": bucket["texts"] + offset})
            offset += len(part.table)
        buckets = {
            count: {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
            for count, pieces in shifted.items()
        }
        return cls(buckets, np.concatenate([part.table for part in parts]))

    @property
    def row_counts(self) -> dict[int, int]:
        return {count: count * len(bucket["boxes"]) for count, bucket in self.buckets.items()}

    def select_scenes(self, count: int, indices: Any, mirrored_count: int = 0) -> Batch:
        """Return scenes of `count` instances, of which the first `mirrored_count` are mirrored."""
        batch = {name: array[indices] for name, array in self.buckets[count].items()}
        boxes, values, flags = (
            batch[name][:mirrored_count] for name in ("boxes", "values", "flags")
        )
        boxes[..., [0, 2]] = 1 - boxes[..., [2, 0]]
        values[..., FEATURE_INDEX["direction"]] *= -1
        for array, index, swaps in (
            (values, FEATURE_INDEX, MIRRORED_FEATURES),
            (flags, FLAG_INDEX, MIRRORED_FLAGS),
        ):
            for columns in ([index[name] for name in names] for names in swaps):
                array[..., columns] = array[..., columns[::-1]]
        return {name: torch.from_numpy(array) for name, array in batch.items()}

    def sample_batch(self, seed: int, row_count: int, bucket_count: int, mirror: bool) -> Batch:
        """Draw about `row_count` rows from `bucket_count` buckets, keyed by "position name"."""
        rng, counts = np.random.default_rng(seed), sorted(self.buckets)
        bounds = np.cumsum([self.row_counts[count] for count in counts])
        quantiles = (
            np.arange(bucket_count) + rng.random(bucket_count)
        ) / bucket_count  # stratified
        batch: dict[str, Tensor] = {}
        for position, bucket_index in enumerate(bounds.searchsorted(quantiles * bounds[-1])):
            count = counts[bucket_index]
            scene_count = max(round(row_count / bucket_count / count), 1)
            indices = rng.integers(len(self.buckets[count]["boxes"]), size=scene_count)
            scenes = self.select_scenes(count, indices, rng.binomial(scene_count, 0.5) * mirror)
            batch |= {f"{position} {name}": tensor for name, tensor in scenes.items()}
        return batch


def _encode_example(
    example: LayoutExample, pins: Sequence[int], vectors: WordVectors, text_ids: dict[str, int]
) -> dict[str, Any]:
    instances = example.instances
    order = instances.order(pins)
    features = extract_features(instances, order, example.aspect, 1, vectors.find_known_suffix)
    if example.is_photo is not None:
        features.values[:, FEATURE_INDEX["photo"]] = 1 if example.is_photo else -1
    supports = np.full(
        (len(order), len(order)), UNKNOWN if example.supports is None else 0, np.int8
    )
    for child, parent in example.supports or ():
        supports[order.index(child), order.index(parent)] = 1
    texts, count_classes = [], []
    for index, row in zip(order, features.texts, strict=True):
        thing, siblings = instances.things[index], instances.get_siblings(index)
        texts.append([text_ids[text] for text in (*row, thing.quantity)])
        is_open = thing.count is None and len(siblings) in OPEN_COUNTS and index == siblings[0]
        count_classes.append(OPEN_COUNTS.index(len(siblings)) if is_open else UNKNOWN)
    return {
        "texts": np.array(texts, np.int32),  # the features' texts, then the quantifier
        "values": features.values.astype(np.float16),
        "flags": features.flags,
        "boxes": np.array([box for boxes in example.boxes for box in boxes], np.float32)[order],
        "supports": supports,
        "counts": np.array(count_classes, np.int64),
        "weights": np.ones(len(order), np.float32),
    }
