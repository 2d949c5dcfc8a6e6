"""A mixture of Gaussians over boxes, in the coordinates centre x, centre y, log width, log height.

Within a component the height depends on the width and each centre on its side's length, so that a
box can grow while its base stays on the ground.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from random import Random

import numpy as np

from layoutgen.geometry import Array
from layoutgen.placement.config import GOLDEN_RATIO_FRACTION

# One component: log weight (1), mean (4), log deviation (4) and slopes (3).
PARAMETER_COUNT = 12
MIN_SIDE, MAX_LOG_SIDE = 0.01, 0.5
TABLE_SIZE = 2**16  # noise is read from a table at a random offset, which is faster than drawing it


@lru_cache(maxsize=8)
def _build_tables(count: int) -> tuple[Array, Array]:
    """Return normal noise, and a low-discrepancy sequence for choosing components."""
    noise = np.random.default_rng(0).standard_normal((4, TABLE_SIZE + count), np.float32)
    return noise, GOLDEN_RATIO_FRACTION * np.arange(TABLE_SIZE + count) % 1


def sample_boxes(mixtures: Array, temperatures: Array, rngs: Sequence[Random]) -> Array:
    """Return `(mixtures, temperatures, 4)`: one box on the canvas for each temperature."""
    count, (batch_size, component_count, _) = len(temperatures), mixtures.shape
    normal, uniform = _build_tables(count)
    noise = np.empty((4, batch_size, count), np.float32)
    components = np.empty((batch_size, count), np.intp)
    for row, (logits, rng) in enumerate(zip(mixtures[..., 0].tolist(), rngs, strict=True)):
        maximum, start = max(logits), int(TABLE_SIZE * rng.random())
        *bounds, total = accumulate([math.exp(logit - maximum) for logit in logits])
        components[row] = np.array(bounds).searchsorted(total * uniform[start : start + count])
        components[row] += row * component_count
        noise[:, row] = normal[:, start : start + count]
    parameters = mixtures.reshape(-1, PARAMETER_COUNT).T.take(components, 1)
    noise *= np.exp(parameters[5:9]) * temperatures
    noise[3] += parameters[11] * noise[2]
    noise[:2] += parameters[9:11] * noise[2:]
    points = parameters[1:5] + noise
    half_sides = np.exp(np.minimum(points[2:], MAX_LOG_SIDE)) / 2
    low = np.minimum(np.maximum(points[:2] - half_sides, 0), 1 - MIN_SIDE)
    high = np.minimum(np.maximum(points[:2] + half_sides, low + MIN_SIDE), 1)
    return np.concatenate([low, high]).transpose(1, 2, 0)  # each coordinate is contiguous
