"""Test in a browser that the demo's editor preserves, displays and explains its state."""
# ruff: noqa: F811  (test parameters shadow the imported fixtures)

import json
from itertools import combinations

import numpy as np
import pytest
from demo_driver import (  # noqa: F401
    MAN,
    SERVER_ROUTE,
    browser,
    click_button,
    download_file,
    drag_box,
    fill_caption,
    get_box,
    get_boxes,
    get_button,
    get_field,
    get_pinned_phrases,
    load_file,
    page,
    phone,
    read_displayed_layout,
    replace_by_typing,
    server,
    shared_page,
    submit_field,
    write_layout,
)
from PIL import Image
from playwright.sync_api import expect

from benchmarks.browser import (
    expect_layout,
    open_page,
    start_drag,
)
from layoutgen import Layout, LayoutObject
from layoutgen.geometry import compute_area, compute_intersection_area


def get_bounds(locator):
    """Return the element's `x0, y0, x1, y1` in pixels."""
    x, y, width, height = (locator.bounding_box()[key] for key in ("x", "y", "width", "height"))
    return np.array([x, y, x + width, y + height])


def test_a_typed_size_survives_a_new_color_despite_the_aspect_option(page):
    fill_caption(page, "a red car --ar 16:9")
    submit_field(page, "Width", "1920")
    submit_field(page, "Height", "1080")
    replace_by_typing(page, "red", "blue")
    assert read_displayed_layout(page).size == (1920, 1080)
    assert Layout.from_json(download_file(page, "Download", "json").read_bytes()).size == (
        1920,
        1080,
    )


def test_deleting_the_rider_deletes_her_hat(page):
    get_box(page, "a woman").focus()
    click_button(page, "Delete")
    layout = read_displayed_layout(page)
    assert (layout.prompt, list(get_boxes(page))) == (
        "a brown horse on the beach",
        ["a brown horse"],
    )
    expect(page.locator(".lg-message")).to_have_text("Also deleted: a red hat.")


def test_pins_survive_save_load_and_a_variation(page):
    fill_caption(page, "a dog, a tree and a ball")
    drag_box(page, "ball", -10)
    get_box(page, "a dog").focus()
    click_button(page, "Pin")
    before, path = get_boxes(page), download_file(page, "Save")
    click_button(page, "Kites")
    load_file(page, path)
    page.wait_for_timeout(500)  # the variations of the previous layout are replaced
    click_button(page, "Variation 3")
    assert sorted(get_pinned_phrases(page)) == ["a ball", "a dog"]
    assert [phrase for phrase, box in get_boxes(page).items() if box != before[phrase]] == [
        "a tree"
    ]
    assert read_displayed_layout(page).extras == {}


@pytest.mark.parametrize("is_loaded", [False, True])
def test_the_rider_follows_the_horse_after_an_instruction_or_a_load(page, is_loaded):
    submit_field(page, "Instruction", "make the horse smaller")
    if is_loaded:
        load_file(page, download_file(page, "Save"))
    before = get_boxes(page)
    page.wait_for_timeout(300)  # the CSS transition
    x0, _, _, y1 = get_bounds(get_box(page, "a brown horse"))
    page.mouse.move(x0 + 25, y1 - 25)
    page.mouse.down()
    page.mouse.move(x0 - 45, y1 - 25, steps=3)
    with expect_layout(page):
        page.mouse.up()
    shifts = [sum(box[::2]) / 2 - sum(before[key][::2]) / 2 for key, box in get_boxes(page).items()]
    assert (len(shifts), max(shifts) < -0.08) == (3, True)
    assert get_pinned_phrases(page) == ["a brown horse"]


def test_a_small_box_moves_when_dragged_and_resizes_by_a_handle(page, tmp_path):
    coin = LayoutObject("coin", "a coin", (0.5, 0.5, 0.54, 0.54))
    load_file(page, write_layout(tmp_path, Layout("a coin", [coin])))
    drag_box(page, "coin", 60)
    x0, y0, x1, y1 = get_boxes(page)["a coin"]
    assert (x0 > 0.6, x1 - x0, y1 - y0) == (True, *[pytest.approx(0.04, abs=1e-3)] * 2)
    start_drag(page, "[data-handle=se]", 30, 30)
    with expect_layout(page):
        page.mouse.up()
    assert compute_area(get_boxes(page)["a coin"]) > 0.01


def test_labels_cover_no_small_box_and_no_other_label(page, tmp_path):
    boxes = {"table": (0.1, 0.3, 0.9, 0.9), "tray": (0.11, 0.31, 0.7, 0.89)}
    boxes |= {f"coin {n}": (0.12 + 0.07 * n, 0.31, 0.16 + 0.07 * n, 0.35) for n in range(3)}
    objects = [LayoutObject(name, f"a golden {name}", box) for name, box in boxes.items()]
    load_file(page, write_layout(tmp_path, Layout("", objects)))
    labels = [get_bounds(label) for label in page.locator(".lg-label:visible").all()]
    coins = [get_bounds(get_box(page, item.phrase)) for item in objects[2:]]
    assert len(labels) == 5
    assert all(compute_intersection_area(*pair) < 1 for pair in combinations(labels, 2))
    for coin in coins:
        assert compute_intersection_area(np.array(labels), coin).max() <= compute_area(coin) / 4


