"""Convert an instruction's entity graph to typed operations: the first step of an edit."""

from collections.abc import Iterator
from dataclasses import replace

from layoutgen.editing import operations as ops
from layoutgen.editing.operations import Operation, Placement, Target
from layoutgen.editing.validation import (
    UncertainInstructionError,
    find_clause,
    get_actions,
    list_words,
    validate_reading,
)
from layoutgen.language import instruction_words
from layoutgen.language.amounts import Amount, parse_amount, parse_canvas_format
from layoutgen.language.clauses import is_condition
from layoutgen.language.function_words import INDEFINITE_ARTICLES, is_pronoun
from layoutgen.language.instruction_words import ROLE_NOUNS, list_descriptors
from layoutgen.language.vocabulary import PERSON_LABEL, Vocabulary
from layoutgen.parsing.graph import Entity, Graph
from layoutgen.parsing.label_schema import ROLE_FLAGS
from layoutgen.parsing.scene_builder import SceneBuilder
from layoutgen.parsing.scenes import build_relationships, extract_background
from layoutgen.scene import PARENT_REGIONS, CanvasRegion, Relation, Role, SceneObject

# The defaults for an instruction that states no amount.
DEFAULT_SCALE, DEFAULT_STEP, DEFAULT_COUNT_FACTOR, MARGIN_SCALE = 1.35, 0.18, 0.6, 0.88
INTENSITIES = {"slightly": 0.45, "greatly": 2.0}
ZOOM_FLAGS = {"zoom in", "zoom out"}
MIN_SCALE, MAX_SCALE = 0.01, 100.0
RESIZE_SIGNS = {
    "!grow": (1, 1),
    "!shrink": (-1, -1),
    "!widen": (1, 0),
    "!narrow": (-1, 0),
    "!heighten": (0, 1),
    "!flatten": (0, -1),
}
DIRECTIONS = {"!left": (-1, 0), "!right": (1, 0), "!up": (0, -1), "!down": (0, 1)}
DEPTH_SIGNS = {"!nearer": 1, "!farther": -1}
DEPTH_REGIONS = {CanvasRegion.FOREGROUND: 1, CanvasRegion.BACKGROUND: -1}
MOVE_REGIONS = (*PARENT_REGIONS, CanvasRegion.CORNER, CanvasRegion.SKY, CanvasRegion.CEILING)
HEIGHT_RELATIONS = (Relation.TALLER, Relation.SHORTER)
SIZE_RELATIONS = (Relation.BIGGER, Relation.SMALLER, *HEIGHT_RELATIONS)
# Operations of these types merge if they differ only in their targets.
GROUP_OPERATIONS = (ops.KeepOnly, ops.Resize, ops.Shift, ops.ShiftDepth, ops.Move, ops.Align)


def parse_operations(graph: Graph, vocabulary: Vocabulary) -> list[Operation]:
    """Return the operations of `graph` in execution order, or raise if its reading is unsure."""
    validate_reading(graph)
    parser = InstructionParser(graph, vocabulary)
    operations = _merge_operations([*parser.iter_operations()])
    if not operations:
        raise UncertainInstructionError(
            "it does not ask to move, resize, add, remove, replace or restyle anything"
        )
    return sorted(operations, key=lambda operation: not isinstance(operation, ops.Keep))


