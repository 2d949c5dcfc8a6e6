"""Define `Layout` and `LayoutObject`, with their validation and JSON format."""

import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from PIL.Image import Image

from layoutgen.errors import LayoutError
from layoutgen.geometry import Box
from layoutgen.limits import MAX_BOXES, validate_int, validate_side
from layoutgen.prompt_syntax.normalization import to_weighted_negative
from layoutgen.prompt_syntax.patterns import QUOTED, quote_text, to_plain_prompt, to_weighted_prompt
from layoutgen.runtime.storage import check_version

VERSION = 1
DEFAULT_SIDE = 512
AREA_TOLERANCE = 0.05  # rounding the sides of an aspect ratio moves the area by less
TEXT_LABEL = "text"  # the label of a text element
STYLE_KEYS = ("medium", "style", "light", "palette")
OPTIONAL_STRINGS = ("key", "text", "role", "align", "name", "reference")

# By format name, the fields that a file held and that only that format's writer uses.
type Extras = Mapping[str, dict[str, Any]]


def validate_box(box: Any, name: str) -> Box:
    values = box.tolist() if hasattr(box, "tolist") else box
    if isinstance(values, (tuple, Sequence)) and len(values) == 4 and all(map(_is_number, values)):
        x0, y0, x1, y1 = map(float, values)
        if 0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1:
            return x0, y0, x1, y1
    raise LayoutError(
        f"the box of {name!r} must be x0, y0, x1, y1 in 0-1 with x0 < x1 and y0 < y1, got {box!r}"
    )


@dataclass(frozen=True)
class LayoutObject:
    """Describe one box of a layout."""

    label: str  # the bare singular name
    phrase: str  # this one instance, with its attributes
    box: Box
    count: int = 1  # more than one for a crowd that shares a box
    score: float | None = None  # a detector's confidence
    key: str = ""  # its name in `pinned`: "dog", then "dog 2"
    text: str = ""  # the exact characters of a text element
    role: str = ""  # in a design, a value of `scene.Role`: "title", "button", "logo"
    align: str = ""  # of a text element's lines: "left" or "right"; empty means centred
    implied: bool = False  # the caption does not name it
    name: str = ""  # a character's proper name, as typed
    loras: Mapping[str, float] = field(default_factory=dict, hash=False)  # name to weight
    reference: str = ""  # the name of a reference image for this box
    extras: Extras = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for name in ("label", "phrase"):
            if not isinstance(text := getattr(self, name), str) or not text.strip():
                raise LayoutError(f"`{name}` must be a non-empty str, got {text!r}")
        for name in OPTIONAL_STRINGS:
            if not isinstance(text := getattr(self, name), str):
                raise LayoutError(f"`{name}` of {self.label!r} must be a str, got {text!r}")
        if not isinstance(self.implied, bool):
            raise LayoutError(f"`implied` of {self.label!r} must be a bool, got {self.implied!r}")
        if not isinstance(self.loras, dict) or not all(map(_is_number, self.loras.values())):
            raise LayoutError(f"`loras` must map names to weights, got {self.loras!r}")
        if self.score is not None and not _is_number(self.score):
            raise LayoutError(f"`score` of {self.label!r} must be a number, got {self.score!r}")
        _validate_extras(self.extras)
        object.__setattr__(self, "box", validate_box(self.box, self.label))
        object.__setattr__(self, "count", validate_int(self.count, "count", 1, 10**15))

    @property
    def description(self) -> str:
        """Return `phrase`, with `text` appended in quotation marks unless already quoted."""
        is_quoted = any(match[0][1:-1] == self.text for match in QUOTED.finditer(self.phrase))
        if not self.text or is_quoted or quote_text(self.text) in self.phrase:
            return self.phrase
        return f"{self.label if self.phrase == self.text else self.phrase} {quote_text(self.text)}"

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"label": self.label, "phrase": self.phrase, "box": list(self.box)}
        if self.count > 1:
            fields["count"] = self.count
        if self.score is not None:
            fields["score"] = float(self.score)
        names = (*OPTIONAL_STRINGS, "implied", "loras", "extras")
        return fields | {name: value for name in names if (value := getattr(self, name))}


