"""Test regional attention on every family, with tiny random models and a non-square canvas."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import tiny_transformers
import torch
from PIL import Image
from tiny_renderers import (
    FAMILY_NAMES,
    TRANSFORMERS,
    UNETS,
    build_renderer,
    get_shared_renderer,
    record_outputs,
    render_pixels,
    replace_woman,
    save_lora,
)

from layoutgen import Layout, LayoutError, LayoutObject
from layoutgen.generation import GenerationConfig, Renderer
from layoutgen.generation.canvases import scale_within_native_area
from layoutgen.generation.grounding.masks import AttentionMaskBuilder
from layoutgen.generation.grounding.mentions import build_global_prompt, find_mentions
from layoutgen.geometry import to_pixels

every_family = pytest.mark.parametrize("name", FAMILY_NAMES)
NO_NEGATIVE_PROMPT = ("flux", "flux2", "klein-kv", "qwen21")  # with the default guidance
NO_INPAINTING = ("flux2", "klein-kv", "chroma", "krea2", "qwen21")
# The arguments that make each stock pipeline match the renderer's defaults.
STOCK_ARGUMENTS = {
    "sd": {"guidance_scale": 7.5},
    "sd3": {"guidance_scale": 4.5},
    "qwen": {"negative_prompt": " "},
}


@pytest.fixture
def wide_layout(layout):
    return replace(layout, width=32, height=16)


@every_family
def test_zero_grounding_equals_the_stock_pipeline(name, wide_layout):
    renderer, layout = get_shared_renderer(name), replace(wide_layout, negative=[])
    grounded = render_pixels(renderer, layout)  # first, to check that it removes its hooks
    stock = renderer.pipe(
        prompt=layout.caption,
        width=32,
        height=16,
        num_inference_steps=2,
        generator=torch.Generator().manual_seed(1),
        output_type="np",
        **STOCK_ARGUMENTS.get(name, {}),
    ).images
    assert np.array_equal(render_pixels(renderer, layout, grounding=0), stock)
    assert np.isfinite(grounded).all()
    assert not np.array_equal(grounded, stock)


@every_family
def test_a_phrase_changes_only_its_box_in_the_first_masked_layer(name, wide_layout):
    renderer = get_shared_renderer(name)
    layer, (width, height) = (
        renderer.adapter.get_attention_layers()[0],
        (16, 8) if name in UNETS else (8, 4),
    )
    image_tokens = slice(-32, None) if name in ("krea2", "qwen21") else slice(width * height)
    runs = []
    for phrase in ("a woman", "a queen"):  # equally long, so that no other token moves
        render = partial(
            render_pixels, renderer, replace_woman(wide_layout, phrase=phrase), steps=1
        )
        runs.append([row[image_tokens] for batch in record_outputs(layer, render) for row in batch])
    is_changed = (torch.stack(runs[0]) - torch.stack(runs[1])).abs().amax(2) > 1e-6
    expected = torch.zeros(len(is_changed), height, width, dtype=torch.bool)
    positive = -1 if name in ("sd", "sdxl", "sd3") else 0  # the other row is the negative prompt's
    expected[positive, : height // 2, width // 2 : width * 5 // 8] = True
    assert len(is_changed) == (1 if name in NO_NEGATIVE_PROMPT else 2)
    assert torch.equal(is_changed, expected.flatten(1))


@every_family
def test_token_spans_align_with_the_denoiser_input(name, wide_layout):
    """Change one indices: its embedding must change far more than the previous token's."""
    adapter, embeddings = get_shared_renderer(name).adapter, []

    def record_texts(_, args, kwargs):
        embeddings.append(
            adapter.get_texts(kwargs | {"cap_feats": args[-1]} if args else kwargs)[0]
        )

    with adapter.denoiser.register_forward_pre_hook(record_texts, with_kwargs=True):
        for caption in ("a dog and a cat", "a dog and a rat"):
            render_pixels(
                get_shared_renderer(name), Layout(caption, [], 16, 16), steps=1, guidance=0
            )
    change = (embeddings[0] - embeddings[1]).flatten(1).norm(dim=1)
    spans = adapter.get_token_spans("a dog and a cat")
    indices = [n for n, span in enumerate(spans) if span == (12, 13)]
    assert len(indices) == (2 if name == "sd3" else 1)
    assert name == "sd3" or len(spans) == len(change)
    assert all(change[n] > 3 * change[n - 1] for n in indices)


