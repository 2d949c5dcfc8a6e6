"""What the parser reads beside things and relations, and the exact parts that it is built from."""

import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from layoutgen import LayoutError
from layoutgen.geometry import compute_intersection_area
from layoutgen.language.numerals import TENS, UNITS, parse_numbers
from layoutgen.language.phrases import add_article
from layoutgen.parsing.tokenization import WINDOW_SIZE, tokenize_prompt
from layoutgen.prompt_syntax.normalization import normalize_prompt
from layoutgen.prompt_syntax.regions import parse_regions
from layoutgen.scene import Relation

SYNTAX = """cat " ' “ ” ( ) [ ] :1.2 --no --ar 3:2 BREAK ADDCOL ADDROW ADDCOMM AND MASK(0 0.5, ,
Negative prompt: <lora:x:1> 's ¶ 😀 ＡＢ"""
syntax = st.lists(st.sampled_from([*SYNTAX.split(), "\n"]), max_size=14).map(" ".join)


def get_center_x(item):
    return (item.box[0] + item.box[2]) / 2


@given(syntax | st.text(max_size=30))
def test_cleaning_moves_no_character(caption):
    prompt = normalize_prompt(caption)
    words = tokenize_prompt(prompt)
    assert len(prompt.text) == len(caption)
    assert all(a.end <= b.start for a, b in pairwise(words))
    assert all(word.text in ('"', prompt.text[word.start : word.end]) for word in words)


@given(st.integers(0, 9), st.integers(2, 9), st.integers(1, 9), st.sampled_from([[], ["-"]]))
def test_numbers_in_words_add_up(hundreds, tens, units, hyphen):
    words = [*[UNITS[hundreds], "hundred", "and"] * bool(hundreds), TENS[tens - 2], *hyphen]
    assert parse_numbers([*words, UNITS[units], "cats"]) == [
        (100 * hundreds + 10 * tens + units, len(words) + 1)
    ]


@pytest.mark.parametrize(
    ("singular", "plural"),
    [("woman", "women"), ("puppy", "puppies"), ("bench", "benches"), ("goose", "geese")],
)
def test_inflection_goes_both_ways(pipe, singular, plural):
    lexicon = pipe.vocabulary.lexicon
    assert (lexicon.pluralize(singular), lexicon.singularize(plural)) == (plural, singular)


@pytest.mark.parametrize(
    "forms",
    "taxi:taxis stadium:stadiums bus:buses brother:brothers pea:peas diva:divas person:people "
    "knife:knives mouse:mice child:children tomato:tomatoes dino:dinos moose:moose sheep:sheep "
    "jeans:jeans canvas:canvases fireman:firemen ottoman:ottomans cow:cows ski:skis".split(),
)
def test_pluralize_uses_the_common_form(pipe, forms):
    singular, plural = forms.split(":")
    assert pipe.vocabulary.lexicon.pluralize(f"toy {singular}") == f"toy {plural}"


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("a woman Riding a horse", "Riding"),
        ("a cat to the left of a dog", "to the left of"),
        ('{"scene": "on a farm", "subjects": ["a cat on a sofa"]}', "on"),
    ],
)
def test_a_relationship_span_covers_its_predicate(pipe, caption, expected):
    [relationship] = pipe.parse(caption).links
    start = caption.rindex(expected)
    assert relationship.span == (start, start + len(expected))


def test_the_article_follows_the_sound():
    assert [*map(add_article, ["owl", "unicorn", "hourglass"])] == [
        "an owl",
        "a unicorn",
        "an hourglass",
    ]


@pytest.mark.parametrize("quotes", ['""', "''", "“”", "‘’"])
def test_lettering_keeps_its_case_in_any_quotes(pipe, quotes):
    caption = f"a saxophone, the title {quotes[0]}JAZZ & Co{quotes[1]} at the top"
    saxophone, title = pipe(caption)
    assert (saxophone.label, title.label, title.text) == ("saxophone", "text", "JAZZ & Co")
    assert title.box[3] < 0.5 and title.box[2] - title.box[0] > 2 * (title.box[3] - title.box[1])
    assert pipe(caption, pinned={"text": (0, 0, 1, 0.1)})[-1].box == (0, 0, 1, 0.1)


@pytest.mark.parametrize(
    ("words", "area"),
    [("Leave the top third empty", (0, 0, 1, 0.3)), ("copy space on the right", (0.7, 0, 1, 1))],
)
@pytest.mark.parametrize("seed", [None, 1])
def test_an_empty_area_stays_clear(pipe, words, area, seed):
    layout = pipe(f"A teapot and two cups on a tray. {words}", seed=seed)
    assert len(layout) == 4
    assert not compute_intersection_area(
        np.array([item.box for item in layout]), np.array(area)
    ).any()


