"""Build and update an index of photos."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from layoutgen.errors import LayoutError
from layoutgen.files.images import open_photo
from layoutgen.geometry import Array
from layoutgen.photos.detection.annotator import Annotator
from layoutgen.photos.retrieval import kcca, synchronization
from layoutgen.photos.retrieval.database import (
    from_key,
    get_setting,
    open_database,
    set_setting,
    to_key,
    write_transaction,
)
from layoutgen.photos.retrieval.discovery import (
    describe_read_error,
    find_photos,
    read_photo_captions,
)
from layoutgen.photos.retrieval.encoder import BATCH_SIZE, MODEL, ImageTextEncoder
from layoutgen.photos.retrieval.references import ReferenceEmbeddings
from layoutgen.photos.retrieval.terms import compute_mean_vector
from layoutgen.pipeline import get_default_pipeline


@dataclass
class IndexReport:
    added: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: list[str] = field(default_factory=list)  # an error message for each skipped photo
    moved: int = 0  # matched by content at a new path, and not encoded again
    missing: int = 0  # absent from other directories, but kept in the index


def build_index(
    directory: str | os.PathLike[str],
    output_directory: str | os.PathLike[str],
    *,
    model: str | None = None,
    device: str | None = None,
    annotator: Annotator | None = None,
    fit: str | os.PathLike[str] | None = None,
    prune: bool = False,
) -> IndexReport:
    """Encode the new and changed photos in `directory`, update moved ones, and drop deleted ones.

    With an `annotator`, each photo's layout is stored too. `fit` is a directory of captioned
    photos on which to fit the kernel CCA space. `prune` also drops the missing photos of other
    directories.
    """
    root, output_directory, report = (
        Path(directory).resolve(),
        Path(output_directory),
        IndexReport(),
    )
    if not root.is_dir():
        raise LayoutError(f"{directory} is not a directory")
    failures: list[OSError] = []
    photos = find_photos([root], failures.append)
    # An unmounted drive looks like this, and must not empty its index.
    if not photos:
        raise LayoutError(
            describe_read_error(failures[0]) if failures else f"{directory} holds no photos"
        )
    with open_database(output_directory, write=True) as connection:
        synchronization.update_index_location(connection, output_directory)
        get_encoder, references = _load_encoder(connection, output_directory, model, device)
        stored_fingerprints, fingerprints = synchronization.read_fingerprints(connection), {}
        for path in tqdm(photos, "files", disable=None, delay=1):
            try:
                fingerprints[path] = synchronization.compute_fingerprint(
                    path, stored_fingerprints.get(path)
                )
            except OSError as error:
                failures.append(OSError(error.errno, error.strerror, path))
        report.skipped += map(describe_read_error, failures)
        unreadable_paths = [Path(error.filename) for error in failures]
        new_photos, report.moved, report.removed, report.missing = synchronization.reconcile_rows(
            connection, root, fingerprints, unreadable_paths, prune
        )
        report.unchanged = len(fingerprints) - len(new_photos) - report.moved
        for paths, vectors in _encode_photos(get_encoder, list(new_photos), report):
            add_photos(connection, references, {path: new_photos[path] for path in paths}, vectors)
            report.added += len(paths)
        if annotator:
            _add_layouts(connection, annotator, report)
        if fit:
            space = _fit_space(connection, get_encoder, Path(fit).resolve(), report)
            with connection:
                connection.execute("UPDATE photos SET code = NULL")
            space.save(output_directory)
        if (output_directory / kcca.FILE).exists():
            _add_codes(connection, kcca.KernelSpace.load(output_directory))
    return report


def add_photos(
    connection: sqlite3.Connection,
    references: ReferenceEmbeddings,
    photos: dict[Path, synchronization.FileFingerprint],
    vectors: Array,
) -> None:
    rows = []
    for (path, fingerprint), vector, hubness in zip(
        photos.items(), vectors, references.compute_hubness(vectors), strict=True
    ):
        signature = references.compute_signature(vector)
        concepts, weights = (
            np.array(list(signature), "<i4"),
            np.array(list(signature.values()), "<f4"),
        )
        rows.append(
            (
                to_key(path),
                *fingerprint,
                vector.astype("<f2").tobytes(),
                float(hubness),
                concepts.tobytes(),
                weights.tobytes(),
            )
        )
    with connection:
        connection.executemany(
            "INSERT OR REPLACE INTO photos "
            f"(path, stamp, digest, {synchronization.CONTENT_COLUMNS}) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
            rows,
        )


def _load_encoder(
    connection: sqlite3.Connection, output_directory: Path, model: str | None, device: str | None
) -> tuple[Callable[[], ImageTextEncoder], ReferenceEmbeddings]:
    """Return a lazy loader of the index's encoder, and its reference embeddings."""
    stored_name = get_setting(connection, "model")
    name = (
        str(Path(model).resolve())
        if model and Path(model).is_dir()
        else model or stored_name or MODEL
    )
    get_encoder = cache(lambda: ImageTextEncoder(name, device))
    initial_references = (
        None if stored_name else ReferenceEmbeddings.from_model(name, get_encoder())
    )
    with write_transaction(connection):
        stored_name = get_setting(connection, "model")  # another writer may have set it meanwhile
        if initial_references and not stored_name:
            initial_references.save(output_directory)
        references = ReferenceEmbeddings.load(output_directory)
        if stored_name and stored_name != name:
            has_moved = Path(stored_name).is_absolute() and not Path(stored_name).exists()
            if not (has_moved and references.is_encoded_by(get_encoder())):
                raise LayoutError(
                    f"{output_directory} was built with {stored_name}: "
                    "use that model, or another directory"
                )
        set_setting(connection, "model", name)
    return get_encoder, references


