"""Rewrite the caption of an edited layout, changing as few words as keeps it true."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from layoutgen.editing.spans import OBJECT_TAGS, SpanEditor
from layoutgen.editing.state import EditableObject, EditState, Items, StatedRelation, parse_caption
from layoutgen.language import clauses
from layoutgen.language.function_words import LIST_CONJUNCTION, is_pronoun
from layoutgen.language.instruction_words import ROLE_NOUNS, SELECTOR_WORDS
from layoutgen.layout import Layout, LayoutObject
from layoutgen.parsing.graph import Graph
from layoutgen.placement.constraints import build_constraints
from layoutgen.placement.inequalities import measure_boxes
from layoutgen.placement.instances import Instances
from layoutgen.prompt_syntax.patterns import quote_text
from layoutgen.scene import CanvasRegion, Relation, Relationship, Scene

MAX_REGENERATED_TOKENS = 60  # a longer caption has prose that the scene does not hold
CONSTRAINT_TOLERANCE = 0.02
CONVERSES = {
    first: second
    for pair in (
        (Relation.LEFT, Relation.RIGHT),
        (Relation.ABOVE, Relation.BELOW),
        (Relation.BEHIND, Relation.IN_FRONT),
        (Relation.BESIDE, Relation.BESIDE),
    )
    for first, second in (pair, pair[::-1])
}


def build_layout(state: EditState) -> Layout:
    """Return the edited layout, with its caption, negatives and unmet constraints updated."""
    old, objects = state.layout, [item.object for item in state.items]
    removed_labels = {item.label for item in old} - {item.label for item in objects}
    unmet = [claim for claim in old.unmet if not any(label in claim for label in removed_labels)]
    return replace(
        old,
        caption=_write_caption(state),
        objects=objects,
        background=state.background,
        negative=[name for name in old.negative if name not in _find_lifted_negatives(state)],
        unmet=list(dict.fromkeys([*unmet, *state.unmet])),
    ).with_keys()


def _write_caption(state: EditState) -> str:
    """Edit the caption's spans. If it then parses to other objects, regenerate its clauses."""
    graph, old = state.graph, state.layout
    if not (graph and state.scene.things):
        return _write_unparsed_caption(state)
    caption = CaptionRewriter(state, graph).rewrite_spans()
    if caption == old.caption or len(graph.tokens) > MAX_REGENERATED_TOKENS:
        return caption
    objects, baseline = (
        [item.object for item in state.items],
        _diff_objects(state, old.caption, old),
    )
    if not (error_count := len(_diff_objects(state, caption, objects) - baseline)):
        return caption
    for with_relations in (True, False):
        candidate = CaptionRewriter(state, graph).regenerate_clauses(with_relations)
        if (count := len(_diff_objects(state, candidate, objects) - baseline)) < error_count:
            caption, error_count = candidate, count
        if not error_count:
            break
    return caption


def _diff_objects(state: EditState, caption: str, objects: Iterable[LayoutObject]) -> set[str]:
    """Return the labels and texts whose counts differ between `caption` and `objects`."""
    scene, _ = parse_caption(state.pipe.parser, state.pipe.vocabulary, caption)
    things = [thing for thing in scene.things if not thing.is_implied]
    counts: Counter[str] = Counter()
    for item in objects:
        counts[item.text or item.label] += 0 if item.implied else item.count
    open_names = {thing.label for thing in things if thing.count is None and counts[thing.label]}
    for thing in things:
        counts[thing.text or thing.label] -= thing.count or 1
    return {name for name, count in counts.items() if count} - open_names


def _find_lifted_negatives(state: EditState) -> set[str]:
    """Return the negatives that name an object which the edit adds."""
    labels = {item.object.label for item in state.items} - {item.label for item in state.layout}
    plurals = map(state.pipe.vocabulary.lexicon.pluralize, labels)
    return {*labels, *plurals} & set(state.layout.negative)


def _list_unmentioned(state: EditState) -> list[EditableObject]:
    """Return the new or reworded objects that neither a mention nor `appended_text` covers."""
    return [
        item
        for item in state.items
        if item.source is None
        and item not in state.described
        and not item.object.implied
        and (item not in state.originals or state.originals[item].phrase != item.object.phrase)
    ]


