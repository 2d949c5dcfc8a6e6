"""Test the LoRAs and reference images that apply to one box."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from tiny_renderers import (
    FAMILY_NAMES,
    UNETS,
    build_pipeline,
    build_renderer,
    get_shared_renderer,
    record_outputs,
    render_pixels,
    replace_woman,
    save_lora,
)

from layoutgen import LayoutError
from layoutgen.files.images import GeneratedImage
from layoutgen.generation import Renderer

LORAS = {"mira_v1.5": 0.8}


@pytest.fixture
def wide_layout(layout):
    return replace(layout, width=32, height=16)


def build_woman_mask(width, height):
    mask = torch.zeros(height, width, dtype=torch.bool)
    mask[: height // 2, width // 2 : width * 5 // 8] = True
    return mask.flatten()


def load_lora(name, directory, target_modules, **options):
    renderer = build_renderer(name)
    path = save_lora(build_pipeline(name), directory, target_modules, **options)
    renderer.load_box_lora("mira_v1.5", path)
    return renderer


def compute_deltas(renderer, layer, layout, **settings):
    """Return the change in `layer`'s first output for a LoRA weight of 0.8 and of 0.4."""
    baseline, *outputs = (
        record_outputs(
            layer, partial(render_pixels, renderer, replace_woman(layout, loras=loras), **settings)
        )[0]
        for loras in ({}, LORAS, {"mira_v1.5": 0.4})
    )
    return [output - baseline for output in outputs]


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_a_lora_changes_only_its_box_and_phrase_in_its_first_layer(name, wide_layout, tmp_path):
    pattern = (
        r"layers\.0\.attention\.to_q" if name == "z-image" else r"transformer_blocks\.0\.attn\.to_q"
    )
    renderer = load_lora(name, tmp_path, ["attn1.to_q"] if name in UNETS else pattern)
    layer = next(m for m in renderer.adapter.denoiser.modules() if hasattr(m, "lora_A"))
    delta, half_delta = compute_deltas(renderer, layer, wide_layout, steps=1, guidance=0)
    is_changed, expected = (
        delta[0].abs().amax(1) > 0,
        build_woman_mask(*(16, 8) if name in UNETS else (8, 4)),
    )
    if name in ("z-image", "krea2", "qwen21"):  # the layer's input includes the text
        is_changed = is_changed if name == "z-image" else is_changed.roll(32)
        assert is_changed[32:].sum() == len(renderer.adapter.encode_text("a woman"))
        is_changed = is_changed[:32]
    assert torch.equal(is_changed, expected)
    assert torch.allclose(delta, 2 * half_delta, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "target_modules", "component"),
    [
        ("sdxl", ["attn2.to_k", "attn2.to_v"], None),
        ("flux", ["add_v_proj"], None),
        ("sd", ["v_proj"], "text_encoder"),
    ],
)
def test_a_lora_on_text_layers_changes_only_its_box(
    name, target_modules, component, wide_layout, tmp_path
):
    renderer = load_lora(name, tmp_path, target_modules, component=component)
    layer = renderer.adapter.get_attention_layers()[0]
    delta, _ = compute_deltas(renderer, layer, wide_layout, steps=1, guidance=0)
    assert torch.equal(
        delta[0].abs().amax(1) > 1e-6, build_woman_mask(*(16, 8) if name in UNETS else (8, 4))
    )


def test_a_lora_on_a_convolution_changes_only_its_box(wide_layout, tmp_path):
    renderer = load_lora("sd", tmp_path, ["conv1"])
    delta, _ = compute_deltas(
        renderer, renderer.pipe.unet.down_blocks[0].resnets[0].conv1, wide_layout
    )
    assert torch.equal(delta.abs().amax(1).flatten(1) > 0, build_woman_mask(16, 8).expand(2, -1))


@pytest.mark.parametrize("name", FAMILY_NAMES)
def test_a_lora_on_all_layers_affects_only_layouts_that_name_it(name, wide_layout, tmp_path):
    renderer = load_lora(name, tmp_path, "all-linear")
    expected = render_pixels(get_shared_renderer(name), wide_layout, grounding=0.5)
    image = render_pixels(renderer, replace_woman(wide_layout, loras=LORAS), grounding=0.5)
    assert np.isfinite(image).all()
    assert not np.array_equal(image, expected)
    assert np.allclose(render_pixels(renderer, wide_layout, grounding=0.5), expected, atol=1e-5)


def test_a_full_canvas_box_equals_diffusers_lora_and_global_loras_stay_active(
    wide_layout, tmp_path
):
    renderer = build_renderer("sdxl")
    paths = [
        save_lora(build_pipeline("sdxl"), tmp_path / str(seed), ["to_q"], seed) for seed in (0, 1)
    ]
    renderer.pipe.load_lora_weights(paths[0].parent, adapter_name="style")
    renderer.load_box_lora("mira", paths[1])
    layout = replace_woman(wide_layout, box=(0, 0, 1, 1))
    actual = render_pixels(renderer, replace_woman(layout, loras={"mira": 1.0}))
    renderer.pipe.set_adapters(["style", "mira"])
    assert np.allclose(actual, render_pixels(renderer, layout), atol=1e-4)
    # An active LoRA is not applied twice when a box names it.
    assert np.allclose(
        actual, render_pixels(renderer, replace_woman(layout, loras={"mira": 1.0})), atol=1e-4
    )


