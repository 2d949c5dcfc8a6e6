"""Decide which pictured things share a cell of the page, where they are composed as a scene."""

from collections.abc import Sequence

from layoutgen.placement.design import config
from layoutgen.placement.design.hierarchy import Hierarchy
from layoutgen.scene import CARRY_RELATIONS, SUPPORT_RELATIONS, Relation

type Cluster = list[int]  # sibling instances that share one cell; only pictures have several

CONTACT_RELATIONS = (*CARRY_RELATIONS, *SUPPORT_RELATIONS, Relation.TOUCHES, Relation.AROUND)


def cluster_instances(hierarchy: Hierarchy, indices: Sequence[int]) -> list[Cluster]:
    """Join pictured things that are in contact, or are ungrouped instances of one object."""
    instances, clusters = hierarchy.instances, {index: [index] for index in indices}
    grouped = {index for group in hierarchy.groups for index in group.members}
    pairs = [pair[:2] for pair in instances.find(*CONTACT_RELATIONS)]
    pairs += [(members[0], n) for members in instances.ranges for n in members if n not in grouped]
    for first, second in pairs:
        if all(n in clusters and hierarchy.roles[n] is None for n in (first, second)):
            merged = sorted({*clusters[first], *clusters[second]})
            clusters |= dict.fromkeys(merged, merged)
    return [cluster for index, cluster in clusters.items() if index == cluster[0]]


def merge_pictures(hierarchy: Hierarchy, clusters: Sequence[Cluster]) -> list[Cluster]:
    """Join unlabelled pictures whose positions on the page are not stated to differ."""
    speakers, separate = set(hierarchy.speakers.values()), []
    by_position: dict[frozenset[object], Cluster] = {}
    for cluster in clusters:
        if hierarchy.roles[cluster[0]] or any(hierarchy.labels[index] for index in cluster):
            separate.append(cluster)
        else:
            position = frozenset() if speakers & set(cluster) else _get_position(hierarchy, cluster)
            by_position.setdefault(position, []).extend(cluster)
    free = by_position.pop(frozenset(), [])
    placed = list(by_position.values())
    if free and len(placed) == 1 and not speakers:  # smaller things accompany a placed subject
        sizes = [max(hierarchy.things[n].prior_size for n in part) for part in (placed[0], free)]
        if sizes[0] >= sizes[1]:
            return [*separate, placed[0] + free]
    return [*separate, *placed, *([free] if free else [])]


def _get_position(hierarchy: Hierarchy, cluster: Cluster) -> frozenset[object]:
    """Return the cluster's stated regions, and its relations to the page's other elements."""
    regions = {region for index in cluster for region in hierarchy.things[index].regions}
    relations = {
        (link.relation, other, end == subject)
        for subject, target, link in hierarchy.instances.find(*config.CONVERSE_SIDES)
        for end, other in ((subject, target), (target, subject))
        if end in cluster and hierarchy.roles[other]
    }
    return frozenset(relations | (regions & set(config.PAGE_REGIONS)))