def _write_unparsed_caption(state: EditState) -> str:
    """Keep a JSON or foreign caption while it is true, and otherwise list the objects."""
    old = state.layout
    removed = Counter(i.phrase for i in old if not i.implied) - Counter(
        i.object.phrase for i in state.items
    )
    additions = [*state.appended_text, state.describe(_list_unmentioned(state))]
    additions = list(filter(None, [*additions, *{state.background} - {old.background}]))
    has_boxes = any(thing.boxes for thing in state.scene.things)
    if removed or has_boxes or (additions and state.scene.things):
        return ", ".join(filter(None, [state.describe(state.items), state.background]))
    if state.background != old.background and old.background == old.caption.lower():
        return ", ".join(additions)
    return ", ".join(filter(None, [old.caption, *additions]))


class CaptionRewriter:
    """Build one revised caption, by either public method."""

    def __init__(self, state: EditState, graph: Graph) -> None:
        self.state, self.graph, self.things = state, graph, state.scene.things
        self.editor = SpanEditor(state.layout.caption, graph)
        self.groups = state.group_by_source()
        self.mentions = [self.editor.find_mention(thing.span) for thing in self.things]
        self.relations = [
            r
            for r in state.stated_relations
            if r.subject in state.items and r.object in state.items
        ]

    def rewrite_spans(self) -> str:
        """Replace or delete the mentions that changed, and append the new objects."""
        state = self.state
        if state.is_mirrored:
            for index, word in enumerate(self.editor.words):
                if word in clauses.MIRRORED_WORDS and not self.graph.tokens[index].is_quoted:
                    self.editor.replace([index], clauses.MIRRORED_WORDS[word])
        else:
            self._delete_violated_constraints()
        relations = [relation for relation in self.relations if not self._state_inline(relation)]
        unmentioned = _list_unmentioned(state)
        for source, thing in enumerate(self.things):
            old = sorted(o.description for i, o in state.originals.items() if i.source == source)
            is_changed = old != sorted(item.object.description for item in self.groups[source])
            if not thing.is_implied and (is_changed or self._has_lost_owner(source)):
                self._restate(source)
        return self._render([*state.appended_text, *self._write_clauses(unmentioned, relations)])

    def regenerate_clauses(self, with_relations: bool) -> str:
        """Replace every part of a clause that names objects, keeping setting, style and syntax."""
        editor, state = self.editor, self.state
        indices = [n for n, tag in enumerate(editor.tags) if tag in OBJECT_TAGS]
        gaps = [(editor.find_gap(index, -1), editor.find_gap(index, 1)) for index in indices]
        for index, ((left, before), (right, after)) in zip(indices, gaps, strict=True):
            if after is None or editor.tags[after] in OBJECT_TAGS:
                editor.replace(right)
            editor.replace([index, *(left if index > indices[0] and before is None else ())])
        relations = list(self.relations)
        relations += [
            StatedRelation(self.groups[link.subject][0], link.relation, self.groups[link.object][0])
            for link in state.scene.links
            if link.relation
            in (*CONVERSES, Relation.ON, Relation.IN, Relation.HOLDS, Relation.WEARS)
            and link.subject != link.object
            and self.groups[link.subject]
            and self.groups[link.object]
            and self._is_satisfied(links=(link,))
        ]
        items = sorted(
            (item for item in state.items if not item.object.implied),
            key=lambda item: len(self.things) if item.source is None else item.source,
        )
        relations = [
            r for r in relations if with_relations and r.subject in items and r.object in items
        ]
        editor.replace(indices[:1], clauses.join_phrases([*self._write_clauses(items, relations)]))
        return self._render([])

    def _write_clauses(self, items: Items, relations: list[StatedRelation]) -> Iterator[str]:
        """Yield phrases that introduce each of `items` once, and that state `relations`."""
        pending = list(items)

        def refer_to(item: EditableObject) -> str:
            content = item.object.label, item.object.description
            group = [i for i in pending if (i.object.label, i.object.description) == content]
            pending[:] = [other for other in pending if other not in group]
            return self._introduce(group) if group else self._refer_back(item)

        for subject, relation, other in relations:
            yield f"{refer_to(subject)} {clauses.get_predicate(relation)} {refer_to(other)}"
        while pending:
            yield refer_to(pending[0])

    def _introduce(self, items: Items) -> str:
        first = items[0].object
        if first.text and first.role in ROLE_NOUNS and len(items) == 1:
            return clauses.make_definite(f"{first.role} {quote_text(first.text)}")
        return self.state.describe(items)

    def _refer_back(self, item: EditableObject) -> str:
        """Return the shortest definite phrase that identifies `item`."""
        target = item.object
        siblings = [i.object.phrase for i in self.state.items if i.object.label == target.label]
        if target.name or target.text or len(set(siblings)) > 1:
            return target.name or clauses.make_definite(target.description)
        is_plural = len(siblings) > 1 or target.count > 1
        lexicon = self.state.pipe.vocabulary.lexicon
        return clauses.make_definite(lexicon.pluralize(target.label) if is_plural else target.label)

    def _has_lost_owner(self, source: int) -> bool:
        """Check for a possessive, as in "her dog", when an object before it has been removed."""
        mention = self.mentions[source]
        return (
            bool(mention and self.groups[source])
            and self.editor.words[mention[0]] in clauses.POSSESSIVES
            and not all(self.groups[:source])
        )

    def _restate(self, source: int) -> None:
        editor, thing, mention = self.editor, self.things[source], self.mentions[source]
        # Objects that share a mention, such as each knight's lance, are restated together.
        items = [
            item
            for other, group in zip(self.things, self.groups, strict=True)
            if other.span == thing.span and not other.is_implied
            for item in group
        ]
        text, keeps_attributes = self._write_mention(source, items)
        for span in () if keeps_attributes else thing.attribute_spans:
            editor.delete_modifier(editor.find_tokens(span))
        count = sum(item.object.count for item in items)
        if not items:
            editor.delete_object(mention, self._are_linked)
        elif thing.text and text[0] in '"“':
            editor.replace(editor.find_tokens(thing.span), text)
        else:
            editor.replace(mention, text)
            self._agree_verb(source, mention, count)
        for later in filter(None, map(editor.find_tokens, thing.mention_spans)):
            if any(later[0] in other for other in self.mentions):
                continue  # a possessive, which belongs to the mention that it introduces
            is_isolated = (
                editor.find_gap(later[0], -1) == editor.find_gap(later[-1], 1) == ([], None)
            )
            if not items or is_isolated:
                editor.delete_object(later, self._are_linked)
            elif not is_pronoun(editor.words[later[-1]]):
                editor.replace(later, self._refer_back(items[0]))
                self._agree_verb(source, later, count)

    def _write_mention(self, source: int, items: Items) -> tuple[str, bool]:
        """Return the new mention, and whether the caption's attribute spans remain true."""
        thing, contents = self.things[source], {(i.object.phrase, i.object.label) for i in items}
        if len(contents) != 1:
            return self.state.describe(items), False
        first = items[0].object
        old_name, name = (quote_text(x.text) if x.text else x.label for x in (thing, first))
        old_prefix, _, old_suffix = clauses.partition_phrase(thing.phrase, old_name)
        prefix, name, suffix = clauses.partition_phrase(first.phrase, name)
        keeps_attributes = bool(name and thing.attribute_spans) and suffix == old_suffix
        if first.text:
            if name and prefix == old_prefix and len(items) == 1:
                return name + ("" if keeps_attributes else suffix), keeps_attributes
        elif keeps_attributes:
            lexicon = self.state.pipe.vocabulary.lexicon
            return clauses.quantify_phrase(prefix + name, name, len(items), lexicon), True
        return self.state.describe(items), False

    def _agree_verb(self, source: int, mention: list[int], count: int) -> None:
        """Inflect the verb after `mention` for `count`, if the mention starts its clause."""
        thing, editor = self.things[source], self.editor
        if (
            not mention
            or (count == 1) == (thing.count == 1)
            or editor.find_gap(mention[0], -1)[1] is not None
        ):
            return
        for index in editor.find_gap(mention[-1], 1)[0][:1]:
            verb = editor.get_word(index)
            if verb in (thing.action, *clauses.PLURAL_VERBS, *clauses.PLURAL_VERBS.values()):
                editor.replace([index], clauses.inflect_verb(verb, count > 1))

    def _are_linked(self, first_token: int, second_token: int) -> bool:
        return any(
            first_token in self.mentions[link.subject]
            and second_token in self.mentions[link.object]
            for link in self.state.scene.links
        )

    def _find_gap_between(self, first: int, second: int) -> list[int]:
        """Return the tokens between the mentions of two objects, if they are adjacent."""
        thing = self.things[first]
        for span in (thing.span, *thing.attribute_spans, *thing.mention_spans):
            if indices := self.editor.find_tokens(span):
                gap, end = self.editor.find_gap(indices[-1], 1)
                later = map(self.editor.find_tokens, self.things[second].mention_spans)
                if any(end in mention for mention in (self.mentions[second], *later)):
                    return gap
        return []

    def _state_inline(self, stated: StatedRelation) -> bool:
        """Write `stated` between its objects' mentions, and return whether they are adjacent."""
        first, second = stated.subject.source, stated.object.source
        if first is None or second is None:
            return False
        relation, gap = stated.relation, self._find_gap_between(first, second)
        if not gap and relation in CONVERSES:
            relation, gap = CONVERSES[relation], self._find_gap_between(second, first)
        self.editor.replace(gap, clauses.get_predicate(relation))
        return bool(gap)

    def _delete_violated_constraints(self) -> None:
        """Delete the words of each stated relation or region that a move has made false."""
        editor, originals = self.editor, self.state.originals
        is_moved = [
            any(item in originals and item.box != originals[item].box for item in group)
            for group in self.groups
        ]
        for link in self.state.scene.links:
            ends = link.subject, link.object
            if any(is_moved[n] for n in ends) and not self._is_satisfied(links=(link,)):
                gap = self._find_gap_between(*ends) or self._find_gap_between(*ends[::-1])
                editor.replace(gap, LIST_CONJUNCTION)
        for source, mention in enumerate(self.mentions):
            if (
                is_moved[source]
                and mention
                and self.things[source].regions
                and not self._is_satisfied(source)
            ):
                for gap in (editor.find_gap(mention[-1], 1)[0], editor.find_gap(mention[0], -1)[0]):
                    if {editor.words[n] for n in gap} & {*CanvasRegion, *SELECTOR_WORDS}:
                        editor.replace(
                            [n for n in gap if editor.get_word(n) not in clauses.COORDINATORS]
                        )
                        break

    def _is_satisfied(self, source: int = -1, links: tuple[Relationship, ...] = ()) -> bool:
        """Check `links`, and the regions of the object at `source`, against the current boxes."""
        things = tuple(
            replace(thing, regions=thing.regions if index == source else (), region_box=None)
            for index, thing in enumerate(self.things)
        )
        measures = measure_boxes(np.array([item.box for group in self.groups for item in group]))
        instances = Instances(Scene("", things, links), [len(group) for group in self.groups])
        constraints = build_constraints(instances)
        return all(c.is_satisfied(measures, CONSTRAINT_TOLERANCE) for c in constraints)

    def _render(self, additions: list[str]) -> str:
        state, graph, editor = self.state, self.graph, self.editor
        lifted = _find_lifted_negatives(state)
        for start, end in graph.find_tag_runs("negative"):
            if graph.get_text(start, end).lower() in lifted:
                start = next((a for a, b in graph.find_tag_runs("negation") if b == start), start)
                editor.delete_modifier(range(start, end))
        if state.background != state.layout.background:
            additions = [*additions, *self._rewrite_background()]
        return editor.render(additions, lifted)

    def _rewrite_background(self) -> list[str]:
        """Delete the parts of the setting that are gone, and return those to append."""
        parts = self.state.background.split(", ")
        conditions = clauses.find_conditions(parts[-1])
        for start, end in self.graph.find_tag_runs("background"):
            end = self.graph.trim_dangling(start, end)
            text = self.graph.get_text(start, end).strip(" ,")
            remainder = text if text.lower() in parts else clauses.remove_words(text, conditions)
            if set(remaining_parts := remainder.lower().split(", ")) <= set(parts):
                parts = [part for part in parts if part not in remaining_parts]
                if remainder != text:
                    self.editor.replace(range(start, end), remainder)
            else:
                self.editor.delete_modifier(range(start, end))
        return parts