@pytest.mark.parametrize("name", [name for name in FAMILY_NAMES if name != "qwen21"])
def test_a_batch_equals_individual_calls(name, wide_layout):
    renderer = get_shared_renderer(name)
    cat = LayoutObject("cat", "a cat", (0, 0, 0.5, 0.5))
    layouts = [wide_layout, replace(wide_layout, caption="a cat", objects=[cat])]
    individual = np.concatenate([render_pixels(renderer, layout) for layout in layouts])
    assert np.allclose(render_pixels(renderer, *layouts), individual, atol=1e-4)


@pytest.mark.parametrize("name", [name for name in FAMILY_NAMES if name not in NO_NEGATIVE_PROMPT])
def test_tool_syntax_is_removed_and_negatives_apply(name, wide_layout):
    renderer = get_shared_renderer(name)
    with_syntax = replace(
        wide_layout, caption=f"{wide_layout.caption} <lora:x:1> --no dogs --ar 2:1"
    )
    image = render_pixels(renderer, with_syntax, steps=1)
    assert np.array_equal(image, render_pixels(renderer, wide_layout, steps=1))
    assert not np.array_equal(
        image, render_pixels(renderer, replace(wide_layout, negative=[]), steps=1)
    )


@pytest.mark.parametrize("name", ["sd", "sdxl", "sd3", "flux"])
def test_a_long_prompt_is_not_truncated(name, wide_layout):
    renderer, start = get_shared_renderer(name), "a woman riding a horse, " + "very fine, " * 25
    first, second = (replace(wide_layout, caption=start + end) for end in ("at dawn", "at dusk"))
    assert not np.array_equal(
        render_pixels(renderer, first, steps=1), render_pixels(renderer, second, steps=1)
    )
    batched = renderer([first, wide_layout], [1, 1], steps=1)
    assert batched[1].image == renderer(wide_layout, 1, steps=1).image


def test_clip_token_spans_cover_all_windows():
    adapter, text = get_shared_renderer("sd").adapter, "fine art, " * 12 + "x" * 200 + " a cat"
    letters = [text[start:end] for start, end in adapter.get_token_spans(text)]
    assert "".join(letters) == text.replace(" ", "")
    assert len(letters) == 77 * adapter.count_windows(text)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_prompt_over_the_token_limit_is_rejected(name, wide_layout):
    with pytest.raises(LayoutError, match="tokens; the limit is"):
        get_shared_renderer(name)(replace(wide_layout, caption="a horse, " * 200))


@pytest.mark.parametrize(
    ("caption", "label", "words"),
    [
        ("three people on a bench", "person", "people"),
        ("two women and a dog", "woman", "women"),
        ("(masterpiece:1.2), a cat and two puppies --ar 1:1", "puppy", "puppies"),
        ("a cat next to a red car", "car", "red car"),
    ],
)
def test_mentions_are_found_in_the_prompt(pipe, caption, label, words):
    layout = pipe(caption)
    for item, spans in zip(layout, find_mentions(pipe, layout), strict=True):
        assert any(words in layout.prompt[a:b] for a, b in spans) == (item.label == label)
    assert label in {item.label for item in layout}


def test_the_global_prompt_excludes_mentions(pipe):
    layout = pipe("a black cat and a dog on the beach, oil painting")
    assert build_global_prompt(layout, find_mentions(pipe, layout)) == "on the beach, oil painting"


def test_a_mention_is_masked_outside_its_box(wide_layout, monkeypatch):
    renderer, masks = Renderer(tiny_transformers.build_pipeline("flux"), isolate=True), []
    build_mask = AttentionMaskBuilder.build_joint_mask
    monkeypatch.setattr(
        AttentionMaskBuilder,
        "build_joint_mask",
        lambda *args: masks.append(build_mask(*args)) or masks[-1],
    )
    render_pixels(renderer, replace(wide_layout, caption="women riding a horse"), steps=1)
    image_rows = masks[1].to_dense()[-32:].view(4, 8, -1)  # boxes attend to the caption in layer 1
    spans = renderer.adapter.get_token_spans("women riding a horse")
    assert image_rows[..., spans.index((2, 3))].nonzero().tolist() == [[0, 4], [1, 4]]
    assert image_rows[..., spans.index((7, 8))].all()


