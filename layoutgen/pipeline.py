"""Define `LayoutPipeline`, which runs the parser and then the planner."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import starmap
from pathlib import Path
from typing import Any, Self, overload

from layoutgen import editing
from layoutgen.errors import LayoutError
from layoutgen.formats.units import round_to_multiple
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.layout import DEFAULT_SIDE, Layout, validate_box
from layoutgen.limits import MAX_SIDE, validate_caption, validate_seed, validate_side
from layoutgen.migration import read_weights
from layoutgen.parsing.characters import apply_cast, assign_section_adapters, parse_cast
from layoutgen.parsing.furnishing import furnish_scene
from layoutgen.parsing.parser import Parser
from layoutgen.placement.keys import add_pinned_clothes
from layoutgen.placement.model import Regressor
from layoutgen.placement.planner import Planner, Request
from layoutgen.prompt_syntax.normalization import parse_canvas_size
from layoutgen.prompt_syntax.patterns import resolve_choices
from layoutgen.runtime.resources import get_resource_path
from layoutgen.scene import Scene

Pins = Mapping[str, Sequence[float]]


class _CallableClass(type):
    def __call__(cls, *args: Any, **options: Any) -> Any:
        """Make `LayoutPipeline(caption)` plan with the bundled weights."""
        return get_default_pipeline()(*args, **options)


class LayoutPipeline(metaclass=_CallableClass):
    directory: Path | None  # None for the bundled weights
    vocabulary: Vocabulary
    parser: Parser
    planner: Planner

    @classmethod
    def from_pretrained(cls, directory: str | os.PathLike[str] | None = None) -> Self:
        """Load the bundled weights, or a `directory` that `layoutgen train` wrote."""
        weights_directory = (
            get_resource_path("weights") if directory is None else Path(directory).expanduser()
        )
        if not weights_directory.is_dir():
            raise LayoutError(f"{weights_directory} is not a directory of layoutgen weights")
        arrays, settings, parser_directory, sizes_directory = read_weights(weights_directory)
        pipe = object.__new__(cls)
        pipe.directory = None if directory is None else weights_directory.resolve()
        pipe.vocabulary = Vocabulary.load(weights_directory, sizes_directory)
        pipe.parser = Parser(parser_directory, pipe.vocabulary)
        pipe.planner = Planner(Regressor(arrays, settings, pipe.vocabulary.vectors))
        return pipe

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the weights directory, which the copy loads again."""
        if self.directory is None:
            return get_default_pipeline, ()
        return type(self).from_pretrained, (self.directory,)

    @overload
    def __call__(
        self,
        caption: str,
        width: int | None = None,
        height: int | None = None,
        seed: int | None = None,
        pinned: Pins | None = None,
        like: Layout | None = None,
        fill: bool | None = None,
        cast: Mapping[str, str] | None = None,
    ) -> Layout: ...

    @overload
    def __call__(
        self,
        caption: list[str] | tuple[str, ...],
        width: int | None = None,
        height: int | None = None,
        seed: int | None = None,
        pinned: Pins | None = None,
        like: Layout | None = None,
        fill: bool | None = None,
        cast: Mapping[str, str] | None = None,
    ) -> list[Layout]: ...

    def __call__(
        self,
        caption: str | Iterable[str],
        width: int | None = None,
        height: int | None = None,
        seed: int | None = None,
        pinned: Pins | None = None,
        like: Layout | None = None,
        fill: bool | None = None,
        cast: Mapping[str, str] | None = None,
    ) -> Layout | list[Layout]:
        """Plan a layout for a caption, or a list of layouts for a list of captions.

        The canvas is 512 by 512 unless the caption has `--ar` or `Size:`. With `seed=None` the
        result is the most probable layout; a seed also chooses from each `{a|b}`. `pinned` maps a
        name in the caption to a fixed box. With `like`, each object takes the box of the most
        similar object in that layout, on that layout's canvas. `fill=True` adds the objects that
        the setting suggests to any scene, and `fill=False` implies none. `cast` maps characters'
        names to their descriptions.
        """
        is_batch = isinstance(caption, Iterable) and not isinstance(caption, str | bytes | Layout)
        captions = [resolve_caption(text, seed) for text in (caption if is_batch else [caption])]
        scenes = ((scene, seed) for scene in self.parser.stream(captions))
        layouts = self.place_all(scenes, width, height, pinned, like, fill, cast)
        return layouts if is_batch else layouts[0]

    def parse(self, caption: str) -> Scene:
        """Parse `caption` into its objects, relationships and background."""
        return self.parse_all([caption])[0]

    def parse_all(self, captions: Sequence[str]) -> list[Scene]:
        return self.parser([validate_caption(caption) for caption in captions])

    def place(
        self,
        scene: Scene,
        width: int | None = None,
        height: int | None = None,
        seed: int | None = None,
        pinned: Pins | None = None,
        like: Layout | None = None,
        fill: bool | None = None,
        cast: Mapping[str, str] | None = None,
    ) -> Layout:
        """Compute a layout for a parsed `scene`. The options are those of `__call__`."""
        return self.place_all([(scene, seed)], width, height, pinned, like, fill, cast)[0]

    def place_all(
        self,
        scenes: Iterable[tuple[Scene, int | None]],
        width: int | None = None,
        height: int | None = None,
        pinned: Pins | None = None,
        like: Layout | None = None,
        fill: bool | None = None,
        cast: Mapping[str, str] | None = None,
    ) -> list[Layout]:
        """Place `(scene, seed)` pairs in one batch."""
        pinned = {} if pinned is None else pinned
        if not isinstance(pinned, Mapping) or not all(isinstance(name, str) for name in pinned):
            raise LayoutError(f"pinned must map names to boxes, got {pinned!r}")
        pins = {name: validate_box(box, name) for name, box in pinned.items()}
        if not isinstance(fill, bool | None):
            raise LayoutError(f"`fill` must be True, False or None, got {fill!r}")
        characters = {} if cast is None else parse_cast(cast, self.parser, self.vocabulary)

        def build_request(scene: Scene, seed: int | None) -> Request:
            seed = None if seed is None else validate_seed(seed)
            scene = apply_cast(assign_section_adapters(scene), characters, self.parser)
            scene = furnish_scene(scene, fill, seed, self.parser, self.vocabulary)
            sides = width, height
            if sides == (None, None):
                sides = parse_canvas_size(scene.caption) or sides
            if like is not None:
                scene = editing.pin_like(self, scene, _validate_layout(like))
                if scene.aspect is None:
                    canvas = like.resized(width, height)
                    sides = canvas.width, canvas.height
            scene = add_pinned_clothes(scene, pins, self.vocabulary)
            return Request(scene, *_resolve_canvas_size(*sides, scene.aspect), seed, pins)

        return list(self.planner(starmap(build_request, scenes)))

    def edit(self, layout: Layout, instruction: str, seed: int | None = None) -> Layout:
        """Apply `instruction` to `layout`. Boxes that it does not affect are unchanged."""
        return self.edit_with_summary(layout, instruction, seed).layout

    def edit_with_summary(
        self, layout: Layout, instruction: str, seed: int | None = None
    ) -> editing.EditResult:
        """Return the layout that `edit` returns, and one line that says what was done."""
        if not isinstance(instruction, str) or not instruction.strip():
            raise LayoutError("the instruction is empty")
        seed = None if seed is None else validate_seed(seed)
        layout, instruction = _validate_layout(layout), validate_caption(instruction)
        return editing.apply_instruction(self, layout, instruction, seed)


@cache
def get_default_pipeline() -> LayoutPipeline:
    return LayoutPipeline.from_pretrained()


def resolve_caption(caption: object, seed: int | None) -> str:
    """Validate `caption`, and replace each `{a|b}` with the option that `seed` selects."""
    seed = None if seed is None else validate_seed(seed)
    return validate_caption(resolve_choices(validate_caption(caption), seed))


def _validate_layout(layout: object) -> Layout:
    if not isinstance(layout, Layout):
        raise LayoutError(f"expected a Layout, got {type(layout).__name__}")
    return layout


def _resolve_canvas_size(
    width: int | None, height: int | None, aspect: float | None
) -> tuple[int, int]:
    """Derive a missing side from `aspect`, or make the canvas square if `aspect` is None."""
    width, height = (
        None if side is None else validate_side(side, name)
        for name, side in (("width", width), ("height", height))
    )
    if aspect is None:
        return width or height or DEFAULT_SIDE, height or width or DEFAULT_SIDE

    def round_side(length: float) -> int:  # diffusion models require multiples of 8
        return min(round_to_multiple(length, 8), MAX_SIDE)

    height = height or round_side(width / aspect if width else DEFAULT_SIDE / math.sqrt(aspect))
    return width or round_side(height * aspect), height
