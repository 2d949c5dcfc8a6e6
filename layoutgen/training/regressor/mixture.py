"""Build the shipped regressor's training set. Its only photos are COCO's, for their licence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from layoutgen.datasets.annotations import AnnotatedPrompt
from layoutgen.datasets.coco import CocoImage, read_coco
from layoutgen.datasets.relations import Triplet, read_vcoco
from layoutgen.geometry import compute_area
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.parsing.parser import Parser
from layoutgen.runtime.parallel import count_usable_cores, map_in_processes
from layoutgen.training.regressor.augmentation import build_augmented_tensors
from layoutgen.training.regressor.dataset import FeatureTensors
from layoutgen.training.regressor.drawn import convert_records, generate_proportions
from layoutgen.training.regressor.examples import ExampleBuilder, LayoutExample

SHARD_COUNT = 16
CAPTIONS_PER_IMAGE = 1  # they all say much the same
BARE_IMAGE_STRIDE = 2
ANNOTATED_COPIES = 4  # each with other pins and noise
GENERATED_RATIO = 1.0  # scenes for each annotated prompt


@dataclass(frozen=True)
class DatasetMixture:
    """One shard of each source, small enough to send to another process."""

    seed: int
    images: Sequence[CocoImage]
    actions: Sequence[Triplet]
    records: Sequence[AnnotatedPrompt]
    names: Sequence[str]
    weights_directory: Path

    def build_tensors(self) -> FeatureTensors:
        builder = create_builder(self.weights_directory)
        builder.rng = Random(self.seed)
        return build_augmented_tensors(
            self._iter_examples(builder), builder.vocabulary.vectors, seed=self.seed
        )

    def _iter_examples(self, builder: ExampleBuilder) -> Iterator[LayoutExample]:
        yield from convert_records(self.records, builder, ANNOTATED_COPIES)
        yield from generate_proportions(
            self.names, builder, int(GENERATED_RATIO * len(self.records))
        )
        yield from builder.from_captions(
            [replace(i, captions=i.captions[:CAPTIONS_PER_IMAGE]) for i in self.images]
        )
        for image in self.images[::BARE_IMAGE_STRIDE]:
            yield from builder.from_boxes(image)
        yield from builder.from_triplets(
            t for t in self.actions if compute_area(t.object_box) > builder.min_area
        )


def create_builder(weights_directory: Path) -> ExampleBuilder:
    vocabulary = Vocabulary.load(weights_directory)
    return ExampleBuilder(Parser(weights_directory, vocabulary), vocabulary)


def build_training_set(
    data_directory: Path,
    records: Sequence[AnnotatedPrompt],
    names: Sequence[str],
    weights_directory: Path,
) -> FeatureTensors:
    images = read_coco(data_directory, "train")
    actions, count = (
        list(read_vcoco(data_directory, images)),
        min(SHARD_COUNT, count_usable_cores()),
    )
    shards = [
        DatasetMixture(
            n, images[n::count], actions[n::count], records[n::count], names, weights_directory
        )
        for n in range(count)
    ]
    return FeatureTensors.concatenate(
        list(map_in_processes(DatasetMixture.build_tensors, shards, count))
    )


def build_validation_set(
    records: Sequence[AnnotatedPrompt], weights_directory: Path
) -> FeatureTensors:
    builder = create_builder(weights_directory)
    examples = (replace(example, is_photo=None) for example in convert_records(records, builder))
    return FeatureTensors.from_examples(examples, builder.vocabulary.vectors, lambda _: [])