def test_text_elements_and_unparsed_objects_are_matched_literally(pipe):
    box = (0, 0, 1, 1)
    objects = [
        LayoutObject("text", "a sign", box, text="OPEN (24h)"),
        LayoutObject("猫", "猫", box),
    ]
    layout = Layout('猫 と 看板 "OPEN (24h)"', objects)
    mentions = [[layout.prompt[a:b] for a, b in spans] for spans in find_mentions(pipe, layout)]
    assert mentions == [["OPEN (24h)"], ["猫"]]


@pytest.mark.parametrize("name", [name for name in FAMILY_NAMES if name not in NO_INPAINTING])
def test_adding_an_object_repaints_its_box_only(name, monkeypatch):
    renderer = get_shared_renderer(name)
    monkeypatch.setattr(type(renderer.adapter), "native_side", 80 if name == "klein" else 32)
    dog = LayoutObject("dog", "a dog", (0.1, 0.5, 0.45, 0.95))
    photo = Image.new("RGB", (101, 75), "green")
    result = renderer.add(
        photo, Layout("a dog", [dog]), "a cat to the right of the dog", 0, steps=2
    )
    existing, cat = result.layout.objects
    assert (existing.box, cat.label) == (dog.box, "cat")
    differs = np.any(np.array(result.image) != np.array(photo), 2)
    x0, y0, x1, y1 = to_pixels(cat.box, 101, 75)
    assert differs[y0:y1, x0:x1].mean() > 0.9
    assert differs.sum() == differs[y0:y1, x0:x1].sum()


def test_qwen_image_21_renders_a_list_like_individual_calls(wide_layout):
    renderer, other = get_shared_renderer("qwen21"), replace(wide_layout, caption="a horse")
    assert (
        renderer([wide_layout, other], [1, 1], steps=2)[1].image
        == renderer(other, 1, steps=2).image
    )


@every_family
def test_partial_grounding_differs_from_none_and_from_full(name, wide_layout):
    renderer = get_shared_renderer(name)
    images = [render_pixels(renderer, wide_layout, grounding=value) for value in (0, 0.5, 1)]
    assert len({image.tobytes() for image in images}) == 3


@every_family
def test_the_style_changes_a_box_through_text_attention(name, wide_layout):
    """Use one box over the whole canvas, so that no background token can carry the style."""
    renderer, horse = get_shared_renderer(name), replace(wide_layout[0], box=(0, 0, 1, 1))
    layer, outputs = renderer.adapter.get_attention_layers()[1], []
    for style in ("watercolor", "photograph"):
        layout = replace(wide_layout, caption=f"a brown horse, {style}", objects=[horse])
        render = partial(render_pixels, renderer, layout, steps=1, guidance=0)
        # Fix the pooled embedding, which would carry the style too.
        with renderer.adapter.denoiser.register_forward_pre_hook(
            zero_pooled_inputs, with_kwargs=True
        ):
            [output] = record_outputs(layer, render)
        outputs.append(output[0, -32:] if name in ("krea2", "qwen21") else output[0, :32])
    assert ((outputs[0] - outputs[1]).abs().amax(1) > 1e-7).all()


def zero_pooled_inputs(_, __, kwargs):
    for inputs in (kwargs, kwargs.get("added_cond_kwargs") or {}):
        for name in {"pooled_projections", "text_embeds"} & set(inputs):
            inputs[name] = torch.zeros_like(inputs[name])


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_phrases_have_no_padding_and_are_not_truncated(name):
    phrases = ["a cat", "a black cat", "a" * 120]
    short, medium, long = map(len, get_shared_renderer(name).adapter.encode_phrases(phrases))
    assert short < 60  # with a chat template, and fewer than the 96 that are encoded
    # Tokens are bytes here. SD3 also has CLIP's tokens, which exclude spaces and end at 75.
    assert (medium - short, long - short) == ((11, 186) if name == "sd3" else (6, 115))


