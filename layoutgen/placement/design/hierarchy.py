"""The ownership structure of a design's instances, and the font scale of each text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median_low

from layoutgen.placement.design import config
from layoutgen.placement.instances import Instances
from layoutgen.scene import (
    SUPPORT_RELATIONS,
    TEXT_ROLES,
    Arrangement,
    CanvasRegion,
    ObjectGroup,
    Relation,
    Role,
    SceneObject,
)

GRAPHIC_ROLES = (Role.LOGO, Role.ICON, Role.CONTAINER)
SELF_ARRANGEMENTS = {Relation.BESIDE: Arrangement.ROW, Relation.ON: Arrangement.COLUMN}


def _get_role(thing: SceneObject) -> Role | None:
    is_subject = thing.role == Role.BACKDROP and 0 < thing.prior_size < config.MIN_BACKDROP_SIZE
    return None if is_subject else thing.role or (Role.BODY if thing.text else None)


class Hierarchy:
    """A forest over instances: each has at most one container, or one anchor that it labels."""

    def __init__(self, instances: Instances) -> None:
        self.instances, self.things = instances, instances.things
        self.roles = list(map(_get_role, instances.things))
        self.parents: dict[int, int] = {}
        self.contents: dict[int, list[int]] = defaultdict(list)
        self.labels: dict[int, list[int]] = defaultdict(list)
        self.speakers = {r.object: r.subject for r in instances.find(Relation.SAYS)}
        self.callouts: list[int] = []  # labels that flank their picture
        self.groups = list(self._collect_groups())
        self._attach_labels()
        self._attach_contents()
        self._fill_empty_containers()
        self.groups += self._infer_groups()
        self._attach_sections()
        self._attach_to_sheet()
        for child, speaker in list(self.speakers.items()):  # a named balloon has its text's speaker
            self.speakers.setdefault(self.parents.get(child, child), speaker)
        for children in (*self.contents.values(), *self.labels.values()):
            children.sort()
        self.font_scales = self._compute_font_scales()

    def is_text(self, index: int) -> bool:
        return self.roles[index] in TEXT_ROLES

    def iterate_subtree(self, index: int) -> Iterator[int]:
        yield index
        for child in (*self.contents[index], *self.labels[index]):
            yield from self.iterate_subtree(child)

    def iterate_ancestors(self, index: int) -> Iterator[int]:
        """Yield `index`, then each ancestor up to its root."""
        yield index
        if index in self.parents:
            yield from self.iterate_ancestors(self.parents[index])

    def detach(self, index: int) -> None:
        if (parent := self.parents.pop(index, None)) is not None:
            (self.labels if index in self.labels[parent] else self.contents)[parent].remove(index)

    def _collect_groups(self) -> Iterator[ObjectGroup]:
        """Yield the groups with instance indices as their members, the stated ones first."""
        ranges = self.instances.ranges
        for group in sorted(self.instances.scene.groups, key=lambda group: -len(group.members)):
            yield replace(group, members=tuple(n for m in group.members for n in ranges[m]))
        arrangements = {
            link.subject: SELF_ARRANGEMENTS.get(link.relation)  # type: ignore[arg-type]
            for link in self.instances.links
            if link.subject == link.object
        }
        owners = {link.object for link in self.instances.links if self._is_attachment(link.subject)}
        for object_index, members in enumerate(ranges):
            if len(members) > 1 and (self.roles[members[0]] or object_index in owners):
                thing = self.things[members[0]]
                default = (
                    Arrangement.GRID if thing.row_count or len(members) > 6 else Arrangement.ROW
                )
                yield ObjectGroup(arrangements.get(object_index) or default, tuple(members))

    def _is_attachment(self, object_index: int) -> bool:
        thing = self.instances.scene.things[object_index]
        return bool(thing.text) or thing.role in (*TEXT_ROLES, *GRAPHIC_ROLES)

    def _attach_labels(self) -> None:
        links = (link for link in self.instances.links if link.relation == Relation.LABELS)
        for child, anchor in self._pair_instances((link.subject, link.object) for link in links):
            is_printed = any(
                r.subject == child and r.object == anchor
                for r in self.instances.find(*SUPPORT_RELATIONS)
            )
            if self._is_callout(child, anchor):
                self.callouts.append(child)
            elif not is_printed and self.roles[anchor] not in (Role.BACKDROP, Role.CONNECTOR):
                self._attach(child, anchor, self.labels)

    def _is_callout(self, label: int, anchor: int) -> bool:
        if self.roles[anchor] or self.things[anchor].count != 1:
            return False
        if any(anchor in group.members for group in self.groups):
            return False
        siblings = [r.subject for r in self.instances.find(Relation.LABELS) if r.object == anchor]
        callouts = [index for index in siblings if self.roles[index] == Role.LABEL]
        has_own_side = self.things[label].regions not in ((), self.things[anchor].regions)
        return has_own_side or (label in callouts and len(callouts) >= config.MIN_CALLOUT_COUNT)

    def _attach_contents(self) -> None:
        things = self.instances.scene.things
        pairs = [
            (link.subject, link.object)
            for link in self.instances.links
            if link.relation in SUPPORT_RELATIONS
            and not things[link.object].text
            and things[link.object].role not in (Role.BACKDROP, Role.CONNECTOR, Role.PANEL)
            and (self._is_attachment(link.subject) or things[link.object].role == Role.CONTAINER)
            and not (
                things[link.subject].role == Role.CONTAINER
                and not things[link.object].role
                and self._count_contents(link.subject) >= config.MIN_SHEET_ELEMENTS - 1
            )
        ]
        pairs.sort(key=lambda pair: self._count_contents(pair[1]))  # the innermost container wins
        for child, container in self._pair_instances(pairs):
            root = next(n for n in self.iterate_ancestors(child) if not self._is_label(n))
            self._attach(root, container, self.contents)

    def _fill_empty_containers(self) -> None:
        """Give each empty container the nearest loose button text or speech."""
        loose = [n for n, role in enumerate(self.roles) if role in (Role.BUTTON, Role.SPEECH)]
        distances = sorted(
            (abs(self.things[text].span[0] - thing.span[1]), container, text)
            for container, thing in enumerate(self.things)
            if thing.role == Role.CONTAINER and thing.prior_size < config.MIN_SHEET_SIZE
            for text in loose
        )
        for distance, container, text in distances:
            if distance < config.MAX_CONTENT_DISTANCE and not self.contents[container]:
                self._attach(text, container, self.contents)

    def _infer_groups(self) -> list[ObjectGroup]:
        """Group ungrouped siblings that repeat one structure, such as buttons or priced items."""
        grouped = {
            n for group in self.groups for m in group.members for n in self.iterate_ancestors(m)
        }
        runs = defaultdict(list)
        for index, role in enumerate(self.roles):
            children = self.labels[index] or self.contents[index]
            is_button = Role.BUTTON in (role, *(self.roles[n] for n in self.contents[index][:1]))
            is_unit = is_button or (self.labels[index] and role != Role.TITLE)
            if is_unit and index not in grouped and len(self.contents[index]) < 2:
                zones = {CanvasRegion.TOP, CanvasRegion.BOTTOM} & set(self.things[index].regions)
                key = (
                    self.parents.get(index),
                    role,
                    is_button,
                    bool(children),
                    self.things[index].panels,
                )
                runs[*key, frozenset(zones)].append(index)
        return [
            ObjectGroup(
                Arrangement.COLUMN
                if self.is_text(members[0]) and self.labels[members[0]]
                else Arrangement.ROW,
                tuple(sorted(members, key=self._get_side)),
            )
            for members in runs.values()
            if len(members) > 1 and not self._is_ordered_vertically(members)
        ]

    def _is_ordered_vertically(self, members: Sequence[int]) -> bool:
        pairs = self.instances.find(Relation.ABOVE, Relation.BELOW)
        return any(pair.subject in members and pair.object in members for pair in pairs)

    def _get_side(self, index: int) -> int:
        regions = self.things[index].regions
        return (CanvasRegion.RIGHT in regions) - (CanvasRegion.LEFT in regions)

    def _attach_sections(self) -> None:
        """Attach a list to its heading, where that heading is a member of another group."""
        members = {index for group in self.groups for index in group.members}
        for group in self.groups:
            for relationship in self.instances.find(Relation.BELOW, Relation.ABOVE):
                lower, upper = relationship.subject, relationship.object
                if relationship.link.relation == Relation.ABOVE:
                    lower, upper = upper, lower
                if lower in group.members and upper in members - set(group.members):
                    for member in group.members * (group.arrangement == Arrangement.COLUMN):
                        self._attach(member, upper, self.labels)

    def _attach_to_sheet(self) -> None:
        """Put the loose elements on any screen or sheet that the brief is about."""
        texts = [index for index in range(len(self.things)) if self.is_text(index)]
        for index, thing in enumerate(self.things):
            inner = set(self.iterate_subtree(index)) - set(self.labels[index])
            is_large = (
                self.roles[index] == Role.CONTAINER and thing.prior_size > config.MIN_SHEET_SIZE
            )
            has_title = any(self.roles[n] == Role.TITLE for n in inner - {index})
            holds_most = has_title and 2 * len(inner & set(texts)) > len(texts) > 2
            if (is_large or holds_most) and thing.count == 1 and not thing.panels:
                pairs = self.instances.find(
                    *config.CONVERSE_SIDES, Relation.BESIDE, Relation.LABELS
                )
                outside = {end for pair in pairs if index in pair[:2] for end in pair[:2]}
                for other, role in enumerate(self.roles):
                    if role not in (None, Role.BACKDROP, Role.SPEECH) and other not in outside:
                        self._attach(other, index, self.contents)
                return

    def order_speakers(self, balloons: Iterable[int]) -> list[int]:
        """Return the speakers from left to right: by stated side, else in order of speaking."""
        sides: dict[int, int] = {}
        for balloon in balloons:
            speaker = self.speakers[balloon]
            for index in (speaker, *self.iterate_subtree(balloon)):
                sides[speaker] = sides.get(speaker) or self._get_side(index)
        return sorted(sides, key=sides.__getitem__)

    def _count_contents(self, object_index: int) -> int:
        links = self.instances.links
        return sum(k.object == object_index and k.relation in SUPPORT_RELATIONS for k in links)

    def _is_label(self, index: int) -> bool:
        return index in self.parents and index in self.labels[self.parents[index]]

    def _pair_instances(self, pairs: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """Share the children of a plural parent among its instances, in order."""
        children, ranges = defaultdict[tuple[int, bool], list[int]](list), self.instances.ranges
        for child, parent in pairs:
            children[parent, self.is_text(ranges[child][0])] += ranges[child]
        for (parent, _), indices in children.items():
            for rank, index in enumerate(sorted(indices)):
                yield index, ranges[parent][rank * len(ranges[parent]) // len(indices)]

    def _attach(self, child: int, parent: int, children: dict[int, list[int]]) -> None:
        if child not in self.parents and child not in self.iterate_ancestors(parent):
            self.parents[child] = parent
            children[parent].append(child)

    def _compute_font_scales(self) -> dict[int, float]:
        scales = {n: self._compute_scale(n) for n in range(len(self.things)) if self.is_text(n)}
        for group in self.groups:  # repeated units share one size
            if peers := [n for n in group.members if n in scales and self.roles[n] != Role.TITLE]:
                scales |= dict.fromkeys(peers, median_low(scales[n] for n in peers))
        titles = [n for n in scales if self.roles[n] == Role.TITLE]
        ordered = [
            (r.subject, r.object)[:: 1 if r.link.relation == Relation.BIGGER else -1]
            for r in self.instances.find(Relation.BIGGER, Relation.SMALLER)
        ]
        ordered += [
            (title, other)
            for title in titles[:1]
            for other in scales
            if other not in titles
            and self.things[other].emphasis <= self.things[title].emphasis
            and (other, title) not in ordered
        ]
        for larger, smaller in 2 * [pair for pair in ordered if scales.keys() >= set(pair)]:
            scales[larger] = max(scales[larger], config.MIN_SIZE_STEP * scales[smaller])
        return scales

    def _compute_scale(self, index: int) -> float:
        thing, role = self.things[index], self.roles[index] or Role.BODY
        scale = config.FONT_SCALES[role]
        if role == Role.TITLE:
            length_ratio = config.TITLE_REFERENCE_LENGTH / (len(thing.text) or 1)
            low, high = config.TITLE_SCALE_RANGE
            scale = min(max(scale * length_ratio**config.TITLE_LENGTH_EXPONENT, low), high)
        elif role == Role.PRICE and not self._is_label(index):
            scale = config.STANDALONE_PRICE_SCALE
        elif role == Role.LABEL and self._is_label(index) and self.is_text(self.parents[index]):
            scale = config.FONT_SCALES[Role.BODY]
        return scale * config.EMPHASIS_FACTOR**thing.emphasis
