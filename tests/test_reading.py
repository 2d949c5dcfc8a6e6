"""Stability of a reading, names, implied objects, casts and unread words."""

import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.obedience import read_cases
from layoutgen import LayoutError
from layoutgen.geometry import compute_area, compute_center, intersect_boxes

CAPTIONS = [
    caption
    for caption, _ in read_cases(Path(__file__).parents[1] / "benchmarks/captions/development.txt")
    if caption.isascii() and not set(caption) & set("\"'<-") and "BREAK" not in caption
]
STORY = "Mira and Bruno eat pancakes while Pip peeks out of a teacup"
CAST = {
    "Mira": "a little girl in a yellow raincoat",
    "Bruno": "a big brown bear",
    "Pip": "a tiny mouse",
}


def get_reading(scene):
    links = [(link.subject, link.relation, link.object) for link in scene.links]
    return [(thing.label, thing.count) for thing in scene.things], links


def get_boxes(layout):
    return {item.key: item.box for item in layout}


@given(
    st.sampled_from(CAPTIONS), st.sampled_from([str.lower, str.title, str.swapcase, "{}.".format])
)
@example(caption="score_9, score_8_up, 1girl", change=str.title)
def test_case_and_a_final_full_stop_do_not_change_the_reading(pipe, caption, change):
    caption = caption.lower().replace(" and ", " & ") if change is str.swapcase else caption
    assert get_reading(pipe.parse(change(caption))) == get_reading(pipe.parse(caption))


@pytest.mark.parametrize("suffix", [", oil painting", ", highly detailed, 8k, soft light"])
def test_a_style_suffix_rarely_changes_the_objects(pipe, suffix):
    pairs = zip(
        pipe.parse_all(CAPTIONS), pipe.parse_all([c + suffix for c in CAPTIONS]), strict=True
    )
    changed_count = sum(get_reading(before)[0] != get_reading(after)[0] for before, after in pairs)
    assert changed_count <= 0.05 * len(CAPTIONS)


@pytest.mark.parametrize("caption", ["un chat noir", "perro grande"])
def test_a_short_foreign_caption_is_refused(pipe, caption):
    with pytest.raises(LayoutError, match="English"):
        pipe(caption)


def test_a_negated_relation_keeps_the_boxes_apart(pipe):
    boxes = get_boxes(pipe("a cat that is not on a table"))
    assert compute_area(intersect_boxes(boxes["cat"], boxes["table"])) == 0


def test_a_part_of_the_parent_sets_the_position(pipe):
    boxes = get_boxes(pipe("a sticker on the bottom of a suitcase"))
    _, top, _, bottom = boxes["suitcase"]
    assert (top + 2 * bottom) / 3 < compute_center(boxes["sticker"])[1] < bottom


def test_an_empty_third_is_a_third(pipe):
    [region] = pipe.parse("a poster of a fox. Leave the lower third empty.").empty_regions
    assert region == pytest.approx((0, 2 / 3, 1, 1))


def test_a_phrase_never_ends_in_a_preposition(pipe):
    [sailor] = pipe("portrait of a sailor in profile with a stormy background")
    assert sailor.phrase in ("a sailor", "a sailor in profile")


def test_names_stay_as_typed(pipe):
    assert {"Mira", "Bruno", "Pip"} <= {item.phrase for item in pipe(STORY)}


def test_a_brief_keeps_its_last_element(pipe):
    layout = pipe('Ad with a can of coffee, the headline "Wake Up", and the brand logo.')
    assert sorted(item.label.split()[-1] for item in layout) == ["can", "logo", "text"]


def test_unread_words_are_listed(pipe):
    layout = pipe("1girl, 赤い傘, 黒猫")
    assert [item.label for item in layout] == ["girl"]
    assert layout.unmet == ("could not read 赤い傘", "could not read 黒猫")
    assert not pipe('a sign that says "出口"').unmet


def test_the_command_line_says_why_a_layout_is_empty(capsys):
    from layoutgen.cli import main

    assert main(["plan", "a sunset"]) == 0
    assert "only a background (a sunset)" in capsys.readouterr().err


def test_style_is_kept(pipe):
    style = pipe("a fox on a log, watercolor, soft morning light").style
    assert (style["medium"], style["light"]) == ("watercolor", "soft morning light")


def test_an_implied_object_is_marked_and_named(pipe):
    layout = pipe("a violinist")
    assert {item.label: item.implied for item in layout} == {"violinist": False, "violin": True}
    assert layout.prompt == "a violinist, a violin"
    assert [item.label for item in pipe("a violinist", fill=False)] == ["violinist"]


@pytest.mark.parametrize("caption", ["a medieval battle", "a busy farmers market"])
def test_a_place_or_an_event_is_furnished(pipe, caption):
    layout = pipe(caption)
    assert len(layout) >= 3 and all(
        item.implied and item.phrase in layout.prompt for item in layout
    )
    assert (
        len({frozenset(item.label for item in pipe(caption, seed=seed)) for seed in range(6)}) > 1
    )
    assert not pipe(caption, fill=False).objects


def test_fill_furnishes_any_scene(pipe):
    labels = Counter(
        (item.label == "cat", item.implied) for item in pipe("a cat in a kitchen", fill=True)
    )
    assert labels[True, False] == 1 and labels[False, True] >= 2


def test_a_cast_gives_names_their_phrases_and_sizes(pipe):
    layout = pipe(STORY, cast=CAST)
    characters = {item.name: item for item in layout if item.name}
    assert {name: item.label for name, item in characters.items()} == {
        "Mira": "girl",
        "Bruno": "bear",
        "Pip": "mouse",
    }
    assert all(
        CAST[name] in item.phrase and CAST[name] in layout.prompt
        for name, item in characters.items()
    )
    assert 3 * compute_area(characters["Pip"].box) < compute_area(characters["Bruno"].box)


def test_like_matches_by_name_first(pipe):
    cast = {"Ada": "a girl", "Zoe": "a girl"}
    first = pipe("Ada waves at Zoe", cast=cast)
    assert get_boxes(pipe("Zoe smiles at Ada", cast=cast, like=first)) == get_boxes(first)


@pytest.mark.parametrize("text", [json.dumps(CAST), "\ufeff# cast\r\nMira: a little girl\r\n\r\n"])
def test_the_command_line_reads_a_cast(run, tmp_path, text):
    (tmp_path / "cast.txt").write_text(text, encoding="utf-8")
    status, [layout], _ = run("plan", "Mira reads a book", "--cast", "cast.txt")
    assert status == 0 and {item["label"] for item in layout["objects"]} == {"girl", "book"}


@pytest.mark.parametrize(
    ("option", "value"), [("cast", ["Mira"]), ("cast", {"Mira": ""}), ("fill", "yes")]
)
def test_a_bad_option_names_itself(pipe, option, value):
    with pytest.raises(LayoutError, match=option):
        pipe("a cat", **{option: value})


def test_loras_belong_to_their_section_or_cast_entry(pipe):
    layout = pipe("<lora:ink:0.5> a park ADDCOMM a knight <lora:armor:0.8> ADDCOL a dragon")
    assert {item.label: item.loras for item in layout} == {"knight": {"armor": 0.8}, "dragon": {}}
    [mira] = pipe("Mira jumps", cast={"Mira": "a girl <lora:mira> <reference:portrait>"})
    assert (mira.phrase, mira.loras, mira.reference) == ("a girl", {"mira": 1}, "portrait")
