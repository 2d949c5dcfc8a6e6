"""Define the parser's two networks: one tags tokens, and one links the resulting mentions."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from layoutgen.parsing.label_schema import MENTION_FLAGS, RELATIONS, TAGS, ImpliedCatalog
from layoutgen.parsing.tokenization import MENTION_KINDS, SHAPE_COUNT

WIDTH, PAIR_WIDTH = 256, 128
REFINEMENT_COUNT = 2
MAX_OFFSET = 12  # in mentions; larger offsets share one embedding
INITIAL_LOGIT = -5.0  # of relations and flags, which are rare
PADDING_OFFSET = 9  # puts a padded candidate below every activation


class Tagger(nn.Module):
    """A pretrained encoder, with each subword's shape added to its embedding."""

    def __init__(self, encoder: Any, catalog: ImpliedCatalog) -> None:
        super().__init__()
        self.encoder, width = encoder, encoder.config.hidden_size
        encoder.pooler = None
        # Words that no annotated prompt holds must stay comparable with those that one does.
        encoder.get_input_embeddings().requires_grad_(False)
        self.shapes = nn.Embedding.from_pretrained(torch.zeros(SHAPE_COUNT, width), freeze=False)
        self.tags = nn.Linear(width, len(TAGS))
        self.text = _build_mlp(width, sum(catalog.text_outputs.values()))
        nn.init.constant_(self.text[-1].bias, INITIAL_LOGIT / 2)

    def forward(
        self, subword_ids: Tensor, shapes: Tensor, token_bounds: Tensor, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each token's state and tag logits, and the text-level logits."""
        embeddings = self.encoder.get_input_embeddings()(subword_ids) + self.shapes(shapes)
        hidden = self.encoder(inputs_embeds=embeddings, attention_mask=mask)[0]
        first, last = (_gather_rows(hidden, token_bounds[..., end]) for end in (0, 1))
        states = (first + last) / 2
        return states, self.tags(states), self.text(hidden[:, 0])


class Refinement(nn.Module):
    """Updates each mention from its pairs, then each pair from its two mentions."""

    def __init__(self) -> None:
        super().__init__()
        self.gather, self.norm = nn.Linear(PAIR_WIDTH, WIDTH), nn.LayerNorm(WIDTH)
        self.ends, self.pair = nn.Linear(WIDTH, 4 * PAIR_WIDTH), nn.Linear(PAIR_WIDTH, PAIR_WIDTH)

    def forward(
        self, mentions: Tensor, pairs: Tensor, candidates: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        masked = pairs if mask is None else pairs - PADDING_OFFSET * ~mask[:, None, :, None]
        mentions = self.norm(mentions + self.gather(masked.amax(2)))
        return mentions, pairs + gelu(
            self.pair(pairs) + _combine_ends(self.ends(mentions), candidates)
        )


class Linker(nn.Module):
    """Compares each mention with its candidates."""

    def __init__(self, width: int, catalog: ImpliedCatalog) -> None:
        super().__init__()
        self.mention, self.kind = (
            nn.Linear(3 * width, WIDTH),
            nn.Embedding(len(MENTION_KINDS), WIDTH),
        )
        self.between, self.ends = nn.Linear(width, PAIR_WIDTH), nn.Linear(WIDTH, 4 * PAIR_WIDTH)
        self.offsets = nn.Embedding(4 * (2 * MAX_OFFSET + 1), PAIR_WIDTH)
        self.refinements = nn.ModuleList(Refinement() for _ in range(REFINEMENT_COUNT))
        self.links = nn.Linear(PAIR_WIDTH, 1 + len(RELATIONS))
        self.outputs = _build_mlp(WIDTH, sum(catalog.mention_outputs.values()))
        for table in (self.kind, self.offsets):
            nn.init.normal_(table.weight, std=0.2)
        nn.init.constant_(self.links.bias, INITIAL_LOGIT)
        nn.init.constant_(self.outputs[-1].bias[: len(MENTION_FLAGS)], INITIAL_LOGIT)

    def forward(
        self, states: Tensor, rows: Tensor, candidates: Tensor, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return each mention's logits, and for each candidate its coreference and relations."""
        start, end, head, kind, stem, sentence = rows.unbind(-1)
        sums, first = states.float().cumsum(1), _gather_rows(states, start)
        total = _gather_rows(sums, end - 1) - _gather_rows(sums, start) + first
        features = [_gather_rows(states, head), first, total / (end - start)[..., None]]
        mentions = self.mention(torch.cat(features, -1)) + self.kind(kind)

        # The mean of the tokens between two heads, which is where their relation is written.
        prefix_sums = _gather_rows(self.between(states).float().cumsum(1), head)
        distance = _gather_rows(head, candidates) - head[..., None]
        between = _gather_rows(prefix_sums, candidates) - prefix_sums[:, :, None]
        between = between / (distance + 0.5 * (distance == 0))[..., None]
        positions = torch.arange(rows.shape[1], device=rows.device)[:, None]
        offset = (candidates - positions).clamp(-MAX_OFFSET, MAX_OFFSET) + MAX_OFFSET
        same_stem, same_sentence = (
            (_gather_rows(values, candidates) == values[..., None]).long()
            for values in (stem, sentence)
        )
        pairs = between + self.offsets(4 * offset + 2 * same_stem + same_sentence)
        pairs = gelu(pairs + _combine_ends(self.ends(gelu(mentions)), candidates))
        for refinement in self.refinements:
            mentions, pairs = refinement(mentions, pairs, candidates, mask)
        return self.outputs(mentions), self.links(pairs)


def _combine_ends(projections: Tensor, candidates: Tensor) -> Tensor:
    """Return an additive and a multiplicative term for each mention and candidate."""
    source, target = projections.chunk(2, -1)
    source_term, query = source[:, :, None].chunk(2, -1)
    target_term, key = _gather_rows(target, candidates).chunk(2, -1)
    return source_term + target_term + query * key


def _build_mlp(input_width: int, output_width: int) -> Any:
    return nn.Sequential(nn.Linear(input_width, WIDTH), nn.GELU(), nn.Linear(WIDTH, output_width))


def _gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Return `values[text, indices[text]]` for each text of the batch."""
    offsets = torch.arange(values.shape[0], device=indices.device) * values.shape[1]
    flat_indices = indices + offsets.reshape(-1, *[1] * (indices.dim() - 1))
    rows = values.flatten(0, 1).index_select(0, flat_indices.flatten())
    return rows.reshape(*indices.shape, *values.shape[2:])
