import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layoutgen import Layout, LayoutError
from layoutgen.prompt_syntax.normalization import normalize_prompt, parse_canvas_size
from layoutgen.prompt_syntax.patterns import (
    mask_quoted_text,
    resolve_choices,
    to_plain_prompt,
    to_weighted_prompt,
)

FRAGMENTS = st.sampled_from([*"()[]{}<>:|,\\\"'“”\n ", "--no ", "--ar 1:2", " AND ", "cat", "1.2"])


@pytest.mark.parametrize(
    ("caption", "prompt"),
    [
        ("a cat --no dogs", "a cat"),
        ("a cat --no dogs, birds --ar 16:9 --v 6.1 --style raw --tile", "a cat"),
        ("/imagine prompt: https://example.com/a.png a cat —ar 2:3", "a cat"),
        ("a cat\nNegative prompt: dogs,\n(blur:1.3)\nSteps: 20, Sampler: Euler", "a cat"),
        ('"a cat --no dogs"', "a cat"),
        ("a cat, Steps: 20", "a cat"),
        ("a cat <lora:fluffy:0.8> on a sofa, <lora:b:1>, embedding:soft", "a cat on a sofa"),
        ("((best)), (solo), a (red:1.2) [hat], (dogs:-1), (tall)++", "best, solo, a red hat, tall"),
        (r"saber \(fate\), cat:1.3", "saber (fate), cat"),
        ("cat::2 dog::1", "cat, dog"),
        ("2women ADDCOMM market ADDBASE a ADDCOL b ADDROW c", "2women, market, a, b, c"),
        ("a cat MASK(0 0.5, 0 1) AND a dog MASK(0.5 1, 0 1)", "a cat, a dog"),
        ("a cat :1.2 AND a dog.\nBREAK\nHDR BREAK a fox", "a cat, a dog.\nHDR, a fox"),
        ('a sign "A  AND (b:2) --no c" --no "text"', 'a sign "A  AND (b:2) --no c"'),
        ("a sign 'it's a BREAK' | ‘a|b’", "a sign 'it's a BREAK', ‘a|b’"),
        ('a 12" pizza --no 5" olives', 'a 12" pizza'),
        ("a '90s car --no dogs' toys", "a '90s car"),
    ],
)
def test_prompt_has_no_tool_syntax(caption, prompt):
    layout = Layout(caption)
    assert (layout.prompt, layout.caption) == (prompt, caption)


@pytest.mark.parametrize(
    "caption",
    [
        "a cat (asleep),  1,000 birds\n\nat 10:30 ",
        "A BLACK AND WHITE CAT ON A COFFEE BREAK",
        "a lighthouse—no, a tower -- on steps: worn ones",
        "score_9, long_hair, a <cat-toy> :)",
        "a clock (at 10:30)",
        "#FF0000 balloons\n#f00 ribbons\n#1 Dad mug, shirt # 9",
        'a mug "#1 Dad" and a sign "a // b <b>"',
        "1) a cat 2) a dog, R&D",
        "a poster. Size: 18x24",
    ],
)
def test_a_caption_without_syntax_is_its_own_prompt(caption):
    assert to_plain_prompt(caption) == to_weighted_prompt(caption) == caption


def test_weighted_prompt_keeps_weights_and_escapes_quoted_text():
    caption = r'a (red:1.2) hat, saber \(fate\), embedding:soft, "HI (2)" <lora:a:1> --no dogs'
    assert (
        to_weighted_prompt(caption)
        == r'a (red:1.2) hat, saber \(fate\), embedding:soft, "HI \(2\)"'
    )


