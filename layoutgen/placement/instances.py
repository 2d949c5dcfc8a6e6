"""Expand a scene's objects into instances, one for each box, and orders them for decoding."""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

from layoutgen.limits import MAX_BOXES
from layoutgen.scene import (
    ANIMATE_CATEGORIES,
    CARRY_RELATIONS,
    SUPPORT_RELATIONS,
    Relation,
    Relationship,
    Scene,
)

# Relations that pair instances off, where the others hold between all of them.
PAIRWISE_RELATIONS = (
    *CARRY_RELATIONS,
    *SUPPORT_RELATIONS,
    *(Relation.TOUCHES, Relation.LABELS, Relation.SAYS, None),
)


UNKNOWN_LOG_AREA = -2  # objects without a box prior, such as implied ones, come late


class InstanceRelationship(NamedTuple):
    subject: int
    object: int
    link: Relationship


class Instances:
    """The boxes of a scene. Each object's instances have consecutive indices."""

    def __init__(self, scene: Scene, counts: Sequence[int], crowds: Collection[int] = ()) -> None:
        self.scene, self.crowds = scene, crowds
        self.object_indices = [index for index, count in enumerate(counts) for _ in range(count)]
        self.things = [scene.things[index] for index in self.object_indices]
        self.ranges = [range(*ends) for ends in pairwise(accumulate(counts, initial=0))]
        self.links = [link for link in scene.links if counts[link.subject] and counts[link.object]]
        self.stacks = {
            link.subject
            for link in self.links
            if link.subject == link.object and link.relation == Relation.ON
        }
        self.relationships = [pair for link in self.links for pair in self.expand_link(link)]

    @classmethod
    def within_limit(cls, scene: Scene, counts: Sequence[int]) -> Self:
        """Merge the most numerous objects into crowds until all fit. The last may get no box."""
        crowds = {index for index, thing in enumerate(scene.things) if thing.is_crowd}
        box_counts = [1 if index in crowds else count for index, count in enumerate(counts)]
        while sum(box_counts) > MAX_BOXES and max(box_counts) > 1:
            largest = max(reversed(range(len(box_counts))), key=box_counts.__getitem__)
            box_counts[largest] = 1
            crowds.add(largest)
        totals = accumulate(box_counts)
        kept = [
            count * (total <= MAX_BOXES) for count, total in zip(box_counts, totals, strict=True)
        ]
        return cls(scene, kept, crowds)

    def __len__(self) -> int:
        return len(self.object_indices)

    def get_siblings(self, index: int) -> range:
        return self.ranges[self.object_indices[index]]

    def find(self, *relations: Relation) -> list[InstanceRelationship]:
        return [pair for pair in self.relationships if pair.link.relation in relations]

    def select(self, indices: Collection[int], scene: Scene) -> Self:
        """Return only the instances in `indices`, as those of `scene`."""
        counts = [sum(index in indices for index in members) for members in self.ranges]
        return type(self)(scene, counts, self.crowds)

    def iterate_attachments(self) -> Iterator[tuple[int, int]]:
        """Yield `(child, parent)` for each instance that another holds, wears or supports."""
        for subject, other, link in self.relationships:
            if link.relation in CARRY_RELATIONS:
                yield other, subject
            elif link.relation in SUPPORT_RELATIONS:
                yield subject, other

    def expand_link(self, link: Relationship) -> list[InstanceRelationship]:
        return [InstanceRelationship(*pair, link) for pair in self._pair_instances(link)]

    def _pair_instances(self, link: Relationship) -> list[tuple[int, int]]:
        subjects, objects = self.ranges[link.subject], self.ranges[link.object]
        if link.subject == link.object:
            return list(pairwise(subjects))
        if link.second_object is not None:
            ends = [objects[0], *self.ranges[link.second_object][-1:]]
            return [(subject, end) for subject in subjects for end in ends]
        if link.relation not in PAIRWISE_RELATIONS:
            return [(subject, other) for subject in subjects for other in objects]
        if link.relation == Relation.ON:  # a stack rests on its last and supports with its first
            subjects = subjects[-1:] if link.subject in self.stacks else subjects
            objects = objects[:1] if link.object in self.stacks else objects
        if link.relation in CARRY_RELATIONS and objects[1:]:  # several owners share them out
            owners = [
                k.subject
                for k in self.links
                if (k.relation, k.object) == (link.relation, link.object)
            ]
            if link.subject in owners and len(owners) <= len(objects):
                rank = owners.index(link.subject)
                objects = objects[
                    rank * len(objects) // len(owners) : (rank + 1) * len(objects) // len(owners)
                ]
        if link.relation in SUPPORT_RELATIONS:
            count = len(subjects)
        elif link.relation == Relation.SAYS or (link.relation in CARRY_RELATIONS and objects[1:]):
            count = len(objects)  # two cups are held by only two of five people
        else:  # one table is carried by both men
            count = max(len(subjects), len(objects))
        return [
            (subjects[rank * len(subjects) // count], objects[rank * len(objects) // count])
            for rank in range(count)
        ]

    def order(self, first: Sequence[int] = ()) -> list[int]:
        """Return `first`, then the others along the links, parents and large objects first."""
        things = self.scene.things
        children = {link.object for link in self.links if link.relation in CARRY_RELATIONS}
        neighbors: list[set[int]] = [set() for _ in things]
        for link in self.links:
            neighbors[link.subject].add(link.object)
            neighbors[link.object].add(link.subject)
            # Cups follow their table, but a lone rider leads its horse.
            is_outnumbered = len(self.ranges[link.subject]) <= len(self.ranges[link.object])
            is_rider = things[link.subject].category in ANIMATE_CATEGORIES and is_outnumbered
            if link.relation in SUPPORT_RELATIONS and not is_rider and link.subject != link.object:
                children.add(link.subject)
        has_priors = any(thing.box_prior for thing in things)
        sizes = [
            sum(thing.box_prior[2:] or [UNKNOWN_LOG_AREA] if has_priors else thing.log_size)
            for thing in things
        ]
        order, pending = list(first), set(range(len(things)))
        reached = {other for index in first for other in neighbors[self.object_indices[index]]}
        while pending:
            index = min(pending, key=lambda n: (n not in reached, n in children, -sizes[n]))
            pending.remove(index)
            reached |= neighbors[index]
            order += [instance for instance in self.ranges[index] if instance not in first]
        return order
