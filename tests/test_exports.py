import ast
import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from diffusers.modular_pipelines.flux3 import prompt_upsampler
from pycocotools.coco import COCO

from layoutgen import Layout, LayoutError, LayoutObject, exports
from layoutgen.formats.comfyui import to_latent_regions
from layoutgen.typography import fit_text

TITLE = LayoutObject("text", "a gold title", (0.25, 0, 0.75, 0.25), text="Café Джаз")
MODEL_FORMATS = sorted(exports.FORMATS.keys() - {"json", "coco"})


def test_gligen(layout):
    assert replace(layout, width=771).to_gligen() == {
        "prompt": "a woman riding a brown horse",
        "negative_prompt": "dogs",
        "gligen_phrases": ["a brown horse", "a woman"],
        "gligen_boxes": [[0.125, 0.25, 0.75, 1.0], [0.5, 0.0, 0.625, 0.5]],
        "width": 768,
        "height": 512,
    }


def test_flux_boxes_pass_diffusers_conversion(layout):
    rows = prompt_upsampler.boxes_to_canvas(exports.to_flux(layout)["boxes"])
    assert rows[0] == {"id": "horse_1", "bbox": [250, 125, 1000, 750], "desc": "a brown horse"}
    assert all(prompt_upsampler.BOX_ID.fullmatch(row["id"]) for row in rows)


def test_flux_counts_ids_from_the_left():
    bears = [LayoutObject("teddy bear", "a bear", (x, 0, x + 0.2, 1)) for x in (0.7, 0.1)]
    assert [b["id"] for b in exports.to_flux(Layout("", bears))["boxes"]] == [
        "teddy_bear_2",
        "teddy_bear_1",
    ]


def test_ideogram(layout):
    prompt = json.loads(layout.export("ideogram"))
    assert list(prompt) == ["high_level_description", "compositional_deconstruction"]
    composition = prompt["compositional_deconstruction"]
    assert composition["background"] == "the beach"
    assert composition["elements"][0] == {
        "type": "obj",
        "bbox": [250, 125, 1000, 750],
        "desc": "a brown horse",
    }


def test_comfyui_chains_one_node_for_each_box(layout):
    graph = exports.to_comfyui(layout)
    [sampler] = [node for node in graph.values() if node["class_type"] == "KSampler"]
    woman = graph[sampler["inputs"]["positive"][0]]["inputs"]
    horse = graph[woman["conditioning_to"][0]]["inputs"]
    assert [horse[key] for key in ("text", "x", "y", "width", "height")] == [
        "a brown horse",
        96,
        128,
        480,
        384,
    ]
    assert graph[horse["conditioning_to"][0]]["inputs"]["text"] == layout.caption


def test_bounding_boxes(layout):
    box = {"x": 96, "y": 128, "width": 480, "height": 384, "metadata": {"desc": "a brown horse"}}
    assert exports.to_bounding_boxes(layout)[0] == box


def test_forge_couple_has_one_line_for_each_row(layout):
    couple = exports.to_forge_couple(replace(layout, caption="two\nlines"))
    assert couple["prompt"].split("\n") == ["two lines", "a brown horse", "a woman"]
    assert [row[:4] for row in couple["mapping"][:2]] == [[0, 1, 0, 1], [0.125, 0.75, 0.25, 1]]


def test_lmd_keeps_any_phrase_as_text(layout):
    phrase = 'it\'s "x"\nBackground prompt: y \\'
    special_layout = replace(layout, objects=[replace(layout.objects[0], phrase=phrase)])
    objects, background, negative = special_layout.export("lmd").split("\n")
    assert ast.literal_eval(objects.removeprefix("Objects: ")) == [(phrase, [64, 128, 320, 384])]
    assert "prompt:" not in objects
    assert (background, negative) == ("Background prompt: the beach", "Negative prompt: dogs")


def test_instance_diffusion(layout):
    first = {
        "bbox": [96, 128, 480, 384],
        "mask": [],
        "category_name": "",
        "caption": "a brown horse",
    }
    assert exports.to_instance_diffusion(layout)["annos"][0] == first


