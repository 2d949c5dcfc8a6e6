"""Test GLIGEN grounding, batching, inpainting and load errors."""

import json
import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import tiny
import tiny_renderers
import torch
from diffusers import (
    EulerDiscreteScheduler,
    PNDMScheduler,
    StableDiffusionGLIGENPipeline,
)
from PIL import Image
from tiny_renderers import replace_woman, save_lora

from layoutgen import Layout, LayoutError, LayoutObject
from layoutgen.generation import Renderer
from layoutgen.geometry import to_pixels


@pytest.fixture
def small_layout(layout):
    return replace(layout, width=32, height=16)


@pytest.fixture
def gligen(models):
    return Renderer.from_pretrained(models / "gligen", device="cpu")


def build_stock_pipeline(renderer):
    components = {
        name: component
        for name, component in renderer.pipe.components.items()
        if name != "image_encoder"
    }
    return StableDiffusionGLIGENPipeline(**components, requires_safety_checker=False)


def render_stock_pixels(renderer, layout, **options):
    options = {"num_inference_steps": 10, "output_type": "np", **layout.to_gligen(), **options}
    return build_stock_pipeline(renderer)(
        generator=torch.Generator().manual_seed(1), **options
    ).images


render_pixels = partial(tiny_renderers.render_pixels, steps=10)


def test_a_planned_layout_drives_the_stock_class_and_moving_a_box_changes_its_image(gligen, pipe):
    planned = pipe("a woman riding a brown horse on the beach", 16, 16)
    moved = replace_woman(planned, box=(0.0, 0.0, 0.2, 0.2))
    assert (
        np.abs(render_stock_pixels(gligen, planned) - render_stock_pixels(gligen, moved)).max()
        > 1e-5
    )


def test_the_stock_class_takes_an_empty_layout_and_a_long_phrase(gligen, small_layout):
    empty = replace(small_layout, objects=[])
    assert np.array_equal(render_stock_pixels(gligen, empty), render_pixels(gligen, empty))
    verbose = replace_woman(small_layout, phrase="a very " * 60 + "long phrase")
    assert np.array_equal(render_stock_pixels(gligen, verbose), render_pixels(gligen, verbose))


@pytest.mark.parametrize(("fraction", "guidance"), [(0, 7.5), (0.3, 7.5), (1, 7.5), (0.3, 1)])
@pytest.mark.parametrize("scheduler", [None, PNDMScheduler(skip_prk_steps=True, steps_offset=1)])
def test_the_image_equals_the_stock_class(gligen, small_layout, fraction, guidance, scheduler):
    gligen.pipe.scheduler = scheduler or gligen.pipe.scheduler
    expected = render_stock_pixels(
        gligen, small_layout, gligen_scheduled_sampling_beta=fraction, guidance_scale=guidance
    )
    assert np.array_equal(
        render_pixels(gligen, small_layout, grounding=fraction, guidance=guidance), expected
    )


@pytest.mark.parametrize("model", ["gligen", "plain", "sdxl"])
def test_a_batch_equals_individual_calls(models, small_layout, model):
    renderer = Renderer.from_pretrained(models / model, device="cpu")
    one = replace(
        small_layout, caption="a cat", objects=[LayoutObject("cat", "a cat", (0, 0, 0.5, 0.5))]
    )
    layouts = [
        small_layout,
        one,
        replace(small_layout, objects=[]),
        replace(small_layout, negative=[]),
        replace(one, width=16),
    ]
    batched = renderer(layouts, seed=5, steps=3)
    for index, layout in enumerate(layouts):
        individual = renderer(layout, seed=5 + index, steps=3)
        assert batched[index].layout == layout
        assert np.abs(np.int16(individual.image) - np.int16(batched[index].image)).max() <= 1


def test_two_steps_are_grounded_and_negatives_apply(gligen, small_layout):
    image = render_pixels(gligen, small_layout, steps=2)
    assert not np.array_equal(
        image, render_pixels(gligen, replace_woman(small_layout, box=(0, 0, 0.2, 0.2)), steps=2)
    )
    plain = replace(small_layout, negative=[])
    assert not np.array_equal(image, render_pixels(gligen, plain, steps=2))
    assert np.array_equal(image, render_pixels(gligen, plain, steps=2, negative_prompt="dogs"))


@pytest.mark.parametrize("model", ["gligen", "plain"])
def test_an_interrupted_call_restores_the_unet(models, small_layout, model):
    renderer = Renderer.from_pretrained(models / model, device="cpu")
    empty = replace(small_layout, objects=[])
    before = render_pixels(renderer, empty, steps=2), render_pixels(renderer, small_layout, steps=2)
    with pytest.raises(ZeroDivisionError):
        renderer(small_layout, progress=lambda *_: 1 / 0)
    assert np.array_equal(
        before,
        (render_pixels(renderer, empty, steps=2), render_pixels(renderer, small_layout, steps=2)),
    )
    assert all(getattr(module, "enabled", True) for module in renderer.pipe.unet.modules())


