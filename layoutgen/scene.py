"""Define the parsed content of a caption: objects, relationships and background."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from layoutgen.geometry import Box

Span = tuple[int, int]  # character offsets in the caption
PRIOR_Y_OFFSET, PRIOR_LOG_SIDE_OFFSET = 2.3, 1.2  # center the values of a box prior on zero


class NounCategory(StrEnum):
    """Classify what a noun refers to."""

    PERSON = "person"
    ANIMAL = "animal"
    OBJECT = "object"
    CLOTHING = "clothing"
    BUILDING = "building"  # an object in exterior views, a background in interior views
    PART = "part"  # tail, wheel, leaf
    PLACE = "place"  # beach, kitchen, sky, sunset
    STUFF = "stuff"  # water, wood, smoke
    GROUP = "group"  # herd, pile, slice
    PICTURE = "picture"  # photo, painting, close-up
    NAME = "name"
    ABSTRACT = "abstract"
    LETTERING = "lettering"


NOUN_CATEGORIES: list[NounCategory] = [
    kind for kind in NounCategory if kind != NounCategory.LETTERING
]
ANIMATE_CATEGORIES = (NounCategory.PERSON, NounCategory.ANIMAL, NounCategory.NAME)
SOLID_CATEGORIES = (
    *ANIMATE_CATEGORIES,
    NounCategory.OBJECT,
    NounCategory.CLOTHING,
    NounCategory.BUILDING,
)


class Relation(StrEnum):
    """Constrain the subject's box relative to the object's box."""

    LEFT = "left of"
    RIGHT = "right of"
    ABOVE = "above"
    BELOW = "below"
    ON = "on"
    IN = "in"
    INSIDE = "inside"
    BESIDE = "beside"
    BETWEEN = "between"
    BEHIND = "behind"
    IN_FRONT = "in front of"
    HOLDS = "holding"
    WEARS = "wearing"
    BIGGER = "bigger than"
    SMALLER = "smaller than"
    TALLER = "taller than"
    SHORTER = "shorter than"
    TOUCHES = "touching"
    AROUND = "around"
    APART = "apart from"
    RECEDING = "receding"  # of an object's own instances, from near to far
    LABELS = "labelling"
    SAYS = "saying"


# The subject is the parent in `CARRY_RELATIONS`, and the child in `SUPPORT_RELATIONS`.
CARRY_RELATIONS = (Relation.HOLDS, Relation.WEARS)
SUPPORT_RELATIONS = (Relation.ON, Relation.IN, Relation.INSIDE)


class BodyPart(StrEnum):
    """Identify a vertical position on a body."""

    CROWN = "crown"
    FACE = "face"
    NECK = "neck"
    SHOULDER = "shoulder"
    WAIST = "waist"
    FEET = "feet"


class CanvasRegion(StrEnum):
    """Identify a region of the canvas or of the background."""

    LEFT = "left"
    RIGHT = "right"
    TOP = "top"
    BOTTOM = "bottom"
    CENTER = "center"
    CORNER = "corner"
    FOREGROUND = "foreground"
    BACKGROUND = "background"
    SKY = "sky"
    CEILING = "ceiling"
    WALL = "wall"
    WATER = "water"


# The regions that can also name a part of a parent: "on the bottom of a suitcase".
PARENT_REGIONS = tuple(CanvasRegion)[:5]


class Role(StrEnum):
    """Classify an element of a graphic design."""

    TITLE = "title"
    SUBTITLE = "subtitle"
    BODY = "body"
    LABEL = "label"
    BUTTON = "button"
    PRICE = "price"
    CREDIT = "credit"
    SPEECH = "speech"
    CONTAINER = "container"
    LOGO = "logo"
    ICON = "icon"
    BACKDROP = "backdrop"
    CONNECTOR = "connector"
    PANEL = "panel"


TEXT_ROLES = tuple(Role)[:8]


class Arrangement(StrEnum):
    ROW = "row"
    COLUMN = "column"
    GRID = "grid"


class ShotType(StrEnum):
    """Classify the camera framing."""

    MACRO = "macro"
    CLOSE = "close"
    MEDIUM = "medium"
    FULL = "full"
    WIDE = "wide"
    AERIAL = "aerial"
    FLAT = "flat"  # graphics


@dataclass(frozen=True)
class SceneObject:
    """Describe one object, or several identical instances, that a caption mentions."""

    label: str  # the bare singular name
    phrase: str  # one instance, with its attributes
    count: int | None = 1  # None for a plural with an unspecified count
    span: Span = (0, 0)  # its first mention
    category: NounCategory = NounCategory.OBJECT
    action: str = ""  # the verb that follows it: "sitting", "flies"
    quantity: str = ""  # the quantifier: "a herd of", "several"
    is_crowd: bool = False  # all instances share one box
    regions: tuple[CanvasRegion, ...] = ()
    per_object_index: int | None = None  # the object whose unspecified count this one equals
    group_phrase: str = ""  # describes all instances: "forty red balloons"
    text: str = ""  # the exact characters of a text element
    row_count: int | None = None  # the number of rows that its instances form
    region_box: Box | None = None  # assigned by a regional prompt
    boxes: tuple[Box, ...] = ()  # fixed boxes of its first instances
    box_prior: tuple[float, ...] = ()  # the parser's estimate of position and size
    log_size: tuple[float, ...] = ()  # typical log height and width in metres, if known
    mention_spans: tuple[Span, ...] = ()  # the mentions after the first
    attribute_spans: tuple[Span, ...] = ()
    name: str = ""  # a proper name, as typed
    is_implied: bool = False  # the caption does not name it
    role: Role | None = None
    emphasis: int = 0  # 1 if stated to be big, -1 if small
    panels: tuple[int, ...] = ()  # the comic panels that it appears in, from 1
    loras: dict[str, float] = field(default_factory=dict, hash=False)  # name to weight
    reference: str = ""  # the name of a reference image

    @property
    def description(self) -> str:
        """Return how a message refers to this object."""
        return f'"{self.text}"' if self.text else self.name or self.label

    @property
    def prior_size(self) -> float:
        """Return the root of the area according to `box_prior`, or 0 if there is none."""
        return (
            math.exp(sum(self.box_prior[2:]) / 2 - PRIOR_LOG_SIDE_OFFSET) if self.box_prior else 0
        )

    @property
    def prior_y(self) -> float:
        """Return the center's height according to `box_prior`, from 0 at the top to 1."""
        return (self.box_prior[1] + PRIOR_Y_OFFSET) / 4


