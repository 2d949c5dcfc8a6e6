"""Fit the paper's joint space to text-photo pairs: kernel CCA, pivots and MACC codes."""

from pathlib import Path
from typing import Self

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist

from layoutgen.errors import LayoutError
from layoutgen.geometry import Array
from layoutgen.runtime.storage import load_arrays, save_arrays

FILE = "kcca.safetensors"
MODALITIES = ("text", "photo")
SAMPLE_SIZE, CLUSTER_COUNT = 3000, 100  # the kernel's cost grows with the cube of the sample
DIMENSIONS, RIDGE = 64, 1e-3
CODEWORD_COUNT, ASSIGNED_CODEWORD_COUNT, PIVOT_COUNT = 8, 4, 10
MIN_PAIR_COUNT = 20


class KernelSpace:
    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays = arrays

    @classmethod
    def fit(cls, texts: Array, photos: Array) -> Self:
        """Fit the space on a stratified sample, and project all pairs as pivots."""
        if len(texts) < MIN_PAIR_COUNT:
            raise LayoutError(
                f"fitting requires {MIN_PAIR_COUNT} captioned photos, got {len(texts)}"
            )
        rng, space, whitened, bases = np.random.default_rng(0), cls({}), [], []
        sample_indices = _sample_stratified(texts, rng)
        for modality, features in zip(MODALITIES, (texts, photos), strict=True):
            sample = space.arrays[f"{modality} sample"] = _normalize_rows(features[sample_indices])
            space.arrays[f"{modality} width"] = np.array([2 * sample.var(0).sum() + 1e-9])
            kernel = space._compute_kernel(modality, sample)
            space.arrays[f"{modality} mean"] = kernel.mean(0)
            eigenvalues, eigenvectors = np.linalg.eigh(
                space._compute_centered_kernel(modality, sample)
            )
            eigenvalues, eigenvectors = (
                eigenvalues[eigenvalues > 1e-6],
                eigenvectors[:, eigenvalues > 1e-6],
            )
            shrinkage = np.sqrt(eigenvalues / (eigenvalues + RIDGE * len(sample)))
            whitened.append(eigenvectors * shrinkage)
            bases.append(eigenvectors * shrinkage / eigenvalues)
        left, correlations, right = np.linalg.svd(whitened[0].T @ whitened[1], full_matrices=False)
        for modality, basis, rotation, features in zip(
            MODALITIES, bases, (left, right.T), (texts, photos), strict=True
        ):
            space.arrays[f"{modality} map"] = basis @ (rotation * correlations**2)[:, :DIMENSIONS]
            space.arrays[f"{modality} pivots"] = space._project(modality, features)
        points = np.concatenate([space.arrays[f"{modality} pivots"] for modality in MODALITIES])
        space.arrays["codebook"] = kmeans2(points, CODEWORD_COUNT, minit="points", seed=rng)[0]
        return space

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(load_arrays(directory / FILE)[0])

    def save(self, directory: Path) -> None:
        save_arrays(
            directory / FILE,
            {k: np.ascontiguousarray(v, np.float32) for k, v in self.arrays.items()},
        )

    def compute_codes(self, modality: str, features: Array) -> Array:
        """Compute MACC codes: residuals from the nearest codewords, summed over both modalities.

        The missing modality is estimated as its mean over the nearest pivot pairs.
        """
        point, other_modality = (
            self._project(modality, features),
            MODALITIES[modality == MODALITIES[0]],
        )
        nearest = np.argsort(-point @ self.arrays[f"{modality} pivots"].T, 1)[:, :PIVOT_COUNT]
        projections = point, self.arrays[f"{other_modality} pivots"][nearest].mean(1)
        codebook = self.arrays["codebook"]
        code = np.zeros((len(point), *codebook.shape))
        for projection, weight in zip(projections, (1, 0.5), strict=True):
            assigned = cdist(projection, codebook).argsort(1).argsort(1) < ASSIGNED_CODEWORD_COUNT
            code += weight * assigned[..., None] * (projection[:, None] - codebook)
        return _normalize_rows(code.reshape(len(point), -1)).astype(np.float32)

    def _project(self, modality: str, features: Array) -> Array:
        return _normalize_rows(
            self._compute_centered_kernel(modality, _normalize_rows(features))
            @ self.arrays[f"{modality} map"]
        )

    def _compute_kernel(self, modality: str, points: Array) -> Array:
        return np.exp(
            (2 * points @ self.arrays[f"{modality} sample"].T - 2)
            / self.arrays[f"{modality} width"]
            / 2
        )

    def _compute_centered_kernel(self, modality: str, points: Array) -> Array:
        centered = self._compute_kernel(modality, points) - self.arrays[f"{modality} mean"]
        return centered - centered.mean(1, keepdims=True)


def _sample_stratified(texts: Array, rng: np.random.Generator) -> list[int]:
    """Return up to `SAMPLE_SIZE` indices, drawn evenly from the clusters of `texts`."""
    if len(texts) <= SAMPLE_SIZE:
        return list(range(len(texts)))
    clusters = kmeans2(texts, CLUSTER_COUNT, minit="points", seed=rng)[1]
    ranks = np.zeros(len(texts))
    for cluster in range(CLUSTER_COUNT):
        ranks[clusters == cluster] = rng.permutation((clusters == cluster).sum())
    return np.argsort(ranks, kind="stable")[:SAMPLE_SIZE].tolist()


def _normalize_rows(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)
