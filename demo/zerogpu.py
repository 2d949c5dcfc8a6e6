"""Run the demo's models on Hugging Face's ZeroGPU, which allocates a GPU for each call."""

from dataclasses import dataclass

import gradio as gr
import spaces

from layoutgen import Layout, LayoutError
from layoutgen.files.images import GeneratedImage

from .jobs import Json, Progress
from .services import Services

GPU_TIMEOUT_SECONDS = 90  # for one image


@dataclass
class ZeroGPUServices(Services):
    """Load the image model before the server starts, and run it in ZeroGPU's worker process.

    That process reports no progress, and preserves only the messages of `gr.Error`.
    """

    def __post_init__(self) -> None:
        renderer, self.photo_device = self.renderer, "cpu"

        def render_image(layout: Layout, seed: int | None, settings: Json) -> GeneratedImage:
            try:
                result: GeneratedImage = renderer(layout, seed, **settings)
            except LayoutError as error:
                raise gr.Error(str(error), print_exception=False) from error
            return result

        self._render_on_gpu = spaces.GPU(render_image, duration=GPU_TIMEOUT_SECONDS)

    def render_image(
        self, layout: Layout, seed: int | None, settings: Json, progress: Progress
    ) -> GeneratedImage:
        result: GeneratedImage = self._render_on_gpu(layout, seed, settings)
        return result
