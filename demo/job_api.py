"""Serve the slow requests as jobs: image generation, photo annotation and photo search."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from layoutgen import LayoutError
from layoutgen.editor_state import EditorState
from layoutgen.files.images import open_photo
from layoutgen.formats.units import round_to_multiple
from layoutgen.layout import DEFAULT_SIDE
from layoutgen.limits import validate_int, validate_seed

from . import files
from .jobs import JobQueue, Json, Progress
from .services import Services

MAX_GENERATED_SIDE, MAX_STEPS = 2048, 150
MAX_CONCEPTS = 100
MAX_PHOTO_ASPECT = 32
HIT_COUNT, HIT_SIDE, PHOTO_SIDE = 8, 768, 1024
SETTING_PARSERS: dict[str, Callable[[str], object]] = {
    "seed": lambda text: validate_seed(int(text)),
    "steps": lambda text: validate_int(int(text), "steps", 1, MAX_STEPS),
    "guidance": float,
    "grounding": float,
    "negative_prompt": str,
}


class JobApi:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.queues = {"images": JobQueue(), "photos": JobQueue()}

    def get_capabilities(self) -> Json:
        return {
            "unavailable": self.services.unavailable_features,
            "model": self.services.model_name,
        }

    def poll_job(self, queue: str, job_id: str) -> Json:
        return self.queues[queue].poll(job_id)

    def cancel_job(self, queue: str, job_id: str) -> Json:
        self.queues[queue].cancel(job_id)
        return {}

    def cancel_all(self) -> None:
        for queue in self.queues.values():
            queue.cancel_all()

    def generate_image(self, state: Json, settings: dict[str, str]) -> Json:
        """Queue an image. A blank setting takes the model's default, and a blank seed is random."""
        self._require_feature("Generating")
        current = EditorState.from_dict(state)
        layout = current.layout
        if max(layout.width, layout.height) > MAX_GENERATED_SIDE:
            raise LayoutError(
                f"generating requires a width and height of at most {MAX_GENERATED_SIDE}"
            )
        options = {
            name: _parse_setting(name, text) for name, text in settings.items() if text.strip()
        }
        seed = options.pop("seed", None)
        if current.sized:
            options |= {"width": layout.width, "height": layout.height}

        def run_job(progress: Progress) -> Json:
            result = self.services.render_image(layout, seed, options, progress)
            response = {"settings": files.serialize_settings(result), "size": result.image.size}
            return response | {"png": files.encode_png(result), "flagged": result.flagged}

        return self.queues["images"].submit(run_job)

    def annotate_photo(self, file: Json, concepts: str) -> Json:
        self._require_feature("Reading photos")
        labels = [name.strip() for name in concepts.split(",") if name.strip()]
        if len(labels) > MAX_CONCEPTS:
            raise LayoutError(f"look for at most {MAX_CONCEPTS} labels, got {len(labels)}")

        def run_job(_: Progress) -> Json:
            import layoutgen.photos  # noqa: F401  (registers Pillow's HEIC plugin)

            with files.store_upload(file) as path:
                photo = open_photo(path)
                if max(photo.size) > MAX_PHOTO_ASPECT * min(photo.size):
                    raise LayoutError(
                        f"{path} is too narrow at {photo.width} × {photo.height} pixels: "
                        f"the aspect ratio must be at most {MAX_PHOTO_ASPECT}:1"
                    )
            photo.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
            # Keep only the aspect ratio, since the photo's size may not suit an image model.
            scale = DEFAULT_SIDE / math.sqrt(photo.width * photo.height)
            width, height = (round_to_multiple(side * scale, 8) for side in photo.size)
            layout = replace(self.services.annotator(photo, labels), width=width, height=height)
            missing_labels = [name for name in labels if all(item.label != name for item in layout)]
            return {
                "jpeg": files.encode_jpeg(photo),
                "layout": layout.to_dict(),
                "missing_labels": missing_labels,
            }

        return self.queues["photos"].submit(run_job)

    def search_photos(self, text: str) -> Json:
        self._require_feature("Search")

        def run_job(_: Progress) -> Json:
            from layoutgen.photos.retrieval.search import load_thumbnails

            hits = [
                {
                    "name": os.fsencode(hit.path.name).decode(errors="replace"),
                    "base64": files.encode_jpeg(photo),
                    "concepts": hit.concepts,
                }
                for hit, photo in load_thumbnails(
                    self.services.illustrator(text, HIT_COUNT), HIT_SIDE
                )
            ]
            return {"hits": hits}

        return self.queues["photos"].submit(run_job)

    def _require_feature(self, feature: str) -> None:
        if message := self.services.unavailable_features.get(feature):
            raise LayoutError(message)


def _parse_setting(name: str, text: str) -> Any:
    try:
        return SETTING_PARSERS[name](text)
    except LayoutError:
        raise
    except ValueError as error:
        expected_type = "a number" if SETTING_PARSERS[name] is float else "an integer"
        raise LayoutError(f"{name} must be {expected_type}, got {text!r}") from error
