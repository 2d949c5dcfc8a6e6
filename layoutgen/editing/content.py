"""Apply the operations that change which objects a layout has, or how it describes them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from layoutgen.editing import insertion
from layoutgen.editing import operations as ops
from layoutgen.editing.operations import Placement, Target
from layoutgen.editing.state import EditableObject, EditState, Items, StatedRelation
from layoutgen.editing.targets import TargetError, find_candidates, resolve_target
from layoutgen.geometry import compute_area, compute_iou
from layoutgen.language import clauses
from layoutgen.language.function_words import is_pronoun
from layoutgen.language.instruction_words import list_descriptors
from layoutgen.language.phrases import add_article
from layoutgen.prompt_syntax.patterns import quote_text
from layoutgen.scene import Relation, Relationship, Scene, SceneObject

DEFAULT_COPY_COUNT = 2  # for "more trees"


class ContentEditor:
    """Apply one operation at a time. Each method returns a clause of the summary."""

    def __init__(self, state: EditState) -> None:
        self.state = state
        # So that a target still resolves after an earlier operation has changed its attributes.
        self._resolved: dict[Target, list[EditableObject]] = {}

    def resolve(
        self, targets: Iterable[Target], is_destructive: bool = False
    ) -> list[EditableObject]:
        """Return the distinct objects of `targets`, except those that must be kept."""
        items: list[EditableObject] = []
        for target in targets:
            matches = [item for item in self._resolved.get(target, ()) if item in self.state.items]
            if is_destructive or not matches:
                matches = resolve_target(self.state, target, is_destructive)
            self._resolved[target] = matches
            if not (matches := [item for item in matches if item not in self.state.kept]):
                raise TargetError(f"{target.mention!r} is both to be kept and to be changed")
            items += matches
        return list(dict.fromkeys(items))

    def resolve_anchor(self, target: Target) -> list[EditableObject]:
        return resolve_target(self.state, target)

    def execute(self, operation: ops.ContentOperation) -> str:
        state = self.state
        match operation:
            case ops.Keep(targets):
                for target in targets:
                    if not target.is_everything:
                        state.kept.update(resolve_target(state, target))
                return ""
            case ops.KeepOnly(targets):
                items = self.resolve(targets, is_destructive=True)
                worn = [
                    i
                    for i in state.find_descendants(items)
                    if state.attachments[i].relation == Relation.WEARS
                ]
                state.kept.update(protected := {*items, *worn} - state.kept)
                clause = self._remove([item for item in state.items if item not in state.kept])
                state.kept -= protected
                return clause
            case ops.Remove(targets):
                return self._remove_targets(targets)
            case ops.Add():
                return self._add(operation)
            case ops.SetCount(target, thing):
                return self._set_target_count(target, thing)
            case ops.ScaleCount(target, factor):
                items = self.resolve([target], is_destructive=factor < 1)
                total = _count_instances(items)
                count = math.floor(total * factor + 0.5)
                return self._set_count(
                    items,
                    min(max(count, 1), total - 1) if 0 < factor < 1 < total else max(count, 1),
                )
            case ops.Replace(target, thing):
                return self._replace(target, thing)
            case ops.Restyle(targets, attribute):
                return self._restyle(self.resolve(targets), attribute)
            case ops.SetBackground(text, is_amendment):
                if is_amendment:
                    place = clauses.remove_words(state.background, clauses.find_conditions(text))
                    text = ", ".join(filter(None, [place, text]))
                state.background = text
                return f"set the background to {text}"

    def build_scene(
        self, thing: SceneObject, items: Items, placements: Sequence[Placement]
    ) -> tuple[Scene, list[Items]]:
        """Return a scene of `thing` and its anchors, and the existing objects of each."""
        things, groups, links = [thing], [items], []
        for relation, anchors, is_subject, is_strict in placements:
            indices = []
            for anchor in anchors:
                group = [item for item in self.resolve_anchor(anchor) if item not in items]
                if not group:
                    raise TargetError(f"{anchor.mention!r} cannot be placed relative to itself")
                if group not in groups:
                    groups.append(group)
                    things.append(replace(self.state.to_scene_object(group[0]), count=len(group)))
                indices.append(groups.index(group))
            subject, other = (0, indices[0]) if is_subject else (indices[0], 0)
            second = indices[-1] if relation == Relation.BETWEEN else None
            if is_subject or second is None:
                links.append(
                    Relationship(
                        subject, relation.value, other, relation, second, is_strict=is_strict
                    )
                )
        return Scene("", tuple(things), tuple(links)), groups

    def record_relations(self, scene: Scene, groups: Sequence[Items]) -> str:
        """Record the links of `scene` for the caption, and describe them for the summary."""
        phrases = []
        for link in scene.links:
            subjects, objects = groups[link.subject], groups[link.object]
            if link.relation and link.second_object is None and subjects and objects:
                self.state.stated_relations.append(
                    StatedRelation(subjects[0], link.relation, objects[0])
                )
            predicate = (
                clauses.get_predicate(link.relation) if link.relation and not link.subject else "to"
            )
            phrases.append(
                f"{predicate} {self.state.describe(groups[link.subject or link.object])}"
            )
        return clauses.join_phrases(phrases)

    def _remove(self, items: Items) -> str:
        initial_items = list(self.state.items)
        self.state.remove(items)
        removed = [item for item in initial_items if item not in self.state.items]
        return f"removed {self.state.describe(removed)}" if removed else ""

    def _remove_targets(self, targets: ops.Targets) -> str:
        items, count = self.resolve(targets, is_destructive=True), targets[0].count
        if (
            count
            and not targets[0].is_definite
            and len(items) == 1
            and items[0].object.count > count
        ):
            return self._set_count(items, items[0].object.count - count)  # some of a crowd
        return self._remove(items)

    def _set_target_count(self, target: Target, thing: SceneObject) -> str:
        state = self.state
        if not target.label and state.items:  # "make it five" refers to the most numerous
            counts = Counter(item.object.label for item in state.items).most_common(2)
            if counts[1:] and counts[0][1] == counts[1][1]:
                raise TargetError(f"{target.mention!r} does not say of which object")
            target = replace(target, label=counts[0][0])
        if not find_candidates(state, target, is_destructive=True):
            return self._add(ops.Add(thing))
        return self._set_count(self.resolve([target], is_destructive=True), thing.count or 1)

    def _set_count(self, items: Items, count: int) -> str:
        state, first = self.state, items[0].object
        if first.count > 1:  # a crowd
            count = max(count - _count_instances(items[1:]), 1)
            lexicon, singular = state.pipe.vocabulary.lexicon, add_article(first.label)
            if (
                items[0].source is not None
                and state.scene.things[items[0].source].label == first.label
            ):
                singular = state.scene.things[items[0].source].phrase
            phrase = clauses.quantify_phrase(singular, first.label, count, lexicon)
            items[0].object = replace(first, count=count, phrase=phrase)
            return f"changed {first.phrase} to {phrase}"
        if count <= len(items):
            return self._remove(sorted(items, key=lambda item: -compute_area(item.box))[count:])
        copies = insertion.add_copies(state, items, count - len(items))
        self._resolved.clear()
        suffix = "" if items[0].box == first.box else ", and shrank them all to fit"
        return f"added {state.describe(copies)}{suffix}"

    def _add(self, operation: ops.Add) -> str:
        state, thing = self.state, operation.thing
        is_unnamed = is_pronoun(thing.label)
        if not (operation.placements or thing.regions or thing.text):
            descriptors = set(list_descriptors(thing.phrase))
            siblings = [
                item
                for item in state.items
                if is_unnamed
                or (
                    item.object.label == thing.label
                    and descriptors <= set(list_descriptors(item.object.phrase)) | {thing.label}
                )
            ]
            if len({item.object.label for item in siblings}) == 1 and not siblings[0].object.name:
                count = _count_instances(siblings) + (thing.count or DEFAULT_COPY_COUNT)
                return self._set_count(siblings, count)
        if is_unnamed:
            raise TargetError(f"{thing.label!r} does not say what to add")
        if not thing.name and clauses.ARTICLE_PREFIX.match(thing.phrase) and not thing.text:
            thing = replace(thing, phrase=add_article(clauses.ARTICLE_PREFIX.sub("", thing.phrase)))
        scene, groups = self.build_scene(thing, [], operation.placements)
        if operation.is_per_anchor and groups[1:]:
            scene = replace(scene, things=(replace(thing, count=len(groups[1])), *scene.things[1:]))
        added = insertion.place_new_objects(
            state, scene.things, scene.links, dict(enumerate(groups))
        )[0]
        relations = self.record_relations(scene, [added, *groups[1:]])
        return f"added {state.describe(added)} {relations}".strip()

    def _replace(self, target: Target, thing: SceneObject) -> str:
        state = self.state
        if thing.text:
            return self._replace_text(target, thing)
        items = self.resolve([target], is_destructive=True)
        if is_pronoun(thing.label):  # "with a blue one"
            if not (attribute := " ".join(list_descriptors(thing.phrase))):
                raise TargetError(f"{thing.label!r} does not say what to replace it with")
            return self._restyle(items, attribute)
        old_description = state.describe(items)
        for item in items:
            item.set_content(thing)
        initial_items = list(state.items)
        if thing.count and thing.count != _count_instances(items) and not thing.is_crowd:
            self._set_count(items, thing.count)
        new_items = [item for item in state.items if item in items or item not in initial_items]
        return f"replaced {old_description} with {state.describe(new_items)}"

    def _replace_text(self, target: Target, thing: SceneObject) -> str:
        state = self.state
        if not target.label and not target.text and any(item.object.text for item in state.items):
            target = replace(target, label=thing.label, is_text=True)  # "make it say"
        [item, *_] = self.resolve([replace(target, count=1, is_definite=True)], is_destructive=True)
        if not item.object.text:  # "make the sign say": the text on it changes
            texts = [i for i in state.items if i.object.text and compute_iou(i.box, item.box) > 0]
            texts = [i for i in texts if state.get_parent(i) is item] or texts
            if not texts:
                return self._add(ops.Add(thing, (Placement(Relation.ON, (target,)),)))
            if texts[1:]:
                raise TargetError(f"{target.mention!r} has {len(texts)} text elements")
            item = texts[0]
        old, new = quote_text(item.object.text), quote_text(thing.text)
        phrase = item.object.phrase.replace(old, new) if old in item.object.phrase else thing.phrase
        item.object = replace(item.object, text=thing.text, phrase=phrase)
        return f"changed {old} to {new}"

    def _restyle(self, items: Items, attribute: str) -> str:
        state, old_description = self.state, self.state.describe(items)
        vocabulary = state.pipe.vocabulary
        for item in items:
            old = item.object
            label = clauses.strip_colors(old.label) if attribute in clauses.COLORS else old.label
            name = vocabulary.lexicon.pluralize(label) if old.count > 1 else label
            phrase = clauses.restyle_phrase(old.phrase, name, attribute, vocabulary, bool(old.text))
            item.object = replace(old, label=label, phrase=phrase)
        return f"changed {old_description} to {state.describe(items)}"


def _count_instances(items: Items) -> int:
    return sum(item.object.count for item in items)