@dataclass(frozen=True)
class Relationship:
    """Relate a subject to an object, both given as indices into `Scene.things`.

    If `subject == object`, it arranges that object's instances, as in a row or a stack.
    """

    subject: int
    predicate: str  # verbatim from the caption: "riding", "to the left of"
    object: int
    relation: Relation | None = None  # None leaves the geometry to the regressor
    second_object: int | None = None  # the other end of `between`
    span: Span = (0, 0)  # the predicate's words; empty if the relation is only implied
    body_part: BodyPart | None = None  # on the parent: "on his shoulder", "at her feet"
    is_strict: bool = False  # "on top of" rather than "on"; "under" rather than "below"
    parent_regions: tuple[CanvasRegion, ...] = ()  # the part of the object that supports it


@dataclass(frozen=True)
class ObjectGroup:
    """List parallel objects in reading order."""

    arrangement: Arrangement
    members: tuple[int, ...]


class Furnishing(NamedTuple):
    """Describe an object that the setting suggests."""

    label: str
    instance_count: int
    logit: float


@dataclass(frozen=True)
class Scene:
    """Hold the parsed content of a caption, which is the input of placement."""

    caption: str
    things: tuple[SceneObject, ...] = ()
    links: tuple[Relationship, ...] = ()
    background: str = ""
    negative: tuple[str, ...] = ()
    aspect: float | None = None  # width / height, from `--ar`
    shot: ShotType | None = None
    empty_regions: tuple[Box, ...] = ()  # regions that no box may overlap
    groups: tuple[ObjectGroup, ...] = ()
    is_design: bool = False  # its elements are typeset
    panel_count: int = 0
    style: dict[str, str] = field(default_factory=dict, hash=False)  # by `layout.STYLE_KEYS`
    furnishings: tuple[Furnishing, ...] = ()  # if the caption names only a place or an event
    unread: tuple[str, ...] = ()  # words in other scripts, and emoji
