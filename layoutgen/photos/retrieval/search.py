"""Define `Illustrator`, which retrieves indexed photos for a text."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.sparse import csr_array

from layoutgen.drawing import draw_contact_sheet
from layoutgen.errors import LayoutError
from layoutgen.files.images import open_photo
from layoutgen.geometry import Array
from layoutgen.layout import Layout
from layoutgen.limits import validate_int
from layoutgen.photos.detection.annotator import Annotator
from layoutgen.photos.retrieval import kcca
from layoutgen.photos.retrieval.agreement import compute_agreement, is_checkable
from layoutgen.photos.retrieval.database import open_database
from layoutgen.photos.retrieval.encoder import ImageTextEncoder
from layoutgen.photos.retrieval.references import ReferenceEmbeddings
from layoutgen.photos.retrieval.synchronization import CONTENT_COLUMNS, PathResolver
from layoutgen.photos.retrieval.terms import (
    compute_mean_vector,
    compute_term_weights,
    embed_normalized,
    extract_main_text,
)
from layoutgen.pipeline import get_default_pipeline

METHODS = ("fused", "common", "signature", "kcca")
# The weights of the terms that the fused score adds to the cosine similarity.
HUBNESS_WEIGHT, SIGNATURE_WEIGHT, AGREEMENT_WEIGHT = -0.6, 0.01, 0.01
SALIENT_TERM_COUNT = 8
MIN_SIMILARITY = 0.45  # for a query term to match a concept
RERANK_COUNT = 10


@dataclass(frozen=True)
class Hit:
    path: Path
    score: float
    concepts: tuple[str, ...] = ()  # those of the photo's signature that the text matches
    layout: Layout | None = None


class Illustrator:
    def __init__(self, index: str | os.PathLike[str], device: str | None = None) -> None:
        self.directory, self.device = Path(index), device
        with open_database(self.directory) as connection:
            self.resolver = PathResolver(connection, self.directory)
            rows = connection.execute(
                f"SELECT path, stamp, {CONTENT_COLUMNS} FROM photos"
            ).fetchall()
        if not rows:
            raise LayoutError(f"the index in {index} is empty: run `layoutgen index` again")
        self.keys, self.stamps, vectors, hubness, concepts, weights, self.layouts, self.codes = zip(
            *rows, strict=True
        )
        self.vectors, self.hubness = _decode_matrix(vectors), np.array(hubness, np.float32)
        self.vocabulary, self.names = (
            get_default_pipeline().vocabulary,
            ReferenceEmbeddings.load(self.directory).names,
        )
        self.name_vectors = embed_normalized(self.vocabulary, self.names)
        row_offsets = np.cumsum([0, *(len(blob) // 4 for blob in concepts)])
        entries = (
            np.frombuffer(b"".join(weights), "<f4"),
            np.frombuffer(b"".join(concepts), "<i4"),
            row_offsets,
        )
        self.signatures = csr_array(entries, (len(rows), len(self.names)))
        self.postings = self.signatures.tocsc()  # the inverted index: each concept's photos
        self.idf = np.log(1 + len(rows) / (1 + np.diff(self.postings.indptr)))

    @cached_property
    def encoder(self) -> ImageTextEncoder:
        return ImageTextEncoder(str(self.resolver.model), self.device)

    def __call__(
        self, text: str, top: int = 5, method: str = "fused", annotator: Annotator | None = None
    ) -> list[Hit]:
        """Return the `top` photos for a caption, an article or an HTML page.

        Hits have the layouts that the index stores, or else the `annotator`'s. Where there are
        layouts, the counts and relations that the text states re-rank the fused method's hits.
        Missing photos are skipped.
        """
        if method not in METHODS:
            raise LayoutError(f"`method` must be one of {', '.join(METHODS)}, got {method!r}")
        top, text = validate_int(top, "top", 1, 1_000_000), extract_main_text(text)
        vector, is_complete = None, False
        if method in ("fused", "common"):
            is_complete = len(text) < 2000 and self.encoder.is_within_limit(text)
            summary = (
                text
                if is_complete
                else ", ".join(compute_term_weights(self.vocabulary, text, SALIENT_TERM_COUNT))
            )
            vector = self.encoder.encode_texts([summary])[0]
        return self.search(text, vector, top, method, annotator, rerank=is_complete)

    def search(
        self,
        text: str,
        vector: Array | None,
        top: int,
        method: str = "fused",
        annotator: Annotator | None = None,
        rerank: bool = True,
    ) -> list[Hit]:
        """Rank the photos for `text`, given its embedding `vector`."""
        query_weights = self._compute_query_weights(text)
        scores = self._compute_scores(text, vector, query_weights, method)
        has_layouts = annotator is not None or all(self.layouts)
        scene = (
            get_default_pipeline().parser([text])[0]
            if rerank and has_layouts and method == "fused"
            else None
        )
        scene = scene if scene and is_checkable(scene) else None
        top_rows = self._select_existing_rows(scores, max(top, RERANK_COUNT if scene else 0))
        hits = [self._build_hit(row, scores[row], query_weights, annotator) for row in top_rows]
        if scene:
            hits = [
                replace(
                    hit,
                    score=hit.score
                    + AGREEMENT_WEIGHT * compute_agreement(self.vocabulary, scene, hit.layout),
                )
                if hit.layout is not None
                else hit
                for hit in hits
            ]
        return sorted(hits, key=lambda hit: -hit.score)[:top]

    def _select_existing_rows(self, scores: Array, count: int) -> list[int]:
        rows: list[int] = []
        candidate_count = 0
        while len(rows) < count and candidate_count < len(
            scores
        ):  # sorting them all would be slower
            candidate_count = min(max(count, 4 * candidate_count), len(scores))
            top_rows = np.argpartition(-scores, candidate_count - 1)[:candidate_count]
            rows = [row for row in top_rows if os.path.isfile(self._resolve_path(row))]  # noqa: PTH113
        return sorted(rows, key=lambda row: -scores[row])[:count]

    def _resolve_path(self, row: int) -> Path:
        return self.resolver.resolve_photo(self.keys[row], self.stamps[row])

    def _compute_scores(
        self, text: str, vector: Array | None, query_weights: Array, method: str
    ) -> Array:
        if method == "kcca":
            space, codes = self._kernel_space
            return (
                codes
                @ space.compute_codes("text", compute_mean_vector(self.vocabulary, text)[None])[0]
            )
        matched = np.flatnonzero(query_weights)
        signature_scores = self.postings[:, matched] @ query_weights[matched]
        if vector is None:
            return signature_scores
        similarities = self.vectors @ vector
        return (
            similarities
            if method == "common"
            else similarities + HUBNESS_WEIGHT * self.hubness + SIGNATURE_WEIGHT * signature_scores
        )

    @cached_property
    def _kernel_space(self) -> tuple[kcca.KernelSpace, Array]:
        if not all(self.codes):
            raise LayoutError("this index has no fitted space: run `layoutgen index` with --fit")
        return kcca.KernelSpace.load(self.directory), _decode_matrix(self.codes)

    def _compute_query_weights(self, text: str) -> Array:
        terms = compute_term_weights(self.vocabulary, text, 2 * SALIENT_TERM_COUNT)
        similarities = embed_normalized(self.vocabulary, list(terms)) @ self.name_vectors.T
        matches = (np.maximum(similarities - MIN_SIMILARITY, 0) / (1 - MIN_SIMILARITY)) ** 2
        weights = np.sqrt(list(terms.values())) @ matches * self.idf
        return weights / (np.linalg.norm(weights) + 1e-9)

    def _build_hit(
        self, row: int, score: float, query_weights: Array, annotator: Annotator | None
    ) -> Hit:
        path, row_slice = self._resolve_path(row), slice(*self.signatures.indptr[row : row + 2])
        matched = [c for c in self.signatures.indices[row_slice] if query_weights[c] > 0.1]
        layout = Layout.from_json(self.layouts[row]) if self.layouts[row] else None
        if annotator and layout is None:
            with suppress(LayoutError):  # the file was corrupted after indexing
                layout = annotator(path)
        return Hit(path, float(score), tuple(self.names[c] for c in matched), layout)


def load_thumbnails(hits: Sequence[Hit], side: int) -> Iterator[tuple[Hit, Image.Image]]:
    """Yield each hit with its thumbnail, skipping unreadable photos."""
    for hit in hits:
        with suppress(LayoutError):
            photo = open_photo(hit.path)
            # `Image.thumbnail` rounds the short side of a very narrow photo to 0.
            scale = min(side / max(photo.size), 1)
            width, height = (max(round(length * scale), 1) for length in photo.size)
            yield hit, photo.resize((width, height))


def draw_hit_sheet(hits: Sequence[Hit], with_layouts: bool = False) -> Image.Image:
    tiles = []
    for hit, photo in load_thumbnails(hits, 480):
        image = hit.layout.draw(photo) if with_layouts and hit.layout else photo
        tiles.append((image, f"{hit.score:.3f} {hit.path.name} {', '.join(hit.concepts)}"))
    return draw_contact_sheet(tiles)


def _decode_matrix(blobs: Any) -> Array:
    return np.frombuffer(b"".join(blobs), "<f2").reshape(len(blobs), -1).astype(np.float32)
