"""Captions with their right answers, from the parser through to the boxes."""

from pathlib import Path

import pytest

from benchmarks.obedience import find_faults, read_cases
from layoutgen.scene import Relation

FOLDER = Path(__file__).parents[1] / "benchmarks" / "captions"
CASES = read_cases(FOLDER / "development.txt")


@pytest.mark.parametrize(("caption", "answer"), CASES, ids=[caption for caption, _ in CASES])
def test_the_layout_obeys(pipe, caption, answer):
    for seed in (None, 1):
        layout = pipe(caption, seed=seed)
        assert (find_faults(layout, answer), layout.unmet) == ([], ())


def test_the_checker_finds_faults(layout):
    answer = "2 horse; ~forest; -cats; horse on woman"
    assert find_faults(layout, answer) == [*answer.split("; "), "unasked woman"]


def test_a_scene_can_be_inspected(pipe):
    caption = "(masterpiece:1.2), Two WOMEN riding a brown_horse on the beach --ar 3:2"
    scene = pipe.parse(caption)
    things = [(t.label, t.phrase, t.count, caption[slice(*t.span)]) for t in scene.things]
    assert things == [
        ("woman", "a woman", 2, "Two WOMEN"),
        ("horse", "a brown horse", 1, "a brown_horse"),
    ]
    [link] = scene.links
    assert (link.subject, link.predicate, link.object, link.relation) == (
        0,
        "riding",
        1,
        Relation.ON,
    )
    assert (scene.background, scene.aspect) == ("the beach", 1.5)
