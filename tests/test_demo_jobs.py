"""Test the demo's images and photos in a browser."""
# ruff: noqa: F811  (test parameters shadow the imported fixtures)

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from demo_driver import (  # noqa: F401
    ELEPHANT,
    MAN,
    SERVER_ROUTE,
    browser,
    choose_photo,
    click_button,
    download_file,
    drag_box,
    fill_caption,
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
    start_image,
    wait_for_image,
    wait_until,
)
from PIL import Image
from playwright.sync_api import expect

from benchmarks.browser import open_page, run_server
from demo.services import Services
from layoutgen import Layout
from layoutgen.files.images import GeneratedImage


def test_generate_and_its_state_are_in_view_under_a_long_caption(page):
    fill_caption(page, "a fox in a quiet forest at dawn, " * 40)
    for target in (
        get_button(page, "Generate image"),
        page.locator("#status"),
        get_button(page, "Save"),
    ):
        bounds = target.bounding_box()
        assert page.evaluate("scrollY") + bounds["y"] + bounds["height"] < 650


def test_the_history_restores_an_image_and_a_loaded_one_is_made_again(page):
    start_image(page, "a fox")
    first = wait_for_image(page)
    saved = download_file(page, "Save image")
    start_image(page, "an owl")
    assert wait_for_image(page).seed != first.seed
    page.get_by_label(f"a fox, seed {first.seed}").click()
    expect(page.locator("#generated i")).to_be_visible()
    get_field(page, "Boxes").uncheck()
    expect(page.locator("#generated i")).to_be_hidden()
    get_field(page, "Boxes").check()
    click_button(page, "Restore")
    assert (read_displayed_layout(page), get_field(page, "Seed").input_value()) == (
        first.layout,
        str(first.seed),
    )
    click_button(page, "Kites")
    click_button(page, "Square")
    get_button(page, "Random").click()
    get_field(page, "Steps").fill("5")
    load_file(page, saved)
    get_button(page, "Generate image").click()
    assert wait_for_image(page).image.tobytes() == first.image.tobytes()


def test_a_job_survives_a_reload_and_blocks_no_other_client(page, phone, server):
    start_image(page, "a hen", seed=str(2**64 - 1))
    assert wait_for_image(page).seed == 2**64 - 1
    server.services.resume_event.clear()
    start_image(page, "a wolf")
    wait_until(page, lambda: "a wolf" in server.services.started_captions)
    drag_box(page, "wolf", 10)
    before = read_displayed_layout(page)
    page.reload()
    fill_caption(phone, "a bear")  # while a denoising step is blocked
    expect(page.locator("#status progress")).to_be_in_viewport()
    assert (read_displayed_layout(page), get_pinned_phrases(page), list(get_boxes(phone))) == (
        before,
        ["a wolf"],
        ["a bear"],
    )
    server.services.resume_event.set()
    assert wait_for_image(page).layout.caption == "a wolf"
    expect(page.get_by_label("a hen, seed")).to_be_visible()
    click_button(page, "Undo")
    assert get_pinned_phrases(page) == []


def test_a_queued_job_shows_its_position_and_never_runs_once_cancelled(page, phone, server):
    server.services.resume_event.clear()
    start_image(phone, "a bear")
    wait_until(page, lambda: server.services.started_captions)
    start_image(page, "a cat")
    expect(page.locator("#status")).to_contain_text("Waiting in the queue, with 1 ahead")
    with page.expect_response(
        lambda response: '"cancel_job"' in (response.request.post_data or "")
    ):
        get_button(page, "Cancel").click()
    expect(page.locator("#status")).to_contain_text("Cancelled")
    start_image(page, "a dog")
    server.services.resume_event.set()
    assert wait_for_image(page).layout.caption == "a dog"
    assert server.services.started_captions == ["a bear", "a dog"]


def test_the_page_says_beforehand_what_is_unavailable(browser, pipe, monkeypatch):
    monkeypatch.setattr("layoutgen.runtime.devices.select_device", lambda: "cpu")
    with run_server(Services(pipe, None)) as url:
        page = open_page(browser, url)
        expect(page.locator("#status")).to_contain_text("--model")
        expect(get_button(page, "Generate image")).to_be_disabled()
        expect(page.locator("#search")).to_contain_text("--index")
        page.context.close()


def test_a_new_caption_takes_the_boxes_of_a_photo(page, server):
    choose_photo(page, server.photos / "red.png")
    click_button(page, "Open it in the editor")
    replace_by_typing(page, read_displayed_layout(page).caption, "a wizard feeding a dragon")
    assert get_boxes(page) == {"a wizard": pytest.approx(MAN), "a dragon": pytest.approx(ELEPHANT)}
    assert (
        read_displayed_layout(page).width / read_displayed_layout(page).height,
        get_pinned_phrases(page),
    ) == (
        pytest.approx(4 / 3, 0.02),
        [],
    )


def test_the_editor_opens_the_photo_that_was_chosen_last(page, server):
    choose_photo(page, server.photos / "red.png")
    expect(page.locator("#annotation")).to_contain_text("Found:")
    choose_photo(page, server.photos / "blue.png")
    click_button(page, "Open it in the editor")
    assert list(get_boxes(page)) == ["boat"]


def test_a_hit_is_named_and_gives_its_layout_though_another_was_deleted(page, server):
    (server.photos / "green.png").unlink()
    choose_photo(page, server.photos / "blue.png")
    get_field(page, "A caption or an article").fill("a red wall")
    get_button(page, "Find photos").click()
    expect(page.locator("#hits button")).to_have_count(2)
    get_button(page, "red.png").click()
    expect(page.locator("#annotated figcaption")).to_have_text("red.png")
    click_button(page, "Open it in the editor")
    assert "elephant" in get_boxes(page)


