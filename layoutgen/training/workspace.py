"""Manage a run's work directory, so that it can resume and never overwrites finished weights."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from accelerate import PartialState

from layoutgen.errors import LayoutError
from layoutgen.migration import copy_weights


@contextmanager
def open_workspace(
    output_directory: Path, base: Path, **recipe: object
) -> Iterator[tuple[Path, Path]]:
    """Yield a work directory and the weights in it, which become the output when finished."""
    if output_directory.exists() and (
        output_directory.is_file() or any(output_directory.iterdir())
    ):
        raise LayoutError(
            f"{output_directory} exists: training writes a new directory, and never over weights"
        )
    work_directory = output_directory.resolve().with_name(
        f"{output_directory.resolve().name}.unfinished"
    )
    weights, recipe_path = work_directory / "weights", work_directory / "recipe.json"
    expected_recipe = json.dumps({"base": str(base.resolve()), **recipe})
    state = PartialState()
    with state.main_process_first():
        if not recipe_path.exists():
            copy_weights(base, weights)
            recipe_path.write_text(expected_recipe)
        elif recipe_path.read_text() != expected_recipe:
            raise LayoutError(
                f"{work_directory} is another run's: repeat that command, or delete the directory"
            )
    yield work_directory, weights
    state.wait_for_everyone()
    if state.is_main_process:
        weights.replace(output_directory)
        shutil.rmtree(work_directory)