def _encode_photos(
    get_encoder: Callable[[], ImageTextEncoder], paths: Sequence[Path], report: IndexReport
) -> Iterator[tuple[list[Path], Array]]:
    for start in tqdm(
        range(0, len(paths), BATCH_SIZE), "photos", unit_scale=BATCH_SIZE, disable=None
    ):
        model, pixels = get_encoder(), {}
        for path in paths[start : start + BATCH_SIZE]:
            try:
                pixels[path] = model.preprocess_image(open_photo(path))
            except LayoutError as error:
                report.skipped.append(str(error))
        if pixels:
            yield list(pixels), model.encode_images(list(pixels.values()))


def _add_layouts(connection: sqlite3.Connection, annotator: Annotator, report: IndexReport) -> None:
    rows = connection.execute("SELECT path FROM photos WHERE layout IS NULL")
    keys = [key for (key,) in rows if from_key(key).is_file()]
    for key in tqdm(keys, "layouts", disable=None):
        try:
            layout = annotator(from_key(key))
        except LayoutError as error:
            report.skipped.append(str(error))
            continue
        with connection:
            connection.execute(
                "UPDATE photos SET layout = ? WHERE path = ?", (layout.to_json(), key)
            )


def _fit_space(
    connection: sqlite3.Connection,
    get_encoder: Callable[[], ImageTextEncoder],
    pairs_directory: Path,
    report: IndexReport,
) -> kcca.KernelSpace:
    captions = read_photo_captions(
        find_photos(
            [pairs_directory], lambda error: report.skipped.append(describe_read_error(error))
        ),
        [pairs_directory],
    )
    rows = connection.execute("SELECT path, vector FROM photos")
    vectors = {
        path: np.frombuffer(blob, "<f2")
        for key, blob in rows
        if (path := from_key(key)) in captions
    }
    for paths, encoded in _encode_photos(
        get_encoder, [path for path in captions if path not in vectors], report
    ):
        vectors |= dict(zip(paths, encoded, strict=True))
    texts = [
        compute_mean_vector(get_default_pipeline().vocabulary, captions[path]) for path in vectors
    ]
    return kcca.KernelSpace.fit(np.array(texts), np.array(list(vectors.values()), np.float64))


def _add_codes(connection: sqlite3.Connection, space: kcca.KernelSpace) -> None:
    while rows := connection.execute(
        "SELECT path, vector FROM photos WHERE code IS NULL LIMIT 2000"
    ).fetchall():
        codes = space.compute_codes(
            "photo", np.array([np.frombuffer(v, "<f2") for _, v in rows], np.float32)
        )
        updates = [
            (code.astype("<f2").tobytes(), key) for code, (key, _) in zip(codes, rows, strict=True)
        ]
        with connection:
            connection.executemany("UPDATE photos SET code = ? WHERE path = ?", updates)
