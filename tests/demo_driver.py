"""Provide the fixtures and the page actions of the demo's browser tests."""

import threading
from types import SimpleNamespace

import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.browser import (
    expect_layout,
    find_chromium,
    launch_chromium,
    open_page,
    run_server,
    start_drag,
)
from demo.jobs import JobCancelledError
from demo.services import Services
from layoutgen import Layout
from layoutgen.files.images import GeneratedImage
from layoutgen.generation import Renderer
from layoutgen.photos import build_index
from layoutgen.photos.detection.detections import Detection

MAN, ELEPHANT = (0.05, 0.3, 0.25, 0.9), (0.35, 0.15, 0.85, 0.9)
SERVER_ROUTE = "**/component_server/**"
expect.set_options(timeout=30_000)


class PausableServices(Services):
    """Record each image's caption, and block its steps until `resume_event` is set."""

    def render_image(self, layout, seed, settings, progress):
        def wait_and_report(step, total):
            self.resume_event.wait()
            try:
                progress(step, total)
            except JobCancelledError:
                self.cancelled_captions.append(layout.caption)
                raise

        self.started_captions.append(layout.caption)
        return super().render_image(layout, seed, settings, wait_and_report)


def detect_objects(photo, concepts):
    """Detect a person, an elephant and a tree in a red photo, and a boat in any other."""
    red = [("person", MAN), ("elephant", ELEPHANT), ("tree", (0.88, 0.1, 0.98, 0.4))]
    detections = red if photo.getpixel((0, 0))[0] > 200 else [("boat", ELEPHANT)]
    return [
        Detection(label, get_box, 0.9)
        for label, get_box in detections
        if label in concepts or len(concepts) > 9
    ]


@pytest.fixture(scope="module")
def server(pipe, models, tmp_path_factory):
    photos = tmp_path_factory.mktemp("photos")
    for color in ("red", "green", "blue"):
        Image.new("RGB", (40, 30), color).save(photos / f"{color}.png")
    build_index(photos, photos / "index", model=str(models / "siglip"))
    renderer = Renderer.from_pretrained(models / "gligen", device="cpu")
    services = PausableServices(pipe, lambda: renderer, True, photos / "index", str(models / "owl"))
    services.resume_event, services.started_captions, detect_objects.threshold = (
        threading.Event(),
        [],
        0.1,
    )
    services.cancelled_captions = []
    services.annotator.detectors = [detect_objects]
    with run_server(services) as url:
        yield SimpleNamespace(url=url, services=services, photos=photos)


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not installed")
    with launch_chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def shared_page(browser, server):
    return open_page(browser, server.url)


@pytest.fixture(scope="module")
def phone(browser, server):
    """Return a second client's page, with a phone's viewport."""
    return open_page(browser, server.url, has_touch=True, viewport={"width": 390, "height": 700})


@pytest.fixture
def page(shared_page, server):
    """Reset the shared page to an example, which is faster than opening a new page."""
    page, errors = shared_page, []

    def record_error(error):
        errors.append(error)

    page.on("pageerror", record_error)
    server.services.resume_event.set()
    server.services.started_captions.clear()
    page.get_by_role("tab", name="Layout").click()
    click_button(page, "Rider")
    click_button(page, "Square")
    yield page
    server.services.resume_event.set()
    page.unroute(SERVER_ROUTE)
    page.remove_listener("pageerror", record_error)
    assert errors == []


def read_displayed_layout(page):
    return Layout.from_dict(page.evaluate("layoutgen.layout()"))


def get_boxes(page):
    return {item.phrase: item.box for item in read_displayed_layout(page)}


def get_pinned_phrases(page):
    return page.locator(".lg-pinned").all_text_contents()


def get_field(page, label):
    return page.get_by_label(label, exact=True)


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_box(page, phrase):
    return page.locator(".lg-canvas").get_by_label(phrase, exact=True)


def fill_caption(page, caption):
    with expect_layout(page):
        get_field(page, "Caption").fill(caption)


def replace_by_typing(page, old, new):
    """Type `new` over `old` in the caption, key by key. An empty `old` inserts at the start."""
    caption = read_displayed_layout(page).caption
    start = caption.index(old)
    get_field(page, "Caption").focus()
    get_field(page, "Caption").evaluate(
        f"node => node.setSelectionRange({start}, {start + len(old)})"
    )
    for key in new:
        with expect_layout(page):
            page.keyboard.type(key)
    assert read_displayed_layout(page).caption == caption.replace(old, new, 1)


def click_button(page, name):
    with expect_layout(page):
        get_button(page, name).click()


def press_key(page, key):
    with expect_layout(page):
        page.keyboard.press(key)


def submit_field(page, label, text):
    get_field(page, label).fill(text)
    press_key(page, "Enter")


def drag_box(page, key, dx):
    start_drag(page, f"[data-key='{key}']", dx, 0)
    with expect_layout(page):
        page.mouse.up()


def download_file(page, name, format=None):
    if format:
        get_field(page, "Format").select_option(format)
    page.wait_for_timeout(120)  # Chromium drops the eleventh download in a second
    with page.expect_download() as download:
        get_button(page, name).click()
    return download.value.path()


def load_file(page, path):
    with expect_layout(page), page.expect_file_chooser() as chooser:
        get_button(page, "Load").click()
        chooser.value.set_files(path)


def start_image(page, caption, seed=""):
    fill_caption(page, caption)
    for label, text in (("Width", "16"), ("Height", "16"), ("Seed", seed), ("Steps", "2")):
        get_field(page, label).fill(text)
    get_button(page, "Generate image").click()


def wait_for_image(page):
    expect(get_button(page, "Generate image")).to_be_enabled()
    expect(page.locator("#status p")).to_be_empty()
    return GeneratedImage.load(download_file(page, "Save image"))


def choose_photo(page, path):
    page.get_by_role("tab", name="Photos").click()
    page.locator("[name=photo-file]").set_input_files(path)


def wait_until(page, condition):
    for _ in range(600):
        if condition():
            return
        page.wait_for_timeout(50)
    pytest.fail("timed out waiting for `condition`")


def write_layout(directory, layout):
    (path := directory / "layout.json").write_text(layout.to_json())
    return path
