"""Serve the demo locally and drive it with headless Chromium, for tests and benchmarks.

    python -m benchmarks.browser docs/demo.png

writes the screenshot for the docs.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import sync_playwright

from demo.server import serve_app
from demo.services import Services
from layoutgen import LayoutPipeline

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]
# Unlike intercepting requests, this leaves the cache on.
CHROMIUM_ARGUMENTS += [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]
PLAN_COUNTER_SCRIPT = "window.plans = 0; addEventListener('planned', () => window.plans++)"


def find_chromium() -> str | None:
    return next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )


@contextmanager
def run_server(services: Services) -> Iterator[str]:
    app, url, _ = serve_app(services, "127.0.0.1", None, prevent_thread_lock=True, quiet=True)
    try:
        yield url
    finally:
        app.get_blocks().close(verbose=False)


@contextmanager
def launch_chromium() -> Iterator[Any]:
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_ARGUMENTS)


def open_page(browser: Any, url: str, **context: Any) -> Any:
    """Open `url` in a new context, which can reach no other host, and wait for a layout."""
    page = browser.new_context(**{"viewport": {"width": 1366, "height": 650}, **context}).new_page()
    page.add_init_script(PLAN_COUNTER_SCRIPT)
    page.goto(url)
    page.wait_for_function("window.plans > 0")
    return page


@contextmanager
def expect_layout(page: Any) -> Iterator[None]:
    """Wait until the page renders the layout that the enclosed action requests."""
    plan_count = page.evaluate("window.plans")
    yield
    page.wait_for_function(f"window.plans > {plan_count}")


def start_drag(page: Any, selector: str, dx: float, dy: float) -> None:
    """Press the mouse on `selector` and move it by `dx`, `dy` pixels, without releasing it."""
    page.locator(selector).hover()
    box = page.locator(selector).bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + dx, box["y"] + box["height"] / 2 + dy, steps=3)


def take_screenshot(path: str) -> None:
    services = Services(LayoutPipeline.from_pretrained(), lambda: None)
    services.unavailable_features = {}
    with run_server(services) as url, launch_chromium() as browser:
        page = open_page(browser, url)
        start_drag(page, "[data-key=hat]", 6, 0)
        with expect_layout(page):
            page.mouse.up()
        page.wait_for_timeout(2000)  # for the heat map and the variations
        page.screenshot(path=path)


if __name__ == "__main__":
    take_screenshot(sys.argv[1])
