"""Define the annotation labels, which are also the parser's output classes.

`corpus/README.md` gives their meanings. Stored weights depend on the order of each tuple.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from layoutgen.layout import STYLE_KEYS
from layoutgen.scene import PARENT_REGIONS, Arrangement, Role, ShotType


def _split_labels(text: str, prefix: str = "") -> tuple[str, ...]:
    return tuple(prefix + word for word in text.split())


# A mention is any modifiers, then any words of its name but the last, then its head.
TAGS = (
    *_split_labels("outside modifier name head attribute text background negation negative"),
    *STYLE_KEYS,
)
SHOTS = tuple(ShotType)
MAX_PANELS = 9

# The subject precedes the object in a group with this arrangement.
GROUP_RELATIONS = {f"in {arrangement}": arrangement for arrangement in Arrangement}
FINE_RELATIONS = _split_labels("atop under inside taller shorter around rows columns more fewer")
DESIGN_RELATIONS = ("labels", "says", *GROUP_RELATIONS)
RELATIONS = (
    *_split_labels("left right above below on in beside behind front holds wears touches"),
    *_split_labels("bigger smaller between row stack member each apart receding"),
    *_split_labels("becomes swaps toward away"),
    *FINE_RELATIONS,
    *DESIGN_RELATIONS,
)
# Each fine relation implies a coarse one.
COARSE_RELATIONS = {
    "atop": "on",
    "under": "below",
    "inside": "in",
    "taller": "bigger",
    "shorter": "smaller",
}
# Maps each relation to the one that holds with subject and object swapped.
CONVERSE = {
    first: second
    for pair in _split_labels(
        "left-right above-below behind-front bigger-smaller taller-shorter more-fewer "
        "beside-beside touches-touches swaps-swaps apart-apart"
    )
    for first, second in (pair.split("-"), pair.split("-")[::-1])
}

FINE_FLAGS = _split_labels("corner sky ceiling wall water crown face neck shoulder waist feet", "@")
ROLE_FLAGS = {f"={role}": role for role in Role if role != Role.PANEL}
PANEL_FLAGS = {f"#{number}": number for number in range(1, MAX_PANELS + 1)}
DESIGN_FLAGS = (*ROLE_FLAGS, *PANEL_FLAGS, "big", "small")
FLAGS = (
    *_split_labels("left right top bottom center foreground background", "@"),
    *FINE_FLAGS,
    *(f"^{region}" for region in PARENT_REGIONS),
    *_split_labels("add remove recount thin grow shrink widen narrow heighten flatten", "!"),
    *_split_labels("left right up down nearer farther slightly greatly move restyle focus", "!"),
    *_split_labels("keep only fraction align center distribute", "!"),
    *_split_labels("left right top bottom center foreground background", "?"),
    *_split_labels("big small first second third last text all", "?"),
    *DESIGN_FLAGS,
    "proper",
)
PROMPT_FLAGS = (
    *("foreign", "design", "zoom in", "zoom out", "mirror", "slightly", "greatly"),
    *("more margin", "less margin", "reflow", "amend setting"),
)
# The groups of labels that a file's header may declare unlabelled. "fine": the fine relations and
# flags, and implied objects. "style": the style tags. "design": the design labels, proper names
# and furnishings.
LABEL_GROUPS = ("fine", "style", "design")

# Derived flags. "several": the mention refers to several entities. "partitioned": a group's members
# leave no remainder. "furnish": the text names only a place or an event that needs objects.
MENTION_FLAGS = (*FLAGS, "several", "partitioned")
TEXT_FLAGS = ("english", "furnish", *PROMPT_FLAGS[1:])
# Count modes: the mention's first number, all its numbers multiplied, twice the first, an
# open number, a mass in one box, or a number that the words only imply.
COUNT_MODES = _split_labels("first product double open mass 1 2 3 4 5 6 7 8 9 10 11 12")
BOX_PRIOR_SIZE = 4  # horizontal distance from the center, center y, log width, log height
EMPTY_REGION_COUNT = 9  # the cells of a 3 by 3 grid
MASKED_LOGIT = -1e9


class ImpliedCatalog(NamedTuple):
    """The objects that a parser can imply. It is learned from the corpus, and stored with it."""

    tools: dict[str, str]  # label to the relation from its owner: "violin" to "holds"
    furnishings: dict[str, int]  # label to its usual count

    @property
    def text_outputs(self) -> dict[str, int]:
        """The slices of the text-level output, with their widths."""
        return {
            "flags": len(TEXT_FLAGS),
            "shot": len(SHOTS),
            "panels": MAX_PANELS + 1,
            "empty": EMPTY_REGION_COUNT,
            "sides": 2 * EMPTY_REGION_COUNT,
            "furnishings": len(self.furnishings),
        }

    @property
    def mention_outputs(self) -> dict[str, int]:
        return {
            "flags": len(MENTION_FLAGS),
            "count": len(COUNT_MODES),
            "box_prior": BOX_PRIOR_SIZE,
            "tool": 1 + len(self.tools),  # class 0 is none
        }


def select_argmax[Choice](choices: Sequence[Choice], logits: list[float]) -> Choice:
    return choices[logits.index(max(logits))]


def split_outputs(outputs: Any, widths: dict[str, int]) -> dict[str, Any]:
    """Split the last axis of `outputs` into named slices of the given `widths`."""
    ends = zip(widths.items(), accumulate(widths.values()), strict=True)
    return {name: outputs[..., end - width : end] for (name, width), end in ends}
