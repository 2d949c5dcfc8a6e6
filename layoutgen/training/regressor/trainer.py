"""Train the regressor by the likelihood of the true boxes, and store it."""

from collections import defaultdict
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from layoutgen.placement.config import APART_OVERLAP, TOUCH_OVERLAP
from layoutgen.placement.features import FEATURES, PAIR_FLAGS, TEXT_COUNT
from layoutgen.placement.model import REGRESSOR_FILE, VERSION, Regressor
from layoutgen.runtime.storage import save_arrays
from layoutgen.training.loop import Batch, move_batch, train_model, use_half_precision
from layoutgen.training.onnx_graphs import export_graph, strip_weights
from layoutgen.training.regressor.dataset import UNKNOWN, FeatureTensors
from layoutgen.training.regressor.model import (
    CountHead,
    Decoder,
    Encoder,
    RegressorConfig,
    compute_log_density,
)

# For label, phrase, action, caption, background, anchor, both predicates and the quantifier.
# The caption is unique to its picture, so the network would otherwise memorize it.
TEXT_DROPOUT = (0.05, 0.3, 0.1, 0.6, 0.35, 0.05, 0.05, 0.05, 0)
TEXT_NOISE = 0.2  # makes nearby words behave alike
STEPS, LEARNING_RATE, BATCH_ROWS, BUCKETS_PER_BATCH = 30_000, 2e-3, 512, 3
CONTACT_WEIGHT = 0.3


