"""Renders many layouts into a folder: in batches, over processes, and again after a kill."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from layoutgen.errors import LayoutError
from layoutgen.files.images import GeneratedImage
from layoutgen.formats.coco import write_coco
from layoutgen.formats.units import compute_latent_size
from layoutgen.generation.records import differences
from layoutgen.generation.renderer import Renderer
from layoutgen.generation.settings import Settings
from layoutgen.layout import Layout
from layoutgen.limits import MAX_SEED
from layoutgen.runtime.storage import write_atomically

LABELS = "layoutgen.coco.json"
RETRY_STRIDE = 1_000_003  # between the seeds of one job's attempts, far from its neighbours' seeds


@dataclass(frozen=True)
class Job:
    layout: Layout  # on the canvas that it is drawn on
    seed: int
    path: Path
    planned: bool = False  # the user gave the caption, and not the boxes

    def attempt_seed(self, attempt: int) -> int:
        return (self.seed + attempt * RETRY_STRIDE) % (MAX_SEED + 1)


@dataclass(frozen=True)
class BestOf:
    attempts: int = 1
    judge: Callable[[GeneratedImage], float] | None = None
    detector: str | None = None  # what tells this judge from another


def run_jobs(
    renderer: Renderer,
    jobs: Iterable[Job],
    settings: Settings,
    best_of: BestOf,
    *,
    batch_size: int = 1,
    process: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> Iterator[tuple[Job, GeneratedImage]]:
    """Saves and yields the pictures that fall to this process, the index-th of so many.

    Batches are cut before they are shared out or skipped, so each picture is computed in the same
    company however the work is spread or resumed.
    """
    remaining = iter(jobs)
    batches = iter(lambda: list(islice(remaining, batch_size)), [])
    record = renderer.record(settings) | {"best_of": best_of.attempts, "detector": best_of.detector}
    for batch in islice(batches, process[0], None, process[1]):
        missing = [job for job in batch if overwrite or not _is_done(job, record)]
        if not missing:
            continue
        layouts = [job.layout for job in batch]
        rounds = [
            renderer.draw(layouts, [job.attempt_seed(n) for job in batch], settings)
            for n in range(best_of.attempts)
        ]
        for job, *tries in zip(batch, *rounds, strict=True):
            if job in missing:
                best = max(tries, key=best_of.judge) if best_of.judge else tries[0]
                picture = replace(best, settings=record)
                picture.save(job.path, overwrite)
                yield job, picture


def write_labels(folder: Path) -> None:
    """COCO labels for the folder's pictures, from their own records, whichever run drew them."""
    labelled: list[Path] = []
    # Another process may add a picture, and write its own list before this one is in place.
    while (paths := sorted(folder.glob("[!.]*.png"))) != labelled:
        with write_atomically(folder / LABELS) as scratch, scratch.open("w") as file:
            write_coco(_drawn(paths), file, None)
        labelled = paths


def _drawn(paths: list[Path]) -> Iterator[tuple[str, Layout]]:
    for path in paths:
        try:
            picture = GeneratedImage.peek(path)
        except LayoutError:  # one of the user's own
            continue
        if not picture.flagged:
            width, height = picture.image.size
            yield path.name, replace(picture.layout, width=width, height=height)


def _is_done(job: Job, record: dict[str, Any]) -> bool:
    if not job.path.exists():
        return False
    advice = "choose another folder, or --overwrite"
    try:
        found = GeneratedImage.peek(job.path)
    except LayoutError as error:
        raise LayoutError(f"{job.path} exists and is another picture: {advice}") from error
    if changed := [*differences(found.settings, record), *_other_wishes(found, job, record)]:
        raise LayoutError(f"{job.path} exists and differs in {', '.join(changed)}: {advice}")
    return True


def _other_wishes(found: GeneratedImage, job: Job, record: dict[str, Any]) -> list[str]:
    released = "weights" not in found.settings  # by 0.1, which planned other boxes
    attempts = 1000 if released else record["best_of"]
    same = {
        "seed": found.seed in map(job.attempt_seed, range(attempts)),
        "caption": found.layout.caption == job.layout.caption,
        "size": compute_latent_size(found.layout) == compute_latent_size(job.layout),
        "layout": (released and job.planned)
        or (found.layout.objects, found.layout.negative)
        == (job.layout.objects, job.layout.negative),
    }
    return [name for name, holds in same.items() if not holds]
