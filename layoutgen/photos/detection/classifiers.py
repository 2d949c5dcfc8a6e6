"""Implement the paper's detectors: a sliding classifier, classified proposals, and faces."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForImageClassification

from layoutgen.geometry import from_pixels
from layoutgen.language.word_vectors import WordVectors
from layoutgen.photos.detection.detections import Detection
from layoutgen.photos.pretrained import load_model

MODEL = "microsoft/resnet-50"
MEAN, STANDARD_DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
MIN_SIMILARITY = 0.5  # for a class to count as a concept
IMAGE_SIDE, CROP_SIDE, PROPOSAL_COUNT = 448, 128, 30


class Classifier:
    """Pool the class probabilities of an ImageNet classifier into the requested concepts."""

    def __init__(self, vectors: WordVectors, model: str = MODEL, device: str = "cpu") -> None:
        self.model = load_model(AutoModelForImageClassification, model, ("resnet",)).to(device)
        self.vectors = vectors
        self._get_membership = lru_cache(maxsize=8)(self._compute_membership)

    @torch.inference_mode()
    def __call__(
        self, photos: Sequence[Image.Image], concepts: Sequence[str], window: int | None
    ) -> Tensor:
        """Return `(photos, concepts, rows, columns)` scores. `window=None` pools globally."""
        pixels = ((torch.from_numpy(np.array(photos)) / 255 - MEAN) / STANDARD_DEVIATION).permute(
            0, 3, 1, 2
        )
        features = self.model.resnet(pixels.to(self.model.device)).last_hidden_state
        pooled = (
            F.avg_pool2d(features, window, 1, window // 2, count_include_pad=False)
            if window
            else features.mean((2, 3), True)
        )
        classes = self.model.classifier[-1](pooled.permute(0, 2, 3, 1)).softmax(-1).cpu()
        return (classes @ self._get_membership(tuple(concepts))).permute(0, 3, 1, 2)

    def _compute_membership(self, concepts: tuple[str, ...]) -> Tensor:
        labels = self.model.config.id2label or {}
        names = [
            [self.vectors.find_known_suffix(n) for n in str(text).lower().split(", ")]
            for _, text in sorted(labels.items())
        ]
        compute_similarity = self.vectors.compute_similarity
        similarities = torch.tensor(
            [
                [max(compute_similarity(n, concept) for n in synonyms) for concept in concepts]
                for synonyms in names
            ]
        )
        return (
            (similarities == similarities.amax(1, True)) & (similarities > MIN_SIMILARITY)
        ).float()


class SlidingDetector:
    """Detect each connected component of a concept's fully convolutional activation map."""

    threshold = 0.4

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def __call__(self, photo: Image.Image, concepts: Sequence[str]) -> list[Detection]:
        maps = self.classifier([_resize_photo(photo)], concepts, window=3)[0].numpy()
        rows, columns = maps.shape[1:]
        detections = []
        for concept, activation in zip(concepts, maps, strict=True):
            mask = (activation > max(0.3 * activation.max(), 0.05)).astype(np.uint8)
            _, components, bounds, _ = cv2.connectedComponentsWithStats(mask)
            for component_id, (x, y, w, h, _) in enumerate(bounds[1:], 1):
                box = from_pixels((x, y, x + w, y + h), columns, rows)
                detections.append(
                    Detection(concept, box, float(activation[components == component_id].mean()))
                )
        return detections


class ProposalDetector:
    """Label each EdgeBoxes proposal with its most probable concept."""

    threshold = 0.6

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def __call__(self, photo: Image.Image, concepts: Sequence[str]) -> list[Detection]:
        photo = _resize_photo(photo)
        regions = _propose_regions(photo) or [(0, 0, *photo.size)]
        crops = [photo.resize((CROP_SIDE, CROP_SIDE), box=region) for region in regions]
        scores, concept_indices = self.classifier(crops, concepts, window=None).flatten(1).max(1)
        return [
            Detection(concepts[concept], from_pixels(region, *photo.size), score)
            for region, concept, score in zip(
                regions, concept_indices.tolist(), scores.tolist(), strict=True
            )
            if score > 0
        ]


class FaceDetector:
    """Detect faces with a Haar cascade, and add their parts at fixed relative positions."""

    threshold = 0.5
    parts = (
        ("face", (0, 0, 1, 1)),
        ("eye", (0.18, 0.28, 0.45, 0.48)),
        ("eye", (0.55, 0.28, 0.82, 0.48)),
        ("nose", (0.38, 0.42, 0.62, 0.68)),
        ("mouth", (0.3, 0.7, 0.7, 0.9)),
    )

    def __init__(self) -> None:
        self.cascade = cv2.CascadeClassifier(
            cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml"
        )

    def __call__(self, photo: Image.Image, concepts: Sequence[str]) -> list[Detection]:
        photo = _resize_photo(photo)
        faces, neighbor_counts = self.cascade.detectMultiScale2(
            np.array(photo.convert("L")), 1.1, 3
        )
        return [
            Detection(
                name,
                from_pixels((x + a * w, y + b * h, x + c * w, y + d * h), *photo.size),
                n / (n + 3),
            )
            for (x, y, w, h), n in zip(faces, map(int, neighbor_counts), strict=True)
            for name, (a, b, c, d) in self.parts
        ]


def _resize_photo(photo: Image.Image) -> Image.Image:
    scale = IMAGE_SIDE / max(photo.size)
    return photo.resize((max(round(photo.width * scale), 32), max(round(photo.height * scale), 32)))


def _propose_regions(photo: Image.Image) -> list[tuple[int, int, int, int]]:
    """Run EdgeBoxes on thinned gradients, since OpenCV ships no learned edge model."""
    gray = cv2.GaussianBlur(np.array(photo.convert("L")), (0, 0), 1.5)
    dx, dy = (cv2.Sobel(gray, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    edges = np.minimum(np.hypot(dx, dy) / 255, 1) * (cv2.Canny(gray, 30, 90) > 0)
    proposer = cv2.ximgproc.createEdgeBoxes(beta=0.6, maxBoxes=PROPOSAL_COUNT, minBoxArea=2000)
    boxes, _ = proposer.getBoundingBoxes(np.float32(edges), np.float32(np.arctan2(dy, dx) % np.pi))
    return [
        (x, y, min(x + w, photo.width), min(y + h, photo.height))
        for x, y, w, h in np.reshape(boxes, (-1, 4)).tolist()
    ]