def test_inpainting_never_exceeds_the_native_area(layout):
    adapter = get_shared_renderer("klein").adapter
    for width in range(500, 900, 7):
        canvas = scale_within_native_area(adapter, replace(layout, width=width))
        assert 0.9 < canvas.width * canvas.height / adapter.native_side**2 <= 1


def test_inpainting_without_a_pipeline_is_rejected(wide_layout):
    with pytest.raises(LayoutError, match="cannot inpaint"):
        get_shared_renderer("flux2").add(Image.new("RGB", (32, 16)), wide_layout, "a cat")


@pytest.mark.parametrize("name", [name for name in TRANSFORMERS if name != "qwen21"])
def test_a_saved_model_takes_a_lora_from_the_command_line(name, run, wide_layout, tmp_path):
    pipe = tiny_transformers.build_pipeline(name)
    pipe.save_pretrained("model")
    save_lora(pipe, tmp_path / "lora")
    (tmp_path / "layout.json").write_text(wide_layout.to_json())
    command = ["generate", "--layout", "layout.json", "--model", "model", "--device", "cpu"]
    command += ["--seed", 1, "--steps", 1, "--out"]
    assert run(*command, "a.png")[0] == 0
    assert run(*command, "b.png", "--lora", "lora/pytorch_lora_weights.safetensors")[0] == 0
    assert Image.open("a.png").size == (32, 16)
    assert Image.open("a.png").tobytes() != Image.open("b.png").tobytes()


@every_family
def test_offloading_changes_nothing(name, wide_layout):
    renderer = build_renderer(name)
    before = (
        render_pixels(renderer, wide_layout, steps=1),
        renderer.build_record(GenerationConfig()),
    )
    renderer.pipe.enable_model_cpu_offload(device="cpu")
    assert np.array_equal(before[0], render_pixels(renderer, wide_layout, steps=1))
    assert before[1] == renderer.build_record(GenerationConfig())


@pytest.mark.parametrize(
    ("name", "options", "model_name", "expected"),
    [
        ("flux", {}, "", (28, 3.5)),
        ("flux", {"guidance_embeds": False}, "", (4, 0)),
        ("klein", {"is_distilled": True}, "", (4, 1)),
        ("z-image", {"shift": 3.0}, "", (8, 0)),
        ("z-image", {"shift": 6.0}, "", (50, 5)),
        ("sd3", {}, "stabilityai/stable-diffusion-3.5-large-turbo", (4, 1)),
        ("flux", {}, "Hyper-FLUX.1-dev-16steps", (16, 3.5)),
        ("klein-kv", {}, "", (4, 1)),
        ("chroma", {}, "", (35, 5)),
        ("krea2", {}, "krea/Krea-2-Raw", (28, 4.5)),
        ("krea2", {}, "krea/Krea-2-Turbo", (8, 0)),
        ("qwen21", {}, "", (40, 1)),
        ("sd3", {}, "/home/turbo/stable-diffusion-3.5-large", (28, 4.5)),
    ],
)
def test_distilled_models_get_their_own_steps_and_guidance(name, options, model_name, expected):
    pipe = tiny_transformers.build_pipeline(name, **options)
    pipe.register_to_config(_name_or_path=model_name)
    record = Renderer(pipe).build_record(GenerationConfig())
    assert (record["steps"], record["guidance"]) == expected


def test_an_attention_backend_without_masks_is_rejected(wide_layout):
    renderer = build_renderer("sd3")
    layer = renderer.adapter.get_attention_layers()[0]
    layer.forward = lambda hidden_states, encoder_hidden_states: (
        hidden_states,
        encoder_hidden_states,
    )
    with pytest.raises(LayoutError, match="backend"):
        render_pixels(renderer, wide_layout)


def test_an_interrupt_inside_attention_removes_the_hooks(wide_layout):
    renderer = build_renderer("flux")
    before = render_pixels(renderer, wide_layout, grounding=0)

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    inner = renderer.adapter.get_attention_layers()[0].to_q
    with inner.register_forward_hook(raise_interrupt), pytest.raises(KeyboardInterrupt):
        render_pixels(renderer, wide_layout)
    assert np.array_equal(before, render_pixels(renderer, wide_layout, grounding=0))
