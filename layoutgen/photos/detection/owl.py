"""Detect arbitrary concepts with OWL-ViT or OWLv2."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

from layoutgen.errors import wrap_load_errors
from layoutgen.geometry import clip_box
from layoutgen.language.common_objects import DETECTION_TEMPLATES
from layoutgen.photos.detection.detections import Detection
from layoutgen.photos.pretrained import load_model

MODEL = "google/owlvit-base-patch32"
MAX_DETECTIONS = 300


class OwlDetector:
    threshold = 0.12

    def __init__(self, model: str = MODEL, device: str = "cpu") -> None:
        self.model = load_model(AutoModelForZeroShotObjectDetection, model, ("owlvit", "owlv2"))
        with wrap_load_errors(model):
            self.processor = AutoProcessor.from_pretrained(model)
            self.model.to(device)
        # Encoding the concepts costs more than the photo, and they seldom change.
        self._get_queries = lru_cache(maxsize=16)(self._encode_queries)

    @torch.inference_mode()
    def __call__(self, photo: Image.Image, concepts: Sequence[str]) -> list[Detection]:
        pixels = self.processor.image_processor(photo, return_tensors="pt").pixel_values
        grid = self.model.image_embedder(pixels.to(self.model.device))[0]
        patches = grid.flatten(1, 2)
        queries = self._get_queries(tuple(concepts))
        scores = self.model.class_predictor(patches, queries[None])[0][0].sigmoid().cpu().numpy()
        scores *= scores / (scores.max(1, keepdims=True) + 1e-12)  # suppresses non-maximal labels
        center, size = np.split(self.model.box_predictor(patches, grid)[0].cpu().numpy(), 2, 1)
        boxes = np.hstack([center - size / 2, center + size / 2])
        if getattr(self.processor.image_processor, "do_pad", False):  # OWLv2 pads it to a square
            boxes *= max(photo.size) / np.tile(photo.size, 2)
        top_indices = zip(
            *np.unravel_index(np.argsort(-scores, None)[:MAX_DETECTIONS], scores.shape), strict=True
        )
        return [
            Detection(
                concepts[concept_index],
                clip_box(boxes[patch_index]),
                float(scores[patch_index, concept_index]),
            )
            for patch_index, concept_index in top_indices
        ]

    def _encode_queries(self, concepts: tuple[str, ...]) -> torch.Tensor:
        texts = [
            template.format(concept) for concept in concepts for template in DETECTION_TEMPLATES
        ]
        tokens = self.processor.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        owl = getattr(self.model, self.model.config.model_type)
        vectors = owl.text_projection(owl.text_model(**tokens.to(self.model.device)).pooler_output)
        return (
            torch.nn.functional.normalize(vectors, dim=1).unflatten(0, (len(concepts), -1)).mean(1)
        )
