"""Convert an entity graph to a `Scene`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

from layoutgen.language.function_words import CONJUNCTIONS
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.layout import STYLE_KEYS
from layoutgen.parsing.graph import Entity, Graph
from layoutgen.parsing.label_schema import COARSE_RELATIONS, CONVERSE, GROUP_RELATIONS
from layoutgen.parsing.scene_builder import SceneBuilder
from layoutgen.parsing.unread import find_unread_words
from layoutgen.scene import (
    CARRY_RELATIONS,
    PARENT_REGIONS,
    SUPPORT_RELATIONS,
    Arrangement,
    BodyPart,
    ObjectGroup,
    Relation,
    Relationship,
    Scene,
    SceneObject,
    Span,
)

RELATION_BY_LABEL = {relation.name.lower().removeprefix("in_"): relation for relation in Relation}
ARRANGEMENT_RELATIONS = {
    "row": Relation.BESIDE,
    "stack": Relation.ON,
    "receding": Relation.RECEDING,
}
ORDER_RELATIONS = {Arrangement.ROW: Relation.LEFT, Arrangement.COLUMN: Relation.ABOVE}
STRICT_LABELS = {"on": "atop", "below": "under"}
MAX_PREDICATE_TOKENS = 5  # mentions further apart have no predicate


def build_scene(caption: str, graph: Graph, vocabulary: Vocabulary) -> Scene:
    builder, is_design = SceneBuilder(graph, vocabulary), "design" in graph.flags
    relationships = [*build_relationships(graph, builder), *_add_implied_objects(graph, builder)]
    groups = tuple(_build_groups(graph, builder))
    if not is_design:
        relationships += _convert_groups(groups, relationships)
    negative = [*_iter_negative_phrases(graph, builder.things, vocabulary), *graph.prompt.negative]
    styles = {key: graph.join_tagged_text(key) for key in STYLE_KEYS}
    return Scene(
        caption,
        tuple(builder.things),
        tuple(relationships),
        extract_background(graph),
        tuple(dict.fromkeys(negative)),
        graph.prompt.aspect,
        graph.shot,
        tuple(graph.empty_regions),
        groups=groups,
        is_design=is_design,
        panel_count=graph.panel_count if is_design and builder.things else 0,
        style={key: text for key, text in styles.items() if text},
        furnishings=graph.furnishings,
        unread=find_unread_words(caption, graph),
    )


def extract_background(graph: Graph) -> str:
    return graph.join_tagged_text("background").lower()


def _add_implied_objects(graph: Graph, builder: SceneBuilder) -> Iterator[Relationship]:
    for entity in graph.entities:
        if entity.tool and not graph.get_related(entity, entity.tool[1]):
            relation = RELATION_BY_LABEL[entity.tool[1]]
            for owner, implied in builder.add_implied_object(entity, entity.tool[0]):
                yield Relationship(owner, relation.value, implied, relation)


def _build_groups(graph: Graph, builder: SceneBuilder) -> Iterator[ObjectGroup]:
    """Yield the connected components of each group relation, in their predicted order."""
    for name, arrangement in GROUP_RELATIONS.items():
        pairs = [(a, b) for a, relation, b in graph.relations if relation == name and a is not b]
        components: dict[Entity, frozenset[Entity]] = {}
        for pair in pairs:
            merged = frozenset(pair).union(*(components.get(entity, ()) for entity in pair))
            components |= dict.fromkeys(merged, merged)
        for component in dict.fromkeys(components.values()):
            members = [entity for entity in graph.entities if entity in component]
            if any(members.index(a) > members.index(b) for a, b in pairs if a in component):
                members.sort(
                    key=lambda entity: sum((b is entity) - (a is entity) for a, b in pairs)
                )
            indices = dict.fromkeys(n for entity in members for n in builder.object_indices[entity])
            yield ObjectGroup(arrangement, tuple(indices))


def _convert_groups(
    groups: Sequence[ObjectGroup], stated: list[Relationship]
) -> list[Relationship]:
    """Express the order within each row or column of a scene as relationships."""
    related = {frozenset((link.subject, link.object)) for link in stated if link.relation}
    return [
        Relationship(first, relation.value, second, relation)
        for group in groups
        if (relation := ORDER_RELATIONS.get(group.arrangement))
        for first, second in pairwise(group.members)
        if {first, second} not in related
    ]


def build_relationships(graph: Graph, builder: SceneBuilder) -> Iterator[Relationship]:
    stated, predicates = set(graph.relations), _find_predicates(graph)
    for subject, name, other in graph.relations:
        subject_indices, object_indices = (
            builder.object_indices[subject],
            builder.object_indices[other],
        )
        if subject is other:
            if name in ARRANGEMENT_RELATIONS:
                self_pairs = [(n, n) for n in subject_indices if builder.things[n].count != 1]
                pairs = [*self_pairs, *pairwise(subject_indices)]
                yield from (Relationship(a, name, b, ARRANGEMENT_RELATIONS[name]) for a, b in pairs)
        elif name == "between":
            ends = [
                n for end in graph.get_related(subject, name) for n in builder.object_indices[end]
            ]
            if (
                object_indices[:1] == ends[:1]
                and ends
                and (len(ends) > 1 or builder.things[ends[0]].count != 1)
            ):
                yield from (
                    Relationship(n, name, ends[0], RELATION_BY_LABEL[name], ends[-1])
                    for n in subject_indices
                    if n not in ends
                )
        elif name in RELATION_BY_LABEL and _is_canonical(subject, name, other, stated):
            relation = RELATION_BY_LABEL[name]
            child = other if relation in CARRY_RELATIONS else subject
            body_part = next(
                (body_part for body_part in BodyPart if f"@{body_part}" in child.flags), None
            )
            predicate, span = predicates.get((subject, other), (relation.value, (0, 0)))
            relationship = Relationship(
                0,
                predicate,
                0,
                relation,
                body_part=body_part
                if relation in (*CARRY_RELATIONS, Relation.ON, Relation.TOUCHES)
                else None,
                span=span,
                is_strict=(subject, STRICT_LABELS.get(name), other) in stated,
                parent_regions=tuple(
                    region
                    for region in PARENT_REGIONS
                    if relation in SUPPORT_RELATIONS and f"^{region}" in subject.flags
                ),
            )
            for a, b in _pair_objects(subject_indices, object_indices, relation, builder):
                yield replace(relationship, subject=a, object=b)
    related = {frozenset((a, b)) for a, _, b in graph.relations}
    for (subject, other), (predicate, span) in predicates.items():
        if {subject, other} not in related:
            yield from (
                Relationship(a, predicate, b, span=span)
                for a, b in _pair_objects(
                    builder.object_indices[subject], builder.object_indices[other], None, builder
                )
            )


def _is_canonical(a: Entity, name: str, b: Entity, stated: set[tuple[Entity, str, Entity]]) -> bool:
    """Return whether to keep this relation rather than its converse or its finer form."""
    converse = CONVERSE.get(name)
    fine_names = [
        fine
        for fine, coarse in COARSE_RELATIONS.items()
        if coarse == name and fine in RELATION_BY_LABEL
    ]
    if any((a, fine, b) in stated for fine in fine_names):
        return False
    if name in ("above", "below") and {(a, "under", b), (b, "under", a)} & stated:
        return (a, "under", b) in stated and name == "below"
    if name == "touches" and (with_body_part := [e for e in (a, b) if _has_body_part(e)]):
        return a is with_body_part[-1]
    return (b, converse, a) not in stated or a.mentions[0].start < b.mentions[0].start


def _has_body_part(entity: Entity) -> bool:
    return any(f"@{body_part}" in entity.flags for body_part in BodyPart)


def _pair_objects(
    subject_indices: list[int],
    object_indices: list[int],
    relation: Relation | None,
    builder: SceneBuilder,
) -> list[tuple[int, int]]:
    """Pair subjects with objects. A child pairs with its parent, and has only one support."""
    pairs = [
        (a, b)
        for a, b in product(subject_indices, object_indices)
        if not (a in object_indices and b in subject_indices)
    ]
    if relation in CARRY_RELATIONS:  # both must be in the same prompt region
        pairs = [p for p in pairs if len({builder.things[n].region_box for n in p} - {None}) < 2]
    parent_pairs = [
        (a, b)
        for a, b in pairs
        if builder.parent_indices.get(a) == b or builder.parent_indices.get(b) == a
    ]
    return parent_pairs or [
        (a, b) for a, b in pairs if relation not in SUPPORT_RELATIONS or b == object_indices[-1]
    ]


def _find_predicates(graph: Graph) -> dict[tuple[Entity, Entity], tuple[str, Span]]:
    """Return the text and offsets of the words between adjacent mentions in a clause."""
    mentions = sorted(
        ((mention, entity) for entity in graph.entities for mention in entity.mentions),
        key=lambda pair: pair[0].start,
    )
    predicates = {}
    for (first, subject), (second, other) in pairwise(mentions):
        words = [token.text.lower() for token in graph.tokens[first.end : second.start]]
        is_connected = 0 < len(words) <= MAX_PREDICATE_TOKENS and all(map(str.isalpha, words))
        if is_connected and subject is not other and not CONJUNCTIONS & set(words):
            predicates[subject, other] = " ".join(words), graph.get_span(first.end, second.start)
    return predicates


def _iter_negative_phrases(
    graph: Graph, objects: list[SceneObject], vocabulary: Vocabulary
) -> Iterator[str]:
    """Yield the negated phrases, except those that also describe one of `objects`."""

    def get_stems(text: str) -> set[str]:
        return {vocabulary.lexicon.singularize(word.strip(",")) for word in text.split()}

    for start, end in graph.find_tag_runs("negative"):
        for words in filter(None, map(str.strip, graph.get_text(start, end).lower().split(","))):
            if not any(get_stems(words) <= get_stems(item.phrase) for item in objects):
                yield words
