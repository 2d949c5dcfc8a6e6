"""Build the page as one Gradio component, with the server functions that its scripts call."""

import logging
from collections.abc import Callable
from pathlib import Path

import gradio as gr

from layoutgen import LayoutError
from layoutgen.drawing import PALETTE
from layoutgen.limits import MAX_SIDE, MIN_SIDE

from . import files
from .editor_api import EditorApi
from .job_api import JobApi
from .jobs import Json

# The scripts are concatenated in this order, and share one scope.
SCRIPTS = ("page", "labels", "canvas", "history", "editor", "files", "images", "photos")


def add_page(editor_api: EditorApi, job_api: JobApi) -> None:
    def read_asset(name: str) -> str:
        return Path(__file__).with_name(name).read_text(encoding="utf-8")

    functions: list[Callable[..., Json]] = [
        editor_api.apply_action,
        editor_api.sample_variations,
        editor_api.compute_heat_map,
    ]
    functions += [
        files.export_file,
        files.load_layout,
        job_api.get_capabilities,
        job_api.poll_job,
        job_api.cancel_job,
    ]
    functions += [job_api.generate_image, job_api.annotate_photo, job_api.search_photos]
    gr.HTML(
        html_template=read_asset("page.html"),
        js_on_load="\n".join(read_asset(f"{name}.js") for name in SCRIPTS),
        server_functions=list(map(_wrap_errors, functions)),
        apply_default_css=False,
        elem_id="studio",
        formats=files.FORMATS,
        palette=PALETTE,
        extras_key=files.EXTRAS_KEY,
        min_side=MIN_SIDE,
        max_side=MAX_SIDE,
        max_upload_bytes=files.MAX_UPLOAD_BYTES,
    )


def _wrap_errors(function: Callable[..., Json]) -> Callable[[Json], Json]:
    """Wrap `function` so that it returns an exception as `{"error": message}`."""

    def handle_request(request: Json) -> Json:
        try:
            return function(**request)
        except LayoutError as error:
            return {"error": str(error)}
        except gr.Error as error:  # from ZeroGPU, such as an exceeded quota
            return {"error": error.message}
        except Exception:  # the message may contain server paths
            logging.getLogger(__name__).exception("%s failed", function.__name__)
            return {"error": "internal server error: see the server's log"}

    handle_request.__name__ = function.__name__
    return handle_request
