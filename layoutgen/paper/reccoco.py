"""Build REC-COCO: V-COCO's triplets, aligned to the words of COCO's captions."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from layoutgen.datasets.coco import CocoImage
from layoutgen.datasets.files import open_text, read_json
from layoutgen.datasets.relations import Triplet
from layoutgen.errors import LayoutError
from layoutgen.geometry import Array, Box, mirror_box
from layoutgen.language.function_words import load_stop_words
from layoutgen.language.word_vectors import WordVectors
from layoutgen.paper.embeddings import tokenize_text

MIN_SIMILARITY = 0.5  # on the mean of the three similarities; the paper does not give its own
ALIGNMENT_LABELS_PATH = Path(__file__).with_name("alignment.json")


@dataclass(frozen=True)
class Pair:
    concepts: Triplet
    words: tuple[str, str, str]  # the caption's own for the subject, relation and object
    caption: str

    @property
    def facing_right(self) -> "Pair":
        """Return the pair, mirrored if its object is left of its subject, as in the paper."""
        subject, target = self.concepts.subject_box, self.concepts.object_box
        if target[0] + target[2] >= subject[0] + subject[2]:
            return self
        flipped = replace(
            self.concepts, subject_box=mirror_box(subject), object_box=mirror_box(target)
        )
        return replace(self, concepts=flipped)


def align_triplets(
    triplets: Iterable[Triplet],
    photos: Iterable[CocoImage],
    vectors: WordVectors,
    threshold: float = MIN_SIMILARITY,
) -> Iterator[Pair]:
    """Pair each triplet with the caption whose words are most similar to its three terms."""
    captions = {
        str(photo.id): [words for caption in photo.captions if (words := tokenize_text(caption))]
        for photo in photos
    }

    def embed_normalized(texts: Sequence[str]) -> Array:
        # Function words lie near every word, and "that" would pass for "person".
        rows = np.array([vectors.embed(text) * (text not in load_stop_words()) for text in texts])
        return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)

    for triplet in triplets:
        terms = embed_normalized([triplet.subject, triplet.predicate.split()[0], triplet.object])
        candidates = [
            (terms @ embed_normalized(words).T, words) for words in captions[triplet.image]
        ]
        if candidates:
            similarity, words = max(candidates, key=lambda item: item[0].max(1).sum())
            if similarity.max(1).mean() >= threshold:
                subject, relation, target = (words[index] for index in similarity.argmax(1))
                yield Pair(triplet, (subject, relation, target), " ".join(words))


def build_triplet_pairs(triplets: Iterable[Triplet]) -> list[Pair]:
    return [Pair(t, (t.subject, t.predicate, t.object), "") for t in triplets]


def read_published(path: Path) -> list[Pair]:
    """Read one of the authors' CSV files, whose boxes are centers and half sides in 0-1."""

    def parse_box(row: dict[str, str], role: str) -> Box:
        x, y, w, h = (float(row[f"{role}_{name}"]) for name in ("ctr_x", "ctr_y", "sd_x", "sd_y"))
        return x - w, y - h, x + w, y + h

    with open_text(path) as file:
        # The authors' reader also drops rows that an unquoted comma has made too long.
        rows = [row for row in csv.DictReader(file) if None not in (*row, *row.values())]
    try:
        return [
            Pair(
                Triplet(
                    row.get("img_id") or row["img_idx"],
                    4 / 3,
                    *words,
                    parse_box(row, "subj"),
                    parse_box(row, "obj"),
                ),
                words,
                " ".join(tokenize_text(row.get("cap", ""))),
            )
            for row in rows
            for words in [(row["subj"], row["rel"], row["obj"])]
        ]
    except (KeyError, ValueError) as error:
        raise LayoutError(
            f"{path} is not a REC-COCO file: a missing or bad column, {error}"
        ) from error


def compute_statistics(pairs: Sequence[Pair]) -> dict[str, float]:
    images = {pair.concepts.image for pair in pairs}
    captions = {(pair.concepts.image, pair.caption) for pair in pairs}
    return {
        "images": len(images),
        "captions": len(captions),
        "instances": len(pairs),
        "captions per image": len(captions) / len(images),
        "pairs per caption": len(pairs) / len(captions),
    }


def compute_alignment_accuracy(pairs: Sequence[Pair]) -> dict[str, float]:
    """Score the model-labelled samples that `pairs` aligns identically."""
    sample_keys = {
        " ".join([pair.concepts.image, pair.concepts.predicate, *pair.words]) for pair in pairs
    }
    correct_roles = [
        label
        for sample, label in read_json(ALIGNMENT_LABELS_PATH)["samples"]
        if sample in sample_keys
    ]
    terms = {"subject": "s", "object": "o", "subject and object": "so", "relation": "r"}
    accuracies = {
        name: 100 * np.mean([set(roles) <= set(label) for label in correct_roles])
        for name, roles in terms.items()
        if correct_roles
    }
    return {name: float(accuracy) for name, accuracy in accuracies.items()} | {
        "samples": len(correct_roles)
    }
