"""Build and serve the Gradio app."""

import html
import os
import sys
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.utils import LRUCache

from layoutgen import LayoutError
from layoutgen.limits import validate_caption

from .editor_api import EditorApi
from .job_api import JobApi
from .page import add_page
from .services import Services

# Gradio stores a copy of the page for each client, and a record of each call, which it aggregates
# after every call. The app needs neither, so both are bounded.
MAX_SESSIONS = 16


def serve_app(
    services: Services, host: str, port: int | None, share: bool = False, **options: Any
) -> Any:
    services.load_configured_models()
    os.environ.setdefault("GRADIO_ANALYTICS_MAX_EVENTS", str(MAX_SESSIONS))
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", str(sys.maxsize))
    theme = gr.themes.Base(
        primary_hue="blue",
        neutral_hue="slate",
        font=["system-ui", "sans-serif"],
        font_mono=["monospace"],
    )
    job_api = JobApi(services)
    launch_result = build_app(services, job_api).launch(
        server_name=host,
        server_port=port,
        share=share,
        theme=theme,
        css_paths=Path(__file__).with_name("page.css"),
        max_file_size="1kb",  # the page does not use Gradio's uploads
        state_session_capacity=MAX_SESSIONS,
        footer_links=[],  # Gradio's API page shows a curl command that fails in bash
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        **options,
    )
    job_api.cancel_all()  # after Ctrl+C, Python would wait indefinitelyy image in the queue
    return launch_result


def build_app(services: Services, job_api: JobApi) -> gr.Blocks:
    def plan_layout(caption: str) -> dict[str, Any]:
        """Return the most probable layout for `caption`."""
        try:
            return services.pipe(validate_caption(caption)).to_dict()
        except LayoutError as error:  # Gradio shows an error's text as HTML
            raise gr.Error(html.escape(str(error)), print_exception=False) from error

    with gr.Blocks(title="layoutgen", analytics_enabled=False, fill_width=True) as app:
        add_page(EditorApi(services.pipe), job_api)
        gr.api(plan_layout, api_name="plan", concurrency_limit=8)
    queue = app.queue(max_size=64)._queue
    # Gradio bounds its clients' messages, but keeps the list of their calls indefinitely.
    queue.pending_event_ids_session = LRUCache(queue.pending_messages_per_session.max_size)
    return app