@dataclass(frozen=True)
class Layout:
    """Hold a caption and its boxes, ordered from back to front."""

    caption: str
    objects: Sequence[LayoutObject] = ()
    width: int = DEFAULT_SIDE
    height: int = DEFAULT_SIDE
    background: str = ""
    negative: Sequence[str] = ()
    unmet: Sequence[str] = ()  # the caption's constraints that the boxes violate
    style: Mapping[str, str] = field(default_factory=dict, hash=False)  # by `STYLE_KEYS`
    extras: Extras = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for name in ("caption", "background"):
            if not isinstance(text := getattr(self, name), str):
                raise LayoutError(f"`{name}` must be a str, got {text!r}")
        for name in ("width", "height"):
            object.__setattr__(self, name, validate_side(getattr(self, name), name))
        for name, item_type in (("objects", LayoutObject), ("negative", str), ("unmet", str)):
            items = getattr(self, name)
            if not isinstance(items, list | tuple) or not all(
                isinstance(item, item_type) for item in items
            ):
                raise LayoutError(f"`{name}` must be a list of {item_type.__name__}")
            object.__setattr__(self, name, tuple(items))
        if not isinstance(self.style, dict) or not all(
            isinstance(value, str) for value in self.style.values()
        ):
            raise LayoutError(f"`style` must map names to str, got {self.style!r}")
        _validate_extras(self.extras)
        if len(self.objects) > MAX_BOXES:
            raise LayoutError(f"a layout holds at most {MAX_BOXES} boxes, got {len(self.objects)}")

    def __iter__(self) -> Iterator[LayoutObject]:
        return iter(self.objects)

    def __len__(self) -> int:
        return len(self.objects)

    def __getitem__(self, index: int) -> LayoutObject:
        return self.objects[index]

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def prompt(self) -> str:
        """Return the caption without tool syntax, as input for an image model."""
        return self.append_missing_phrases(to_plain_prompt(self.caption))

    @property
    def weighted_prompt(self) -> str:
        """Return the prompt with its weights, such as `(red:1.2)`, for tools that read them."""
        return self.append_missing_phrases(to_weighted_prompt(self.caption))

    @property
    def weighted_negative(self) -> str:
        """Return `negative` as one prompt, with the weights and embeddings that the caption has."""
        return to_weighted_negative(self.caption, self.negative)

    def explain_empty(self) -> str:
        """Return why a planned layout has no box."""
        if self.unmet:
            return f"the layout has no box: {'; '.join(self.unmet)}"
        content = f"only a background ({self.background})" if self.background else "nothing to draw"
        return f"the layout has no box: the caption names {content}"

    def append_missing_phrases(self, prompt: str) -> str:
        """Append the phrases of implied objects and cast members that `prompt` lacks."""
        additions = dict.fromkeys(
            item.phrase
            for item in self.objects
            if (item.implied or item.name)
            and not re.search(rf"(?<!\w){re.escape(item.phrase)}(?!\w)", prompt, re.IGNORECASE)
        )
        return ", ".join([prompt.rstrip(" .,"), *additions]) if additions else prompt

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "caption": self.caption,
            "width": self.width,
            "height": self.height,
            "background": self.background,
            "negative": list(self.negative),
            "objects": [item.to_dict() for item in self.objects],
            **({"unmet": list(self.unmet)} if self.unmet else {}),
            **({"style": dict(self.style)} if self.style else {}),
            **({"extras": dict(self.extras)} if self.extras else {}),
        }

    def to_json(self) -> str:
        """Serialize to one line of ASCII JSON, which is valid in any file encoding."""
        return json.dumps(self.to_dict())

    @classmethod
    def from_dict(cls, fields: Any) -> Self:
        """Build a layout. `caption`, `objects`, and each `label` and `box` are required."""
        if not isinstance(fields, dict):
            raise LayoutError("a layout must be a JSON object with a caption and objects")
        check_version(fields.get("version", VERSION), VERSION, "the layout")
        rows = fields.get("objects")
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise LayoutError("`objects` must be a list of JSON objects with `label` and `box`")
        names = ("count", "score", "implied", "loras", "extras", *OPTIONAL_STRINGS)
        objects = [
            LayoutObject(
                row.get("label"),
                row.get("phrase", row.get("label")),
                row.get("box"),
                **{name: row[name] for name in names if name in row},
            )
            for row in rows
        ]
        optional = ("width", "height", "background", "negative", "unmet", "style", "extras")
        options = {name: fields[name] for name in optional if name in fields}
        for name in ("width", "height"):  # data frames write 512 as 512.0
            if isinstance(side := options.get(name), float) and side.is_integer():
                options[name] = int(side)
        return cls(fields.get("caption"), objects, **options)  # type: ignore[arg-type]

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise LayoutError(f"the layout is not valid JSON: {error}") from error
        return cls.from_dict(fields)

    def resized(self, width: int | None = None, height: int | None = None) -> Self:
        """Return a copy with a new canvas size. A single side keeps the aspect ratio."""
        scale = 1.0
        if width is not None:
            scale = validate_side(width, "width") / self.width
        elif height is not None:
            scale = validate_side(height, "height") / self.height
        return replace(
            self,
            width=round(self.width * scale),
            height=round(self.height * scale) if height is None else height,
        )

    def has_square_area(self, side: int) -> bool:
        """Return whether the canvas area is `side ** 2`, within `AREA_TOLERANCE`."""
        return abs(self.width * self.height / side**2 - 1) < AREA_TOLERANCE

    def with_keys(self) -> Self:
        """Return a copy in which every object has a `key`."""
        objects = list(self.objects)
        for index, item in enumerate(objects):
            if not item.key:
                objects[index] = replace(
                    item, key=generate_key(item.label, [other.key for other in objects])
                )
        return replace(self, objects=objects)

    # `exports` and `drawing` import this module, so these methods import them on first use.

    def to_gligen(self) -> dict[str, Any]:
        """Return keyword arguments for diffusers' `StableDiffusionGLIGENPipeline`."""
        from layoutgen import exports

        return exports.to_gligen(self)

    def export(self, format: str) -> str:
        """Serialize to `format`, a key of `layoutgen.exports.FORMATS`."""
        from layoutgen import exports

        return exports.export_layout(self, format)

    def draw(self, image: Image | None = None) -> Image:
        """Draw a preview on a blank canvas or over `image`. A saved PNG embeds the layout."""
        from layoutgen import drawing

        return drawing.draw_layout(self, image)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.draw().save(buffer, "PNG")
        return buffer.getvalue()


def generate_key(label: str, used_keys: Sequence[str]) -> str:
    """Return the first of "dog", "dog 2", ... that is not in `used_keys`."""
    keys = (label if n == 1 else f"{label} {n}" for n in range(1, len(used_keys) + 2))
    return next(key for key in keys if key not in used_keys)


def _validate_extras(extras: Any) -> None:
    if not isinstance(extras, dict) or not all(isinstance(item, dict) for item in extras.values()):
        raise LayoutError(f"`extras` must map format names to JSON objects, got {extras!r:.60}")


def _is_number(value: Any) -> bool:
    is_real = isinstance(value, (float, Real)) and not isinstance(value, bool)
    return is_real and bool(-1e9 < value < 1e9)  # NaN fails both comparisons
