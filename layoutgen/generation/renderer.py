"""Define `Renderer`, which generates images from captions or layouts."""

import os
import secrets
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image

from layoutgen.editing import add_objects
from layoutgen.files.images import GeneratedImage, ImageSource, open_photo
from layoutgen.formats.masks import draw_mask
from layoutgen.generation import canvases, denoising, records
from layoutgen.generation.adapters import ModelAdapter, create_adapter
from layoutgen.generation.checkpoints import (
    DEFAULT_MODEL,
    load_ip_adapter,
    load_lora,
    load_pipeline,
)
from layoutgen.generation.config import GenerationConfig
from layoutgen.generation.denoising import ProgressCallback
from layoutgen.generation.grounding import loras
from layoutgen.generation.grounding.references import add_reference_arguments, validate_references
from layoutgen.layout import Layout
from layoutgen.pipeline import LayoutPipeline, get_default_pipeline
from layoutgen.prompt_syntax.patterns import to_plain_prompt
from layoutgen.runtime.devices import move_pipeline, select_device


class Renderer:
    def __init__(
        self, pipe: Any, planner: LayoutPipeline | None = None, *, isolate: bool = False
    ) -> None:
        """Wrap a text-to-image, image-to-image, ControlNet or PAG pipeline of diffusers.

        `isolate` selects stricter masks for regional attention.
        """
        self.adapter, self._planner = create_adapter(pipe), planner
        self._references: dict[str, Image.Image] = {}
        if isolate:
            self.adapter.isolate_boxes()

    @classmethod
    def from_pretrained(
        cls,
        model: str = DEFAULT_MODEL,
        *,
        device: str | None = None,
        dtype: torch.dtype | None = None,
        offload: bool = False,
        gligen: str | bool = True,
        planner: LayoutPipeline | None = None,
        isolate: bool = False,
    ) -> Self:
        """Load `model`. `gligen` names the model to copy GLIGEN layers from; False copies none."""
        device = device or select_device()
        pipe = load_pipeline(str(model), device, dtype, gligen)
        move_pipeline(pipe, device, offload)
        return cls(pipe, planner, isolate=isolate)

    @property
    def pipe(self) -> Any:
        return self.adapter.pipe

    @property
    def planner(self) -> LayoutPipeline:
        return self._planner or get_default_pipeline()

    @property
    def method(self) -> str:
        return denoising.get_grounding_method(self.adapter)

    def load_box_lora(self, name: str, path: str | os.PathLike[str]) -> None:
        """Load a LoRA that applies only to objects with `name` in their `loras`."""
        with loras.preserve_active_adapters(self.adapter):
            load_lora(self.pipe, str(path), loras.to_adapter_name(name))

    def load_ip_adapter(self, path: str | os.PathLike[str]) -> None:
        """Load the IP-Adapter for reference images, with `image_encoder` from beside `path`."""
        load_ip_adapter(self.pipe, Path(path))

    def load_reference(self, name: str, image: ImageSource) -> None:
        """Load the image for objects whose `reference` is `name`."""
        self._references[name] = open_photo(image)

    def plan(
        self,
        caption: str,
        seed: int | None = None,
        width: int | None = None,
        height: int | None = None,
    ) -> Layout:
        """Plan a layout. Without `width` and `height`, its canvas has the model's native area."""
        has_size = width is not None or height is not None
        fit = canvases.round_canvas if has_size else canvases.scale_to_native_area
        return fit(self.adapter, self.planner(caption, width, height, seed))

    def fit_canvas(
        self, layout: Layout, width: int | None = None, height: int | None = None
    ) -> Layout:
        """Return `layout` with the canvas size that a call would render it at."""
        return canvases.fit_canvas(self.adapter, layout, width, height)

    def __call__(
        self,
        prompts: str | Layout | Sequence[str | Layout],
        seed: int | Sequence[int] | None = None,
        progress: ProgressCallback | None = None,
        *,
        width: int | None = None,
        height: int | None = None,
        **options: Any,
    ) -> Any:
        """Return a `GeneratedImage` for a caption or a layout, or a list for a list.

        `options` are the fields of `GenerationConfig`, and any arguments for the pipeline.
        The images of a list take consecutive seeds. A seed also varies a caption's layout.
        """
        if isinstance(prompts, str | Layout):
            return self([prompts], seed, progress, width=width, height=height, **options)[0]
        config, arguments = self._split_options(self.adapter, options)
        first_seed = secrets.randbits(32) if seed is None else seed
        seeds = (
            first_seed
            if isinstance(first_seed, Sequence)
            else range(first_seed, first_seed + len(prompts))
        )
        caption_size = width, height
        input_image = arguments.get("image", arguments.get("control_image"))
        if width is None and height is None and isinstance(input_image, Image.Image):
            canvas = canvases.scale_to_native_area(self.adapter, Layout("", (), *input_image.size))
            caption_size = canvas.width, canvas.height
        layouts = [
            self.fit_canvas(prompt, width, height)
            if isinstance(prompt, Layout)
            else self.plan(prompt, None if seed is None else image_seed, *caption_size)
            for prompt, image_seed in zip(prompts, seeds, strict=True)
        ]
        return self.render_layouts(layouts, seeds, config, progress, **arguments)

    def compute_batch_key(self, layout: Layout, config: GenerationConfig) -> Hashable:
        """Return the key that groups layouts into batches, or raise if `layout` is unsupported."""
        if config.grounding != 0:
            loras.validate_loras(self.adapter, loras.get_lora_names([layout]))
            validate_references(self.adapter, layout, self._references)
        return denoising.compute_batch_key(self.adapter, layout, config)

    def render_layouts(
        self,
        layouts: Sequence[Layout],
        seeds: Sequence[int],
        config: GenerationConfig,
        progress: ProgressCallback | None = None,
        **arguments: Any,
    ) -> list[GeneratedImage]:
        """Render results of `fit_canvas` or `plan`, in as few batches as possible."""
        batches = defaultdict(list)
        for index, layout in enumerate(layouts):
            batches[self.compute_batch_key(layout, config)].append(index)
        results: dict[int, GeneratedImage] = {}
        for indices in batches.values():
            batch = [layouts[i] for i in indices], [seeds[i] for i in indices]
            images = self._render_batch(self.adapter, *batch, config, progress, arguments)
            results.update(zip(indices, images, strict=True))
        return [results[index] for index in range(len(layouts))]

    def add(
        self,
        image: ImageSource,
        layout: Layout,
        caption: str,
        seed: int | None = None,
        **options: Any,
    ) -> GeneratedImage:
        """Inpaint the new objects of `caption` into `image`, whose objects `layout` lists."""
        photo, adapter = open_photo(image), self.adapter.to_inpainting()
        config, arguments = self._split_options(adapter, options)
        layout = replace(layout, width=photo.width, height=photo.height)
        full_layout, new_objects = add_objects(self.planner, layout, caption, seed)
        # Normalized separately, or a trailing "--no" in the first caption would cover the second.
        prompt = ", ".join(filter(None, [layout.prompt, to_plain_prompt(caption)]))
        layout = replace(full_layout, caption=prompt, objects=new_objects)
        layout = canvases.scale_within_native_area(adapter, layout)
        self.compute_batch_key(layout, config)  # validates the layout
        size, seeds = (
            (layout.width, layout.height),
            [secrets.randbits(32) if seed is None else seed],
        )
        inputs = {"image": photo.resize(size), "mask_image": draw_mask(new_objects, size)}
        arguments = {"strength": 1.0} | arguments | inputs
        [result] = self._render_batch(adapter, [layout], seeds, config, None, arguments)
        mask = draw_mask(new_objects, photo.size)
        composite = Image.composite(result.image.resize(photo.size), photo, mask)
        return replace(result, image=composite, layout=full_layout)

    def build_record(self, config: GenerationConfig) -> dict[str, Any]:
        """Return the settings and the model's identity, as a PNG stores them."""
        resolved = denoising.resolve_config(self.adapter, config)
        record = vars(GenerationConfig(*resolved, config.negative_prompt)) | {"method": self.method}
        if self._references:
            record["references"] = records.compute_image_fingerprint(self._references)
        return record | records.build_model_record(self.adapter)

    @staticmethod
    def _split_options(
        adapter: ModelAdapter, options: dict[str, Any]
    ) -> tuple[GenerationConfig, dict[str, Any]]:
        names = {field.name for field in fields(GenerationConfig)}
        arguments = {name: value for name, value in options.items() if name not in names}
        denoising.validate_arguments(adapter, arguments)
        return GenerationConfig(**{name: options[name] for name in names & set(options)}), arguments

    def _render_batch(
        self,
        adapter: ModelAdapter,
        layouts: list[Layout],
        seeds: list[int],
        config: GenerationConfig,
        progress: ProgressCallback | None,
        arguments: dict[str, Any],
    ) -> list[GeneratedImage]:
        record = self.build_record(config)
        grounded_layout = layouts[0] if record["grounding"] else replace(layouts[0], objects=())
        arguments = add_reference_arguments(adapter, grounded_layout, self._references, arguments)
        output = denoising.denoise_layouts(
            adapter, layouts, seeds, config, self._planner, progress, **arguments
        )
        flags = getattr(output, "nsfw_content_detected", None) or [False] * len(layouts)
        return [
            GeneratedImage(image, layout, seed, dict(record), bool(flag))
            for image, layout, seed, flag in zip(output.images, layouts, seeds, flags, strict=True)
        ]
