"""layoutgen's own regressor on the paper's task."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

import numpy as np
import torch
from torch import Tensor

from layoutgen.datasets.relations import Triplet
from layoutgen.geometry import Array, compute_iou, mirror_box
from layoutgen.paper.reccoco import Pair
from layoutgen.pipeline import LayoutPipeline
from layoutgen.placement.mixture import sample_boxes
from layoutgen.training.regressor.dataset import FeatureTensors
from layoutgen.training.regressor.examples import ExampleBuilder, LayoutExample
from layoutgen.training.regressor.model import RegressorConfig
from layoutgen.training.regressor.trainer import RegressorLoss, train_regressor

BATCH_SIZE, LEARNING_RATE = 128, 2e-3
# Sized for a hundredth of the shipped one's data, in which every box has an anchor.
CONFIG = RegressorConfig(
    width=128,
    pair_width=32,
    depth=2,
    context_width=32,
    context_pair_width=16,
    context_depth=1,
    components=(2, 12, 0),
)
CANDIDATE_COUNT, SAMPLE_COUNT, CANDIDATE_TEMPERATURE = 128, 800, 0.4
COMPARED_COUNT = 400  # of the samples, with each candidate


def build_product_predictor(
    pairs: Sequence[Pair], builder: ExampleBuilder, epochs: int, concepts: bool = False
) -> Callable[[Tensor, Tensor], dict[str, Array]]:
    """Train from scratch on the given pairs, reading the same words as the paper's model.

    With `concepts` those are V-COCO's terms in place of the caption's, as in its Table 4.
    """

    def build_example(pair: Pair) -> LayoutExample:
        triplet = pair.concepts
        words = (triplet.subject, triplet.predicate, triplet.object) if concepts else pair.words
        parsed = builder.build_triplet_scene(*words)
        things = tuple(replace(thing, box_prior=()) for thing in parsed.things)  # learned elsewhere
        scene = replace(parsed, caption=pair.caption, things=things, shot=None)
        return LayoutExample(scene, [[triplet.subject_box], [triplet.object_box]], triplet.aspect)

    tensors = FeatureTensors.from_examples(
        map(build_example, pairs), builder.vocabulary.vectors, lambda _: [0]
    )
    tensors.buckets[2]["weights"][:, 0] = 0  # the subject's box is given

    def predict_boxes(train: Tensor, test: Tensor) -> dict[str, Array]:
        bucket = {name: array[train.numpy()] for name, array in tensors.buckets[2].items()}
        regressor = train_regressor(
            RegressorLoss(CONFIG),
            FeatureTensors({2: bucket}, tensors.table),
            max(epochs * len(train) // BATCH_SIZE, 1),
            learning_rate=LEARNING_RATE,
            batch_rows=2 * BATCH_SIZE,
            mirror=False,
        )
        with torch.no_grad():
            mixtures = regressor.predict(tensors.select_scenes(2, test.numpy()))[0][1::2].numpy()
        rng = Random(0)
        decoded = np.array([_decode_mixture(mixture, rng) for mixture in mixtures])
        return {
            "mean": decoded[:, 0],
            "best overlap": decoded[:, 1],
            "likeliest hit": decoded[:, 2],
        }

    return predict_boxes


def _decode_mixture(mixture: Array, rng: Random) -> list[Array]:
    temperatures = np.array(
        [CANDIDATE_TEMPERATURE] * CANDIDATE_COUNT + [1] * SAMPLE_COUNT, np.float32
    )
    candidates, samples = np.split(
        sample_boxes(mixture[None], temperatures, [rng])[0], [CANDIDATE_COUNT]
    )
    overlaps = compute_iou(candidates[:, None], samples[None, :COMPARED_COUNT])
    hits = np.clip(overlaps * 5 - 2, 0, 1)  # a soft step at 0.5
    return [samples.mean(0), *(candidates[gain.mean(1).argmax()] for gain in (overlaps, hits))]


def measure_pinned_overlap(pipe: LayoutPipeline, triplets: Sequence[Triplet]) -> dict[str, float]:
    """Plans each triplet's caption with the subject pinned. A missing object scores nothing."""
    builder = ExampleBuilder(pipe.parser, pipe.vocabulary)
    scores = []
    for t in triplets:
        caption = builder.build_triplet_scene(t.subject, t.predicate, t.object).caption
        layout = pipe(caption, round(512 * t.aspect), 512, pinned={t.subject: t.subject_box})
        box = next((item.box for item in layout if item.box != t.subject_box), (0, 0, 0, 0))
        shift = t.subject_box[0] + t.subject_box[2] - 1  # mirror about the subject, not the canvas
        other_side = np.add(mirror_box(box), [shift, 0, shift, 0])
        scores.append((compute_iou(box, t.object_box), compute_iou(other_side, t.object_box)))
    plain, forgiven = np.array(scores)[:, 0].mean(), np.max(scores, 1).mean()
    return {
        "pairs": len(scores),
        "mean IoU": 100 * plain,
        "mean IoU, side forgiven": 100 * forgiven,
    }