@pytest.mark.parametrize("name", ["photo.jpg", "photo.png", "fake.png"])
def test_loading_an_image_without_a_layout_points_to_photos(page, tmp_path, name):
    Image.new("RGB", (20, 20)).save(path := tmp_path / name)
    if name == "fake.png":
        path.write_bytes(b"\xff\x00\x81 not an image")
    load_file(page, path)
    expect(page.locator(".lg-message")).to_have_text(
        f"{name} holds no layout: to read a photo, use the Photos tab."
    )


def test_a_caption_typed_offline_is_saved_and_planned_on_load(page):
    page.route(SERVER_ROUTE, lambda route: route.abort())
    fill_caption(page, "a fox")
    path = download_file(page, "Save")
    saved = Layout.from_json(path.read_bytes())
    assert (saved.caption, saved.objects) == ("a fox", read_displayed_layout(page).objects)
    page.unroute(SERVER_ROUTE)
    click_button(page, "Kites")
    load_file(page, path)
    assert list(get_boxes(page)) == ["a fox"]


def test_an_error_scrolls_into_view_on_a_phone(phone, tmp_path):
    fill_caption(phone, "29 apples and a bowl")
    (tmp_path / "empty.json").touch()
    for action in (
        lambda: submit_field(phone, "Object to add", "a pear"),
        lambda: load_file(phone, tmp_path / "empty.json"),
    ):
        phone.evaluate("scrollTo(0, 10000)")
        expect(phone.locator(".lg-message")).not_to_be_in_viewport()
        action()
        expect(phone.locator(".lg-message.lg-error")).to_be_in_viewport(ratio=0.9)


@pytest.mark.parametrize("template", ["{}", '"{}"', 'the text "{}"'])
def test_a_text_element_can_be_renamed_in_french(page, template):
    text = "Fermé le dimanche et les jours de fête"
    fill_caption(page, 'a sign that says "Open"')
    page.locator("[data-key=text]").focus()
    submit_field(page, "Phrase of the selected box", template.format(text))
    layout = read_displayed_layout(page)
    assert (layout.caption, layout[-1].text) == (f'a sign that says "{text}"', text)


def test_the_seed_field_shows_every_digit(page, phone):
    for client in (page, phone):
        get_field(client, "Seed").fill(str(2**64 - 1))
        assert get_field(client, "Seed").evaluate("node => node.scrollWidth <= node.clientWidth")
        get_field(client, "Seed").clear()


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("a sunset", "names only a background, a sunset"),
        ("no dogs", "names only what to leave out"),
        ("", "Type a caption"),
        ("a cat to the left of a dog, the dog to the left of the cat", "Could not meet: "),
    ],
)
def test_an_empty_layout_and_unmet_constraints_are_explained(page, caption, expected):
    fill_caption(page, caption)
    expect(page.locator(".lg-message")).to_contain_text(expected)


def test_an_svg_export_has_its_suffix(page):
    get_field(page, "Format").select_option("svg")
    with page.expect_download() as download:
        get_button(page, "Download").click()
    assert download.value.suggested_filename == "layout.svg"
    assert download.value.path().read_text() == read_displayed_layout(page).export("svg")


def test_optional_fields_survive_every_action(page, tmp_path):
    def get_metadata(layout):
        names = ("role", "align", "implied", "name", "loras", "reference", "extras")
        rows = {item.label: [getattr(item, name) for name in names] for item in layout}
        return rows["dog"], rows["kite"], layout.style, layout.extras

    fields = {"role": "logo", "align": "left", "name": "Rex", "reference": "rex.png"}
    dog = LayoutObject(
        "dog", "a brown dog", MAN, loras={"rex": 0.8}, extras={"coco": {"id": 3}}, **fields
    )
    kite = LayoutObject("kite", "a kite", (0.7, 0.05, 0.9, 0.2), implied=True)
    layout = Layout("a brown dog", [dog, kite], style={"medium": "oil"}, extras={"coco": {"id": 1}})
    load_file(page, write_layout(tmp_path, layout))
    for action in (
        lambda: replace_by_typing(page, "brown", "black"),
        lambda: drag_box(page, "dog", 20),
        lambda: click_button(page, "Variation 2"),
        lambda: replace_by_typing(page, "black", "tiny"),
        lambda: click_button(page, "Wide"),
        lambda: submit_field(page, "Instruction", "make the dog bigger"),
        lambda: submit_field(page, "Object to add", "a ball"),
        lambda: click_button(page, "Unpin all"),
    ):
        action()
        assert get_metadata(read_displayed_layout(page)) == get_metadata(layout)
    saved = Layout.from_json(download_file(page, "Save").read_bytes())
    assert get_metadata(saved) == get_metadata(layout)


def test_state_in_storage_version_1_is_restored(browser, server, layout):
    state = {"layout": layout.with_keys().to_dict(), "pinned": ["horse"], "seed": None}
    segments = [{"text": layout.caption, "role": "thing", "colour": "#123456"}]
    view = {"work": state | {"keep": False, "sized": False}, "colours": {}, "pieces": segments}
    value = {"journal": {"view": view, "past": [view]}, "caption": layout.caption}
    entry = {"name": "layoutgen.work", "value": json.dumps({"version": 1, "value": value})}
    origin = {"origin": server.url.rstrip("/"), "localStorage": [entry]}
    page = open_page(browser, server.url, storage_state={"origins": [origin]})
    expect(page.locator(".lg-object-mark")).to_have_text(layout.caption)
    click_button(page, "Undo")
    assert read_displayed_layout(page) == layout.with_keys()
    assert get_pinned_phrases(page) == ["a brown horse"]
    page.context.close()