class InstructionParser:
    def __init__(self, graph: Graph, vocabulary: Vocabulary) -> None:
        self.graph, self.lexicon, self.words = graph, vocabulary.lexicon, list_words(graph)
        builder = SceneBuilder(graph, vocabulary)
        indices = builder.object_indices
        self.things = {e: builder.things[indices[e][-1]] for e in graph.entities if indices[e]}
        entity_by_index = {indices[entity][-1]: entity for entity in self.things}
        self.links = [
            (entity_by_index[link.subject], link, entity_by_index[link.object])
            for link in build_relationships(graph, builder)
            if link.relation
            and link.subject != link.object
            and {link.subject, link.object} <= entity_by_index.keys()
        ]
        self.successors = {
            old: new
            for old, relation, new in graph.relations
            if relation == "becomes" and old is not new and {old, new} <= self.things.keys()
        }

    def iter_operations(self) -> Iterator[Operation]:
        is_zoom = not self.graph.flags.isdisjoint(ZOOM_FLAGS)
        for entity, thing in self.things.items():
            if not (is_zoom and thing.label in instruction_words.VIEWPOINT_NOUNS):
                yield from self._iter_entity_operations(entity)
        yield from self._iter_canvas_operations()

    def build_target(self, entity: Entity, with_anchor: bool = True) -> Target:
        thing, mention, flags = self.things[entity], entity.mentions[0], entity.flags
        spans = [mention, *(() if "!restyle" in flags else entity.attribute_spans)]
        text = " ".join(self.graph.get_text(span.start, span.end) for span in spans)
        head = self.words[mention.head]
        noun = self.lexicon.singularize(head)
        label = "" if is_pronoun(thing.label) else thing.label
        if head in instruction_words.PERSONAL_PRONOUNS:
            label = label if label and label != head else PERSON_LABEL
        is_everything = "?all" in flags and noun in instruction_words.UNIVERSAL_PRONOUNS
        is_collective = head in instruction_words.COLLECTIVE_PRONOUNS or "?all" in flags
        is_text = "?text" in flags or noun in instruction_words.MASS_TEXT_NOUNS
        role = self._get_role(entity)
        is_all_text = noun in instruction_words.MASS_TEXT_NOUNS and not role
        selectors = tuple(sorted(f[1:] for f in flags - {"?text", "?all"} if f.startswith("?")))
        descriptors = () if thing.text else list_descriptors(text)
        anchors = (
            [a for p in self._list_placements(entity) for a in p.anchors]
            if (with_anchor and not get_actions(entity) & {"!move", "!add", "!center"})
            else []
        )
        return Target(
            text,
            label,
            None if is_collective or (is_all_text and not selectors) else thing.count,
            tuple(word for word in descriptors if word != head and word not in ROLE_NOUNS),
            selectors,
            thing.text,
            role,
            is_text,
            is_everything,
            not (entity.numbers or self.words[mention.start] in INDEFINITE_ARTICLES),
            anchors[0] if anchors and get_actions(entity) else None,
        )

    def _get_role(self, entity: Entity) -> Role | None:
        """Return the role that the mention or the word before a quotation names, else the flag."""
        mention = entity.mentions[0]
        start = max(mention.start - 2, 0) if mention.kind == "text" else mention.start
        nouns = [self.lexicon.singularize(word) for word in self.words[start : mention.end]]
        if roles := [ROLE_NOUNS[noun] for noun in nouns if noun in ROLE_NOUNS]:
            return roles[-1]
        if nouns[-1] in instruction_words.MASS_TEXT_NOUNS:
            return None
        return next((role for flag, role in ROLE_FLAGS.items() if flag in entity.flags), None)

    def _build_new_object(self, entity: Entity) -> SceneObject:
        thing = self.things[entity]
        return replace(thing, role=self._get_role(entity), per_object_index=None, box_prior=())

    def _list_placements(self, entity: Entity) -> list[Placement]:
        placements = []
        for subject, link, other in self.links:
            if entity not in (subject, other) or link.relation in (None, *SIZE_RELATIONS):
                continue
            anchor = other if subject is entity else subject
            is_later = anchor.mentions[0].start > entity.mentions[0].start
            if "!add" in anchor.flags and (is_later or "!add" not in entity.flags):
                continue  # it does not exist yet, and its own operation has this relation
            if "!move" in anchor.flags and subject is not entity and "!add" not in entity.flags:
                continue
            ends = (
                self.graph.get_related(entity, "between") if link.second_object is not None else []
            )
            anchors = [end for end in ends if end in self.things] or [anchor]
            targets = tuple(self.build_target(end, with_anchor=False) for end in anchors)
            assert link.relation
            placements.append(Placement(link.relation, targets, subject is entity, link.is_strict))
        return placements

    def _list_scope_words(self, entity: Entity) -> list[str]:
        """Return the words that apply to `entity`: its clauses, and those that name no other."""
        indices: set[int] = set()
        others = [e for e in self.things if e is not entity and get_actions(e)]
        foreign = {m.start for e in others for m in e.mentions}
        for mention in entity.mentions:
            clause = find_clause(self.words, mention.start)
            indices.update(clause)
            while clause.stop + 1 < len(self.words):
                clause = find_clause(self.words, clause.stop + 1)
                sharing = [e for e in others if any(m.start in clause for m in e.mentions)]
                # In "shrink the cat and the dog by half", the next clause starts with a mention.
                if sharing and not (
                    clause.start in foreign
                    and get_actions(sharing[0]) == get_actions(entity)
                    and not parse_amount([self.words[n] for n in sorted(indices)])
                ):
                    break
                indices.update(clause)
        return [self.words[index] for index in sorted(indices)]

    def _iter_entity_operations(self, entity: Entity) -> Iterator[Operation]:
        actions, target = get_actions(entity), self.build_target(entity)
        if actions == {"!keep"}:
            yield ops.Keep((target,))
            return
        if successor := self.successors.get(entity):
            yield ops.Replace(target, self._build_new_object(successor))
            return
        if entity in self.successors.values():
            actions -= {"!add", "!recount", "!restyle"}
        elif "!add" in actions and "!fraction" not in entity.flags:
            is_per_anchor = bool(self.graph.get_related(entity, "each"))
            placements = tuple(self._list_placements(entity))
            yield ops.Add(self._build_new_object(entity), placements, is_per_anchor)
            return
        yield from self._iter_count_operations(entity, target, actions)
        if "!recount" in actions:
            target = replace(target, count=None)
        for other in self.graph.get_related(entity, "swaps"):
            if other is entity:
                yield ops.Swap((replace(target, count=None),))
            elif other in self.things and other.mentions[0].start > entity.mentions[0].start:
                yield ops.Swap((target, self.build_target(other)))
        for span in entity.attribute_spans if "!restyle" in actions else ():
            yield ops.Restyle((target,), self.graph.get_text(span.start, span.end).lower())
        if signs := [RESIZE_SIGNS[flag] for flag in RESIZE_SIGNS if flag in actions]:
            yield self._build_resize(entity, target, signs)
        if actions & {"!align", "!center", "!distribute"}:
            yield from self._iter_design_operations(entity, target, actions)
        else:
            yield from self._iter_move_operations(entity, target, actions)

    def _iter_count_operations(
        self, entity: Entity, target: Target, actions: set[str]
    ) -> Iterator[Operation]:
        if "!only" in actions:
            yield ops.KeepOnly((target,))
        if not actions & {"!add", "!remove", "!recount", "!thin"}:
            return
        amount, group = parse_amount(self._list_scope_words(entity)), replace(target, count=None)
        clause = find_clause(self.words, entity.mentions[0].start)
        quantifiers = self.words[clause.start : entity.mentions[0].end]
        is_partial = not (target.count or instruction_words.PARTITIVES.isdisjoint(quantifiers))
        is_resized = not actions.isdisjoint(RESIZE_SIGNS)
        if amount and not is_resized and ("!fraction" in entity.flags or not entity.numbers):
            if "!recount" in actions and not amount.is_absolute:
                amount = Amount(amount.value, True)
            sign = -1 if actions & {"!remove", "!thin"} else 1
            yield ops.ScaleCount(group, amount.to_factor(sign))
        elif "!fraction" in entity.flags:
            raise UncertainInstructionError(f"it is unclear how many of {target.mention!r}")
        elif "!remove" in actions and not is_partial:
            yield ops.Remove((target,))
        elif actions & {"!remove", "!thin"}:
            yield ops.ScaleCount(group, DEFAULT_COUNT_FACTOR)
        elif self.things[entity].count:
            yield ops.SetCount(group, self._build_new_object(entity))

    def _build_resize(
        self, entity: Entity, target: Target, signs: list[tuple[int, int]]
    ) -> ops.Resize:
        amount = parse_amount(self._list_scope_words(entity))
        x, y = (
            _compute_scale(amount, max(min(sum(axis), 1), -1), _get_intensity(entity.flags))
            for axis in zip(*signs, strict=True)
        )
        for subject, link, other in self.links:
            if link.relation in SIZE_RELATIONS and entity in (subject, other):
                reference = self.build_target(other if subject is entity else subject)
                return ops.Resize((target,), (x, y), reference, link.relation in HEIGHT_RELATIONS)
        return ops.Resize((target,), (x, y))

    def _iter_move_operations(
        self, entity: Entity, target: Target, actions: set[str]
    ) -> Iterator[Operation]:
        words, thing = self._list_scope_words(entity), self.things[entity]
        amount = None if actions & RESIZE_SIGNS.keys() else parse_amount(words)
        step = DEFAULT_STEP * _get_intensity(entity.flags)
        step = amount.value if amount and amount.value <= 1 else step
        if directions := [DIRECTIONS[flag] for flag in DIRECTIONS if flag in actions]:
            x, y = (step * sum(axis) for axis in zip(*directions, strict=True))
            yield ops.Shift((target,), (x, y))
        is_moved = "!move" in actions or not (
            actions or (target.selectors and len(self.things) > 1)
        )
        regions = thing.regions if is_moved else ()
        depths = [DEPTH_SIGNS[flag] for flag in DEPTH_SIGNS if flag in actions]
        depths += [DEPTH_REGIONS[region] for region in regions if region in DEPTH_REGIONS]
        approaches = [
            ops.Approach((target,), self.build_target(other, with_anchor=False), sign * step)
            for relation, sign in (("toward", 1), ("away", -1))
            for other in self.graph.get_related(entity, relation)
            if other in self.things and other is not entity
        ]
        yield from approaches
        if depths and not approaches:
            yield ops.ShiftDepth((target,), step * depths[0])
        regions = tuple(region for region in regions if region in MOVE_REGIONS)
        placements = tuple(self._list_placements(entity)) if "!move" in actions else ()
        if regions or (placements and not approaches):
            is_insertion = target.label and instruction_words.INSERTION_VERBS.intersection(words)
            fallback = self._build_new_object(entity) if is_insertion else None
            yield ops.Move((target,), regions, placements, fallback)

    def _iter_design_operations(
        self, entity: Entity, target: Target, actions: set[str]
    ) -> Iterator[Operation]:
        edges = [region for region in self.things[entity].regions if region in PARENT_REGIONS]
        if "!align" in actions and (edges or "!distribute" not in actions):
            yield ops.Align((target,), edges[0] if edges else None)
        if "!center" in actions:
            adverbs = instruction_words.AXIS_ADVERBS
            axes = tuple(sorted({adverbs[word] for word in self.words if word in adverbs}))
            containers = [p.anchors[0] for p in self._list_placements(entity) if p.is_subject]
            if edges and "!align" not in actions:
                yield ops.Move((target,), tuple(edges))
            yield ops.Center((target,), axes, containers[0] if containers else None)
        if "!distribute" in actions:
            yield ops.Distribute((target,))

    def _iter_canvas_operations(self) -> Iterator[Operation]:
        graph, flags = self.graph, self.graph.flags
        light = graph.join_tagged_text("light").lower()
        if text := extract_background(graph) or (light if is_condition(light) else ""):
            yield ops.SetBackground(text, "amend setting" in flags or is_condition(text))
        if graph.empty_regions and "more margin" not in flags:
            yield ops.ClearRegions(tuple(graph.empty_regions))
        if "mirror" in flags:
            yield ops.Mirror()
        intensity = _get_intensity(flags)
        focus = tuple(self.build_target(e) for e in self.things if "!focus" in e.flags)
        if focus or flags & ZOOM_FLAGS:
            sign = -1 if "zoom out" in flags else 1
            has_own_amount = not any(get_actions(e) - {"!focus"} for e in self.things)
            amount = parse_amount(self.words) if has_own_amount else None
            yield ops.Zoom(_compute_scale(amount, sign, intensity), focus)
        if flags & {"more margin", "less margin"}:
            yield ops.ScaleContent(
                MARGIN_SCALE ** (intensity if "more margin" in flags else -intensity)
            )
        if "reflow" in flags:
            if not (canvas_format := parse_canvas_format(graph.prompt.masked_source)):
                raise UncertainInstructionError("it names no canvas size or ratio, such as 9:16")
            yield ops.Reflow(*canvas_format)


def _get_intensity(flags: set[str]) -> float:
    return next((x for name, x in INTENSITIES.items() if {name, f"!{name}"} & flags), 1.0)


def _compute_scale(amount: Amount | None, sign: int, intensity: float) -> float:
    if not amount or not sign:
        return DEFAULT_SCALE ** (sign * intensity)
    return min(max(amount.to_factor(sign), MIN_SCALE), MAX_SCALE)


def _merge_operations(operations: list[Operation]) -> list[Operation]:
    """Merge the operations that apply jointly, as in "move the knight and the horse left"."""
    merged: dict[object, Operation] = {}
    for index, operation in enumerate(operations):
        key: object = index
        if isinstance(operation, (*GROUP_OPERATIONS, ops.Distribute)):
            key = replace(operation, targets=())
            if isinstance(key, ops.Move):
                key = replace(key, fallback=None)
            if isinstance(earlier := merged.get(key), type(operation)):
                operation = replace(earlier, targets=(*earlier.targets, *operation.targets))
        merged[key] = operation
    return list(merged.values())
