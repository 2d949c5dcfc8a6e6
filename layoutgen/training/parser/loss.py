"""Collate parser examples, and compute the loss of both networks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from layoutgen.parsing.label_schema import MENTION_FLAGS, ImpliedCatalog, split_outputs
from layoutgen.parsing.tokenization import MentionSpan, SubwordTokenizer, build_mention_inputs
from layoutgen.training.loop import Batch, use_half_precision
from layoutgen.training.parser.examples import UNKNOWN, ParserExample
from layoutgen.training.parser.model import Linker, Tagger

MASKED_LOGIT = -1e4
MAX_LOGIT = 20
PADDING: dict[str, float] = dict.fromkeys(
    ("flags", "relations", "count", "tool", "furnishings"), UNKNOWN
)
PADDING |= {"tags": 1, "box_prior": math.nan}
PLACEHOLDER_MENTION = MentionSpan("attribute", 0, 1, 0)
LOSS_WEIGHTS = {
    "tags": 1.0,
    "text_flags": 2.0,
    "shot": 0.3,
    "panels": 2.0,
    "empty": 2.0,
    "sides": 8.0,
    "furnishings": 0.25,
    "pointers": 1.5,
    "several": 1.0,
    "flags": 1.5,
    "relations": 0.7,
    "count": 1.5,
    "tool": 1.5,
    "box_prior": 0.8,
    "relative_size": 0.8,
}


def collate_examples(examples: Sequence[ParserExample], tokenizer: SubwordTokenizer) -> Batch:
    rows = []
    for example in examples:
        subword_ids, shapes, bounds = tokenizer.build_inputs(example.tokens, example.is_instruction)
        mentions = build_mention_inputs(example.tokens, example.mentions or [PLACEHOLDER_MENTION])[
            0
        ]
        inputs = {"subword_ids": subword_ids, "shapes": shapes, "token_bounds": bounds}
        masks = {"subword_mask": subword_ids >= 0, "mention_mask": np.ones(len(mentions), bool)}
        rows.append(example.targets | inputs | masks | {"mentions": mentions})
    batch = {name: _stack_padded([row[name] for row in rows], name) for name in rows[0]}
    batch["mentions"][~batch["mention_mask"]] = torch.tensor([0, 1, 0, 0, 0, 0])
    return batch


def _stack_padded(arrays: list[Any], name: str) -> Tensor:
    shape = np.maximum(np.max([array.shape for array in arrays], 0), 1).astype(int)
    stack = np.full((len(arrays), *shape), PADDING.get(name, 0), arrays[0].dtype)
    for row, array in enumerate(arrays):
        index: Any = (row, *map(slice, array.shape))
        stack[index] = array
    return torch.from_numpy(stack)


class ParserLoss(nn.Module):
    """The weighted negative log likelihood of all targets, per subword."""

    def __init__(self, encoder: Any, catalog: ImpliedCatalog) -> None:
        super().__init__()
        self.catalog = catalog
        self.tagger, self.linker = (
            Tagger(encoder, catalog),
            Linker(encoder.config.hidden_size, catalog),
        )

    def forward(self, batch: Batch) -> Tensor:
        losses = [LOSS_WEIGHTS[name] * loss for name, loss in self.compute_losses(batch).items()]
        return torch.stack(losses).sum() / batch["subword_mask"].sum()

    def run_tagger(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        inputs = (batch[name] for name in ("subword_ids", "shapes", "token_bounds", "subword_mask"))
        with use_half_precision(batch["shapes"].device):
            states, tags, text = self.tagger(*inputs)
        return states, tags.float(), text.float()

    def run_linker(self, states: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Compare each mention with all others."""
        text_count, count, _ = batch["mentions"].shape
        candidates = torch.arange(count, device=states.device).expand(text_count, count, count)
        with use_half_precision(states.device):
            outputs, links = self.linker(
                states, batch["mentions"], candidates, batch["mention_mask"]
            )
        return outputs.float(), links.float()

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        states, tags, text_logits = self.run_tagger(batch)
        text = split_outputs(text_logits, self.catalog.text_outputs)
        furnishings = batch["furnishings"].expand_as(
            text["furnishings"]
        )  # of width 1 if all unknown
        return {
            "tags": -tags.log_softmax(-1)
            .masked_fill(batch["tags"] == 0, MASKED_LOGIT)
            .logsumexp(-1)
            .sum(),
            "text_flags": _compute_binary_loss(text["flags"], batch["text_flags"]),
            "shot": _compute_class_loss(text["shot"], batch["shot"]),
            "panels": _compute_class_loss(text["panels"], batch["panels"]),
            "empty": _compute_binary_loss(text["empty"], batch["empty"]),
            "sides": (
                (text["sides"].sigmoid() - batch["sides"]).abs() * (batch["sides"] >= 0)
            ).sum(),
            "furnishings": _compute_binary_loss(text["furnishings"], furnishings),
            **self._compute_mention_losses(*self.run_linker(states, batch), batch),
        }

    def _compute_mention_losses(
        self, outputs: Tensor, links: Tensor, batch: Batch
    ) -> dict[str, Tensor]:
        membership, introductions = batch["membership"], batch["introductions"]
        referring, owner_counts = membership * batch["is_referring"][:, None], membership.sum(1)
        # An object's first mention points at itself, and any other span at another mention of it.
        identity = torch.eye(membership.shape[2], device=membership.device)
        pointers = (
            links[..., 0].masked_fill(batch["is_referring"][:, None] == 0, MASKED_LOGIT).softmax(-1)
        )
        to_others = torch.einsum("bij,btj->bti", pointers * (1 - identity), referring)
        correct = torch.where(introductions > 0, pointers.diagonal(0, 1, 2)[:, None], to_others)
        pointer_loss = -(
            (correct + 1e-9).log() * membership / owner_counts[:, None].clamp(min=1)
        ).sum()

        # Any mention of an object can carry a flag or a relation, so their odds add up.
        widths = self.catalog.mention_outputs
        by_mention, by_object = (
            split_outputs(outputs, widths),
            split_outputs(introductions @ outputs, widths),
        )
        flags = (referring @ by_mention["flags"].clamp(max=MAX_LOGIT).exp() + 1e-12).log()
        odds = torch.einsum("bsi,bijr->bsjr", referring, links[..., 1:].clamp(max=MAX_LOGIT).exp())
        relations = (torch.einsum("bsjr,boj->bsor", odds, referring) + 1e-12).log()
        is_shared = torch.where(owner_counts > 0, (owner_counts > 1).float(), UNKNOWN)
        is_known = ~batch["box_prior"].isnan()
        errors = (by_object["box_prior"] - batch["box_prior"].nan_to_num()) * is_known
        size_errors, has_size = errors[..., 2:].mean(-1), is_known[..., 2]
        scene_errors = size_errors.sum(1, keepdim=True) / has_size.sum(1, keepdim=True).clamp(min=1)
        return {
            "pointers": pointer_loss,
            "several": _compute_binary_loss(
                by_mention["flags"][..., MENTION_FLAGS.index("several")], is_shared
            ),
            "flags": _compute_binary_loss(flags, batch["flags"]),
            "relations": _compute_binary_loss(relations, batch["relations"]),
            "count": _compute_class_loss(by_object["count"], batch["count"]),
            "tool": _compute_class_loss(by_object["tool"], batch["tool"]),
            "box_prior": _compute_robust_loss(errors),
            "relative_size": 2 * _compute_robust_loss((size_errors - scene_errors) * has_size),
        }


def _compute_robust_loss(errors: Tensor) -> Tensor:
    return F.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.2, reduction="sum")


def _compute_binary_loss(logits: Tensor, targets: Tensor) -> Tensor:
    is_known = (targets != UNKNOWN).float()
    return F.binary_cross_entropy_with_logits(
        logits, targets.clamp(min=0), is_known, reduction="sum"
    )


def _compute_class_loss(logits: Tensor, targets: Tensor) -> Tensor:
    flat = logits.flatten(0, -2), targets.flatten().long()
    return F.cross_entropy(*flat, ignore_index=UNKNOWN, reduction="sum")
