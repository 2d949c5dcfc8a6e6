"""Encode photos and texts in a pretrained joint embedding space."""

from collections.abc import Sequence

import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

from layoutgen.errors import wrap_load_errors
from layoutgen.geometry import Array
from layoutgen.photos.pretrained import load_model
from layoutgen.runtime.devices import select_device

MODEL = "google/siglip-base-patch16-224"
BATCH_SIZE = 16


class ImageTextEncoder:
    def __init__(self, model: str = MODEL, device: str | None = None) -> None:
        self.model = load_model(AutoModel, model)
        with wrap_load_errors(model):
            self.processor = AutoProcessor.from_pretrained(model)
            self.model.to(device or select_device())
            self.max_token_count: int = self.model.config.text_config.max_position_embeddings

    def is_within_limit(self, text: str) -> bool:
        tokens = self.processor.tokenizer(
            text, truncation=True, max_length=self.max_token_count + 1
        )
        return len(tokens.input_ids) <= self.max_token_count

    def preprocess_image(self, photo: Image.Image) -> torch.Tensor:
        """Resize `photo`, so that a batch need not hold full-size photos in memory."""
        return self.processor.image_processor(photo, return_tensors="pt").pixel_values[0]

    @torch.inference_mode()
    def encode_images(self, pixels: Sequence[torch.Tensor]) -> Array:
        """Average the embeddings of each image and its mirror image, which improves recall."""
        batch = torch.stack(list(pixels)).to(self.model.device)
        views = (self.model.get_image_features(view) for view in (batch, batch.flip(-1)))
        return _normalize_rows(torch.stack([view.pooler_output for view in views]).mean(0))

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> Array:
        # SigLIP was trained on lower case padded to the full length, and reads its last token.
        options = {"padding": "max_length", "max_length": self.max_token_count, "truncation": True}
        ids = self.processor.tokenizer(
            [text.lower() for text in texts], return_tensors="pt", **options
        )
        batches = ids.input_ids.to(self.model.device).split(BATCH_SIZE)
        return _normalize_rows(
            torch.cat([self.model.get_text_features(b).pooler_output for b in batches])
        )


def _normalize_rows(rows: torch.Tensor) -> Array:
    return torch.nn.functional.normalize(rows.float(), dim=1).cpu().numpy()