@pytest.mark.parametrize(
    ("prompt", "areas"),
    [
        ("a ADDCOMM b ADDCOL c", [None, (0, 0, 0.5, 1), (0.5, 0, 1, 1)]),
        ("a ADDROW b ADDCOL c", [(0, 0, 1, 0.5), (0, 0.5, 0.5, 1), (0.5, 0.5, 1, 1)]),
        (
            "a MASK(0 0.25, 0.5 1) AND b AREA(256 512, 0 128)",
            [(0, 0.5, 0.25, 1), (0.5, 0, 1, 0.25)],
        ),
        ("a BREAK b", [None, None]),
    ],
)
def test_regional_keywords_give_areas(prompt, areas):
    assert [section.area for section in parse_regions(prompt)] == areas


@pytest.mark.parametrize(
    ("caption", "attributes"),
    [
        ("library, 2girls\n2girls, red hair\n2girls, silver hair", ["red hair", "silver hair"]),
        ("2women ADDCOMM market ADDCOL woman, beret ADDCOL woman, braids", ["woman", "braids"]),
        ("2girls ADDCOMM red hair ADDCOL blue hair", ["red hair", "blue hair"]),
    ],
)
def test_each_section_is_one_character(pipe, caption, attributes):
    people = [item for item in pipe(caption) if item.label in ("girl", "woman")]
    people.sort(key=lambda item: attributes[1] in item.phrase)
    assert [
        attribute in item.phrase for item, attribute in zip(people, attributes, strict=True)
    ] == [True, True]
    assert not any("add" in item.phrase for item in people)
    assert "ADDCOL" not in caption or get_center_x(people[0]) < 0.5 < get_center_x(people[1])


def test_json_prompts_are_read_and_their_boxes_are_pins(pipe):
    kite = {"description": "a red kite", "position": "top left"}
    layout = pipe(json.dumps({"scene": "a park", "subjects": [kite, {"description": "two boys"}]}))
    assert (sorted(o.label for o in layout), layout.background) == (
        ["boy", "boy", "kite"],
        "a park",
    )
    assert max(next(item.box for item in layout if item.label == "kite")) < 0.53
    elements = [
        {"type": "obj", "bbox": [200, 100, 900, 700], "desc": "A gold saxophone with pearl keys"},
        {"type": "text", "bbox": [0, 0, 100, 1000], "text": "JAZZ", "desc": "bold"},
    ]
    layout = pipe(json.dumps({"compositional_deconstruction": {"elements": elements}}))
    assert [(o.label, o.text, o.box) for o in layout] == [
        ("saxophone", "", (0.1, 0.2, 0.7, 0.9)),
        ("text", "JAZZ", (0, 0, 1, 0.1)),
    ]
    with pytest.raises(LayoutError, match="a bbox must be"):
        pipe(json.dumps({"elements": [{"bbox": [9, 9, 1, 1], "desc": "a cat"}]}))


@pytest.mark.parametrize(
    "caption",
    ["un perro corre por la playa", "Ein Hund sitzt unter dem Baum", "猫が屋根の上にいる"],
)
def test_another_language_is_refused(pipe, caption):
    with pytest.raises(LayoutError, match="English"):
        pipe(caption)


@pytest.mark.parametrize(
    "caption", ["a croissant and a café au lait", 'a sign that says "Bienvenue à Paris"', "sushi"]
)
def test_loan_words_and_quoted_lettering_pass(pipe, caption):
    assert pipe(caption).objects


def test_rows_and_crowds(pipe):
    tops = sorted(round(item.box[1], 2) for item in pipe("two rows of four chairs"))
    assert tops == [tops[0]] * 4 + [tops[-1]] * 4 and tops[0] < tops[-1]
    assert [(o.label, o.count) for o in pipe("10000000000000000 cats")] == [("cat", 10**15)]


def test_what_one_lacks_and_another_has_is_not_negative(pipe):
    scene = pipe.parse("a man with no hat and a woman with a hat")
    [link] = scene.links
    assert (scene.things[link.subject].label, link.relation, scene.negative) == (
        "woman",
        Relation.WEARS,
        (),
    )


def test_clothes_get_a_box_when_a_pin_names_them(pipe):
    caption, box = "a woman in a red dress", (0.4, 0.3, 0.6, 0.8)
    assert [item.phrase for item in pipe(caption)] == [caption]
    woman, dress = pipe(caption, pinned={"dress": box})
    assert (woman.label, dress.phrase, dress.box) == ("woman", "red dress", box)


def test_a_long_caption_is_read_to_its_end(pipe):
    caption = "The light is soft and warm, and the mood is calm. " * 150 + "A zebra stands there."
    assert len(tokenize_prompt(normalize_prompt(caption))) > 5 * WINDOW_SIZE
    assert [item.label for item in pipe(caption)] == ["zebra"]


@pytest.mark.parametrize("filler", ['"', "negative prompt: ", "million ", "(", "--no ", "{"])
def test_endless_repetition_ends_in_a_layout_or_one_line(pipe, filler):
    try:
        assert pipe("a cat\n" + filler * (9000 // len(filler))).caption.startswith("a cat")
    except LayoutError as error:
        assert "\n" not in str(error)