def test_copied_gligen_layers_ground_a_fine_tune_and_are_saved(models, small_layout, tmp_path):
    plain = Renderer.from_pretrained(models / "plain", device="cpu")
    with_gligen = Renderer.from_pretrained(
        models / "plain", device="cpu", gligen=str(models / "gligen")
    )
    assert (plain.method, with_gligen.method) == ("regional", "gligen")
    assert np.array_equal(
        render_pixels(plain, small_layout, grounding=0),
        render_pixels(with_gligen, small_layout, grounding=0),
    )
    image = render_pixels(with_gligen, small_layout)
    assert not np.array_equal(
        image, render_pixels(with_gligen, replace_woman(small_layout, box=(0, 0, 0.2, 0.2)))
    )
    with_gligen.pipe.save_pretrained(tmp_path)
    assert np.array_equal(
        image, render_pixels(Renderer.from_pretrained(tmp_path, device="cpu"), small_layout)
    )


def test_a_lora_and_a_scheduler_work_with_copied_gligen_layers(models, small_layout, tmp_path):
    save_lora(tiny.build_stable_diffusion(gated=False), tmp_path, ["to_q", "to_v"])
    renderer = Renderer.from_pretrained(
        models / "plain", device="cpu", gligen=str(models / "gligen")
    )
    renderer.pipe.scheduler = EulerDiscreteScheduler.from_config(renderer.pipe.scheduler.config)
    before = render_pixels(renderer, small_layout, steps=3)
    renderer.pipe.load_lora_weights(tmp_path)
    assert not np.allclose(before, render_pixels(renderer, small_layout, steps=3), atol=1e-3)
    renderer.pipe.unload_lora_weights()
    assert np.allclose(before, render_pixels(renderer, small_layout, steps=3), atol=1e-5)


def test_adding_an_object_repaints_its_box_only(gligen):
    dog = LayoutObject("dog", "a dog", (0.1, 0.5, 0.45, 0.95))
    photo = Image.new("RGB", (101, 75), "green")
    result = gligen.add(photo, Layout("a dog", [dog]), "a cat to the right of the dog", 0, steps=2)
    existing, cat = result.layout.objects
    assert (existing.box, cat.label) == (dog.box, "cat")
    assert cat.box[0] > 0.3
    differs = np.any(np.array(result.image) != np.array(photo), 2)
    x0, y0, x1, y1 = to_pixels(cat.box, 101, 75)
    assert differs[y0:y1, x0:x1].mean() > 0.9
    assert differs.sum() == differs[y0:y1, x0:x1].sum()


def test_the_checkpoints_safety_checker_stays_on(tmp_path, small_layout):
    pipe = tiny.build_stable_diffusion(gated=True)
    checker, extractor = tiny.build_strict_safety_checker()
    pipe.register_modules(safety_checker=checker, feature_extractor=extractor)
    pipe.save_pretrained(tmp_path)
    result = Renderer.from_pretrained(tmp_path, device="cpu")(small_layout, steps=1)
    assert result.flagged
    assert result.image.getbbox() is None


def test_unusable_models_get_one_line_with_a_remedy(
    models, tmp_path, gligen, small_layout, monkeypatch
):
    tiny.build_stable_diffusion(gated=True, in_channels=9).save_pretrained(tmp_path / "inpainting")
    (tmp_path / "sana").mkdir()
    (tmp_path / "sana" / "model_index.json").write_text('{"_class_name": "SanaPipeline"}')
    for name, remedy in [
        ("inpainting", "text-to-image"),
        ("sana", "--format"),
        ("none", "directory"),
    ]:
        with pytest.raises(LayoutError, match=remedy) as error_info:
            Renderer.from_pretrained(tmp_path / name, device="cpu")
        assert "\n" not in str(error_info.value)
    with pytest.raises(LayoutError, match="requires a Stable Diffusion 1 or 2"):
        Renderer.from_pretrained(models / "sdxl", device="cpu", gligen=str(models / "gligen"))
    monkeypatch.setattr(
        gligen.pipe.unet, "forward", lambda *_, **__: torch.empty(2**60, dtype=torch.int8)
    )
    with pytest.raises(LayoutError, match="--offload"):
        gligen(small_layout)


def test_the_faithfulness_benchmark_writes_a_sheet_and_both_scores(models, tmp_path, capsys):
    from benchmarks.faithfulness import main

    (tmp_path / "prompts.txt").write_text("a cat on a sofa\n")
    options = {"model": models / "sdxl", "detector": models / "owl", "device": "cpu", "steps": 1}
    options |= {"input": tmp_path / "prompts.txt", "out": tmp_path / "sheet.png", "seeds": 1}
    main([f"--{name}={value}" for name, value in options.items()])
    scores = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert all(0 <= scores[name] <= 1 for name in ("with layouts", "without"))
    assert Image.open(tmp_path / "sheet.png").width > 600


@pytest.mark.skipif(
    "LAYOUTGEN_MODEL" not in os.environ, reason="set LAYOUTGEN_MODEL to a checkpoint"
)
@pytest.mark.parametrize(
    "caption", ["a woman riding a brown horse on the beach", "three cups on a table, no spoons"]
)
def test_a_real_checkpoint_draws_the_readmes_examples(caption, tmp_path):
    from layoutgen.photos import Annotator

    result = Renderer.from_pretrained(os.environ["LAYOUTGEN_MODEL"])(caption, seed=0, steps=30)
    result.save(tmp_path / "result.png")
    assert Annotator().faithfulness(result.image, result.layout) > 0.25
