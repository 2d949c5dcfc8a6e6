import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageColor

from layoutgen import Layout, LayoutError, LayoutObject
from layoutgen.drawing import PALETTE, place_tags
from layoutgen.geometry import compute_intersection_area
from layoutgen.layout_files import read_layouts

text = st.text(min_size=1, max_size=20).filter(str.strip)
interval = st.lists(st.floats(0, 1), min_size=2, max_size=2, unique=True).map(sorted)
boxes = st.tuples(interval, interval).map(lambda xy: (xy[0][0], xy[1][0], xy[0][1], xy[1][1]))
objects = st.builds(
    LayoutObject, text, text, boxes, st.integers(1, 999), st.none() | st.floats(0, 1)
)
sides = st.integers(8, 4096)
layouts = st.builds(
    Layout, st.text(), st.lists(objects, max_size=5), sides, sides, st.text(), st.lists(text)
)
values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["label", "box", "count"]), inner)
    ),
    max_leaves=6,
)


@given(layouts)
def test_json_round_trips(layout):
    assert Layout.from_json(layout.to_json()) == layout


@given(layouts)
def test_any_layout_can_be_drawn(layout):
    assert max(layout.draw().size) == min(max(layout.width, layout.height), 1024)


@given(st.sampled_from(["version", "caption", "width", "negative", "objects", "unmet"]), values)
def test_any_field_gives_a_layout_or_a_clear_error(name, value):
    try:
        layout = Layout.from_json(json.dumps({"caption": "a", "objects": [], name: value}))
    except LayoutError as error:
        assert "\n" not in str(error)
    else:
        assert Layout.from_json(layout.to_json()) == layout


def test_version_1_loads_and_unknown_keys_are_ignored():
    stored = (Path(__file__).parent / "stored" / "layout-1.json").read_text()
    assert Layout.from_json(stored).to_dict() == json.loads(stored)
    assert Layout.from_dict(json.loads(stored) | {"path": "a.png"}) == Layout.from_json(stored)


@pytest.mark.parametrize(
    "box",
    [
        (0.5, 0, 0.4, 1),
        (0, 0, 0, 1),
        (10, 20, 300, 400),
        (0, 0, 1, float("nan")),
        (0, 0, 1),
        "0011",
        None,
    ],
)
def test_invalid_box_is_rejected(box):
    with pytest.raises(LayoutError, match="box of 'cat' must be x0, y0, x1, y1"):
        LayoutObject("cat", "a cat", box)


def test_an_array_is_a_box_and_31_boxes_are_too_many(layout):
    assert LayoutObject("cat", "a cat", np.float32([0, 0, 0.5, 1])).box == (0, 0, 0.5, 1)
    with pytest.raises(LayoutError, match="at most 30"):
        replace(layout, objects=layout.objects[:1] * 31)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"version": 2}', "upgrade layoutgen"), ('{"capt', "not valid JSON"), ("[]", "JSON object")],
)
def test_newer_and_damaged_layouts_name_the_cause(text, cause):
    with pytest.raises(LayoutError, match=cause):
        Layout.from_json(text)


def test_layout_file_variants(layout, tmp_path):
    path, pretty = tmp_path / "layout.json", json.dumps(layout.to_dict(), indent=2)
    for text, count in (
        (f"\ufeff{pretty}\r\n", 1),
        (f"{layout.to_json()}\r\n\r\n" * 2, 2),
        (f"[{pretty}]", 1),
        (f"```json\n{pretty}\n```\n", 1),
        (pretty.replace("768", "768.0"), 1),
    ):
        path.write_text(text)
        assert read_layouts(path) == [layout] * count
    path.write_text(f"{layout.to_json()}\n{{}}")
    with pytest.raises(LayoutError, match="line 2"):
        read_layouts(path)


def test_preview_draws_boxes_and_notebooks_get_png(layout):
    image = layout.draw()
    assert image.getpixel((300, 400)) != image.getpixel((700, 400)) == image.getpixel((20, 20))
    assert layout._repr_png_().startswith(b"\x89PNG")


def test_a_layout_has_length_and_indexing(layout):
    assert (len(layout), layout[-1].label) == (2, "woman")


@pytest.mark.parametrize("field", ["phrase", "text"])
def test_preview_distinguishes_accented_and_cyrillic_letters(field):
    item = LayoutObject("text", "a title", (0, 0, 1, 0.5))
    images = [Layout("", [replace(item, **{field: letter})]).draw() for letter in "éèőЖЯ"]
    assert len({image.tobytes() for image in images}) == 5


def test_white_is_legible_on_every_colour():
    channels = np.array([ImageColor.getrgb(colour) for colour in PALETTE]) / 255
    luminance = ((channels + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]
    assert min(1.05 / (luminance + 0.05)) >= 4.5


def test_a_preview_loads_back(layout, tmp_path):
    layout.draw().save(tmp_path / "preview.png")
    assert read_layouts(tmp_path / "preview.png") == [layout]


def test_tags_hide_neither_small_boxes_nor_each_other():
    boxes = {
        "table": (0.1, 0.3, 0.9, 0.9),
        "thimble": (0.1, 0.3, 0.14, 0.34),
        "button": (0.15, 0.3, 0.19, 0.34),
        "needle": (0.2, 0.3, 0.24, 0.34),
    }
    layout = Layout("", [LayoutObject(name, name, box) for name, box in boxes.items()])
    tags = np.array([box for *_, box in place_tags(layout, (500, 500), 12)])
    small_boxes = np.array(list(boxes.values())[1:]) * 500
    assert compute_intersection_area(tags[:, None], small_boxes).max() < 1e-6
    assert np.array_equal(compute_intersection_area(tags[:, None], tags) > 0, np.eye(4))


@pytest.mark.parametrize(("align", "expected"), [("left", 100), ("", 200), ("right", 300)])
def test_preview_aligns_text_within_its_box(align, expected):
    item = LayoutObject("text", "a title", (0.25, 0.25, 0.75, 0.35), text="HH", align=align)
    image = np.array(Layout("", [item], 400, 400).draw())[102:139, 102:299]
    columns = 102 + np.flatnonzero((image[..., 0] < 120).any(0))
    position = {"left": columns.min(), "": columns.mean(), "right": columns.max()}[align]
    assert position == pytest.approx(expected, abs=6)