def test_coco_through_pycocotools(layout, tmp_path):
    (tmp_path / "coco.json").write_text(json.dumps(exports.to_coco(layout, layout)))
    coco = COCO(tmp_path / "coco.json")
    [horse] = coco.loadAnns(coco.getAnnIds(imgIds=2, catIds=coco.getCatIds(["horse"])))
    assert (horse["bbox"], horse["area"]) == ([96, 128, 480, 384], 480 * 384)


def test_masks(layout):
    horse, woman = exports.to_masks(layout)
    assert (horse.size, horse.getbbox(), woman.getbbox()) == (
        (768, 512),
        (96, 128, 576, 512),
        (384, 0, 480, 256),
    )


@pytest.mark.parametrize("format", exports.FORMATS)
def test_every_format_takes_an_empty_layout(format):
    assert Layout("a calm sea").export(format)


def test_unknown_format_is_rejected(layout):
    with pytest.raises(LayoutError, match="choose from"):
        layout.export("pdf")


@pytest.mark.parametrize("format", MODEL_FORMATS)
def test_model_formats_have_no_tool_syntax(layout, format):
    caption = "a woman riding a (brown:1.2) horse <lora:x:1> --ar 3:2 --no zebras\nSteps: 20"
    exported = replace(layout, caption=caption).export(format)
    assert not any(word in exported for word in ("lora", "--", "zebras", "Steps"))
    assert ("1.2)" in exported) == (format in ("comfyui", "forge-couple"))


def test_a_phrase_does_not_become_syntax():
    special_layout = Layout(
        "a sign", [LayoutObject("sign", "a (big:2) [A] AND <lora:b:1>", (0, 0, 1, 1))]
    )
    assert to_latent_regions(special_layout)[0]["text"].startswith(r"a \(big:2\)")
    line = exports.to_forge_couple(special_layout)["prompt"].split("\n")[1]
    assert line == r"a \(big:2\) \[A\] and ＜lora:b:1＞"


@pytest.mark.parametrize("format", exports.FORMATS)
def test_text_element_reaches_every_export(format):
    exported = Layout("a poster", [TITLE]).export(format)
    assert TITLE.text in exported or json.dumps(TITLE.text)[1:-1] in exported


def test_ideogram_gets_compact_unescaped_json_with_at_least_one_element():
    element = '{"type":"text","bbox":[0,250,250,750],"text":"Café Джаз","desc":"a gold title"}'
    assert element in Layout("a poster", [TITLE]).export("ideogram")
    composition = exports.to_ideogram(Layout("a calm sea"))["compositional_deconstruction"]
    assert [element["desc"] for element in composition["elements"]] == [
        "The whole scene: a calm sea"
    ]


@pytest.mark.parametrize(
    ("canvas", "exported"),
    [((512, 512), (1024, 1024)), ((680, 384), (1360, 768)), ((771, 500), (768, 496))],
)
def test_flux_gets_a_size_that_it_accepts(canvas, exported):
    arguments = exports.to_flux(Layout("", [], *canvas))
    assert (arguments["width"], arguments["height"]) == exported


def test_flux_prompt_matches_upsampler_format(layout):
    poster = replace(layout, objects=[*layout, TITLE])
    line = poster.export("flux-prompt")
    caption, rows = prompt_upsampler.split_caption(line)
    assert caption == "a woman <woman_1> riding a brown horse <horse_1>, text <En_Text_1>"
    assert rows == prompt_upsampler.boxes_to_canvas(exports.to_flux(poster)["boxes"])
    assert prompt_upsampler.reconcile_boxes(line, rows) == line


@pytest.mark.parametrize("format", sorted(set(MODEL_FORMATS) - {"lmd"}))  # LMD has no prompt
def test_every_prompt_names_implied_objects(format):
    board = LayoutObject("surfboard", "a surfboard", (0, 0.5, 1, 1), implied=True)
    layout = Layout("a man surfing.", [board])
    assert "a man surfing, a surfboard" in layout.export(format)
    assert "a surfboard" in layout.export("lmd")


