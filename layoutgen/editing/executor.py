"""Apply typed operations to a layout, and summarize them: the third step of an edit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from layoutgen.editing import design, insertion, transforms
from layoutgen.editing import operations as ops
from layoutgen.editing.captions import build_layout
from layoutgen.editing.content import ContentEditor
from layoutgen.editing.instruction_parser import parse_operations
from layoutgen.editing.state import EditState, Items, Pipeline
from layoutgen.editing.targets import TargetError, find_candidates
from layoutgen.editing.transforms import compute_bottom_center, compute_bounds, transform_objects
from layoutgen.editing.validation import UncertainInstructionError
from layoutgen.errors import LayoutError
from layoutgen.layout import Layout

COMPARISON_RATIO = 1.25  # by which an object exceeds the one that it is made larger than
MIN_COMPARISON_SCALE = 1.1
APPROACH_GAIN = 2.2  # the fraction of the distance covered, per unit of step


class EditResult(NamedTuple):
    layout: Layout
    summary: str  # one line that says what was done


def apply_instruction(
    pipe: Pipeline, layout: Layout, instruction: str, seed: int | None = None
) -> EditResult:
    """Apply all of `instruction`, or raise `LayoutError` with the objects that `layout` has."""
    graph = pipe.parser.parse_graph(instruction, instruction=True)
    try:
        return execute_operations(pipe, layout, parse_operations(graph, pipe.vocabulary), seed)
    except (UncertainInstructionError, TargetError) as error:
        state = EditState(pipe, layout)
        message = (
            f"cannot apply {instruction[:80]!r}: {error}. "
            f"The layout has {state.describe(state.items) or 'no objects'}"
        )
        raise LayoutError(" ".join(message.split())) from error


def execute_operations(
    pipe: Pipeline, layout: Layout, operations: Sequence[ops.Operation], seed: int | None = None
) -> EditResult:
    """Apply `operations` in order. A `Reflow` applies last, to the edited content."""
    executor = InstructionExecutor(EditState(pipe, layout, seed))
    clauses = [executor.execute(operation) for operation in operations]
    edited = build_layout(executor.state)
    for operation in operations:
        if isinstance(operation, ops.Reflow):
            edited = design.reflow_layout(pipe, edited, operation.width, operation.height, seed)
            clauses.append(f"reflowed the layout to {edited.width} x {edited.height}")
    if edited == layout.with_keys():
        kept = executor.state.describe(
            item for item in executor.state.items if item in executor.state.kept
        )
        clauses = [
            "changed nothing",
            f"kept {kept}" if kept else "the layout is already as requested, or has no room",
        ]
    clauses += [f"could not meet: {claim}" for claim in edited.unmet if claim not in layout.unmet]
    summary = " ".join("; ".join(filter(None, clauses)).split())
    return EditResult(edited, f"{summary[:1].upper()}{summary[1:]}.")


class InstructionExecutor:
    """Apply one operation at a time. Each method returns a clause of the summary."""

    def __init__(self, state: EditState) -> None:
        self.state, self.content = state, ContentEditor(state)

    def execute(self, operation: ops.Operation) -> str:
        state = self.state
        match operation:
            case ops.ClearRegions(regions):
                insertion.clear_regions(state, regions)
                return "cleared the requested area"
            case ops.Mirror():
                transforms.mirror_canvas(state)
                return "mirrored the layout"
            case ops.Zoom(scale, targets):
                return self._zoom(scale, self.content.resolve(targets))
            case ops.ScaleContent(scale):
                design.scale_content(state, scale)
                return f"{'widened' if scale < 1 else 'narrowed'} the margins"
            case ops.Reflow():
                return ""
            case ops.Move([target], _, placements, fallback) if fallback and not find_candidates(
                state, target
            ):
                return self.content.execute(ops.Add(fallback, placements))
            case ops.Swap(targets):
                return self._swap(targets)
            case ops.Resize():
                return self._resize(operation)
            case (
                ops.Shift()
                | ops.ShiftDepth()
                | ops.Approach()
                | ops.Move()
                | ops.Align()
                | ops.Center()
                | ops.Distribute()
            ):
                items = self.content.resolve(operation.targets)
                return self._translate(operation, items).replace("{}", state.describe(items), 1)
            case _:
                return self.content.execute(operation)

    def _translate(self, operation: ops.ObjectTransform, items: Items) -> str:
        """Apply `operation`, and return a clause with `{}` in place of `items`."""
        state = self.state
        match operation:
            case ops.Shift(_, (x, y)):
                transforms.shift_objects(state, items, np.array([x, y]))
                names = {"left": x < 0, "right": x > 0, "up": y < 0, "down": y > 0}
                return f"moved {{}} {' and '.join(name for name in names if names[name])}"
            case ops.ShiftDepth(_, step):
                scale = (1 + 2 * abs(step)) ** np.sign(step)
                transform_objects(state, items, scale, np.array([0, step / 2]))
                state.reorder([*items, *state.find_descendants(items)], to_front=step > 0)
                return f"moved {{}} {'nearer' if step > 0 else 'farther away'}"
            case ops.Approach(_, anchor, step):
                anchors = self.content.resolve_anchor(anchor)
                gap = compute_bottom_center(anchors) - compute_bottom_center(items)
                gain = APPROACH_GAIN if step > 0 else 1 / max(float(np.abs(gap).max()), 1e-6)
                transforms.shift_objects(state, items, min(step * gain, 1) * gap)
                return (
                    f"moved {{}} {'toward' if step > 0 else 'away from'} {state.describe(anchors)}"
                )
            case ops.Move(_, regions, placements):
                if not placements:
                    transforms.move_to_regions(state, items, regions)
                    return f"moved {{}} to the {' '.join(reversed(regions))}"
                items = transforms.find_roots(state, items)
                thing = replace(state.to_scene_object(items[0]), count=len(items), regions=regions)
                scene, groups = self.content.build_scene(thing, items, placements)
                insertion.relocate_objects(state, scene, groups)
                return f"moved {{}} {self.content.record_relations(scene, groups)}"
            case ops.Align(_, edge):
                design.align_objects(state, items, edge)
                return f"aligned {{}}{f' on the {edge}' if edge else ''}"
            case ops.Center(_, axes, container):
                anchors = self.content.resolve_anchor(container) if container else []
                design.center_objects(state, items, axes, anchors)
                return "centered {}"
            case _:
                design.distribute_objects(state, items)
                return "spaced {} evenly"

    def _resize(self, operation: ops.Resize) -> str:
        state, scale = self.state, np.array(operation.scale)
        items = self.content.resolve(operation.targets)
        if len(items) == len(state.items) and operation.targets[0].is_everything:
            return self._zoom(float(scale.mean()), ())
        initial_size = np.ptp(compute_bounds(items[:1]), 0)
        if operation.reference:
            references = self.content.resolve_anchor(operation.reference)
            ratios = np.ptp(compute_bounds(references[:1]), 0) / initial_size
            ratio = ratios[1] if operation.compares_height else np.sqrt(ratios.prod())
            sign = 1 if scale.prod() > 1 else -1
            scale = np.full(2, max(COMPARISON_RATIO * ratio**sign, MIN_COMPARISON_SCALE) ** sign)
        for root in transforms.find_roots(state, items):
            children = [item for item in state.find_descendants([root]) if item in items]
            transform_objects(state, [root, *children], scale)
        ratios = np.ptp(compute_bounds(items[:1]), 0) / initial_size
        limit = ", as far as the canvas allows" if (ratios < 0.97 * scale).any() else ""
        size = f"{ratios.mean():.0%}"
        if scale[0] != scale[1]:
            size = f"{ratios[0]:.0%} wide and {ratios[1]:.0%} high"
        return f"resized {state.describe(items)} to {size}{limit}"

    def _swap(self, targets: ops.Targets) -> str:
        groups: list[Items] = [self.content.resolve([target]) for target in targets]
        if len(groups) == 1:
            groups = [groups[0][:1], groups[0][-1:]]
        if set(groups[0]) & set(groups[1]):
            raise TargetError("a swap needs two different objects")
        transforms.swap_objects(self.state, *groups)
        return f"swapped {self.state.describe(groups[0])} with {self.state.describe(groups[1])}"

    def _zoom(self, scale: float, focus: Items) -> str:
        state, initial_items = self.state, list(self.state.items)
        transforms.zoom_canvas(state, scale, focus)
        clause = f"zoomed {'in' if scale > 1 else 'out'}"
        clause += f" on {state.describe(focus)}" if focus else ""
        cropped = state.describe(item for item in initial_items if item not in state.items)
        return f"{clause}, which cropped away {cropped}" if cropped else clause
