"""Hold the demo's models. Those that no option names are loaded on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from layoutgen import Layout, LayoutPipeline
from layoutgen.files.images import GeneratedImage

from .jobs import Json, Progress


@dataclass
class Services:
    """Provide the models and the index that the command line selects. Clients cannot select any."""

    pipe: LayoutPipeline
    load_renderer: Callable[[], Any]
    has_model: bool = False
    index: Path | None = None
    detector: str | None = None
    photo_device: str | None = None

    def load_configured_models(self) -> None:
        """Load the index and the models that an option names, so that a typo fails at startup."""
        options = {
            "illustrator": self.index,
            "annotator": self.detector,
            "renderer": self.has_model,
        }
        for name, option in options.items():
            if option:
                getattr(self, name)

    @property
    def model_name(self) -> str:
        """Return the image model's name as a PNG records it, or "" if there is no model."""
        if "Generating" in self.unavailable_features:
            return ""
        from layoutgen.generation.checkpoints import DEFAULT_MODEL

        return Path(str(self.renderer.pipe.name_or_path if self.has_model else DEFAULT_MODEL)).name

    @cached_property
    def unavailable_features(self) -> dict[str, str]:
        """Map each unavailable feature to a message that gives the cause."""
        generate, photos = (
            _describe_missing_extra("diffusers", "generate"),
            _describe_missing_extra("trafilatura", "photos"),
        )
        if not (generate or self.has_model):
            from layoutgen.runtime.devices import select_device

            if select_device() == "cpu":
                generate = "it needs a GPU, or --model NAME_OR_DIR to run on the CPU"
        no_index = "" if self.index else "run layoutgen index, and start the demo with --index DIR"
        causes = {"Generating": generate, "Reading photos": photos, "Search": photos or no_index}
        return {
            feature: f"{feature} is unavailable: {cause}."
            for feature, cause in causes.items()
            if cause
        }

    @cached_property
    def renderer(self) -> Any:
        renderer = self.load_renderer()
        renderer.pipe.set_progress_bar_config(disable=True)
        return renderer

    @cached_property
    def annotator(self) -> Any:
        from layoutgen.photos import Annotator
        from layoutgen.photos.detection import owl

        return Annotator(detector=self.detector or owl.MODEL, device=self.photo_device)

    @cached_property
    def illustrator(self) -> Any:
        from layoutgen.photos import Illustrator

        return Illustrator(str(self.index), self.photo_device)

    def render_image(
        self, layout: Layout, seed: int | None, settings: Json, progress: Progress
    ) -> GeneratedImage:
        result: GeneratedImage = self.renderer(layout, seed, progress, **settings)
        return result


def _describe_missing_extra(package: str, extra: str) -> str:
    return "" if find_spec(package) else f"install layoutgen's `{extra}` extra"
