"""Implement the paper's model: a caption encoder and three dense layers, with an MSE loss."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

from layoutgen.errors import require_extra, wrap_load_errors
from layoutgen.geometry import Array
from layoutgen.language.word_vectors import WordVectors
from layoutgen.paper.metrics import from_center_format, to_center_format
from layoutgen.paper.reccoco import Pair
from layoutgen.training.loop import train_model

HIDDEN_SIZE = 100
BATCH_SIZE = 64
LEARNING_RATE, BERT_LEARNING_RATE, HEAD_LEARNING_RATE = 1e-4, 3e-5, 1e-3


@dataclass(frozen=True)
class ModelVariant:
    encoder: str | None = None  # avg, bilstm or bert; None reads no caption
    relation: bool = False
    entities: bool = True  # the subject's and the object's words
    concepts: bool = False  # V-COCO's terms in place of the caption's


@dataclass(frozen=True)
class TrainingConfig:
    epochs: int = 10
    bert: str = "google-bert/bert-base-uncased"
    bert_epochs: int = 5
    bert_layers: int = 12  # how many are fine-tuned, from the top


class MeanEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        return words.sum(1) / lengths[:, None]


class BiLstmEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm, self.width = nn.LSTM(width, HIDDEN_SIZE, bidirectional=True), 2 * HIDDEN_SIZE

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(words, lengths.cpu(), batch_first=True, enforce_sorted=False)
        return torch.cat(list(self.lstm(packed)[1][0]), 1)


class BertEncoder(nn.Module):
    """Hold BERT's fine-tuned layers. The outputs of the frozen layers are precomputed."""

    def __init__(self, layers: nn.ModuleList, width: int) -> None:
        super().__init__()
        self.layers, self.width = deepcopy(layers).requires_grad_(True), width

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        padding = torch.arange(states.shape[1], device=states.device) >= lengths[:, None]
        mask = -1e9 * padding[:, None, None].float()
        for layer in self.layers:
            states = layer(states, mask)
        return states[:, 0]


CaptionEncoder = MeanEncoder | BiLstmEncoder | BertEncoder


