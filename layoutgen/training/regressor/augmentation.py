"""Vary examples over canvases, pins and missing inputs, as planning will meet them."""

import math
from collections.abc import Iterable
from dataclasses import replace
from random import Random

from layoutgen.geometry import Box, compute_union
from layoutgen.language.word_vectors import WordVectors
from layoutgen.placement.config import MAX_ASPECT
from layoutgen.scene import Relation
from layoutgen.training.regressor.dataset import FeatureTensors
from layoutgen.training.regressor.examples import LayoutExample

EDGE_TOLERANCE = 0.01
PIN_COUNT_WEIGHTS = (70, 20, 4, 6)  # for none, one, two, and all in random order
NO_PRIOR_PROBABILITY = 0.08  # boxes that a user adds have no box prior
NO_SOURCE_PROBABILITY = 0.4  # of withholding whether an example is a photo
SUPPORT_DROPOUT = 0.15  # teaches what rests on what where the caption does not say
SQUARE_PROBABILITY, REFRAME_PROBABILITY = 0.25, 0.5


def build_augmented_tensors(
    examples: Iterable[LayoutExample], vectors: WordVectors, keep_source: bool = True, seed: int = 0
) -> FeatureTensors:
    """Without `keep_source`, no example says if it is a photo, so all affect planning alike."""
    rng = Random(seed)

    def choose_pins(example: LayoutExample) -> list[int]:
        total = sum(map(len, example.boxes))
        [count] = rng.choices([0, 1, 2, total], PIN_COUNT_WEIGHTS)
        return rng.sample(range(total), min(count, total))

    def augment_example(example: LayoutExample) -> LayoutExample:
        if rng.random() < NO_PRIOR_PROBABILITY:
            things = tuple(replace(thing, box_prior=()) for thing in example.scene.things)
            example = replace(example, scene=replace(example.scene, things=things, shot=None))
        example = _reframe_photo(example, rng) if example.is_photo else _drop_supports(example, rng)
        is_withheld = not keep_source or rng.random() < NO_SOURCE_PROBABILITY
        return replace(example, is_photo=None) if is_withheld else example

    augmented = (augment_example(example) for example in examples if any(example.boxes))
    return FeatureTensors.from_examples(augmented, vectors, choose_pins)


def _drop_supports(example: LayoutExample, rng: Random) -> LayoutExample:
    supports = [pair[:2] for pair in example.instances.find(Relation.ON)]
    links = tuple(
        link
        for link in example.scene.links
        if link.relation != Relation.ON or rng.random() > SUPPORT_DROPOUT
    )
    return replace(example, scene=replace(example.scene, links=links), supports=supports)


def _reframe_photo(example: LayoutExample, rng: Random) -> LayoutExample:
    """Crop or extend some photos to other shapes, since they are mostly 4:3 or 3:2."""
    choice = rng.random()
    if choice > REFRAME_PROBABILITY or any(thing.regions for thing in example.scene.things):
        return example
    aspect = (
        1.0 if choice < SQUARE_PROBABILITY else math.exp(rng.uniform(-1, 1) * math.log(MAX_ASPECT))
    )
    x0, y0, x1, y1 = compute_union(box for boxes in example.boxes for box in boxes)
    ratio = aspect / example.aspect  # of the window's sides, as fractions of the photo's
    height = max(min(1, 1 / ratio), y1 - y0, (x1 - x0) / ratio)
    width = height * ratio
    # A box that the photo's edge cut off would have a false shape away from that edge.
    for length, low, high in ((width, x0, x1), (height, y0, y1)):
        if length > 1 + EDGE_TOLERANCE and low < EDGE_TOLERANCE and high > 1 - EDGE_TOLERANCE:
            return example
    left, top = _choose_window_start(x0, x1, width, rng), _choose_window_start(y0, y1, height, rng)

    def transform_box(box: Box) -> Box:
        return (
            (box[0] - left) / width,
            (box[1] - top) / height,
            (box[2] - left) / width,
            (box[3] - top) / height,
        )

    return replace(
        example, boxes=[list(map(transform_box, boxes)) for boxes in example.boxes], aspect=aspect
    )


def _choose_window_start(low: float, high: float, length: float, rng: Random) -> float:
    """Return the start of a window of `length` that contains the span from `low` to `high`."""
    if length > 1 and (low < EDGE_TOLERANCE or high > 1 - EDGE_TOLERANCE):
        return 0 if low < EDGE_TOLERANCE else 1 - length
    earliest, latest = max(high - length, min(0, 1 - length)), min(low, max(0, 1 - length))
    return earliest + (latest - earliest) * rng.betavariate(2, 2)