def test_a_json_prompt_becomes_its_descriptions():
    flux = {
        "scene": "A pier.",
        "subjects": [{"type": "gull", "position": "left"}],
        "color_palette": ["#ffffff"],
        "negative_prompt": "dogs",
    }
    assert to_plain_prompt(json.dumps(flux, indent=2)) == "A pier. gull. left"
    elements = [{"type": "text", "bbox": [0, 0, 9, 9], "text": "A AND b", "desc": "a title"}]
    ideogram = {"high_level_description": "A poster", "parts": {"elements": elements}}
    assert to_plain_prompt(json.dumps(ideogram)) == 'A poster. "A AND b". a title'


@given(st.lists(FRAGMENTS, max_size=12).map("".join))
def test_any_text_has_a_prompt_and_masking_keeps_offsets(caption):
    assert len(mask_quoted_text(caption)) == len(caption)
    assert to_plain_prompt(f'"A|(b:2)" {caption} cat').startswith('"A|(b:2)"')
    assert to_weighted_prompt(f"cat {caption}").startswith("cat")


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("# a dog\na cat\n  #bad hands", "a cat"),
        ("a cat # or a dog\non a sofa", "a cat\non a sofa"),
        ("a cat /* a dog,\na fox */ on a sofa // a bird", "a cat on a sofa"),
        ("<b>a cat</b> on a <i>table</i>", "a cat on a table"),
        ('<p class="x">salt &amp; pepper</p><br/>', "salt & pepper"),
        ("a [cat:dog:0.8] and a [fox:owl:0.2]", "a cat and a owl"),
        ("a [cat:dog:4] in a [hat::0.1] with a [bell:0.9]", "a dog in a hat with a bell"),
        ("a [(cow:1.2)|horse] in a field", "a cow in a field"),
        ("a __animals/farm/goat__ on a __crate*__", "a goat on a crate"),
        ("a {red|blue} ball, {{best}}, {a, b}", "a red ball, best, a, b"),
        ("a {red, blue} ball --ar {3:2, 1:1}", "a red ball"),
        ("a bowl:: fruit::-0.5 nuts::-1 a table::2", "a bowl, a table"),
        ("a cat --profile x1y2 --motion high --sref 12::2 34 --seed -1", "a cat"),
        ("parameters\na cat\nSize: 832x1216", "a cat"),
        ("a cat --n blur --w 768 --h 512 --l 7.5", "a cat"),
        ('--negative_prompt "a dog" --sampler_name "Euler a" --prompt "a cat"', "a cat"),
        ("--prompt a cat on a sofa --styles noir --steps 5", "a cat on a sofa"),
    ],
)
def test_parser_and_image_model_read_the_same_words(caption, expected):
    assert to_plain_prompt(caption) == expected
    normalized = normalize_prompt(caption)
    assert len(normalized.text) == len(caption)
    assert normalized.text.replace(",", " ").split() == expected.replace(",", " ").split()


def test_unmatched_closing_parenthesis_reaches_the_parser():
    assert normalize_prompt("3) a (pig) 4) a cow:1.2)").text == "3) a  pig  4) a cow     "


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{a|{b|c} d}", {"a", "b d", "c d"}),
        ("cat{| in a hat}", {"cat", "cat in a hat"}),
        ("{0::a|2::b|c}", {"b", "c"}),
        ("{2$$a|b}", {"a, b", "b, a"}),
        ("{1-9$$ and $$a|b}", {"a", "b", "a and b", "b and a"}),
        ("${x=!{a|b}}${x}${x}", {"aa", "bb"}),
        ("${x={a|b}}${x}${x}", {"aa", "ab", "ba", "bb"}),
        ("${season:summer}", {"summer"}),
        ("{\n  a\n  # | b\n  | c\n}", {"a", "c"}),
        ("{[a|b]|c}", {"[a|b]", "c"}),
        ('"{OPEN|SHUT}"', {'"OPEN"', '"SHUT"'}),
        ("{a, b} --v 7", {"a --v 7", "b --v 7"}),
        (r"\{a|b\} {c|d", {r"\{a|b\} {c|d"}),
        ('{"scene": "a|b"}', {'{"scene": "a|b"}'}),
    ],
)
def test_seeds_select_exactly_the_possible_choices(template, expected):
    assert {resolve_choices(template, seed) for seed in range(60)} == expected


