"""Hold a layout during an edit: its objects, their mentions in the caption, and attachments."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Protocol

from layoutgen.editing.matching import match_instances
from layoutgen.errors import LayoutError
from layoutgen.geometry import Box, clip_box, compute_iou
from layoutgen.language.clauses import list_instances
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.layout import Layout, LayoutObject
from layoutgen.limits import validate_int
from layoutgen.parsing.graph import Graph
from layoutgen.parsing.parser import Parser
from layoutgen.parsing.scenes import build_scene
from layoutgen.placement.config import DECIMALS
from layoutgen.placement.planner import Planner
from layoutgen.prompt_syntax.patterns import parse_json_prompt
from layoutgen.scene import CARRY_RELATIONS, SUPPORT_RELATIONS, Relation, Scene, SceneObject

MIN_SIDE = 0.005
CONTACT_MARGIN = 0.03  # boxes this close count as touching
CAPTION_CACHE_SIZE = 32


class Pipeline(Protocol):
    """Declare the parts of `LayoutPipeline` that editing uses."""

    parser: Parser
    vocabulary: Vocabulary
    planner: Planner


@dataclass(eq=False)
class EditableObject:
    object: LayoutObject
    source: int | None = None  # its index in the caption's `Scene.things`

    @property
    def box(self) -> Box:
        return self.object.box

    def set_box(self, box: Iterable[float]) -> None:
        x0, y0, x1, y1 = clip_box(round(edge, DECIMALS) for edge in box)
        x0, y0 = min(x0, 1 - MIN_SIDE), min(y0, 1 - MIN_SIDE)
        edges = x0, y0, max(x1, x0 + MIN_SIDE), max(y1, y0 + MIN_SIDE)
        self.object = replace(self.object, box=clip_box(edges))

    def set_content(self, thing: SceneObject) -> None:
        """Take the label, phrase and text of `thing`, keeping the box and the other fields."""
        old, has_same_label = self.object, thing.label == self.object.label
        self.object = replace(
            old,
            label=thing.label,
            phrase=(old.count > 1 and thing.group_phrase) or thing.phrase,
            text=thing.text,
            key=old.key if has_same_label else "",
            name=thing.name or (old.name if has_same_label else ""),
        )


type Items = Sequence[EditableObject]


class Attachment(NamedTuple):
    parent: EditableObject
    relation: Relation


class StatedRelation(NamedTuple):
    """Describe a relation that the edit establishes, and that the caption must state."""

    subject: EditableObject
    relation: Relation
    object: EditableObject


class EditState:
    def __init__(self, pipe: Pipeline, layout: Layout, seed: int | None = None) -> None:
        self.pipe, self.layout, self.seed = pipe, layout, seed
        self.items = [EditableObject(item) for item in layout]
        self.scene, self.graph = parse_caption(pipe.parser, pipe.vocabulary, layout.caption)
        for source, indices in enumerate(match_instances(pipe.vocabulary, self.scene, layout)):
            for index in indices:
                self.items[index].source = source
        self.originals = {item: item.object for item in self.items}
        self.background, self.empty_regions = layout.background, list(self.scene.empty_regions)
        self.kept: set[EditableObject] = set()  # must not change
        self.stated_relations: list[StatedRelation] = []
        self.appended_text: list[str] = []  # for the end of the caption
        self.described: set[EditableObject] = set()  # new objects that `appended_text` names
        self.is_mirrored = False
        self.unmet: list[str] = []
        self.attachments: dict[EditableObject, Attachment] = {}  # by child
        groups = self.group_by_source()
        for link in self.scene.links:
            if link.subject != link.object:
                self.attach(groups[link.subject], link.relation, groups[link.object])

    def get_item(self, index: int) -> EditableObject:
        count = len(self.items)
        return self.items[validate_int(index, "an object's index", -count, count - 1)]

    def group_by_source(self) -> list[list[EditableObject]]:
        return [[i for i in self.items if i.source == n] for n in range(len(self.scene.things))]

    def attach(self, subjects: Items, relation: Relation | None, objects: Items) -> None:
        """Record the parent of each child in a carry or support `relation`, if they touch."""
        if relation not in (*CARRY_RELATIONS, *SUPPORT_RELATIONS):
            return
        parents, children = (
            (subjects, objects) if relation in CARRY_RELATIONS else (objects, subjects)
        )
        for child in children if parents else ():
            x0, y0, x1, y1 = child.box
            margin = CONTACT_MARGIN
            overlaps = compute_iou(
                (x0 - margin, y0 - margin, x1 + margin, y1 + margin), [p.box for p in parents]
            )
            if overlaps.max() > 0:
                self.attachments[child] = Attachment(parents[int(overlaps.argmax())], relation)

    def get_parent(self, item: EditableObject) -> EditableObject | None:
        attachment = self.attachments.get(item)
        return attachment.parent if attachment and attachment.parent in self.items else None

    def find_descendants(self, items: Items) -> list[EditableObject]:
        """Return what `items` hold, wear or support, transitively, except for kept objects."""
        visited = list(items)
        for parent in visited:  # breadth first: the loop appends to the list
            visited += [
                item
                for item in self.items
                if self.get_parent(item) is parent and item not in visited and item not in self.kept
            ]
        return visited[len(items) :]

    def reorder(self, items: Items, to_front: bool) -> None:
        self.items.sort(key=lambda item: (item in items) == to_front)

    def remove(self, items: Items) -> None:
        """Remove `items`, with their clothes, their implied objects and the text on them."""
        removed = list(items)
        for item in self.find_descendants(items):
            parent, relation = self.attachments[item]
            is_tool = item.object.implied and relation in CARRY_RELATIONS
            if parent in removed and (relation == Relation.WEARS or is_tool or item.object.text):
                removed.append(item)
        self.items = [item for item in self.items if item not in removed]

    def to_scene_object(self, item: EditableObject) -> SceneObject:
        """Describe `item` as one unconstrained instance, with what the caption says of its kind."""
        thing = self.pipe.vocabulary.create_object(item.object.label, item.object.phrase)
        if item.source is not None and self.scene.things[item.source].label == thing.label:
            thing = self.scene.things[item.source]
        return replace(
            thing,
            phrase=item.object.phrase,
            text=item.object.text,
            count=1,
            is_crowd=False,
            regions=(),
            panels=(),
            per_object_index=None,
            row_count=None,
            region_box=None,
            boxes=(),
        )

    def describe(self, items: Iterable[EditableObject]) -> str:
        """Return a noun phrase for `items`: "two red apples and a pear"."""
        instances = ((item.object.description, item.object.label) for item in items)
        return list_instances(instances, self.pipe.vocabulary.lexicon)


@lru_cache(CAPTION_CACHE_SIZE)
def parse_caption(
    parser: Parser, vocabulary: Vocabulary, caption: str
) -> tuple[Scene, Graph | None]:
    """Return no graph for a JSON caption, and an empty scene for one that cannot be parsed.

    An edit parses the caption that it writes, so the cache saves the next edit a parse.
    """
    try:
        if parse_json_prompt(caption) is not None:
            return parser.parse(caption), None
        graph = parser.parse_graph(caption)
        return build_scene(caption, graph, vocabulary), graph
    except LayoutError:
        return Scene(caption), None
