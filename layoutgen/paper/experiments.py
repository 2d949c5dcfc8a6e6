"""Run the paper's experiments. Finished rows are saved, so an interrupted run resumes."""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from layoutgen.datasets.coco import read_coco
from layoutgen.datasets.files import read_json
from layoutgen.datasets.relations import read_vcoco, read_vrd
from layoutgen.errors import LayoutError
from layoutgen.paper import reccoco
from layoutgen.paper.embeddings import load_embeddings
from layoutgen.paper.metrics import compute_metrics
from layoutgen.paper.model import ModelVariant, TrainingConfig, build_paper_predictor
from layoutgen.paper.product import build_product_predictor, measure_pinned_overlap
from layoutgen.paper.reccoco import Pair
from layoutgen.paper.report import draw_extremes
from layoutgen.pipeline import LayoutPipeline
from layoutgen.runtime.storage import write_atomically
from layoutgen.training.regressor.examples import ExampleBuilder

FOLD_COUNT = 10
VRD_SIZE = 20_000
PRODUCT_EPOCH_FACTOR = 3  # layoutgen's epochs for each epoch of the paper's shallower models
VARIANTS = {
    "concept triplet": ModelVariant(relation=True, concepts=True),
    "relation token": ModelVariant(relation=True),
    "caption, AVG": ModelVariant("avg"),
    "caption and relation, AVG": ModelVariant("avg", relation=True),
    "caption without subject and object, AVG": ModelVariant("avg", entities=False),
    "caption, BiLSTM": ModelVariant("bilstm"),
    "caption, BERT": ModelVariant("bert"),
    "caption and relation, BERT": ModelVariant("bert", relation=True),
    "caption without subject and object, BERT": ModelVariant("bert", entities=False),
}


@dataclass(frozen=True)
class ExperimentConfig:
    vectors: str
    published: str | None = None  # the authors' CSV file, in place of the rebuild
    folds: dict[str | None, int] = field(default_factory=dict)  # by encoder; all ten by default
    training: TrainingConfig = field(default_factory=TrainingConfig)
    only: Sequence[str] = ()  # the names of the rows to run; empty means all


