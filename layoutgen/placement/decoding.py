"""Stage 1: decodes boxes from the regressor, the anchor first and each next one given the rest."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from layoutgen.geometry import Array, Box, compute_center, compute_iou
from layoutgen.placement import config
from layoutgen.placement.config import DecodingConfig
from layoutgen.placement.features import extract_features
from layoutgen.placement.mixture import sample_boxes
from layoutgen.placement.model import Encoding, Regressor
from layoutgen.placement.pairs import PairModel
from layoutgen.placement.problem import PlacementProblem

FULL_CANVAS: Box = (0, 0, 1, 1)
MIN_PIN_SIDE = 1e-4


class Proposal(NamedTuple):
    boxes: list[Box]  # by instance
    pairs: PairModel


def choose_decoding(problem: PlacementProblem) -> DecodingConfig:
    if problem.is_varied:
        return config.VARIED_DECODING
    return config.PINNED_DECODING if problem.pins else config.MODE_DECODING


def decode_boxes(regressor: Regressor, problems: Sequence[PlacementProblem]) -> list[Proposal]:
    """Decode problems of one instance count, pin count and configuration, one box each a step."""
    decoding, pin_count = choose_decoding(problems[0]), len(problems[0].pins)
    orders = [problem.instances.order(sorted(problem.pins)) for problem in problems]
    encoding, boxes = _encode(regressor, problems, orders)
    pair_models = [
        PairModel(problem.instances, order, contacts)
        for problem, order, contacts in zip(problems, orders, encoding.contacts, strict=True)
    ]
    rngs = [problem.rng for problem in problems]
    for row in range(pin_count, len(orders[0])):
        mixtures = regressor.predict_mixtures(encoding, row, boxes)
        drawn = sample_boxes(mixtures, _build_temperatures(decoding), rngs)
        candidates, samples = (
            drawn[:, : decoding.candidate_count],
            drawn[:, decoding.candidate_count :],
        )
        scores = compute_iou(candidates[:, :, None], samples[:, None]).sum(2)
        edges = samples.transpose(2, 0, 1)
        mean_log_sides = (np.log(edges[2:] - edges[:2]).sum(2) / decoding.sample_count).T.tolist()
        for position, best in enumerate(scores.argmax(1).tolist()):
            box = _shrink_to_mean(
                candidates[position, best].tolist(), mean_log_sides[position], decoding, row
            )
            boxes[position, row] = enforce_min_size(
                box, problems[position].narrowing, regressor.min_size
            )
    return [
        Proposal([tuple(box) for _, box in sorted(zip(order, rows, strict=True))], pairs)
        for order, rows, pairs in zip(orders, boxes.tolist(), pair_models, strict=True)
    ]


def predict_pairs(regressor: Regressor, problem: PlacementProblem) -> PairModel:
    order = problem.instances.order()
    encoding, _ = _encode(regressor, [problem], [order])
    return PairModel(problem.instances, order, encoding.contacts[0])


def sample_instance(
    regressor: Regressor, problem: PlacementProblem, index: int, count: int
) -> Array:
    """Return `count` samples of one instance's box, given the pinned ones."""
    encoding, boxes = _encode(
        regressor, [problem], [problem.instances.order([*problem.pins, index])]
    )
    mixtures = regressor.predict_mixtures(encoding, len(problem.pins), boxes)
    return sample_boxes(mixtures, np.ones(count, np.float32), [problem.rng])[0]


def enforce_min_size(box: Box, narrowing: tuple[float, float], min_size: float) -> Box:
    """Grow a tiny or thin box about its centre, and keep it on the canvas."""
    (x, y), min_side = compute_center(box), config.MIN_SIDE_FRACTION * min_size
    width = max(box[2] - box[0], min_side) * narrowing[0]
    height = max(box[3] - box[1], min_side) * narrowing[1]
    growth = max((min_size + 10**-config.DECIMALS * 2) / math.sqrt(width * height), 1)
    width, height = min(width * growth, 1), min(height * growth, 1)
    x, y = min(max(x, width / 2), 1 - width / 2), min(max(y, height / 2), 1 - height / 2)
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _encode(
    regressor: Regressor, problems: Sequence[PlacementProblem], orders: Sequence[Sequence[int]]
) -> tuple[Encoding, Array]:
    """Return the encoding, and by row the pins, with the full canvas for boxes still to come."""
    features, boxes, shorten_label = [], [], regressor.vectors.find_known_suffix
    for problem, order in zip(problems, orders, strict=True):
        aspect, direction = problem.model_aspect, problem.choose_direction()
        features.append(
            extract_features(problem.instances, order, aspect, direction, shorten_label)
        )
        pins = (problem.pins.get(index, FULL_CANVAS) for index in order)
        boxes.append(
            [(a, b, max(c, a + MIN_PIN_SIDE), max(d, b + MIN_PIN_SIDE)) for a, b, c, d in pins]
        )
    return regressor.encode(features), np.array(boxes, np.float32)


@cache
def _build_temperatures(decoding: DecodingConfig) -> Array:
    candidates = [decoding.temperature] * decoding.candidate_count
    return np.array(candidates + [1] * decoding.sample_count, np.float32)


def _shrink_to_mean(
    box: Box, mean_log_sides: list[float], decoding: DecodingConfig, row: int
) -> Box:
    """Move the shape and size towards the mean, since IoU alone favours large, square boxes."""
    width, height = box[2] - box[0], box[3] - box[1]
    widening, heightening = (
        mean_log_sides[0] - math.log(width),
        mean_log_sides[1] - math.log(height),
    )
    growth = decoding.size_shrinkage * (widening + heightening) / 2 if row else 0
    stretch = decoding.shape_shrinkage * (widening - heightening) / 2
    width, height = width * math.exp(growth + stretch), height * math.exp(growth - stretch)
    x, y = compute_center(box)
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