class PaperModel(nn.Module):
    def __init__(self, encoder: CaptionEncoder | None, term_width: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.caption = nn.Linear(encoder.width, HIDDEN_SIZE) if encoder else nn.Identity()
        self.text = nn.Linear(term_width + HIDDEN_SIZE * bool(encoder), HIDDEN_SIZE)
        self.joint, self.output = nn.Linear(HIDDEN_SIZE + 4, HIDDEN_SIZE), nn.Linear(HIDDEN_SIZE, 4)

    def predict(self, batch: dict[str, Tensor]) -> Tensor:
        parts = [batch["terms"]]
        if self.encoder:
            parts.append(self.caption(self.encoder(batch["words"], batch["lengths"])).relu())
        text = self.text(torch.cat(parts, 1)).relu()
        return self.output(self.joint(torch.cat([text, batch["subject"]], 1)).relu())

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        return nn.functional.mse_loss(self.predict(batch), batch["object"])


def build_paper_predictor(
    pairs: Sequence[Pair], variant: ModelVariant, vectors: WordVectors, config: TrainingConfig
) -> Callable[[Tensor, Tensor], dict[str, Array]]:
    """Return a function that trains on the `train` indices and predicts the `test` boxes."""

    def embed_terms(pair: Pair) -> Array:
        triplet = pair.concepts
        words = (
            (triplet.subject, triplet.predicate, triplet.object) if variant.concepts else pair.words
        )
        flags = (variant.entities, variant.relation, variant.entities)
        return np.concatenate(
            [
                vectors.embed(word)[: None if is_used else 0]
                for word, is_used in zip(words, flags, strict=True)
            ]
        )

    columns = {
        "terms": np.array([embed_terms(pair) for pair in pairs]),
        "subject": to_center_format(
            np.array([pair.concepts.subject_box for pair in pairs], np.float32)
        ),
        "object": to_center_format(
            np.array([pair.concepts.object_box for pair in pairs], np.float32)
        ),
    }
    captions = tuple(sorted({pair.caption for pair in pairs}, key=len))
    is_bert = variant.encoder == "bert"
    if is_bert:
        sequences, create_bert_encoder = _compute_bert_states(captions, config)
    else:
        sequences = {
            c: torch.tensor(np.array([vectors.embed(w) for w in c.split() or [""]]))
            for c in captions
        }

    def build_batch(rows: Tensor) -> dict[str, Tensor]:
        tensors = {name: torch.from_numpy(column[rows.numpy()]) for name, column in columns.items()}
        if variant.encoder:
            words = [sequences[pairs[row].caption] for row in rows.tolist()]
            tensors |= {
                "words": pad_sequence(words, True),
                "lengths": torch.tensor([len(w) for w in words]),
            }
        return tensors

    def train_and_predict(train: Tensor, test: Tensor) -> dict[str, Array]:
        torch.manual_seed(0)
        width = vectors.table.shape[1]
        encoders: dict[str, Callable[[], CaptionEncoder]] = {
            "avg": lambda: MeanEncoder(width),
            "bilstm": lambda: BiLstmEncoder(width),
            "bert": lambda: create_bert_encoder(),
        }
        model = PaperModel(
            encoders[variant.encoder]() if variant.encoder else None, columns["terms"].shape[1]
        )
        # BERT's published run takes two pairs a step; sixteen still give it many steps to an epoch.
        epochs, batch_size = (config.bert_epochs, 16) if is_bert else (config.epochs, BATCH_SIZE)
        batches = torch.cat([train[torch.randperm(len(train))] for _ in range(epochs)]).split(
            batch_size
        )
        train_model(
            model,
            _build_optimizer(model),
            lambda step: build_batch(batches[step]),
            len(batches),
            anneal=is_bert,
        )
        with torch.no_grad():
            predicted = torch.cat([model.predict(build_batch(rows)) for rows in test.split(256)])
        return {"": from_center_format(predicted.numpy())}

    return train_and_predict


def _build_optimizer(model: PaperModel) -> torch.optim.Optimizer:
    if not isinstance(model.encoder, BertEncoder):
        return torch.optim.RMSprop(model.parameters(), LEARNING_RATE, alpha=0.9)
    # The paper leaves BERT to its usual recipe. The new layers get a higher learning rate.
    head = [p for name, p in model.named_parameters() if not name.startswith("encoder.")]
    optimizer = torch.optim.AdamW(head, HEAD_LEARNING_RATE, fused=True)
    optimizer.add_param_group({"params": model.encoder.parameters(), "lr": BERT_LEARNING_RATE})
    return optimizer


@cache
def _compute_bert_states(
    captions: tuple[str, ...], config: TrainingConfig
) -> tuple[dict[str, Tensor], Callable[[], BertEncoder]]:
    with require_extra("train"):
        from transformers import AutoModel, AutoTokenizer
    with wrap_load_errors(config.bert):
        tokenizer, bert = (
            AutoTokenizer.from_pretrained(config.bert),
            AutoModel.from_pretrained(config.bert),
        )
    frozen_count = max(len(bert.encoder.layer) - config.bert_layers, 0)
    tuned_layers, bert.encoder.layer = (
        bert.encoder.layer[frozen_count:],
        bert.encoder.layer[:frozen_count],
    )
    states: dict[str, Tensor] = {}
    for start in range(0, len(captions), BATCH_SIZE):
        texts = captions[start : start + BATCH_SIZE]
        inputs = tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad():
            outputs = bert(**inputs).last_hidden_state
        lengths = inputs.attention_mask.sum(1)
        states |= {text: row[:n] for text, row, n in zip(texts, outputs, lengths, strict=True)}
    return states, lambda: BertEncoder(tuned_layers, bert.config.hidden_size)