@pytest.mark.parametrize("format", ["comfyui", "forge-couple"])
def test_negative_prompt_keeps_weights_and_embeddings(format):
    negative = "(worst quality:1.4), embedding:EasyNegative"
    layout = Layout(f"a cat\nNegative prompt: {negative}", negative=["worst quality"])
    assert json.dumps(negative) in layout.export(format)


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("SALE 50%", "a title", "En"),
        ("Café", "a title in French script", "En"),
        ("Bonjour", "a title in French, gold", "Fr"),
        ("Größe", "a title", "De"),
        ("¡Hola!", "a title", "Es"),
        ("Джаз", "a title", "Ru"),
        ("Київ", "a title", "Uk"),
        ("東京の夜", "a title", "Ja"),
        ("新年快乐", "a title", "Zh"),
        ("안녕", "a title", "Ko"),
    ],
)
def test_flux_text_id_has_language_code(text, phrase, expected):
    layout = Layout("a poster", [replace(TITLE, text=text, phrase=phrase)])
    assert exports.to_flux(layout)["boxes"][0]["id"] == f"{expected}_Text_1"


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        (
            {"medium": "linocut", "style": "art deco", "light": "low sun", "palette": "#e07a3f"},
            {
                "aesthetics": "art deco",
                "lighting": "low sun",
                "medium": "linocut",
                "art_style": "art deco",
                "color_palette": ["#E07A3F"],
            },
        ),
        (
            {"medium": "35mm photo", "palette": "muted blues"},
            {
                "aesthetics": "muted blues",
                "lighting": "",
                "photo": "35mm photo",
                "medium": "photograph",
            },
        ),
    ],
)
def test_ideogram_style_block_has_schema_key_order(layout, style, expected):
    prompt = exports.to_ideogram(replace(layout, style=style))
    assert list(prompt)[1] == "style_description"
    assert list(prompt["style_description"].items()) == list(expected.items())


def test_ideogram_has_background_and_no_full_frame_placeholder(layout):
    composition = exports.to_ideogram(replace(layout, background=""))[
        "compositional_deconstruction"
    ]
    assert composition["background"] == "The usual surroundings of the horse, filling the frame"
    composition = exports.to_ideogram(Layout("a calm sea"))["compositional_deconstruction"]
    assert composition["elements"][0]["bbox"] == [100, 100, 900, 900]


def test_ideogram_element_has_alignment_and_colors():
    title = replace(TITLE, phrase="a #ffd700 title", align="left")
    [element] = exports.to_ideogram(Layout("", [title]))["compositional_deconstruction"]["elements"]
    assert (element["desc"], element["color_palette"]) == (
        "a #ffd700 title, left-aligned",
        ["#FFD700"],
    )


@pytest.mark.parametrize(
    ("align", "anchor", "x"), [("", "middle", 384), ("left", "start", 192), ("right", "end", 576)]
)
def test_svg_has_boxes_and_fitted_live_text(layout, align, anchor, x):
    title = replace(TITLE, text="An evening of jazz by the river", role="title", align=align)
    root = ElementTree.fromstring(replace(layout, objects=[*layout, title]).export("svg"))
    rectangle, text = root.find(".//{*}rect"), root.find(".//{*}text")
    assert root.get("viewBox") == "0 0 768 512"
    assert [rectangle.get(key) for key in ("x", "y", "width", "height")] == [
        "96",
        "128",
        "480",
        "384",
    ]
    font_size, lines = fit_text(title.text, 384, 128)
    assert (text.get("class"), text.get("text-anchor")) == ("title", anchor)
    assert float(text.get("font-size")) == pytest.approx(font_size, abs=0.01)
    assert [(line.text, float(line.get("x"))) for line in text] == [(line, x) for line in lines]
    assert all(0 < float(line.get("y")) < 128 for line in text)


def test_svg_keeps_markup_as_text():
    markup = '"><script>a & b</script>'
    item = LayoutObject(markup, markup, (0, 0, 1, 1), text=f"{markup}\nline\0", role=markup)
    document = Layout("a\nposter \ud800", [item]).export("svg")
    root = ElementTree.fromstring(document)
    assert [line.text for line in root.find(".//{*}text")] == [markup, "line\ufffd"]
    assert (root.find(".//{*}script"), "\n" in document) == (None, False)
