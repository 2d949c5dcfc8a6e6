"""Serve the editor's requests. The browser holds the state, and sends it with each request."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from layoutgen import LayoutPipeline, Scene, editor_state
from layoutgen.drawing import assign_colors
from layoutgen.editor_state import EditorState

from .jobs import Json

VARIATION_COUNT = 6
HEAT_MAP_SIZE, HEAT_MAP_SAMPLE_COUNT = 32, 4000
ACTIONS: dict[str, Callable[..., EditorState]] = {
    "show": lambda _, state: state,
    "caption": editor_state.set_caption,
    "replan": editor_state.replan_boxes,
    "move": editor_state.move_object,
    "resize": editor_state.resize_canvas,
    "add": editor_state.add_objects,
    "rename": editor_state.rename_object,
    "remove": editor_state.remove_object,
}


class EditorApi:
    def __init__(self, pipe: LayoutPipeline) -> None:
        self.pipe = pipe

    def apply_action(self, state: Json, action: str, **arguments: Any) -> Json:
        """Return the new state, each label's color, the caption's segments and a summary."""
        old_state, summary = EditorState.from_dict(state), ""
        if action == "instruct":
            edited, summary = self.pipe.edit_with_summary(old_state.layout, **arguments)
            new_state = editor_state.adopt_edit(self.pipe, old_state, edited)
        else:
            new_state = ACTIONS[action](self.pipe, old_state, **arguments)
        scene = editor_state.parse_scene(self.pipe, new_state.layout)
        labels = [item.label for items in (scene.things, new_state.layout) for item in items]
        colors = assign_colors(labels)
        segments = _split_caption(scene, colors)
        return {
            "state": new_state.to_dict(),
            "colors": colors,
            "segments": segments,
            "summary": summary,
        }

    def sample_variations(self, state: Json) -> Json:
        current, seeds = EditorState.from_dict(state), [None, *range(1, VARIATION_COUNT)]
        variations = (editor_state.sample_variation(self.pipe, current, seed) for seed in seeds)
        return {"variations": [variation.to_dict() for variation in variations]}

    def compute_heat_map(self, state: Json, index: int) -> Json:
        """Return the density of the center of object `index`, scaled to a maximum of 1."""
        layout = EditorState.from_dict(state).layout
        boxes = editor_state.sample_object_boxes(self.pipe, layout, index, HEAT_MAP_SAMPLE_COUNT)
        x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
        density = gaussian_filter(np.histogram2d(y, x, HEAT_MAP_SIZE, [(0, 1), (0, 1)])[0], 1.2)
        return {"density": (density / (density.max() or 1)).round(2).tolist()}


def _split_caption(scene: Scene, colors: Mapping[str, str]) -> list[Json]:
    spans = [(item.span, "object", colors[item.label]) for item in scene.things]
    spans += [
        (link.span, "relation", colors[scene.things[link.subject].label]) for link in scene.links
    ]
    for background in filter(None, scene.background.split(", ")):
        if match := re.search(re.escape(background), scene.caption, re.I):
            spans.append((match.span(), "background", ""))
    segments, position = [], 0
    for (start, end), role, color in sorted(spans):
        if position <= start < end:
            segments.append({"text": scene.caption[position:start]})
            segments.append({"text": scene.caption[start:end], "role": role, "color": color})
            position = end
    return [*segments, {"text": scene.caption[position:]}]
