"""Apply instructions end to end: nothing is removed on a guess, and amounts are exact."""

import numpy as np
import pytest

from benchmarks.instructions import Outcome, classify_faults, find_faults, find_side_effects
from demo.editor_api import EditorApi
from layoutgen import LayoutError
from layoutgen.cli import main
from layoutgen.editor_state import EditorState

POSTER = 'a poster with the title "Moon" and the subtitle "In cinemas"'
APPLES = "five apples on a table"
CASES = [
    ("a vase and a guitar", "do not remove the guitar", "unchanged"),
    ("a vase and a guitar", "move the vase up, don't move the guitar", "moved vase up"),
    ("a vase and a guitar", "keep the guitar, remove the vase", "count vase 0; caption a guitar"),
    ("a dog and a tree", "remove the cat", "refused"),
    ("a red ball and a blue ball", "remove the green ball", "refused"),
    ("a red ball and a blue ball", "remove the ball", "refused"),
    (APPLES, "remove half of the apples", "count apple 3; caption three apples on a table"),
    (APPLES, "remove all but one apple", "count apple 1; caption an apple on a table"),
    (APPLES, "remove the middle apple", "gone middle_apple; caption four apples on a table"),
    (POSTER, 'change the subtitle to "Soon"', f'reads Soon; caption {POSTER[:-12]}"Soon"'),
    (POSTER, "remove the title", 'erased Moon; caption a poster with the subtitle "In cinemas"'),
    ("a dog", "shrink the dog by a quarter", "scale dog 0.75"),
    ("a dog", "try to shrink the dog by 10%", "scale dog 0.9"),
    ("a dog", "make it 12.5% bigger", "scale dog 1.125"),
    ("a giant ant", "make the ant red", "says ant red; caption a giant red ant"),
    ("a scarlet car", "make it two cars", "count car 2; caption two scarlet cars"),
    ("a man walking his dog past a car", "remove the dog", "count dog 0; caption a man and a car"),
    ("a cat on a beach", "make it night", "mentions beach; caption a cat on a beach, night"),
    (
        "a knight on a horse",
        "move the knight and the horse to the left",
        "at horse left; knight on horse; caption a knight on a horse",
    ),
    (
        "a cat left of a dog",
        "move the cat to the right of the dog",
        "cat right dog; caption a cat right of a dog",
    ),
    ("a girl and a dog", "make it three dogs", "count dog 3; caption a girl and three dogs"),
    ("a cat", "replace the cat with two birds", "count cat 0; count bird 2; caption two birds"),
    (POSTER, "add the logo in the top left corner", "at logo top; at logo left"),
    (POSTER, "align the title and the subtitle on the left", "aligned left text"),
    (POSTER, "more margin", "margin"),
    (POSTER, "make it 9:16", "canvas 9:16; reads Moon; reads In cinemas"),
    (APPLES, "space the apples evenly", "spaced apple"),
    ("a boy, a nurse and a bench", "remove the people", "count boy 0; count nurse 0"),
    ("a dog, a tree and a bench", "remove everything but the dog", "count tree 0; count bench 0"),
    ("a dog, a tree and a bench", "leave the dog alone", "unchanged"),
]


@pytest.mark.parametrize(("caption", "instruction", "expected"), CASES, ids=[c[1] for c in CASES])
def test_an_instruction_has_the_expected_outcome(pipe, caption, instruction, expected):
    assert find_faults(pipe, caption, instruction, expected) == []


def test_copies_have_the_size_and_ground_line_of_the_original(pipe):
    edited = pipe.edit(pipe("a girl and a dog"), "make it three dogs")
    boxes = np.array([item.box for item in edited if item.label == "dog"])
    assert np.ptp(boxes[:, 2:] - boxes[:, :2], 0).max() < 0.001
    assert np.ptp(boxes[:, 3]) < 0.125


def test_a_refusal_lists_the_objects(pipe, layout):
    with pytest.raises(LayoutError, match=r"'the cat' matches no .* has a brown horse and a woman"):
        pipe.edit(layout, "remove the cat")


def test_the_checker_tests_magnitudes_captions_and_losses(pipe):
    assert find_faults(pipe, "a dog", "shrink the dog by 10%", "scale dog 0.8") == ["scale dog 0.8"]
    [fault] = find_faults(pipe, "a dog", "make the dog red", "says dog red; caption a dog")
    assert fault == "caption a dog (got 'a red dog')"
    faults = find_side_effects(["grew dog"], pipe("a dog and a tree"), pipe("a dog"))
    assert classify_faults(faults) == Outcome.LOST


def test_the_command_prints_the_summary(pipe, layout, tmp_path, capsys):
    (path := tmp_path / "layout.json").write_text(layout.to_json())
    assert main(["edit", str(path), "remove the woman"]) == 0
    assert capsys.readouterr().err == "layout 1: Removed a woman.\n"


def test_the_demo_returns_the_summary(pipe, layout):
    state = EditorState(layout).to_dict()
    view = EditorApi(pipe).apply_action(state, "instruct", instruction="remove the woman")
    assert view["summary"] == "Removed a woman."
