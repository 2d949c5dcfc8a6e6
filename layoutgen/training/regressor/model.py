"""Define the regressor: a scene encoder, and a distribution over each box given its anchor."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from layoutgen.placement.features import (
    FEATURE_INDEX,
    FEATURES,
    FLAG_INDEX,
    PAIR_FEATURES,
    RELATION_FLAGS,
    TEXT_COUNT,
)
from layoutgen.placement.mixture import PARAMETER_COUNT
from layoutgen.placement.model import CONTACT_CLASSES, OPEN_COUNTS

GEOMETRY_WIDTH = 12
CONTEXT_TEXTS = 3  # label, phrase and action


@dataclass(frozen=True, kw_only=True)
class RegressorConfig:
    word_width: int = 128
    width: int = 256
    pair_width: int = 96
    depth: int = 3
    context_width: int = 128
    context_pair_width: int = 64
    context_depth: int = 2
    # How many components are measured from the canvas, from the anchor and from the sibling.
    components: tuple[int, ...] = (6, 7, 3)


class MessagePassing(nn.Module):
    """Updates each pair from its two instances, then each instance from all its pairs."""

    def __init__(self, width: int, pair_width: int) -> None:
        super().__init__()
        self.ends, self.pair = nn.Linear(width, 2 * pair_width), nn.Linear(pair_width, pair_width)
        self.update = nn.Linear(width + 2 * pair_width, width)

    def forward(self, states: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        source, target = self.ends(states).chunk(2, -1)
        pairs = pairs + self.pair(silu(pairs + source[:, :, None] + target[:, None]))
        pooled = torch.cat([states, pairs.mean(2), pairs.amax(2)], -1)
        return states + silu(self.update(pooled)), pairs


class SceneContext(nn.Module):
    """Reads all instances of a scene together, and predicts the contact of each pair."""

    def __init__(self, config: RegressorConfig) -> None:
        super().__init__()
        width, pair_width = config.context_width, config.context_pair_width
        self.instance = nn.Linear(CONTEXT_TEXTS * config.word_width + len(FEATURES), width)
        self.pair = nn.Linear(len(PAIR_FEATURES), pair_width)
        self.layers = nn.ModuleList(
            MessagePassing(width, pair_width) for _ in range(config.context_depth)
        )
        self.contact = nn.Linear(pair_width, len(CONTACT_CLASSES) + 1)

    def forward(
        self, texts: Tensor, values: Tensor, pair_features: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        states = silu(
            self.instance(torch.cat([texts[:, :, :CONTEXT_TEXTS].flatten(2), values], -1))
        )
        pairs = self.pair(pair_features)
        for layer in self.layers:
            states, pairs = layer(states, pairs)
        pairs = silu(pairs)
        return states, pairs, self.contact(pairs)


class Encoder(nn.Module):
    """Computes all that does not depend on a box. Its outputs are `placement.model.Encoding`."""

    def __init__(self, config: RegressorConfig) -> None:
        super().__init__()
        words, pair_count = config.word_width, len(PAIR_FEATURES)
        self.instance = nn.Linear(TEXT_COUNT * words + len(FEATURES) + 2 * pair_count, config.width)
        self.other_label = nn.Linear(words, config.pair_width, bias=False)
        self.pair = nn.Linear(pair_count, config.pair_width)
        self.instance_to_pair = nn.Linear(config.width, config.pair_width)
        self.context = SceneContext(config)
        self.context_to_instance = nn.Linear(config.context_width, config.width)
        self.context_to_pair = nn.Linear(config.context_pair_width, config.pair_width)

    def forward(self, texts: Tensor, values: Tensor, flags: Tensor) -> tuple[Tensor, ...]:
        """Take a batch of `Features`, with each text replaced by its vector."""
        pair_features, selectors = _build_pair_features(values, flags)
        context, context_pairs, contacts = self.context(texts, values, pair_features)
        frame_features = (selectors[..., :2].transpose(2, 3) @ pair_features).flatten(2)
        states = self.instance(torch.cat([texts.flatten(2), values, frame_features], -1))
        states = states + self.context_to_instance(context)
        pairs = self.pair(pair_features) + self.context_to_pair(context_pairs)
        pairs = (
            pairs
            + self.other_label(texts[:, None, :, 0])
            + self.instance_to_pair(silu(states))[:, :, None]
        )
        contacts = contacts.float()
        contacts = torch.cat([contacts[..., :-1].softmax(-1), contacts[..., -1:].sigmoid()], -1)
        return states, pairs, contacts, selectors, _select_features(values, "aspect", "aspect")


def _select_features(values: Tensor, first: str, last: str) -> Tensor:
    return values[..., FEATURE_INDEX[first] : FEATURE_INDEX[last] + 1]


def _build_pair_features(values: Tensor, flags: Tensor) -> tuple[Tensor, Tensor]:
    """Return `PAIR_FEATURES`, and the selectors of anchor, sibling, neighbors and placed rows."""

    def compare(mask: str, first: str, last: str) -> Tensor:
        columns, is_known = (
            _select_features(values, first, last),
            _select_features(values, mask, mask),
        )
        return (columns[:, :, None] - columns[:, None]) * is_known[:, :, None] * is_known[:, None]

    def take_other(name: str) -> Tensor:
        return _select_features(values, name, name)[:, None] * present

    selector_start = FLAG_INDEX["anchor"]
    present = torch.ones_like(flags[..., :1])
    rank = present.cumsum(1)
    placed = (rank > rank.transpose(1, 2)).to(flags.dtype)
    features = [
        compare("sketched", "sketch y", "sketch height"),
        (2 * compare("sized", "real height", "real width")).clamp(-4, 4) / 1.5,
        flags[..., : len(RELATION_FLAGS)].transpose(1, 2),
        flags[..., :selector_start],
        *(present, placed, take_other("several"), take_other("kind lettering")),
    ]
    return torch.cat(features, -1), torch.cat([flags[..., selector_start:], placed], -1)


class Decoder(nn.Module):
    def __init__(self, config: RegressorConfig) -> None:
        super().__init__()
        width, pair_width = config.width, config.pair_width
        self.other_box, self.pair = (
            nn.Linear(GEOMETRY_WIDTH, pair_width),
            nn.Linear(pair_width, pair_width),
        )
        self.gather = nn.Linear(2 * pair_width + 2 * GEOMETRY_WIDTH, width)
        self.gather_placed = nn.Linear(2 * pair_width, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width, elementwise_affine=False),
                nn.Linear(width, width),
                nn.SiLU(),
                nn.Linear(width, width),
            )
            for _ in range(config.depth)
        )
        self.head = nn.Linear(width, sum(config.components) * PARAMETER_COUNT)
        self.frames = [frame for frame, count in enumerate(config.components) for _ in range(count)]

    def forward(
        self, state: Tensor, pairs: Tensor, selectors: Tensor, aspect: Tensor, boxes: Tensor
    ) -> Tensor:
        """Return `(rows, components, PARAMETER_COUNT)`, given each row's `(n, 4)` scene boxes."""
        placed, points = selectors[..., 3:], encode_boxes(boxes)
        # A box that reaches an edge is probably cut off, and so shows only part of its object.
        truncation = 2 * torch.exp(-60 * torch.cat([boxes[..., :2], 1 - boxes[..., 2:]], 2))
        scaled = [4 * boxes - 2, 4 * points[..., :2] - 2, points[..., 2:] + 1, truncation]
        geometry = torch.cat(scaled, 2) * placed
        pairs = silu(self.pair(silu(pairs + self.other_box(geometry))))
        weights = selectors.transpose(1, 2)
        anchor, sibling, neighbors, total = (weights @ pairs).unbind(1)
        with torch.autocast(boxes.device.type, enabled=False):
            frame_inputs = weights[:, :2] @ torch.cat([geometry, points * placed, placed], 2)
        frame_geometry, frame_points, is_placed = frame_inputs.split([GEOMETRY_WIDTH, 4, 1], 2)
        state = state + self.gather(
            torch.cat([anchor, (sibling + neighbors) / 2, frame_geometry.flatten(1)], 1)
        )
        state = state + self.gather_placed(torch.cat([total / 6, (pairs * placed).amax(1)], 1))
        for block in self.blocks:
            state = state + block(state)
        outputs = (
            self.head(layer_norm(state, state.shape[1:]))
            .float()
            .unflatten(1, (-1, PARAMETER_COUNT))
        )

        # Each component is relative to its frame. One whose box is not placed yet uses the canvas,
        # where sizes are measured from a square, so that shapes hold on any canvas.
        stretch = aspect / 4
        middle = torch.full_like(stretch, 0.5)
        canvas = torch.stack([middle, middle, -stretch - 1, stretch - 1], 2)
        frames = torch.cat([canvas, torch.where(is_placed > 0, frame_points, canvas)], 1)[
            :, self.frames
        ]
        unit = frames[..., 2:].exp() + 0.1
        scale = torch.cat([unit, torch.ones_like(unit)], 2) / 2
        mean = frames + scale * outputs[..., 1:5]
        deviation = scale * (1 + torch.tanh(outputs[..., 5:9] / 2)) + 0.008
        return torch.cat([outputs[..., :1], mean, deviation.log(), 0.3 * outputs[..., 9:]], 2)


