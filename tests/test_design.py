"""Typesetting: from built scenes, so that the arithmetic is tested alone, and from briefs."""

from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layoutgen.geometry import compute_area, compute_center, intersect_boxes
from layoutgen.scene import (
    TEXT_ROLES,
    Arrangement,
    CanvasRegion,
    ObjectGroup,
    Relation,
    Relationship,
    Role,
    Scene,
    SceneObject,
)
from layoutgen.typography import LINE_HEIGHT, fit_text, split_words

CAMPAIGN = (
    'Ad for a thermos. Headline "Hot at Noon", subline "Twelve hours of heat", '
    'a button that says "Shop now", and our logo.'
)
SIZES = [(1080, 1080), (1080, 1920), (1920, 1080), (728, 90), (160, 600)]
texts = st.text("abcdeWM 字", min_size=1, max_size=40).filter(str.strip)


def create_text(text, role, **fields):
    return SceneObject("text", text, text=text, role=role, **fields)


def create_link(subject, relation, other):
    return Relationship(subject, "", other, relation)


def get_boxes(layout):
    return {item.text or item.key: item.box for item in layout}


def get_font_size(layout, text):
    x0, y0, x1, y1 = get_boxes(layout)[text]
    return fit_text(text, (x1 - x0) * layout.width, (y1 - y0) * layout.height).font_size


def compute_overlap(first, second):
    return compute_area(intersect_boxes(first, second))


def assert_equal_values(values):
    assert max(values) - min(values) < 1e-3


@given(texts, st.floats(1, 500), st.floats(1, 500))
def test_fitted_text_stays_in_its_box(text, width, height):
    size, lines = fit_text(text, width, height)
    assert "".join("".join(lines).split()) == "".join(text.split())
    assert size * LINE_HEIGHT * len(lines) <= height * 1.0001
    for words in map(split_words, lines):
        assert size * sum(word.advance for word in words) <= width * 1.0001


@st.composite
def generate_designs(draw):
    regions = st.lists(st.sampled_from(list(CanvasRegion)), max_size=2, unique=True).map(tuple)
    things = [
        create_text(draw(texts), role, regions=draw(regions))
        if role in TEXT_ROLES
        else SceneObject("cup", "a cup", draw(st.integers(1, 3)), role=role, regions=draw(regions))
        for role in draw(
            st.lists(st.sampled_from([None, None, *list(Role)[:-1]]), min_size=1, max_size=9)
        )
    ]
    indices = st.integers(0, len(things) - 1)
    relations = st.sampled_from([r for r in Relation if r != Relation.BETWEEN])
    links = draw(st.lists(st.builds(create_link, indices, relations, indices), max_size=6))
    members = st.lists(indices, min_size=1, max_size=4, unique=True).map(tuple)
    groups = draw(
        st.lists(st.builds(ObjectGroup, st.sampled_from(list(Arrangement)), members), max_size=2)
    )
    panel_count = draw(st.sampled_from([0, 0, 0, 2, 3]))
    return Scene(
        "", (*things,), (*links,), groups=(*groups,), is_design=True, panel_count=panel_count
    )


@given(generate_designs(), st.sampled_from(SIZES), st.none() | st.integers(0, 99), st.booleans())
def test_any_structure_gives_every_text_a_box_and_keeps_its_pin(pipe, scene, size, seed, is_pinned):
    layout = pipe.place(scene, *size, seed)
    if not any(text.startswith("no box left") for text in layout.unmet):
        assert sorted(item.text for item in layout if item.text) == sorted(
            t.text for t in scene.things if t.text
        )
    if is_pinned:
        pins = {layout[0].key: (0.1, 0.4, 0.5, 0.6)}
        pinned = pipe.place(scene, *size, seed, pins)
        assert pins.items() <= {item.key: item.box for item in pinned}.items()


@given(
    st.lists(st.tuples(texts, st.sampled_from(TEXT_ROLES)), min_size=1, max_size=8),
    st.sampled_from(SIZES),
)
def test_texts_keep_the_margins_and_never_overlap(pipe, entries, size):
    things = (SceneObject("cup", "a cup"), *(create_text(*entry) for entry in entries))
    layout = pipe.place(Scene("", things, is_design=True), *size)
    assert all(compute_overlap(a.box, b.box) < 1e-4 for a, b in combinations(layout, 2))
    for x0, y0, x1, y1 in (item.box for item in layout):
        assert min(min(x0, 1 - x1) * size[0], min(y0, 1 - y1) * size[1]) > 0.04 * min(size)


