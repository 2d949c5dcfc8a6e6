"""Revising a layout: in words, by name, and under a new caption."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.instructions import find_faults
from layoutgen import Layout, LayoutError, editing
from layoutgen.geometry import compute_area, compute_iou

WORDS = """make move add remove swap replace put the a it them two more cat cats hat table woman
with on
left top bigger smaller and , red "OPEN" zoom in out twice 50% everything mirror to says"""
instructions = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=9).map(" ".join)
CASES = """a dragon and a knight | make the dragon bigger | grew dragon
a dragon and a knight | the knight is too large | shrank knight
a kite and a boy | move the boy to the right side | at boy right
a lamp and a sofa | nudge the lamp up a little | moved lamp up
a cat and a table | put the cat on the table | cat on table
a woman and a dog | give the woman a hat | count hat 1; hat touches woman
a fox, a hare and an owl | get rid of the hare | count hare 0
a fox and an owl | replace the fox with a wolf | count fox 0; count wolf 1
a cactus and a vase | swap the cactus and the vase | swapped cactus vase
two apples and a jug | make it five apples | count apple 5
a white horse and a barn | the horse should be black | says horse black
a guitar | add the title "Live Tonight" at the top | reads Live Tonight; at text top
a mug and the words "Hello" | change the text to "Goodbye" | reads Goodbye
a tent and a pine | zoom out | zoomed out
a bear and a boat | shrink the bear and move it left | shrank bear; moved bear left
a bear and a boat | remove the giraffe | refused
a bear and a boat | hello there | refused"""


def get_boxes(layout):
    return {item.key: item.box for item in layout}


@pytest.mark.parametrize("case", CASES.splitlines())
def test_an_instruction_changes_what_it_names_and_no_more(pipe, case):
    assert find_faults(pipe, *case.split(" | ")) == []


def test_the_checker_finds_faults(pipe):
    faults = find_faults(
        pipe, "a dragon far from a knight", "make the dragon bigger", "shrank dragon"
    )
    assert faults == ["shrank dragon"]


@settings(max_examples=250)
@given(instructions, st.sampled_from(["two cats on a table", 'a woman in a hat, "SALE"', "fog"]))
def test_any_instruction_gives_a_layout_or_one_line(pipe, instruction, caption):
    try:
        edited = pipe.edit(pipe(caption), instruction)
    except LayoutError as error:
        assert "\n" not in str(error)
    else:
        assert (
            len(get_boxes(edited)) == len(edited) and Layout.from_json(edited.to_json()) == edited
        )


def test_what_a_thing_bears_goes_with_it(pipe):
    pins = {"table": (0.1, 0.5, 0.5, 0.9), "cup": (0.2, 0.42, 0.3, 0.55), "lamp": (0.8, 0, 1, 0.3)}
    layout = pipe("a cup on a table, and a lamp", pinned=pins)
    moved = get_boxes(pipe.edit(layout, "move the table right a bit"))
    shift = moved["table"][0] - 0.1
    assert shift > 0 and moved["cup"][0] == pytest.approx(0.2 + shift)
    assert moved["lamp"] == pins["lamp"]


@pytest.mark.parametrize(
    ("caption", "instruction", "revised"),
    [
        ("a cat and a dog in a garden --ar 3:2", "remove the dog", "a cat in a garden --ar 3:2"),
        ("a cat and a dog, watercolor", "remove the cat", "a dog, watercolor"),
        ("a woman riding a brown horse", "make the horse black", "a woman riding a black horse"),
        ("two cups on a table", "make it three cups", "three cups on a table"),
        ("a fox under a tree", "replace the fox with an owl", "an owl under a tree"),
        ("a cat --no dogs --ar 3:2", "add a dog", "a cat, a dog --ar 3:2"),
        ("a cat, no dogs", "add a dog", "a cat, a dog"),
        ("a hundred birds", "just one bird", "a bird"),
        ("a cat left of a dog", "swap the cat and the dog", "a cat and a dog"),
    ],
)
def test_the_caption_is_brought_in_line(pipe, caption, instruction, revised):
    assert pipe.edit(pipe(caption), instruction).caption == revised


def test_a_new_caption_keeps_the_composition_by_phrase(pipe):
    old = pipe("a white horse and a black horse", 768, 512, seed=3)
    new = pipe("a black horse, a dog and a white horse", like=old)
    assert {(o.phrase, o.box) for o in old} < {(o.phrase, o.box) for o in new}
    assert (new.width, new.height) == (768, 512)
    assert pipe("a horse", width=384, like=old).height == 256
    [fox] = pipe("a red fox", like=(plain := pipe("a fox")))
    assert (fox.phrase, fox.box) == ("a red fox", plain[0].box)


def test_a_composition_is_borrowed_by_likeness(pipe, layout):
    borrowed = pipe("a wizard on a camel", like=layout)
    assert (get_boxes(borrowed)["camel"], get_boxes(borrowed)["wizard"]) == tuple(
        o.box for o in layout
    )


def test_adding_keeps_what_is_there(pipe, layout):
    whole, [hat] = editing.add_objects(pipe, layout, "a hat on the woman")
    assert [item.box for item in whole][:2] == [item.box for item in layout]
    assert compute_iou(hat.box, layout[1].box) > 0 and compute_area(hat.box) < compute_area(
        layout[1].box
    )
    assert [item.label for item in editing.add_objects(pipe, layout, "a horse")[1]] == ["horse"]
    with pytest.raises(LayoutError, match="nothing to add"):
        editing.add_objects(pipe, layout, "the horse")
    with pytest.raises(LayoutError, match="no room"):
        editing.add_objects(pipe, pipe("30 apples"), "a bowl")


def test_renaming_and_removing_reach_the_label_and_the_caption(pipe, layout):
    renamed = editing.rename(pipe, layout, 1, "a tall man")
    assert (renamed[1].label, renamed.caption) == ("man", "a tall man riding a brown horse")
    assert editing.remove(pipe, layout, [0]).caption == "a woman"
    with pytest.raises(LayoutError, match="index"):
        editing.remove(pipe, layout, [2])
    foreign = replace(layout, caption="une femme sur un cheval brun")
    assert editing.remove(pipe, foreign, [0]).caption == "a woman, the beach"