def run_experiments(
    data_directory: Path, pipe: LayoutPipeline, config: ExperimentConfig, output_directory: Path
) -> dict[str, Any]:
    # COCO's test photos stay out of the folds: the shipped weights are measured on them.
    photos = [*read_coco(data_directory, "train"), *read_coco(data_directory, "val")]
    triplets = list(read_vcoco(data_directory, photos))
    vrd = reccoco.build_triplet_pairs(read_vrd(data_directory))
    vrd = random.Random(0).sample(vrd, min(VRD_SIZE, len(vrd)))
    published = reccoco.read_published(Path(config.published)) if config.published else []
    image_ids = {triplet.image for triplet in triplets}
    texts = [
        caption for photo in photos if str(photo.id) in image_ids for caption in photo.captions
    ]
    texts += [
        " ".join([*pair.words, pair.caption])
        for pair in (*vrd, *published, *reccoco.build_triplet_pairs(triplets))
    ]
    vectors = load_embeddings(config.vectors, texts)
    pairs = published or list(reccoco.align_triplets(triplets, photos, vectors))
    if len({pair.concepts.image for pair in pairs}) < FOLD_COUNT:
        raise LayoutError(
            f"only {len(pairs)} pairs could be aligned: too few for {FOLD_COUNT} folds"
        )
    pairs, vrd = ([pair.facing_right for pair in dataset] for dataset in (pairs, vrd))

    path = output_directory / "results.json"
    source = {
        "vectors": Path(config.vectors).name,
        "published": config.published,
        "pairs": len(pairs),
    }
    results: dict[str, Any] = (
        read_json(path) if path.exists() else {"version": 1, "source": source, "rows": {}}
    )
    if results.get("source") != source:
        raise LayoutError(f"{path} holds results for other data: choose another directory")
    results["statistics"] = reccoco.compute_statistics(pairs)
    results["alignment"] = reccoco.compute_alignment_accuracy(pairs)

    def bind_predictor(dataset: list[Pair], variant: ModelVariant) -> Callable[[], Any]:
        return partial(build_paper_predictor, dataset, variant, vectors, config.training)

    epochs = PRODUCT_EPOCH_FACTOR * config.training.epochs
    product = partial(
        build_product_predictor, pairs, ExampleBuilder(pipe.parser, pipe.vocabulary), epochs
    )
    runs: list[tuple[str, list[Pair], Callable[[], Any], int, bool]]
    runs = [
        ("layoutgen", pairs, product, FOLD_COUNT, True),
        ("layoutgen on concepts", pairs, partial(product, concepts=True), FOLD_COUNT, True),
    ]
    runs += [
        (
            name,
            pairs,
            bind_predictor(pairs, variant),
            config.folds.get(variant.encoder, FOLD_COUNT),
            True,
        )
        for name, variant in VARIANTS.items()
    ]
    if vrd:
        runs.append(
            ("VRD triplet", vrd, bind_predictor(vrd, VARIANTS["concept triplet"]), FOLD_COUNT, True)
        )
    runs.append(
        (
            "caption, AVG, folds by row",
            pairs,
            bind_predictor(pairs, VARIANTS["caption, AVG"]),
            FOLD_COUNT,
            False,
        )
    )
    for name, dataset, build_predictor, fold_count, by_image in runs:
        fold_count = min(fold_count, config.folds.get(None, FOLD_COUNT))
        settings = {"folds": fold_count} | asdict(
            config.training if "BERT" in name else TrainingConfig(config.training.epochs)
        )
        is_skipped = config.only and name not in config.only
        if (
            fold_count
            and not is_skipped
            and results["rows"].get(name, {}).get("settings") != settings
        ):
            folds = tqdm(list(split_folds(dataset, by_image))[:fold_count], name)
            image_path = output_directory / "best_and_worst.png" if name == "layoutgen" else None
            results["rows"][name] = {
                "settings": settings,
                **_cross_validate(dataset, build_predictor(), folds, image_path),
            }
            _save_results(path, results)
    if not config.only or "shipped" in config.only:
        results["shipped"] = measure_pinned_overlap(
            pipe, list(read_vcoco(data_directory, read_coco(data_directory, "test")))
        )
    _save_results(path, results)
    return results


def split_folds(
    pairs: Sequence[Pair], by_image: bool = True
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Yield train and test indices. Folds by row leak, since boxes recur under several verbs."""
    keys = [pair.concepts.image if by_image else str(row) for row, pair in enumerate(pairs)]
    groups = sorted(set(keys))
    random.Random(0).shuffle(groups)
    fold_indices = {key: index % FOLD_COUNT for index, key in enumerate(groups)}
    folds = torch.tensor([fold_indices[key] for key in keys])
    return ((torch.where(folds != n)[0], torch.where(folds == n)[0]) for n in range(FOLD_COUNT))


def _cross_validate(
    pairs: Sequence[Pair], predict: Any, folds: Any, image_path: Path | None
) -> dict[str, Any]:
    metrics = defaultdict(list)
    for train, test in folds:
        test_pairs = [pairs[row] for row in test]
        subjects = np.array([pair.concepts.subject_box for pair in test_pairs])
        targets = np.array([pair.concepts.object_box for pair in test_pairs])
        predictions = predict(train, test)
        for decoding, predicted in predictions.items():
            metrics[decoding].append(compute_metrics(subjects, targets, predicted))
    if image_path:
        with write_atomically(image_path) as temporary_path:
            draw_extremes(test_pairs, predictions["best overlap"]).save(temporary_path)
    means = {
        decoding: {name: float(np.mean([fold[name] for fold in by_fold])) for name in by_fold[0]}
        for decoding, by_fold in metrics.items()
    }
    return {"mean": means, "by fold": metrics}


def _save_results(path: Path, results: dict[str, Any]) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(results, indent=1))