@pytest.mark.parametrize("template", ["${a=${a}}${a}", "${a=!xx}" + "${a=!${a}${a}}" * 40])
def test_unbounded_variables_are_rejected(template):
    with pytest.raises(LayoutError, match="choices and variables exceed"):
        resolve_choices(template)


def test_boxes_and_prompt_have_the_same_choices(pipe, run):
    template = "a {young|old} {fisherman|shepherd} on a {barrel|crate}"
    assert pipe(template).prompt == "a young fisherman on a barrel"
    assert [item.label for item in pipe.parse(template).things] == ["fisherman", "barrel"]
    layouts = [pipe(template, seed=seed) for seed in range(6)]
    for layout in layouts:
        assert {item.phrase for item in layout} == set(layout.prompt.split(" on "))
    assert len({layout.prompt for layout in layouts}) > 2
    lines = run("plan", template, "--seed", 0, "--samples", 6)[1]
    assert lines == [layout.to_dict() for layout in layouts]


def test_png_info_sets_the_canvas_unless_a_size_is_given(pipe):
    caption = "a cat\nNegative prompt: dog\nSteps: 20, Tile size: 256x256, Size: 832x1216, Seed: 1"
    layouts = pipe(caption), pipe(caption, 640, 480), pipe(caption, width=416)
    assert [(item.width, item.height) for item in layouts] == [(832, 1216), (640, 480), (416, 608)]
    assert parse_canvas_size('a sign "Size: 100x100"\n# --width 640') is None


def test_batch_line_gives_objects_negatives_and_canvas(run):
    line = '--prompt "a cat on a sofa" --negative_prompt "rug, lamp" --width 640 --height 384'
    Path("batch.txt").write_text(f"{line} --steps 30\n")
    [layout] = map(Layout.from_dict, run("plan", "--input", "batch.txt")[1])
    assert (sorted(item.label for item in layout), layout.negative) == (
        ["cat", "sofa"],
        ("rug", "lamp"),
    )
    assert (layout.prompt, layout.width, layout.height) == ("a cat on a sofa", 640, 384)
    assert to_plain_prompt(r'--prompt "a sign \"OPEN\" on a door"') == 'a sign "OPEN" on a door'


def test_negative_weights_name_negatives():
    assert normalize_prompt("a bowl:: fruit::-0.5 nuts::-1").negative == ["fruit", "nuts"]


def test_weighted_prompt_keeps_schedules():
    caption = "a [cow|horse], [fog::0.4], [day:night:5]"
    assert to_weighted_prompt(caption) == caption


def test_weighted_negative_keeps_weights_and_embeddings(pipe):
    negative = "(worst quality, blur:1.4), embedding:EasyNegative, Dogs"
    layout = pipe(f"a cat\nNegative prompt: {negative}\nSteps: 20")
    assert layout.negative == ("worst quality", "blur", "dogs")
    assert layout.weighted_negative == negative
    edited = replace(layout, negative=["dogs", "a hat (red)"])
    assert edited.weighted_negative == r"a hat \(red\), embedding:EasyNegative, Dogs"


@pytest.mark.parametrize(
    ("position", "relation"),
    [
        ("Right foreground, slightly nearer than the teapot", "in front of"),
        ("farther from the camera than the teapot", "behind"),
        ("to the left of the teapot", "left of"),
    ],
)
def test_position_that_names_another_subject_adds_a_relation(pipe, position, relation):
    subjects = [{"description": "Green mug", "position": position}, {"description": "Iron teapot"}]
    scene = pipe.parse(json.dumps({"subjects": subjects}))
    assert [item.label for item in scene.things] == ["mug", "teapot"]
    assert [(link.subject, link.relation, link.object) for link in scene.links] == [
        (0, relation, 1)
    ]
    assert "left" not in scene.things[0].regions
