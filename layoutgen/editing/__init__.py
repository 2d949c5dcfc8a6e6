"""Edit a layout, leaving the objects that an edit does not concern unchanged.

An instruction passes through `instruction_parser`, `targets` and `executor`.
"""

from layoutgen.editing.actions import add_objects, match_counterparts, pin_like, remove, rename
from layoutgen.editing.executor import EditResult, apply_instruction
from layoutgen.editing.matching import match_objects

__all__ = [
    "EditResult",
    "add_objects",
    "apply_instruction",
    "match_counterparts",
    "match_objects",
    "pin_like",
    "remove",
    "rename",
]
