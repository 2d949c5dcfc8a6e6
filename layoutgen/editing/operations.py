"""Define the typed operations that an instruction is parsed into. None refers to a layout."""

from dataclasses import dataclass
from typing import NamedTuple

from layoutgen.geometry import Box
from layoutgen.scene import CanvasRegion, Relation, Role, SceneObject


@dataclass(frozen=True)
class Target:
    """Describe existing objects, as the instruction refers to them."""

    mention: str  # verbatim, for messages
    label: str = ""  # empty for a pronoun
    count: int | None = 1  # None selects every match
    descriptors: tuple[str, ...] = ()  # words that the object's phrase must have
    selectors: tuple[str, ...] = ()  # keys of `targets.SORT_KEYS` and `targets.ORDINALS`
    text: str = ""  # a quotation from a text element
    role: Role | None = None
    is_text: bool = False
    is_everything: bool = False
    is_definite: bool = True  # "the apple", as opposed to "an apple"
    anchor: "Target | None" = None  # "the table" in "the cup on the table"


type Targets = tuple[Target, ...]


class Placement(NamedTuple):
    """Relate the object of an operation to an existing one."""

    relation: Relation
    anchors: Targets  # two for `Relation.BETWEEN`
    is_subject: bool = True  # False if the anchor is the subject, as the wearer of a new hat is
    is_strict: bool = False


@dataclass(frozen=True)
class Keep:
    targets: Targets


@dataclass(frozen=True)
class KeepOnly:
    targets: Targets


@dataclass(frozen=True)
class Remove:
    targets: Targets


@dataclass(frozen=True)
class Add:
    thing: SceneObject
    placements: tuple[Placement, ...] = ()
    is_per_anchor: bool = False  # "give each dog a hat"


@dataclass(frozen=True)
class SetCount:
    target: Target
    thing: SceneObject  # has the count, and is added if `target` matches nothing


@dataclass(frozen=True)
class ScaleCount:
    target: Target
    factor: float


@dataclass(frozen=True)
class Replace:
    target: Target
    thing: SceneObject


@dataclass(frozen=True)
class Restyle:
    targets: Targets
    attribute: str


@dataclass(frozen=True)
class Resize:
    targets: Targets
    scale: tuple[float, float]
    reference: Target | None = None  # the object to exceed, or to become smaller than
    compares_height: bool = False


@dataclass(frozen=True)
class Shift:
    targets: Targets
    offset: tuple[float, float]  # in fractions of the canvas


@dataclass(frozen=True)
class ShiftDepth:
    targets: Targets
    step: float  # positive is nearer


@dataclass(frozen=True)
class Approach:
    targets: Targets
    anchor: Target
    step: float  # negative moves away


@dataclass(frozen=True)
class Move:
    targets: Targets
    regions: tuple[CanvasRegion, ...] = ()
    placements: tuple[Placement, ...] = ()
    fallback: SceneObject | None = None  # is added if the target matches nothing


@dataclass(frozen=True)
class Swap:
    targets: Targets  # two, or one that matches two objects


@dataclass(frozen=True)
class Align:
    targets: Targets
    edge: CanvasRegion | None = None


@dataclass(frozen=True)
class Center:
    targets: Targets
    axes: tuple[int, ...] = ()  # 0 is horizontal; empty leaves the choice to the executor
    container: Target | None = None


@dataclass(frozen=True)
class Distribute:
    targets: Targets


@dataclass(frozen=True)
class SetBackground:
    text: str
    is_amendment: bool = False  # adds a time or weather to the place


@dataclass(frozen=True)
class ClearRegions:
    regions: tuple[Box, ...]


@dataclass(frozen=True)
class Mirror:
    pass


@dataclass(frozen=True)
class Zoom:
    scale: float
    targets: Targets = ()


@dataclass(frozen=True)
class ScaleContent:
    scale: float  # below 1 widens the margins


@dataclass(frozen=True)
class Reflow:
    width: float  # in pixels, or a term of a ratio
    height: float


type ContentOperation = (
    Keep | KeepOnly | Remove | Add | SetCount | ScaleCount | Replace | Restyle | SetBackground
)
type ObjectTransform = (
    Resize | Shift | ShiftDepth | Approach | Move | Swap | Align | Center | Distribute
)
type CanvasOperation = ClearRegions | Mirror | Zoom | ScaleContent | Reflow
type Operation = ContentOperation | ObjectTransform | CanvasOperation