class CountHead(nn.Module):
    def __init__(self, config: RegressorConfig) -> None:
        super().__init__()
        self.hidden, self.head = (
            nn.Linear(2 * config.word_width, 64),
            nn.Linear(64, len(OPEN_COUNTS)),
        )

    def forward(self, label: Tensor, quantity: Tensor) -> Tensor:
        """Return logits over `OPEN_COUNTS`, from the vectors of "sheep" and of "a herd of"."""
        return self.head(silu(self.hidden(torch.cat([label, quantity], -1))))


def encode_boxes(boxes: Tensor) -> Tensor:
    low, high = boxes[..., :2], boxes[..., 2:]
    return torch.cat([(low + high) / 2, torch.log(high - low + 1e-5)], -1)


def compute_log_density(mixtures: Tensor, boxes: Tensor) -> Tensor:
    """Return each box's log density under the distribution that `sample_boxes` draws from."""
    weight, mean, log_deviation, slope = mixtures.split([1, 4, 4, 3], -1)
    x, y, w, h = (encode_boxes(boxes)[:, None] - mean).unbind(-1)
    x_slope, y_slope, h_slope = slope.unbind(-1)
    noise = torch.stack([x - x_slope * w, y - y_slope * h, w, h - h_slope * w], -1)
    terms = -0.5 * (noise / log_deviation.exp()) ** 2 - log_deviation - math.log(2 * math.pi) / 2
    return (weight[..., 0].log_softmax(-1) + terms.sum(-1)).logsumexp(-1)