def save_ip_adapter(pipe, directory):
    """Save a random IP-Adapter for `pipe`, with an image encoder beside it."""
    torch.manual_seed(0)
    width = pipe.unet.config.cross_attention_dim
    shapes = {"proj.weight": (4 * width, 8), "proj.bias": (4 * width,)}
    shapes |= {"norm.weight": (width,), "norm.bias": (width,)}
    tensors = {f"image_proj.{key}": torch.randn(shape) for key, shape in shapes.items()}
    layers = [
        name.removesuffix(".processor") for name in pipe.unet.attn_processors if "attn2" in name
    ]
    for index, name in enumerate(layers):
        for key in ("to_k_ip", "to_v_ip"):
            weight = torch.randn_like(pipe.unet.get_submodule(name).to_k.weight)
            tensors[f"ip_adapter.{2 * index + 1}.{key}.weight"] = weight
    config = transformers.CLIPVisionConfig(
        image_size=32, patch_size=16, projection_dim=8, **tiny.SIZES
    )
    transformers.CLIPVisionModelWithProjection(config).save_pretrained(directory / "image_encoder")
    save_file(tensors, directory / "ip.safetensors")
    return directory / "ip.safetensors"


@pytest.mark.parametrize("name", UNETS)
def test_a_reference_image_changes_only_its_box(name, wide_layout, tmp_path):
    renderer = build_renderer(name)
    expected = renderer(wide_layout, 1, steps=1).image
    renderer.load_ip_adapter(save_ip_adapter(renderer.pipe, tmp_path))
    assert renderer(wide_layout, 1, steps=1).image == expected
    layout, outputs = replace_woman(wide_layout, reference="mira"), []
    for colour in ("red", "blue"):
        renderer.load_reference("mira", Image.new("RGB", (32, 32), colour))
        render = partial(renderer, layout, 1, steps=1)
        outputs += record_outputs(renderer.adapter.get_attention_layers()[0], render)
    assert torch.equal((outputs[0] - outputs[1])[1].abs().amax(1) > 1e-6, build_woman_mask(16, 8))


def test_an_ip_adapter_image_is_passed_to_the_pipeline(wide_layout, tmp_path):
    renderer = build_renderer("sdxl")
    renderer.load_ip_adapter(save_ip_adapter(renderer.pipe, tmp_path))
    red, blue = (Image.new("RGB", (32, 32), colour) for colour in ("red", "blue"))
    render = partial(renderer, seed=1, steps=1)
    assert (
        render(wide_layout, ip_adapter_image=red).image
        != render(wide_layout, ip_adapter_image=blue).image
    )
    renderer.load_reference("mira", red)
    with pytest.raises(LayoutError, match="cannot be combined"):
        render(replace_woman(wide_layout, reference="mira"), ip_adapter_image=red)


@pytest.mark.parametrize(
    ("name", "fields", "remedy"),
    [
        ("sdxl", {"loras": {"mira": 1}}, "--box-lora"),
        ("sdxl", {"reference": "other"}, "--reference"),
        ("sdxl", {"reference": "mira"}, "--ip-adapter"),
        ("flux", {"reference": "mira"}, "only for Stable Diffusion"),
    ],
)
def test_a_missing_lora_or_reference_is_rejected(name, fields, remedy, wide_layout):
    renderer = build_renderer(name)
    renderer.load_reference("mira", Image.new("RGB", (8, 8)))
    with pytest.raises(LayoutError, match=remedy):
        renderer(replace_woman(wide_layout, **fields))


def test_gligen_applies_a_lora_on_text_layers(wide_layout, tmp_path):
    renderer = Renderer(tiny.build_stable_diffusion(gated=True))
    renderer.load_box_lora("mira", save_lora(build_pipeline("sd"), tmp_path, ["attn2.to_v"]))
    images = [
        render_pixels(renderer, replace_woman(wide_layout, loras={"mira": w})) for w in (0, 1)
    ]
    assert not np.array_equal(*images)


def test_the_command_line_maps_names_to_files_and_stores_no_path(
    run, models, wide_layout, tmp_path
):
    lora = save_lora(build_pipeline("sdxl"), tmp_path / "lora")
    Image.new("RGB", (32, 32), "red").save("face.png")
    layout = replace_woman(wide_layout, loras=LORAS, reference="mira")
    Path("layout.json").write_text(layout.to_json())
    command = ["generate", "--layout", "layout.json", "--model", models / "sdxl", "--device", "cpu"]
    command += ["--steps", 1, "--out", "a.png", "--reference", "mira=face.png", "--isolate"]
    command += ["--ip-adapter", save_ip_adapter(build_pipeline("sdxl"), tmp_path)]
    status, _, [message] = run(*command)
    assert (status, "--box-lora" in message) == (2, True)
    assert run(*command, "--box-lora", f"mira_v1.5={lora}")[0] == 0
    result = GeneratedImage.load("a.png")
    assert (result.layout.objects, result.settings["method"]) == (layout.objects, "isolated")
    assert "/" not in json.dumps(result.settings)
    assert "face" not in json.dumps(result.settings)
