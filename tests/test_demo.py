"""Test the demo's editor in a browser."""
# ruff: noqa: F811  (test parameters shadow the imported fixtures)

import json
import zipfile
from dataclasses import replace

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
    press_key,
    read_displayed_layout,
    replace_by_typing,
    server,
    shared_page,
    submit_field,
)
from playwright.sync_api import expect

from benchmarks.browser import (
    expect_layout,
)
from demo.files import FORMATS
from layoutgen import Layout, LayoutObject


def test_the_layout_follows_typing_and_highlights_the_caption(page):
    fill_caption(page, "")
    page.keyboard.type("two cats on a sofa")
    expect(page.locator(".lg-highlights .lg-object-mark")).to_have_text(["two cats", "a sofa"])
    expect(page.locator(".lg-label")).to_have_count(3)
    color = "node => node.style.getPropertyValue('--color')"
    mark = page.locator(".lg-object-mark").last
    assert mark.evaluate(color) == get_box(page, "a sofa").evaluate(color)


def test_a_dragged_rider_is_pinned_and_the_horse_follows(page):
    fill_caption(page, "a woman riding a horse")
    before = get_boxes(page)
    drag_box(page, "woman", -100)
    after = get_boxes(page)
    assert after["a woman"][0] < before["a woman"][0] - 0.15
    assert sum(after["a horse"][::2]) < sum(before["a horse"][::2]) - 0.1
    fill_caption(page, "a woman riding a camel")
    assert get_boxes(page)["a woman"] == after["a woman"]
    click_button(page, "Unpin")
    assert get_pinned_phrases(page) == []
    click_button(page, "Undo")
    assert (get_boxes(page)["a woman"], get_pinned_phrases(page)) == (after["a woman"], ["a woman"])


def test_an_instruction_changes_one_box_or_shows_an_error(page, pipe):
    fill_caption(page, "a dog to the left of a tree")
    before = read_displayed_layout(page)
    submit_field(page, "Instruction", "make the dog smaller")
    assert read_displayed_layout(page) == pipe.edit(before, "make the dog smaller") != before
    after = get_boxes(page)
    submit_field(page, "Instruction", "remove the submarine")
    expect(page.locator(".lg-message.lg-error")).to_be_visible()
    expect(get_field(page, "Instruction")).to_have_value("remove the submarine")
    assert (get_boxes(page), get_pinned_phrases(page)) == (after, ["a dog"])


def test_a_new_color_moves_no_box(page):
    fill_caption(page, "a fox and a crow in a forest")
    before = get_boxes(page)
    replace_by_typing(page, "fox", "red fox")
    assert get_boxes(page) == {"a red fox": before["a fox"], "a crow": before["a crow"]}


def test_a_loaded_layout_takes_new_attributes_and_adds_no_pin(page):
    fill_caption(page, "a man beside a white horse")
    drag_box(page, "horse", 30)
    before, saved = get_boxes(page), download_file(page, "Save")
    click_button(page, "Kites")
    load_file(page, saved)
    replace_by_typing(page, "white", "black")
    assert get_boxes(page) == {"a man": before["a man"], "a black horse": before["a white horse"]}
    assert "white" not in download_file(page, "Download", "gligen").read_text()
    assert get_pinned_phrases(page) == ["a black horse"]


def test_a_new_caption_inherits_no_deletion_name_or_addition(page):
    fill_caption(page, "a man riding a horse")
    get_box(page, "a man").focus()
    submit_field(page, "Phrase of the selected box", "a knight")
    submit_field(page, "Object to add", "an owl")
    get_box(page, "a horse").focus()
    click_button(page, "Delete")
    assert get_boxes(page).keys() == {"a knight", "an owl"}
    assert "horse" not in read_displayed_layout(page).prompt
    fill_caption(page, "a horse in a field")
    assert list(get_boxes(page)) == ["a horse"]


def test_a_pin_stays_with_its_horse_when_another_is_typed_before_it(page):
    fill_caption(page, "a white horse")
    get_box(page, "a white horse").focus()
    for _ in range(3):
        press_key(page, "Shift+ArrowLeft")
    before = get_boxes(page)["a white horse"]
    replace_by_typing(page, "", "a black horse and ")
    assert (get_pinned_phrases(page), get_boxes(page)["a white horse"]) == (
        ["a white horse"],
        before,
    )