def test_a_label_missing_from_the_photo_is_reported(page, server):
    choose_photo(page, server.photos / "blue.png")
    get_field(page, "Look for").fill("boat, giraffe")
    get_button(page, "Read the layout").click()
    expect(page.locator("#annotation [role=status]")).to_have_text(
        "Not found in this photo: giraffe."
    )
    get_field(page, "Look for").clear()


def test_an_invalid_file_gets_a_message_with_its_name(page, server, tmp_path, monkeypatch):
    monkeypatch.setattr("layoutgen.files.images.MAX_PIXELS", 10_000)
    Image.new("RGB", (200, 200)).save(tmp_path / "huge.png")
    Image.effect_noise((90, 90), 50).save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:2000])
    (tmp_path / "fake.png").write_text("a picture")
    (tmp_path / "empty.png").touch()
    with (tmp_path / "heavy.png").open("wb") as file:
        file.truncate(41_000_000)
    causes = {"empty": "is empty", "fake": "not a picture", "cut": "damaged"}
    for name, cause in (causes | {"huge": "pixels", "heavy": "40 MB"}).items():
        page.get_by_role("tab", name="Layout").click()
        load_file(page, tmp_path / f"{name}.png")
        choose_photo(page, tmp_path / f"{name}.png")
        expect(page.locator("#annotation [role=status]")).to_contain_text(cause)
        expect(get_button(page, "Open it in the editor")).to_be_disabled()
        for selector in (".lg-message", "#annotation [role=status]"):
            text = page.locator(selector).text_content()
            assert f"{name}.png" in text and "/" not in text


def test_a_photos_unused_boxes_remain_available_after_a_correction(page, server):
    choose_photo(page, server.photos / "red.png")
    click_button(page, "Open it in the editor")
    [*_, tree] = read_displayed_layout(page)
    replace_by_typing(page, read_displayed_layout(page).caption, "a wizard and a dargon")
    replace_by_typing(page, "dargon", "dragon")
    replace_by_typing(page, "a wizard", "a tree, a wizard")
    assert get_boxes(page) == {
        "a wizard": pytest.approx(MAN),
        "a dragon": pytest.approx(ELEPHANT),
        "a tree": tree.box,
    }


def test_a_photo_with_an_extreme_aspect_ratio_gets_a_message(page, tmp_path):
    Image.new("RGB", (6000, 4)).save(tmp_path / "strip.png")
    choose_photo(page, tmp_path / "strip.png")
    expect(page.locator("#annotation .lg-error")).to_contain_text("strip.png is too narrow")


def test_a_search_hit_ignores_the_previous_labels(page, server):
    choose_photo(page, server.photos / "blue.png")
    get_field(page, "Look for").fill("boat")
    get_field(page, "A caption or an article").fill("a red wall")
    get_button(page, "Find photos").click()
    get_button(page, "red.png").click()
    expect(page.locator("#annotation [role=status]")).to_contain_text("Found: elephant")
    expect(get_field(page, "Look for")).to_be_empty()


def test_a_job_cancelled_offline_ends_on_reconnection(page, server):
    server.services.resume_event.clear()
    start_image(page, "a moose")
    wait_until(page, lambda: "a moose" in server.services.started_captions)
    page.route(SERVER_ROUTE, lambda route: route.abort())

    def is_cancellation(request):
        return '"cancel_job"' in (request.post_data or "")

    with page.expect_event("requestfailed", is_cancellation):
        get_button(page, "Cancel").click()
    with page.expect_response(lambda response: is_cancellation(response.request)):
        page.unroute(SERVER_ROUTE)
    server.services.resume_event.set()
    wait_until(page, lambda: "a moose" in server.services.cancelled_captions)


@pytest.mark.parametrize(("model", "has_warning"), [("gligen", False), ("sdxl", True)])
def test_a_png_from_another_model_gets_a_warning(page, layout, tmp_path, model, has_warning):
    GeneratedImage(Image.new("RGB", (8, 8)), layout, 1, {"model": model}).save(tmp_path / "a.png")
    load_file(page, tmp_path / "a.png")
    warning = ", but this demo runs gligen: the image will differ" if has_warning else ""
    expect(page.locator(".lg-message")).to_have_text(f"It was made with {model}{warning}.")


def test_a_rounded_size_is_reported(page):
    fill_caption(page, "a fox")
    for label, text in (("Width", "17"), ("Height", "16"), ("Steps", "1")):
        get_field(page, label).fill(text)
    get_button(page, "Generate image").click()
    expect(page.locator("#status p")).to_have_text("The model rounded 17 × 16 to 16 × 16.")


def test_the_documented_curl_command_works_and_the_footer_shows_no_other(page, server):
    manual = (Path(__file__).parents[1] / "docs" / "demo.md").read_text(encoding="utf-8")
    command = re.search(r"```sh\n(curl .*?)```", manual, re.S)[1]
    command = command.replace("http://127.0.0.1:7860/", server.url)
    output = subprocess.check_output(
        ["bash", "-c", command], env=os.environ | {"no_proxy": "127.0.0.1"}
    )
    assert {item.label for item in Layout.from_dict(json.loads(output)["data"][0])} == {
        "cat",
        "sofa",
    }
    expect(page.get_by_text("Use via API")).to_have_count(0)
