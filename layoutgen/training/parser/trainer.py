"""Train a teacher or the shipped parser on annotated prompts."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoModel, AutoTokenizer

from layoutgen.errors import wrap_load_errors
from layoutgen.parsing.label_schema import ImpliedCatalog
from layoutgen.parsing.tokenization import SubwordTokenizer
from layoutgen.training.loop import Batch, train_model
from layoutgen.training.parser.dataset import ParserDataset
from layoutgen.training.parser.loss import ParserLoss
from layoutgen.training.parser.pruning import prune_encoder


class Recipe(NamedTuple):
    stages: tuple[
        tuple[float, float], ...
    ]  # the fraction of feed-forward units kept, and the epochs
    batch_tokens: int
    encoder_learning_rate: float
    head_learning_rate: float


TEACHER_RECIPE = Recipe(((1, 5),), 6000, 1.2e-4, 1.5e-3)
STUDENT_RECIPE = Recipe(((1, 2), (1 / 2, 2), (1 / 4, 12)), 8000, 5e-4, 2e-3)
CPU_BATCH_TOKENS = 700
PRUNING_BATCH_COUNT = 20


def load_pretrained(encoder: str, catalog: ImpliedCatalog) -> tuple[ParserLoss, SubwordTokenizer]:
    torch.manual_seed(0)
    with wrap_load_errors(encoder):
        tokenizer = AutoTokenizer.from_pretrained(encoder).backend_tokenizer
        model = ParserLoss(AutoModel.from_pretrained(encoder, dtype=torch.float32), catalog)
    tokenizer.no_padding()
    return model, SubwordTokenizer(tokenizer)


def train_parser(
    model: ParserLoss,
    dataset: ParserDataset,
    recipe: Recipe,
    checkpoint_prefix: Path,
    steps: int | None = None,
) -> None:
    """Run the recipe's stages, scaled to `steps` in all if given."""
    total_epochs = sum(epochs for _, epochs in recipe.stages)
    steps_per_epoch = steps / total_epochs if steps else dataset.steps_per_epoch
    unit_count, start = model.tagger.encoder.config.intermediate_size, 0
    for stage, (fraction, epochs) in enumerate(recipe.stages):
        build_batch, count = _offset_steps(dataset, start), math.ceil(epochs * steps_per_epoch)
        if fraction < 1:
            batches = map(build_batch, range(min(PRUNING_BATCH_COUNT, count)))
            prune_encoder(model, batches, int(fraction * unit_count))
        optimizer = _create_optimizer(
            model, recipe, (dataset.batch_tokens / recipe.batch_tokens) ** 0.25
        )
        checkpoint = checkpoint_prefix.with_suffix(f".{stage}.pt")
        train_model(model, optimizer, build_batch, count, checkpoint=checkpoint, prefetch=True)
        start += count


def _offset_steps(dataset: ParserDataset, start: int) -> Callable[[int], Batch]:
    return lambda step: dataset.build_batch(start + step)


def _create_optimizer(model: ParserLoss, recipe: Recipe, scale: float) -> torch.optim.Optimizer:
    pretrained = list(model.tagger.encoder.parameters())
    heads = [p for name, p in model.named_parameters() if not name.startswith("tagger.encoder.")]
    groups = [
        {"params": pretrained, "lr": scale * recipe.encoder_learning_rate},
        {"params": heads, "lr": scale * recipe.head_learning_rate},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