class RegressorLoss(nn.Module):
    table: Tensor
    text_dropout: Tensor

    def __init__(self, config: RegressorConfig) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.config = config
        self.encoder, self.decoder, self.counts = (
            Encoder(config),
            Decoder(config),
            CountHead(config),
        )
        self.register_buffer("table", None, persistent=False)
        self.register_buffer("text_dropout", torch.tensor(TEXT_DROPOUT), persistent=False)

    @classmethod
    def from_regressor(cls, regressor: Regressor) -> Self:
        model = cls(RegressorConfig(**regressor.settings["config"]))
        model.load_state_dict(
            {name: torch.tensor(array) for name, array in regressor.weights.items()}
        )
        return model

    def forward(self, batch: Batch) -> Tensor:
        """Return the mean loss per row of a batch from `FeatureTensors.sample_batch`."""
        buckets: dict[str, Batch] = defaultdict(dict)
        for key, tensor in batch.items():
            position, name = key.split()
            buckets[position][name] = tensor
        total = torch.stack([self.compute_loss(scenes) for scenes in buckets.values()]).sum()
        return total / torch.stack([scenes["weights"].sum() for scenes in buckets.values()]).sum()

    def predict(self, scenes: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return each row's mixture given the true earlier boxes, contacts and count logits."""
        texts = self.table[scenes["texts"]].float()
        if self.training:
            is_kept = (torch.rand_like(texts[..., 0]) > self.text_dropout) & (texts[..., 0] != 0)
            texts = (texts + TEXT_NOISE * torch.randn_like(texts[:, :, :1])) * is_kept[..., None]
        boxes = scenes["boxes"]
        with use_half_precision(boxes.device):
            inputs = texts[:, :, :-1], scenes["values"].float(), scenes["flags"].float()
            states, pairs, contacts, selectors, aspects = self.encoder(*inputs)
            rows = (
                states,
                pairs,
                selectors,
                aspects,
                boxes[:, None].expand(-1, boxes.shape[1], -1, -1),
            )
            mixtures = self.decoder(*(tensor.flatten(0, 1) for tensor in rows))
        return mixtures, contacts, self.counts(texts[:, :, 0], texts[:, :, -1])

    def compute_loss(self, scenes: Batch) -> Tensor:
        mixtures, contacts, count_logits = self.predict(scenes)
        boxes, supports = scenes["boxes"], scenes["supports"]
        box_loss = -compute_log_density(mixtures, boxes.flatten(0, 1)) * scenes["weights"].flatten()
        count_loss = F.cross_entropy(
            count_logits.flatten(0, 1),
            scenes["counts"].flatten(),
            ignore_index=UNKNOWN,
            reduction="sum",
        )
        class_loss = -(
            contacts.gather(-1, _classify_contacts(boxes)[..., None])[..., 0] + 1e-6
        ).log()
        likelihood = torch.where(supports > 0, contacts[..., -1], 1 - contacts[..., -1])
        pair_loss = class_loss - (likelihood + 1e-6).log() * (supports != UNKNOWN)
        is_pair = 1 - torch.eye(boxes.shape[1], device=boxes.device)
        return box_loss.sum() + count_loss + CONTACT_WEIGHT * (pair_loss * is_pair).sum()

    def save(self, directory: Path, min_size: float, **training: Any) -> None:
        words, scene_count, count = self.config.word_width, 3, 5
        encoder_inputs = [
            torch.zeros(scene_count, count, *shape)
            for shape in ((TEXT_COUNT, words), (len(FEATURES),), (count, len(PAIR_FLAGS)))
        ]
        states, pairs, _, selectors, aspects = (
            x[:, 0].detach().clone() for x in self.encoder(*encoder_inputs)
        )
        graphs = {
            "encoder": (encoder_inputs, [[0, 1], [0, 1], [0, 1, 2]]),
            "decoder": (
                [states, pairs, selectors, aspects, torch.zeros(scene_count, count, 4)],
                [[0], [0, 1], [0, 1], [0], [0, 1]],
            ),
            "counts": ([torch.zeros(scene_count, words) for _ in range(2)], [[0], [0]]),
        }
        arrays = {name: value.numpy() for name, value in self.state_dict().items()}
        for name, (inputs, dynamic_axes) in graphs.items():
            module = self.get_submodule(name)
            graph = export_graph(module, inputs, dynamic_axes, optimize=False)
            arrays[name] = np.frombuffer(strip_weights(graph, module), np.uint8)
        settings = {"config": asdict(self.config), "smallest": min_size, "training": training}
        save_arrays(directory / REGRESSOR_FILE, arrays, version=VERSION, **settings)


def _classify_contacts(boxes: Tensor) -> Tensor:
    """Return each pair's index in `CONTACT_CLASSES`."""
    first, second = boxes[:, :, None], boxes[:, None]
    sides = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(
        first[..., :2], second[..., :2]
    )
    areas = (boxes[..., 2:] - boxes[..., :2]).prod(-1)
    overlap = sides.clamp(min=0).prod(-1) / (
        torch.minimum(areas[:, :, None], areas[:, None]) + 1e-9
    )
    return (overlap > APART_OVERLAP).long() + (overlap > TOUCH_OVERLAP)


@torch.no_grad()
def compute_mean_loss(model: RegressorLoss, tensors: FeatureTensors) -> float:
    device, training_table = model.text_dropout.device, model.table
    model.table = torch.from_numpy(tensors.table).to(device)
    batches = (
        tensors.select_scenes(count, np.arange(len(b["boxes"])))
        for count, b in tensors.buckets.items()
    )
    total = sum(float(model.compute_loss(move_batch(batch, device))) for batch in batches)
    model.table = training_table
    return total / sum(tensors.row_counts.values())


def train_regressor(
    model: RegressorLoss,
    tensors: FeatureTensors,
    steps: int,
    *,
    learning_rate: float = LEARNING_RATE,
    batch_rows: int = BATCH_ROWS,
    mirror: bool = True,
    checkpoint: Path | None = None,
    validation: FeatureTensors | None = None,
) -> RegressorLoss:
    """Train on `tensors`. The loss on `validation`, if given, is reported at each checkpoint."""
    model.table = torch.from_numpy(tensors.table)
    optimizer = torch.optim.AdamW(
        model.parameters(), learning_rate, (0.9, 0.98), weight_decay=0.1, fused=True
    )
    bucket_count = min(BUCKETS_PER_BATCH, len(tensors.buckets))
    build_batch = partial(
        tensors.sample_batch, row_count=batch_rows, bucket_count=bucket_count, mirror=mirror
    )
    validate = (
        partial(compute_mean_loss, model, validation) if validation and validation.buckets else None
    )
    train_model(
        model,
        optimizer,
        build_batch,
        steps,
        checkpoint=checkpoint,
        validate=validate,
        prefetch=True,
    )
    return model
