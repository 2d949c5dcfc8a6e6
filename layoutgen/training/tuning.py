"""Fine-tune the regressor on a user's own boxes."""

from pathlib import Path

import numpy as np

from layoutgen.geometry import compute_area
from layoutgen.pipeline import LayoutPipeline
from layoutgen.training.regressor.augmentation import build_augmented_tensors
from layoutgen.training.regressor.examples import ExampleBuilder
from layoutgen.training.regressor.trainer import RegressorLoss, train_regressor
from layoutgen.training.regressor.user_data import read_examples
from layoutgen.training.sources import hash_files
from layoutgen.training.workspace import open_workspace

EPOCHS, STEPS = 10, (300, 3000)
LEARNING_RATE, BATCH_ROWS = 4e-4, 128
MIN_EXAMPLE_COUNT = 2000  # a smaller set is repeated, with other pins and canvases
MIN_SIZE_QUANTILE = 0.1


def fine_tune(
    files: list[Path], output_directory: Path, base: Path, steps: int | None = None
) -> None:
    pipe = LayoutPipeline.from_pretrained(base)
    examples = read_examples(files, ExampleBuilder(pipe.parser, pipe.vocabulary, min_area=0))
    repeated = examples * max(MIN_EXAMPLE_COUNT // len(examples), 1)
    tensors = build_augmented_tensors(repeated, pipe.vocabulary.vectors, keep_source=False)
    row_count = sum(tensors.row_counts.values())
    steps = steps or min(max(EPOCHS * row_count // BATCH_ROWS, STEPS[0]), STEPS[1])
    sizes = [
        compute_area(box) ** 0.5 for example in examples for boxes in example.boxes for box in boxes
    ]
    regressor = pipe.planner.regressor
    min_size = min(regressor.min_size, float(np.quantile(sizes, MIN_SIZE_QUANTILE)))
    with open_workspace(output_directory, base, files=hash_files(files), steps=steps) as (
        work_directory,
        weights,
    ):
        model = train_regressor(
            RegressorLoss.from_regressor(regressor),
            tensors,
            steps,
            learning_rate=LEARNING_RATE,
            batch_rows=BATCH_ROWS,
            mirror=False,
            checkpoint=work_directory / "regressor.pt",
        )
        model.save(weights, min_size, steps=steps, rows=row_count, fine_tuned=True)