def test_control_z_undoes_a_drag_and_then_a_run_of_keystrokes(page):
    fill_caption(page, "a dog on a sofa")
    replace_by_typing(page, "dog", "cat")
    before = read_displayed_layout(page)
    drag_box(page, "cat", 20)
    after = read_displayed_layout(page)
    press_key(page, "Control+z")
    assert (read_displayed_layout(page), get_field(page, "Caption").input_value()) == (
        before,
        "a cat on a sofa",
    )
    press_key(page, "Control+Shift+z")
    assert read_displayed_layout(page) == after != before
    for _ in range(2):
        press_key(page, "Control+z")
    expect(get_field(page, "Caption")).to_have_value("a dog on a sofa")


def test_a_new_phrase_applies_without_enter_and_sets_the_label(page):
    fill_caption(page, "a man beside a bicycle")
    get_box(page, "a man").focus()
    get_field(page, "Phrase of the selected box").fill("a woman")
    coco = json.loads(download_file(page, "Download", "coco").read_text())
    assert [category["name"] for category in coco["categories"]] == ["bicycle", "woman"]
    get_field(page, "Phrase of the selected box").fill("a tall girl")
    with expect_layout(page):
        page.locator(".lg-canvas").click(position={"x": 2, "y": 2})
    saved = Layout.from_json(download_file(page, "Save").read_bytes())
    assert {item.label: item.phrase for item in saved}["girl"] == "a tall girl"


def test_added_words_are_read_like_a_caption_up_to_the_limit(page):
    fill_caption(page, "a tree")
    for text in ("an owl", "two dogs"):
        submit_field(page, "Object to add", text)
    assert sorted(item.phrase for item in read_displayed_layout(page)) == [
        "a dog",
        "a dog",
        "a tree",
        "an owl",
    ]
    fill_caption(page, "29 apples and a bowl")
    before = read_displayed_layout(page)
    submit_field(page, "Object to add", "a pear")
    expect(page.locator(".lg-message")).to_contain_text("at most 30 boxes")
    assert (read_displayed_layout(page), len(before)) == (before, 30)


def test_tab_leads_from_any_box_to_its_own_controls(page):
    fill_caption(page, "a cup, a book and a lamp")
    first, second, _ = page.locator(".lg-box").all_text_contents()
    get_box(page, first).focus()
    press_key(page, "ArrowUp")
    for _ in range(2):
        page.keyboard.press("Tab")
    assert get_pinned_phrases(page) == [first]
    press_key(page, "Enter")
    assert get_pinned_phrases(page) == []
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(get_box(page, second)).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.type("a clock")
    press_key(page, "Enter")
    assert (
        first in get_boxes(page) and "a clock" in get_boxes(page) and second not in get_boxes(page)
    )


def test_a_size_can_be_typed_while_responses_arrive(page):
    get_field(page, "Width").fill("1024")
    press_key(page, "Tab")
    page.keyboard.type("576")
    press_key(page, "Enter")
    assert (read_displayed_layout(page).width, read_displayed_layout(page).height) == (1024, 576)
    assert get_field(page, "Width").evaluate("node => node.scrollWidth <= node.clientWidth")


def test_shapes_come_from_buttons_and_the_caption_and_stretch_no_pin(page):
    def get_aspect_ratios():
        layout, (x0, y0, x1, y1) = read_displayed_layout(page), get_boxes(page)["a ball"]
        return layout.width / layout.height, (x1 - x0) * layout.width / (y1 - y0) / layout.height

    fill_caption(page, "a dog chasing a ball")
    drag_box(page, "ball", -10)
    _, ball = get_aspect_ratios()
    click_button(page, "16:9")
    assert get_aspect_ratios() == pytest.approx((16 / 9, ball), 0.01)
    fill_caption(page, "a dog chasing a ball --ar 2:3")
    assert get_aspect_ratios() == pytest.approx((2 / 3, ball), 0.02)


