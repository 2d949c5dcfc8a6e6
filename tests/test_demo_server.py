"""Test the demo without a browser: its API, its job queue and its Space directory."""

import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml
from gradio_client import Client
from gradio_client.exceptions import AppError

from demo import jobs, server, space
from demo.services import Services
from layoutgen import LayoutError, LayoutObject
from layoutgen.editor_state import (
    EditorState,
    replan_boxes,
    resize_canvas,
    sample_variation,
    set_caption,
)
from layoutgen.generation import Renderer

BOX = (0.1, 0.2, 0.3, 0.6)


def create_client(url):
    return Client(url, verbose=False, analytics_enabled=False)


def test_plan_serves_concurrent_clients_with_bounded_sessions(pipe, monkeypatch):
    monkeypatch.setattr(server, "MAX_SESSIONS", 3)
    app, url, _ = server.serve_app(
        Services(pipe, None), "127.0.0.1", None, prevent_thread_lock=True, quiet=True
    )
    captions = [f"{count} lanterns" for count in range(2, 10)]
    try:
        with ThreadPoolExecutor(8) as pool:
            responses = pool.map(
                lambda text: create_client(url).predict(text, api_name="/plan"), captions
            )
            assert list(responses) == [layout.to_dict() for layout in pipe(captions)]
        assert len(app.state_holder.session_data) == 3
        with pytest.raises(AppError, match="must be a str, got list"):
            create_client(url).predict(captions, api_name="/plan")
    finally:
        app.get_blocks().close(verbose=False)


def test_replanning_keeps_objects_that_the_caption_lacks(pipe):
    layout = pipe("a cat on a sofa")
    extra = LayoutObject("kite", "my own kite", BOX, key="kite")
    for caption in (layout.caption, "", "an elephant"):
        state = EditorState(replace(layout, caption=caption, objects=[*layout, extra]), ["cat"])
        after = replan_boxes(pipe, state)
        assert [item.phrase for item in after.layout] == [item.phrase for item in state.layout]
        assert (after.layout[-1], after.pins) == (extra, state.pins)


def test_a_pin_does_not_transfer_to_an_unrelated_object(pipe):
    state = EditorState(pipe("a woman riding a horse", pinned={"woman": BOX}), ["woman"])
    for caption in ("a horse in a field", "a cup on a table", "a horse and a cup"):
        assert set_caption(pipe, state, caption).layout == pipe(caption)
    assert set_caption(pipe, state, "a man riding a horse").pinned == ["man"]


def test_a_variation_moves_every_instance_of_an_unspecified_count(pipe):
    state = EditorState(pipe("birds over boats"))
    for seed in range(1, 6):
        pairs = list(zip(state.layout, sample_variation(pipe, state, seed).layout, strict=True))
        assert all(old.key == new.key and old.box != new.box for old, new in pairs)


def test_a_pin_survives_an_aspect_ratio_round_trip(pipe):
    state = EditorState(pipe("a cat", pinned={"cat": BOX}), ["cat"])
    restored = resize_canvas(pipe, resize_canvas(pipe, state, 768, 512, False), 512, 512, False)
    assert restored.layout[0].box == pytest.approx(BOX, abs=1e-4)


def test_the_queue_is_bounded_and_skips_abandoned_jobs(monkeypatch):
    monkeypatch.setattr(jobs, "MAX_JOBS", 2)
    queue, release_event, calls = jobs.JobQueue(), threading.Event(), []
    queue.submit(lambda _: release_event.wait())
    abandoned = queue.submit(calls.append)
    with pytest.raises(LayoutError, match="full"):
        queue.submit(calls.append)
    monkeypatch.setattr(jobs, "POLL_TIMEOUT_SECONDS", -1)
    release_event.set()
    with pytest.raises(LayoutError, match="dropped"):
        while queue.poll(**abandoned):
            time.sleep(0.01)
    assert calls == []


def test_on_zerogpu_the_model_is_loaded_first_and_runs_under_the_decorator(
    pipe, models, layout, monkeypatch
):
    events = []

    def decorate_gpu(function, duration):
        """Pickle arguments and results, as ZeroGPU does between processes."""
        events.append("decorated")
        return lambda *args: pickle.loads(pickle.dumps(function(*pickle.loads(pickle.dumps(args)))))

    def load_renderer():
        events.append("loaded")
        return Renderer.from_pretrained(models / "gligen", device="cpu")

    monkeypatch.setitem(sys.modules, "spaces", SimpleNamespace(GPU=decorate_gpu))
    from demo.zerogpu import ZeroGPUServices

    services = ZeroGPUServices(pipe, load_renderer)
    assert events == ["loaded", "decorated"]
    result = services.render_image(
        layout, 3, {"steps": 1, "width": 16, "height": 16}, lambda *_: None
    )
    assert (result.seed, result.image.size) == (3, (16, 16))


def test_the_space_directory_serves_plan_standalone(tmp_path):
    space.write_space(tmp_path)
    card = next(yaml.safe_load_all((tmp_path / "README.md").read_text()))
    assert card["python_version"] == "3.12"
    assert "diffusers" in (tmp_path / "requirements.txt").read_text()
    tracked = {line.split()[0] for line in (tmp_path / ".gitattributes").read_text().splitlines()}
    largest = max(tmp_path.rglob("*"), key=lambda path: path.stat().st_size)
    assert largest.relative_to(tmp_path).as_posix() in tracked
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"LAYOUTGEN_DEMO_OPTIONS": f"--port {port}"}
    with subprocess.Popen([sys.executable, card["app_file"]], cwd=tmp_path, env=environment) as app:
        try:
            while app.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.2)
            client = create_client(f"http://127.0.0.1:{port}")
            assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/plan"]
            assert client.predict("a cat", api_name="/plan")["objects"][0]["label"] == "cat"
        finally:
            app.terminate()


@pytest.mark.parametrize("option", ["--model", "--index", "--detector"])
def test_a_mistyped_option_fails_before_the_server_starts(run, tmp_path, monkeypatch, option):
    monkeypatch.delattr("gradio.Blocks.launch")
    status, _, [message] = run("demo", option, tmp_path / "typo")
    assert (status, str(tmp_path / "typo") in message) == (2, True)
