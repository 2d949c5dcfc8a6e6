"""Narrow the encoder, since reading its weights is the slowest step of planning."""

from collections.abc import Iterable

import torch
from accelerate import PartialState
from torch import nn

from layoutgen.training.loop import Batch, move_batch
from layoutgen.training.parser.loss import ParserLoss


def prune_encoder(model: ParserLoss, batches: Iterable[Batch], unit_count: int) -> None:
    """Keep each layer's `unit_count` feed-forward units with the largest effect on the loss."""
    device = PartialState().device
    layers = model.to(device).eval().tagger.encoder.encoder.layer
    weights = [layer.output.dense.weight for layer in layers]
    importance = torch.zeros(len(layers), weights[0].shape[1], device=device)
    for batch in batches:
        pairs = zip(
            weights, torch.autograd.grad(model(move_batch(batch, device)), weights), strict=True
        )
        importance += torch.stack(
            [(weight.detach() * slope).sum(0) for weight, slope in pairs]
        ).abs()
    for layer, units in zip(layers, importance.topk(unit_count).indices.sort().values, strict=True):
        keep_units(layer, units)
    model.cpu()


def keep_units(layer: nn.Module, units: torch.Tensor) -> None:
    up, down = layer.get_submodule("intermediate.dense"), layer.get_submodule("output.dense")
    assert isinstance(up, nn.Linear) and isinstance(down, nn.Linear)
    parts = up.weight[units], up.bias[units], down.weight[:, units]
    up.weight, up.bias, down.weight = (nn.Parameter(part.detach()) for part in parts)
    up.out_features = down.in_features = len(units)