def test_a_row_has_equal_units_and_gaps(pipe):
    labels = ["Pick", "Receive your box", "Enjoy"]
    things = (
        *[SceneObject("icon", "an icon", role=Role.ICON)] * 3,
        *(create_text(t, Role.LABEL) for t in labels),
    )
    links = tuple(create_link(index + 3, Relation.LABELS, index) for index in range(3))
    scene = Scene(
        "", things, links, groups=(ObjectGroup(Arrangement.ROW, (0, 1, 2)),), is_design=True
    )
    boxes = get_boxes(pipe.place(scene, 1600, 900))
    icons = [boxes[key] for key in ("icon", "icon 2", "icon 3")]
    assert_equal_values([b[0] - a[2] for a, b in pairwise(icons)])
    for edge in (1, 3):
        assert_equal_values([icon[edge] for icon in icons])
    for icon, label in zip(icons, labels, strict=True):
        assert_equal_values([compute_center(icon)[0], compute_center(boxes[label])[0]])
        assert boxes[label][1] > icon[3]


def test_a_menu_has_its_prices_in_a_column(pipe):
    items = {"Soup": "$4", "Grilled halloumi": "$12.50", "Flatbread": "$6"}
    lines = ", ".join(f'"{name}" "{price}"' for name, price in items.items())
    layout = pipe(f'Cafe menu titled "Lunch", listing {lines}', 800, 1100)
    boxes = get_boxes(layout)
    assert_equal_values([boxes[name][0] for name in items])
    assert_equal_values([boxes[price][2] for price in items.values()])
    assert (
        boxes["Lunch"][3] < boxes["Soup"][1] < boxes["Grilled halloumi"][1] < boxes["Flatbread"][1]
    )
    assert all(
        compute_center(boxes[a])[1] == pytest.approx(compute_center(boxes[b])[1], abs=1e-3)
        for a, b in items.items()
    )


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("seed", [None, 1])
def test_a_campaign_keeps_its_hierarchy_on_any_canvas(pipe, size, seed):
    layout = pipe(CAMPAIGN, *size, seed)
    boxes, roles = get_boxes(layout), {item.text: item.role for item in layout if item.text}
    assert roles == {
        "Hot at Noon": "title",
        "Twelve hours of heat": "subtitle",
        "Shop now": "button",
    }
    assert get_font_size(layout, "Hot at Noon") > 1.2 * get_font_size(
        layout, "Twelve hours of heat"
    )
    assert boxes["Hot at Noon"][3] <= boxes["Twelve hours of heat"][1]
    assert compute_center(boxes["Shop now"]) == pytest.approx(
        compute_center(boxes["button"]), abs=1e-3
    )
    assert not layout.unmet


def test_a_campaign_reflows(pipe):
    tall, wide, banner = (get_boxes(pipe(CAMPAIGN, *size)) for size in SIZES[1:4])
    assert compute_center(tall["thermos"])[0] == pytest.approx(
        compute_center(tall["Hot at Noon"])[0], abs=1e-3
    )
    assert (
        wide["Hot at Noon"][2] < wide["thermos"][0] or wide["thermos"][2] < wide["Hot at Noon"][0]
    )
    assert (
        min(box[0] for box in banner.values()) < 0.15
        and max(box[2] for box in banner.values()) > 0.85
    )


def test_seeds_give_different_designs(pipe):
    assert len({pipe(CAMPAIGN, 1400, 1000, seed).objects for seed in range(8)}) >= 3


def test_a_design_avoids_its_pin(pipe):
    pin = (0.3, 0.35, 0.7, 0.65)
    layout = pipe(CAMPAIGN, pinned={"thermos": pin})
    assert [item.box for item in layout if compute_overlap(item.box, pin)] == [pin]


def test_each_panel_holds_its_own_scene(pipe):
    layout = pipe(
        'A three-panel comic. Panel 1: a green frog says "Hello." Panel 2: the frog sits on a log. '
        'Panel 3: a heron says "Lunch."',
        1800,
        600,
    )
    panels = sorted(item.box for item in layout if item.role == "panel")
    contents = [
        sorted(
            item.text or item.phrase
            for item in layout
            if compute_overlap(item.box, panel) and item.box != panel
        )
        for panel in panels
    ]
    assert contents == [
        ["Hello.", "a green frog"],
        ["a green frog", "a log"],
        ["Lunch.", "a heron"],
    ]
    boxes = get_boxes(layout)
    assert boxes["Lunch."][3] <= boxes["heron"][1]
