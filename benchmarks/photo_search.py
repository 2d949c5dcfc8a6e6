"""Measure each search method's recall on COCO photos, and the speed of search.

    python benchmarks/photo_search.py DATA PHOTOS --index DIR [--fit DIR] [--rerank]

PHOTOS holds photos named by their COCO id, and each one's first caption is a query. `--fit` names
other such photos from which to fit the paper's space. The index and the encoded queries are kept.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from layoutgen.datasets.coco import read_coco
from layoutgen.geometry import Array
from layoutgen.photos import Annotator, Illustrator, build_index
from layoutgen.photos.retrieval.database import open_database
from layoutgen.photos.retrieval.discovery import find_photos
from layoutgen.photos.retrieval.index import add_photos
from layoutgen.photos.retrieval.references import ReferenceEmbeddings
from layoutgen.photos.retrieval.synchronization import FileFingerprint

SYNTHETIC_PHOTO_COUNT = 100_000


def measure_recall(
    illustrator: Illustrator,
    queries: dict[Path, str],
    vectors: Array,
    method: str,
    rerank: bool = True,
) -> str:
    ranks = []
    for (path, text), vector in zip(queries.items(), vectors, strict=True):
        hits = illustrator.search(
            text, None if method == "signature" else vector, 10, method, rerank=rerank
        )
        ranks.append([*(hit.path for hit in hits), path].index(path))
    return " / ".join(f"{100 * np.mean(np.array(ranks) < k):.1f}" for k in (1, 10))


def measure_speed(illustrator: Illustrator, texts: list[str], vectors: Array) -> str:
    """Time a search in an index enlarged with noisy copies of its own vectors."""
    rng, times = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(
            shutil.copytree(illustrator.directory, Path(temporary_directory) / "index")
        )
        with open_database(directory, write=True) as connection:
            references = ReferenceEmbeddings.load(directory)
            for offset in range(len(illustrator.keys), SYNTHETIC_PHOTO_COUNT, 1000):
                rows = rng.choice(illustrator.vectors, 1000) + rng.normal(
                    0, 0.01, (1000, vectors.shape[1])
                )
                paths = [directory / f"{offset + n}.jpg" for n in range(1000)]
                for path in paths:  # a search skips missing photos
                    path.touch()
                photos = dict.fromkeys(paths, FileFingerprint(""))
                add_photos(connection, references, photos, rows.astype(np.float32))
        large_index = Illustrator(directory)
        for text, vector in zip(texts[:20], vectors, strict=False):
            start = time.perf_counter()
            illustrator.encoder.encode_texts([text])
            middle = time.perf_counter()
            large_index.search(text, vector, 10)
            times.append((1000 * (middle - start), 1000 * (time.perf_counter() - middle)))
    encoding_time, search_time = map(median, zip(*times, strict=True))
    return (
        f"search of {len(large_index.keys):,}: {search_time:.0f} ms; "
        f"encoding the query: {encoding_time:.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--index", type=Path, required=True)
    parser.add_argument("--fit", type=Path)
    parser.add_argument(
        "--rerank", action="store_true", help="run the detector on every photo first"
    )
    args = parser.parse_args()
    captions = {
        photo.id: photo.captions[0] for photo in read_coco(args.data, "test") if photo.captions
    }
    queries = {path: captions[int(path.stem)] for path in find_photos([args.photos.resolve()])}
    with tempfile.TemporaryDirectory() as pairs_directory:
        for path in find_photos([args.fit] if args.fit else []):
            Path(shutil.copy(path, pairs_directory)).with_suffix(".txt").write_text(
                captions[int(path.stem)]
            )
        annotator = Annotator() if args.rerank else None
        build_index(
            args.photos, args.index, annotator=annotator, fit=pairs_directory if args.fit else None
        )
    illustrator, cache_path = Illustrator(args.index), args.index / "queries.npy"
    if not cache_path.exists():
        np.save(cache_path, illustrator.encoder.encode_texts(list(queries.values())))
    vectors = np.load(cache_path)
    for method in ("common", "signature", *["kcca"] * all(illustrator.codes), "fused"):
        print(
            f"{method}: {measure_recall(illustrator, queries, vectors, method, rerank=False)}",
            flush=True,
        )
    if all(illustrator.layouts):
        print(f"fused and re-ranked: {measure_recall(illustrator, queries, vectors, 'fused')}")
    print(measure_speed(illustrator, list(queries.values()), vectors))


if __name__ == "__main__":
    main()
