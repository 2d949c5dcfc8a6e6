"""Test image-to-image, ControlNet, PAG and compiled pipelines."""

import inspect
from dataclasses import replace
from functools import partial

import diffusers
import numpy as np
import pytest
import tiny
import torch
from PIL import Image
from tiny_renderers import (
    build_pipeline,
    build_renderer,
    get_shared_renderer,
    render_pixels,
    replace_woman,
)

from layoutgen import LayoutError
from layoutgen.generation import Renderer

INPUT_IMAGE = Image.linear_gradient("L").convert("RGB").resize((32, 16))


@pytest.fixture
def wide_layout(layout):
    return replace(layout, width=32, height=16)


def build_controlnet(name, pipe):
    if name == "z-image":
        sizes = {"dim": 32, "n_heads": 2, "n_kv_heads": 2, "n_refiner_layers": 1}
        controlnet = diffusers.ZImageControlNetModel([0], control_in_dim=4, **sizes)
    elif name == "flux":
        keys = inspect.signature(diffusers.FluxControlNetModel).parameters
        controlnet = diffusers.FluxControlNetModel(
            **{k: v for k, v in pipe.transformer.config.items() if k in keys}
        )
    else:
        controlnet = diffusers.ControlNetModel.from_unet(
            build_pipeline("sdxl" if name == "sdxl" else "sd").unet,
            conditioning_embedding_out_channels=(8, 8),
        )
    for weight in controlnet.parameters():  # its output layers are initialized to zero
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.1)
    return controlnet


def build_variant(name, class_name):
    pipe = tiny.build_stable_diffusion(gated=True) if name == "gligen" else build_pipeline(name)
    pipeline_class, components = getattr(diffusers, class_name), dict(pipe.components)
    if "ControlNet" in class_name:
        components["controlnet"] = build_controlnet(name, pipe)
    if name == "sd3":  # diffusers' PAG processors omit `qk_norm`
        components["transformer"] = type(pipe.transformer).from_config(
            pipe.transformer.config, qk_norm=None, dual_attention_layers=()
        )
    components["pag_applied_layers"] = "blocks.1" if name == "sd3" else "mid"
    parameters = inspect.signature(pipeline_class).parameters
    return pipeline_class(**{key: value for key, value in components.items() if key in parameters})


@pytest.mark.parametrize(
    ("name", "class_name", "image_argument", "scale_argument"),
    [
        ("gligen", "StableDiffusionImg2ImgPipeline", "image", "strength"),
        ("sdxl", "StableDiffusionXLImg2ImgPipeline", "image", "strength"),
        ("sd3", "StableDiffusion3Img2ImgPipeline", "image", "strength"),
        ("flux", "FluxImg2ImgPipeline", "image", "strength"),
        ("chroma", "ChromaImg2ImgPipeline", "image", "strength"),
        ("qwen", "QwenImageImg2ImgPipeline", "image", "strength"),
        ("z-image", "ZImageImg2ImgPipeline", "image", "strength"),
        ("gligen", "StableDiffusionControlNetPipeline", "image", "controlnet_conditioning_scale"),
        ("sdxl", "StableDiffusionXLControlNetPipeline", "image", "controlnet_conditioning_scale"),
        ("flux", "FluxControlNetPipeline", "control_image", "controlnet_conditioning_scale"),
        ("z-image", "ZImageControlNetPipeline", "control_image", "controlnet_conditioning_scale"),
        ("gligen", "StableDiffusionPAGPipeline", None, "pag_scale"),
        ("sdxl", "StableDiffusionXLPAGPipeline", None, "pag_scale"),
        ("sd3", "StableDiffusion3PAGPipeline", None, "pag_scale"),
    ],
)
def test_a_variant_uses_the_boxes_and_its_own_arguments(
    name, class_name, image_argument, scale_argument, wide_layout
):
    renderer = Renderer(build_variant(name, class_name))
    arguments = {image_argument: INPUT_IMAGE} if image_argument else {}
    render = partial(
        renderer, seed=1, steps=4, output_type="np", **arguments, **{scale_argument: 1.0}
    )
    image = render(wide_layout).image
    assert image.shape == (16, 32, 3)
    assert np.isfinite(image).all()
    assert not np.array_equal(image, render(wide_layout, **{scale_argument: 0.5}).image)
    assert not np.array_equal(image, render(replace_woman(wide_layout, box=(0, 0, 0.3, 0.3))).image)


@pytest.mark.parametrize("guidance", [1, 5])
@pytest.mark.parametrize(
    ("name", "prefix"),
    [("gligen", "StableDiffusion"), ("sdxl", "StableDiffusionXL"), ("sd3", "StableDiffusion3")],
)
def test_pag_with_a_negligible_scale_equals_the_base_pipeline(name, prefix, guidance, wide_layout):
    layouts = [wide_layout, replace(wide_layout, objects=wide_layout.objects[:1])]
    options = {"seed": 1, "steps": 2, "guidance": guidance, "output_type": "np"}
    expected = Renderer(build_variant(name, f"{prefix}Pipeline"))(layouts, **options)
    actual = Renderer(build_variant(name, f"{prefix}PAGPipeline"))(
        layouts, pag_scale=1e-9, **options
    )
    assert np.allclose([x.image for x in actual], [x.image for x in expected], atol=1e-4)


def test_a_caption_takes_the_aspect_ratio_of_the_input_image():
    renderer = Renderer(build_variant("sdxl", "StableDiffusionXLImg2ImgPipeline"))
    result = renderer("a cat", 1, steps=2, strength=1.0, image=INPUT_IMAGE.resize((400, 100)))
    assert result.image.size == (result.layout.width, result.layout.height) == (32, 8)


@pytest.mark.parametrize(
    ("name", "argument"),
    [("sdxl", "stepz"), ("sdxl", "num_inference_steps"), ("klein-kv", "image")],
)
def test_unknown_and_reserved_arguments_are_rejected(name, argument, wide_layout):
    with pytest.raises(LayoutError, match=argument):
        get_shared_renderer(name)(wide_layout, **{argument: 1})


@pytest.mark.parametrize("name", ["sdxl", "flux", "z-image"])
def test_a_compiled_denoiser_gives_the_same_images(name, wide_layout):
    renderer = build_renderer(name)
    layouts = [wide_layout, replace_woman(wide_layout, box=(0, 0, 0.3, 0.3))]
    expected = [render_pixels(renderer, layout, grounding=0.5) for layout in layouts]
    compiled = torch.compile(renderer.adapter.denoiser, backend="eager")
    setattr(renderer.pipe, renderer.adapter.denoiser_name, compiled)
    actual = [render_pixels(Renderer(renderer.pipe), layout, grounding=0.5) for layout in layouts]
    assert np.allclose(actual, expected, atol=1e-5)
