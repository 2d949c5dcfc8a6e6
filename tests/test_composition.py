"""Sizes, depth and framing."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from layoutgen.geometry import compute_area, compute_center, intersect_boxes
from layoutgen.placement.constraints import build_constraints
from layoutgen.placement.inequalities import measure_boxes
from layoutgen.placement.instances import Instances
from layoutgen.placement.keys import generate_keys
from layoutgen.scene import CanvasRegion, Relation, Relationship, Scene


def get_areas(layout):
    return {item.label: compute_area(item.box) for item in layout}


def get_boxes(layout):
    return {item.label: item.box for item in layout}


@pytest.mark.parametrize(
    ("caption", "small", "large"),
    [
        ("an ant next to a house", "ant", "house"),
        ("a house next to an ant", "ant", "house"),
        ("a bee on a sunflower", "bee", "sunflower"),
        ("a drone flying over a lighthouse", "drone", "lighthouse"),
    ],
)
@pytest.mark.parametrize("seed", [None, 1])
def test_things_have_their_real_proportions(pipe, caption, small, large, seed):
    by_label = get_areas(pipe(caption, seed=seed))
    assert 4 * by_label[small] < by_label[large]


def test_a_stated_size_wins_over_the_real_one(pipe):
    by_label = get_areas(pipe("an ant bigger than a house"))
    assert by_label["ant"] > by_label["house"]


def test_the_shot_sets_the_scale(pipe):
    close, far = (
        get_areas(pipe(caption))["knight"]
        for caption in ("a knight, close-up", "a knight, extreme wide shot")
    )
    assert close > 8 * far


def test_the_setting_places_things(pipe):
    layout = pipe("a knight on a white horse in front of a castle, two birds in the sky")
    assert all(item.box[3] < 0.45 for item in layout if item.label == "bird")
    by_label = get_boxes(pipe("a hot air balloon over a village"))
    [balloon] = (box for label, box in by_label.items() if "balloon" in label)
    assert balloon[3] < by_label["village"][1] + 0.1


def test_a_product_stands_on_its_pedestal(pipe):
    pedestal, bottle = pipe("a perfume bottle on a marble pedestal, product shot")
    assert bottle.box[1] < pedestal.box[1] - 0.15 and pedestal.box[1] < bottle.box[3]


NAMES = "cat lamp sofa cup woman bicycle tree kite table ball".split()


@st.composite
def generate_scenes(draw, vocabulary):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=7, unique=True))
    regions = st.lists(st.sampled_from(list(CanvasRegion)), max_size=1).map(tuple)
    things = [
        replace(
            vocabulary.create_object(name),
            count=draw(st.sampled_from([1, 1, 2, 9])),
            regions=draw(regions),
        )
        for name in names
    ]
    pairs = st.permutations(range(len(names))).map(lambda order: order[:2])
    relations = st.sampled_from([r for r in Relation if r != Relation.BETWEEN])
    links = [
        Relationship(a, "", b, r)
        for (a, b), r in draw(st.lists(st.tuples(pairs, relations), max_size=4))
    ]
    return Scene("", tuple(things), tuple(links))


@given(
    st.data(),
    st.sampled_from([(512, 512), (1024, 256), (64, 4096)]),
    st.none() | st.integers(0, 99),
)
def test_every_guarantee_holds_or_is_unmet(pipe, data, size, seed):
    scene = data.draw(generate_scenes(pipe.vocabulary))
    layout = pipe.place(scene, *size, seed)
    instances = Instances.within_limit(scene, [thing.count for thing in scene.things])
    by_key = {item.key: item.box for item in layout}
    measures = measure_boxes(np.array([by_key[key] for key in generate_keys(instances)]))
    for constraint in build_constraints(instances):
        assert constraint.description in (*layout.unmet, "") or constraint.is_satisfied(
            measures, 0.005
        )
    for item in layout:
        assert (
            compute_area(item.box) >= 0.035**2
            or f"{item.label} at the minimum size" in layout.unmet
        )


def test_receding_things_shrink_towards_the_horizon(pipe):
    layout = pipe("eight cars on a long road, from near to far")
    cars = sorted((item.box for item in layout if item.label == "car"), key=lambda box: box[3])
    heights = [y1 - y0 for _, y0, _, y1 in cars]
    assert len(cars) == 8 and heights == sorted(heights) and heights[-1] > 2.5 * heights[0]


def test_things_spread_over_their_surface(pipe):
    layout = pipe("A jar, a bowl, a teapot, two eggs and a candle on a wooden table")
    items = [item.box for item in layout if item.label != "table"]
    for a, b in combinations(items, 2):
        assert compute_area(intersect_boxes(a, b)) < 0.4 * min(compute_area(a), compute_area(b))


def test_each_musician_holds_their_own_instrument(pipe):
    by_label = get_boxes(pipe("A man holds a guitar and a woman holds a trumpet on a stage"))
    x = {label: compute_center(box)[0] for label, box in by_label.items()}
    assert abs(x["guitar"] - x["man"]) < abs(x["guitar"] - x["woman"])
    assert abs(x["trumpet"] - x["woman"]) < abs(x["trumpet"] - x["man"])
