"""Expand entities into scene objects, splitting groups and resolving counts."""

from collections import defaultdict
from dataclasses import replace

from layoutgen.language.function_words import DISTRIBUTIVE_WORDS, PLURAL_POSSESSIVE, is_pronoun
from layoutgen.language.numerals import MAX_COUNT
from layoutgen.language.phrases import add_article
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.parsing.graph import Entity, Graph
from layoutgen.parsing.objects import add_attributes, build_object
from layoutgen.parsing.tokenization import MentionSpan
from layoutgen.scene import SceneObject

PARENT_RELATIONS = ("holds", "wears", "on")
DEFAULT_OPEN_COUNT = 3  # assumed for an unspecified count in a comparison


class SceneBuilder:
    """Map each entity to objects. A group maps to its members and any remainder."""

    def __init__(self, graph: Graph, vocabulary: Vocabulary) -> None:
        self.graph, self.vocabulary = graph, vocabulary
        self.things: list[SceneObject] = []
        self.object_indices: dict[Entity, list[int]] = {}
        self.parent_indices: dict[int, int] = {}  # child index to parent index, for "each"
        self._members: dict[Entity, list[Entity]] = defaultdict(list)
        self._resolve_distributives()
        self._base_objects = self._build_base_objects()
        self._partition_open_plurals()
        self._resolve_comparisons()
        parents = {e: graph.get_related(e, "each") for e in graph.entities}
        for entity in sorted(graph.entities, key=lambda entity: bool(parents[entity])):
            self._add_entity(
                entity, [n for other in parents[entity] for n in self.object_indices.get(other, ())]
            )

    def _resolve_distributives(self) -> None:
        """Make the "each" relations agree with grammatical number.

        An explicit number is a total unless the text has a distributive word. A plural with count
        mode "1", as in "two boys on their bicycles", is one per parent.
        """
        graph, lexicon = self.graph, self.vocabulary.lexicon
        is_distributive = any(token.text.lower() in DISTRIBUTIVE_WORDS for token in graph.tokens)
        for index, entity in enumerate(graph.entities):
            mention = entity.mentions[0]
            head, numbers = graph.tokens[mention.head].text.lower(), entity.numbers
            if numbers and numbers[0][0] > 1 and not is_distributive:
                graph.relations = [r for r in graph.relations if r[:2] != (entity, "each")]
            elif entity.count_modes[0] == "1" and not numbers and lexicon.singularize(head) != head:
                is_possessed = graph.tokens[mention.start].text.lower() == PLURAL_POSSESSIVE
                parents = [
                    other
                    for other in graph.entities[:index]
                    if other.count_modes[0] != "1"
                    and (
                        is_possessed
                        or any(
                            entity in graph.get_related(other, name) for name in PARENT_RELATIONS
                        )
                    )
                ]
                if parents and not graph.get_related(entity, "each"):
                    graph.relations.append((entity, "each", parents[-1]))

    def _build_base_objects(self) -> dict[Entity, SceneObject]:
        graph, objects = self.graph, dict[Entity, SceneObject]()
        for entity in graph.entities:
            mention = entity.mentions[0]
            group = next((g for g in graph.get_related(entity, "member") if g in objects), None)
            prototype = objects[group] if group else None
            if not prototype and is_pronoun(graph.tokens[mention.head].text):  # "and a blue one"
                prototype = next((t for t in reversed(objects.values()) if not t.text), None)
            scene_object = build_object(entity, graph, self.vocabulary, prototype)
            if group and prototype:
                self._members[group].append(entity)
                scene_object = add_attributes(scene_object, group.attribute_spans, graph)
                scene_object = replace(
                    scene_object, regions=scene_object.regions or prototype.regions
                )
            line_count = entity.numbers[0][0] if entity.numbers else 0
            if scene_object.count and line_count and entity in graph.get_related(entity, "rows"):
                scene_object = replace(scene_object, row_count=line_count)
            if scene_object.count and line_count and entity in graph.get_related(entity, "columns"):
                scene_object = replace(
                    scene_object, row_count=max(scene_object.count // line_count, 1)
                )
            objects[entity] = scene_object
        return objects

    def _partition_open_plurals(self) -> None:
        """Read an open plural as the singulars of its name that follow it, if there are several."""
        entities, objects = self.graph.entities, self._base_objects
        for index, entity in enumerate(entities):
            if objects[entity].count is None and not self._members[entity]:
                members = [
                    other
                    for other in entities[index + 1 :]
                    if (objects[other].label, objects[other].count) == (objects[entity].label, 1)
                ]
                if len(members) > 1:
                    self._members[entity] = members
                    entity.flags.add("partitioned")

    def _resolve_comparisons(self) -> None:
        objects = self._base_objects
        for more, relation, fewer in self.graph.relations:
            if relation == "more" and more is not fewer:
                larger_count, smaller_count = objects[more].count, objects[fewer].count
                smaller_count = smaller_count or (
                    max(larger_count // 2, 1) if larger_count else DEFAULT_OPEN_COUNT - 1
                )
                objects[more] = replace(
                    objects[more],
                    count=larger_count or min(smaller_count + 2, MAX_COUNT),
                    is_crowd=False,
                )
                objects[fewer] = replace(objects[fewer], count=smaller_count, is_crowd=False)

    def _add_entity(self, entity: Entity, parents: list[int]) -> list[int]:
        if entity in self.object_indices:
            return self.object_indices[entity]
        scene_object, members = self._base_objects[entity], self._members[entity]
        indices = [index for member in members for index in self._add_entity(member, [])]
        new_objects = self._split_by_region(entity, scene_object) or [scene_object]
        if members:
            counts = [self.things[index].count for index in indices]
            remainder = (
                None
                if scene_object.count is None
                else scene_object.count - sum(filter(None, counts))
            )
            is_partitioned = (
                "partitioned" in entity.flags
                if remainder is None
                else remainder <= 0 or None in counts
            )
            new_objects = (
                [] if is_partitioned else [replace(scene_object, count=remainder, row_count=None)]
            )
        elif parents:
            new_objects = [self._multiply_by_parent(scene_object, parent) for parent in parents]
            self.parent_indices |= {
                len(self.things) + n: parent for n, parent in enumerate(parents)
            }
        new_objects = [scene_object for scene_object in new_objects if scene_object.count != 0]
        self.object_indices[entity] = [
            *indices,
            *range(len(self.things), len(self.things) + len(new_objects)),
        ]
        self.things += new_objects
        return self.object_indices[entity]

    def _multiply_by_parent(self, scene_object: SceneObject, parent_index: int) -> SceneObject:
        if (parent_count := self.things[parent_index].count) is None:
            return replace(scene_object, count=None, per_object_index=parent_index)
        return replace(
            scene_object,
            count=min((scene_object.count or 1) * parent_count, MAX_COUNT),
            is_crowd=False,
        )

    def _split_by_region(self, entity: Entity, scene_object: SceneObject) -> list[SceneObject]:
        """Return one object per region, as in `2girls ADDCOMM red hair ADDCOL blue hair`."""
        graph, spans_by_region = self.graph, defaultdict[object, list[MentionSpan]](list)
        for span in entity.attribute_spans:
            spans_by_region[graph.get_region_box(span.start)].append(span)
        common = spans_by_region.pop(None, [])
        if scene_object.count != len(spans_by_region) or len(spans_by_region) < 2:
            return []
        base = replace(
            scene_object, count=1, phrase=add_article(scene_object.label), attribute_spans=()
        )
        return [
            replace(add_attributes(base, [*common, *spans], graph), region_box=region_box)  # type: ignore[arg-type]
            for region_box, spans in spans_by_region.items()
        ]

    def add_implied_object(self, entity: Entity, label: str) -> list[tuple[int, int]]:
        """Add `label` for each owner unless it is named. Return `(owner, implied)` index pairs."""
        find_class = self.vocabulary.find_class
        named = (thing for thing in self.things if not thing.is_implied and not thing.text)
        if any(find_class(thing.label, [label]) for thing in named):
            return []
        owners = [index for index in self.object_indices[entity] if not self.things[index].is_crowd]
        is_plural = self.vocabulary.lexicon.pluralize(label) == label
        implied = self.vocabulary.create_object(label, label if is_plural else add_article(label))
        for owner in owners:
            span, panels = self.things[owner].span, self.things[owner].panels
            implied = replace(implied, span=span, panels=panels, is_implied=True)
            self.things.append(self._multiply_by_parent(implied, owner))
        return [(owner, len(self.things) - len(owners) + n) for n, owner in enumerate(owners)]
