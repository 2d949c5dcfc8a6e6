"""Test each step of an edit alone: operations, target resolution and application."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layoutgen import Layout, LayoutObject
from layoutgen.editing import operations as ops
from layoutgen.editing.executor import execute_operations
from layoutgen.editing.instruction_parser import parse_operations
from layoutgen.editing.operations import Placement, Target
from layoutgen.editing.state import EditState
from layoutgen.editing.targets import TargetError, resolve_target
from layoutgen.editing.validation import UncertainInstructionError
from layoutgen.language.amounts import parse_amount, parse_canvas_format
from layoutgen.parsing.graph import Entity
from layoutgen.parsing.parser import create_graph
from layoutgen.parsing.tokenization import MentionSpan
from layoutgen.scene import CanvasRegion, Relation, Role

NOUNS = "dog cat lamp chair apple vase guitar bicycle owl".split()


def build_graph(instruction, **flags_by_noun):
    """Return a graph with the given flags on each "the NOUN", regardless of the parser."""
    graph = create_graph(instruction)
    words = [token.text for token in graph.tokens]
    graph.tags = ["outside"] * len(words)
    for noun, flags in flags_by_noun.items():
        head = words.index(noun)
        graph.tags[head - 1 : head + 1] = "modifier", "head"
        mention = MentionSpan("mention", head - 1, head + 1, head)
        count_modes = ["open" if noun.endswith("s") else "1"]
        graph.entities.append(Entity([mention], [], count_modes, None, (), flags={*flags.split()}))
    return graph


def build_target(label, **fields):
    return Target(f"the {label}", label, **fields)


def build_row(*phrases):
    """Return a layout with one box per phrase, from left to right."""
    objects = [
        LayoutObject(phrase.split()[-1], phrase, (0.2 * n, 0.6, 0.2 * n + 0.15, 0.9 - 0.02 * n))
        for n, phrase in enumerate(phrases)
    ]
    return Layout(", ".join(phrases), objects)


@pytest.mark.parametrize(
    ("text", "sign", "expected"),
    [
        ("by a quarter", -1, 0.75),
        ("try to shrink it by 10%", -1, 0.9),
        ("12.5% bigger", 1, 1.125),
        ("down to 60 percent", -1, 0.6),
        ("by twenty-five per cent", 1, 1.25),
        ("half as big", -1, 0.5),
        ("to two thirds", -1, 2 / 3),
        ("by 1/5", -1, 0.8),
        ("1.5x", 1, 1.5),
        ("three times smaller", -1, 1 / 3),
        ("twice as wide", 1, 2),
    ],
)
def test_an_amount_gives_an_exact_factor(text, sign, expected):
    words = [token.text for token in create_graph(text).tokens]
    assert parse_amount(words).to_factor(sign) == pytest.approx(expected)


def test_an_ordinal_is_not_a_fraction():
    assert parse_amount("remove the third apple".split()) is None


def test_the_last_canvas_format_is_the_requested_one():
    assert parse_canvas_format("from portrait to landscape") == (3, 2)
    assert parse_canvas_format("from 1:1 to 1080x1920") == (1080, 1920)


@pytest.mark.parametrize(
    ("instruction", "flags"),
    [
        ("do not remove the dog", {"dog": "!remove"}),
        ("don't move the dog", {"dog": "!left"}),
        ("I don't want the dog removed", {"dog": "!remove"}),
        ("keep the dog, remove the cat", {"dog": "!remove", "cat": "!remove"}),
        ("keep the dog, don't remove the cat", {"dog": "!keep", "cat": "!remove"}),
        ("remove all but the dog", {"dog": "!remove"}),
        ("remove the cats except the dog", {"cats": "!remove", "dog": ""}),
        ("remove the cup from the table", {"cup": "!remove", "table": "!remove"}),
        ("remove two of the cats", {"cats": "!remove"}),
        ("leave the dog alone", {"dog": "!only !keep"}),
        ("move the dog", {"dog": "!remove !move"}),
    ],
)
def test_a_misreading_is_rejected(pipe, instruction, flags):
    with pytest.raises(UncertainInstructionError):
        parse_operations(build_graph(instruction, **flags), pipe.vocabulary)


def test_flags_become_typed_operations(pipe):
    def parse(instruction, **flags):
        return parse_operations(build_graph(instruction, **flags), pipe.vocabulary)

    dog, cat, cats = build_target("dog"), build_target("cat"), Target("the cats", "cat", None)
    assert parse("I don't want the dog", dog="!remove") == [ops.Remove((dog,))]
    assert parse("remove half of the cats", cats="!remove") == [ops.ScaleCount(cats, 0.5)]
    assert parse("remove some of the cats", cats="!remove") == [ops.ScaleCount(cats, 0.6)]
    assert parse("shrink the dog and the cat by half", dog="!shrink", cat="!shrink") == [
        ops.Resize((dog, cat), (0.5, 0.5))
    ]
    assert parse("shrink the dog by 10%, not the cat", dog="!shrink", cat="!keep") == [
        ops.Keep((cat,)),
        ops.Resize((dog,), (0.9, 0.9)),
    ]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (build_target("ball", descriptors=("blue",)), [1]),
        (build_target("ball", selectors=("left",)), [0]),
        (build_target("ball", count=None), [0, 1]),
        (build_target("dog"), [2]),
        (build_target("person", count=None), [3, 4]),
        (build_target("cat"), None),
        (build_target("ball"), None),
        (build_target("ball", descriptors=("green",)), None),
        (build_target("ball", selectors=("third",)), None),
        (build_target("title", role=Role.TITLE, is_text=True), None),
    ],
)
def test_a_removal_target_must_match(pipe, target, expected):
    state = EditState(pipe, build_row("a red ball", "a blue ball", "a poodle", "a boy", "a nurse"))
    if expected is None:
        with pytest.raises(TargetError):
            resolve_target(state, target, is_destructive=True)
    else:
        assert resolve_target(state, target, True) == [state.items[n] for n in expected]


def test_a_text_flag_alone_selects_nothing_for_removal(pipe):
    state = EditState(pipe, pipe('a poster with the title "Moon"'))
    with pytest.raises(TargetError):
        resolve_target(state, build_target("cat", is_text=True, role=Role.TITLE), True)


def test_a_name_outranks_a_label(pipe):
    first, second = build_row("a girl", "a robin")
    state = EditState(pipe, Layout("", [replace(first, name="Robin"), second]))
    assert resolve_target(state, build_target("robin"), True) == state.items[:1]


@pytest.mark.parametrize(
    ("caption", "label", "expected"),
    [
        ("a cat, a dog and a bird", "dog", "a cat and a bird"),
        ("a cat, a dog and a bird", "bird", "a cat and a dog"),
        ("a woman and her dog", "woman", "a dog"),
        ("A cat sleeps on a sofa. A lamp stands nearby.", "cat", "A sofa. A lamp stands nearby."),
        ("(a cat:1.3), a dog, masterpiece <lora:x:1>", "cat", "a dog, masterpiece <lora:x:1>"),
    ],
)
def test_a_removal_leaves_a_grammatical_caption(pipe, caption, label, expected):
    result = execute_operations(pipe, pipe(caption), [ops.Remove((build_target(label),))])
    assert result.layout.caption == expected


def test_a_new_time_of_day_replaces_the_old_one(pipe):
    operations = [ops.SetBackground("night", is_amendment=True)]
    edited, _ = execute_operations(pipe, pipe("a cat on the beach at sunset"), operations)
    assert (edited.caption, edited.background) == ("a cat on the beach, night", "the beach, night")


def test_a_zoom_names_what_it_crops_away(pipe):
    operations = [ops.Zoom(2, (build_target("cat"),))]
    edited, summary = execute_operations(pipe, build_row("a cat", "a dog", "a lamp"), operations)
    assert summary == "Zoomed in on a cat, which cropped away a lamp."
    assert edited.caption == "a cat, a dog"


def test_a_kept_child_does_not_follow_its_parent(pipe, layout):
    operations = [ops.Keep((build_target("woman"),)), ops.Shift((build_target("horse"),), (0.1, 0))]
    edited, _ = execute_operations(pipe, layout, operations)
    assert (edited[0].box, edited[1].box) == ((0.225, 0.25, 0.85, 1.0), layout[1].box)


def test_design_operations_are_exact(pipe):
    layout = build_row("a cup", "a jar", "a vase")
    layout = replace(layout, objects=[*layout[:2], replace(layout[2], box=(0.7, 0.5, 0.85, 0.8))])
    everything = (Target("everything", is_everything=True),)

    def apply(operation):
        return [item.box for item in execute_operations(pipe, layout, [operation]).layout]

    assert [box[0] for box in apply(ops.Distribute(everything))] == [0, 0.35, 0.7]
    assert {box[3] for box in apply(ops.Align(everything, CanvasRegion.BOTTOM))} == {0.9}
    assert apply(ops.Center((build_target("cup"),), (0,)))[0] == (0.425, 0.6, 0.575, 0.9)
    assert apply(ops.ScaleContent(0.8))[0] == (0.1, 0.58, 0.22, 0.82)


def test_a_reflow_keeps_earlier_edits_and_every_field(pipe):
    layout = pipe('a poster with the title "Moon", a rocket and a star --ar 1:1')
    fields = {"loras": {"ink": 0.5}, "reference": "photo", "extras": {"coco": {"id": 7}}}
    objects = [replace(item, **fields) for item in layout]
    layout = replace(layout, objects=objects, style={"medium": "ink"}, extras={"coco": {"id": 1}})
    operations = [
        ops.Remove((build_target("star"),)),
        ops.Restyle((build_target("rocket"),), "red"),
    ]
    edited, _ = execute_operations(pipe, layout, operations)
    reflowed, _ = execute_operations(pipe, edited, [ops.Reflow(9, 16)])
    assert reflowed.caption == 'a poster with the title "Moon" and a red rocket --ar 9:16'
    assert (reflowed.size, reflowed.style, reflowed.extras) == (
        (384, 680),
        layout.style,
        layout.extras,
    )
    assert {item.box for item in reflowed} == {item.box for item in pipe(reflowed.caption)}
    for before, after in zip(edited, reflowed, strict=True):
        assert replace(after, box=before.box, align=before.align) == before
        assert fields.items() <= after.to_dict().items()


def test_a_reflowed_comic_has_the_boxes_of_a_new_plan(pipe):
    caption = "a two-panel comic. Panel 1: a cat. Panel 2: the cat and a dog"
    reflowed, _ = execute_operations(pipe, pipe(caption), [ops.Reflow(1024, 512)])
    assert sorted(o.box for o in reflowed) == sorted(o.box for o in pipe(caption, 1024, 512))


def build_operation(pipe, layout, kind, noun, count):
    """Return an operation of `kind` that is valid for `layout`."""
    labels = sorted({item.label for item in layout if not item.implied})
    target = build_target(labels[NOUNS.index(noun) % len(labels)], count=None)
    anchor = build_target(labels[count % len(labels)], count=None)
    thing = pipe.vocabulary.create_object(noun)
    if kind == "remove" and labels[1:]:
        return ops.Remove((target,))
    if kind == "add" and len(labels) < 5:
        return ops.Add(thing)
    if kind == "replace" and noun not in labels:
        return ops.Replace(target, thing)
    if kind == "move" and anchor != target:
        return ops.Move((target,), placements=(Placement(Relation.LEFT, (anchor,)),))
    if kind == "count":
        return ops.SetCount(target, replace(thing, count=count))
    return ops.Restyle((target,), ("red", "black", "white")[count - 1])


def count_labels(layout):
    return Counter(item.label for item in layout if not item.implied)


@settings(max_examples=12)
@given(
    st.sampled_from(
        ["a dog and a chair", "two apples on a table, watercolor", "a cat under a lamp"]
    ),
    st.lists(
        st.tuples(
            st.sampled_from(["add", "remove", "replace", "move", "count", "restyle"]),
            st.sampled_from(NOUNS),
            st.integers(1, 3),
        ),
        min_size=20,
        max_size=20,
    ),
)
def test_the_caption_plans_the_same_objects_after_twenty_edits(pipe, caption, steps):
    layout = pipe(caption)
    for step in steps:
        layout, _ = execute_operations(pipe, layout, [build_operation(pipe, layout, *step)])
    assert count_labels(pipe(layout.caption)) == count_labels(layout), layout.caption