def test_with_the_server_down_what_is_saved_is_what_is_on_screen(page):
    fill_caption(page, "a cup on a table")
    before = get_boxes(page)
    page.route(SERVER_ROUTE, lambda route: route.abort())
    drag_box(page, "cup", -40)
    saved = Layout.from_json(download_file(page, "Save").read_bytes())
    assert saved == replace(read_displayed_layout(page), extras={"demo": {"pinned": ["cup"]}})
    assert get_boxes(page)["a cup"][0] < before["a cup"][0] - 0.05
    get_button(page, "Download").click()
    expect(page.locator(".lg-message")).to_have_text(
        "Nothing was saved. The server does not answer."
    )
    fill_caption(page, "a fox")
    assert Layout.from_json(download_file(page, "Save").read_bytes()).caption == "a fox"
    page.unroute(SERVER_ROUTE)
    assert Layout.from_json(download_file(page, "Save").read_bytes()).caption == "a fox"


def test_generate_refuses_after_a_refused_size(page, server):
    submit_field(page, "Width", "3")
    get_button(page, "Generate image").click()
    expect(page.locator("#status")).to_contain_text("width must be")
    assert server.services.started_captions == []


def test_variations_and_the_heat_map(page):
    fill_caption(page, "a dog and a ball")
    get_box(page, "a dog").focus()
    page.wait_for_function(
        "document.querySelector('.lg-heat').getContext('2d')"
        ".getImageData(0, 0, 32, 32).data.some(Boolean)"
    )
    before = get_boxes(page)
    click_button(page, "Variation 3")
    assert get_boxes(page).keys() == before.keys()
    assert get_boxes(page) != before
    expect(get_button(page, "Variation 3")).to_have_attribute("aria-pressed", "true")


def test_a_touch_scrolls_unless_its_box_is_selected(phone):
    def swipe(dx, dy):
        phone.wait_for_timeout(300)  # the CSS transition
        bounds = get_box(phone, "a cup").bounding_box()
        x, y = bounds["x"] + bounds["width"] / 2, bounds["y"] + bounds["height"] / 2
        for event_type, fractions in (("Start", [0]), ("Move", [0.5]), ("Move", [1]), ("End", [])):
            points = [{"x": x + fraction * dx, "y": y + fraction * dy} for fraction in fractions]
            touch_session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{event_type}", "touchPoints": points}
            )

    touch_session = phone.context.new_cdp_session(phone)
    fill_caption(phone, "a cup on a table")
    before = get_boxes(phone)
    swipe(0, -60)
    phone.wait_for_function("scrollY > 0")
    assert (get_boxes(phone), get_pinned_phrases(phone)) == (before, [])
    get_box(phone, "a cup").tap()
    with expect_layout(phone):
        swipe(-40, 0)
    assert get_boxes(phone)["a cup"][0] < before["a cup"][0] - 0.05
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390


def test_markup_stays_text(page, tmp_path):
    markup = '<img src=x onerror="window.hit=1"> ${window.hit=1} {{7*7}}'
    layout = Layout(f"a cat {markup}", [LayoutObject("__proto__", markup, MAN)], background=markup)
    (tmp_path / "saved.json").write_text(layout.to_json())
    load_file(page, tmp_path / "saved.json")
    for target in (".lg-highlights", ".lg-label", ".lg-background"):
        expect(page.locator(target)).to_contain_text(markup)
    assert page.locator(".studio img[src=x]").count() == 0
    assert page.evaluate("window.hit") is None


def test_every_format_downloads_and_the_preview_loads_back(page, layout, tmp_path):
    (tmp_path / "saved.json").write_text(layout.to_json())
    load_file(page, tmp_path / "saved.json")
    files = {format: download_file(page, "Download", format) for format in FORMATS}
    loaded = Layout.from_json(files["json"].read_bytes())
    assert replace(loaded, objects=[replace(item, key="") for item in loaded]) == layout
    assert files["lmd"].read_text() == layout.export("lmd")
    assert [len(zipfile.ZipFile(files[name]).namelist()) for name in ("masks", "yolo")] == [3, 2]
    click_button(page, "Kites")
    load_file(page, files["preview"])
    assert read_displayed_layout(page) == loaded
