"""Expand a comic so that each object belongs to at most one panel."""

from collections.abc import Iterator
from dataclasses import replace

from layoutgen.scene import Relation, Relationship, Role, Scene, SceneObject

PANEL_LABEL = "panel"
PAGE_ROLES = (Role.TITLE, Role.SUBTITLE, Role.CREDIT, Role.LOGO)


def expand_panels(scene: Scene) -> Scene:
    """Copy each object into each of its panels, and append one frame object for each panel.

    The first copy keeps its index, so references to `scene.things` stay valid.
    """
    if not scene.panel_count:
        return scene
    panels = _assign_panels(scene)
    things = [
        replace(thing, panels=numbers[:1])
        for thing, numbers in zip(scene.things, panels, strict=True)
    ]
    copies = {(index, (*numbers, 0)[0]): index for index, numbers in enumerate(panels)}
    for index, numbers in enumerate(panels):
        for number in numbers[1:]:
            copies[index, number] = len(things)
            things.append(replace(scene.things[index], panels=(number,), boxes=()))
    frames = [
        SceneObject(PANEL_LABEL, f"comic panel {number}", role=Role.PANEL, panels=(number,))
        for number in range(1, scene.panel_count + 1)
        if not any(thing.role == Role.PANEL and number in thing.panels for thing in things)
    ]
    links = tuple(copy for link in scene.links for copy in _copy_link(link, scene, copies))
    return replace(scene, things=(*things, *frames), links=links, groups=())


def _assign_panels(scene: Scene) -> list[tuple[int, ...]]:
    """Complete the parser's panel numbers: a text has one panel, which its speaker shares."""
    all_panels = tuple(range(1, scene.panel_count + 1))
    panels = [tuple(n for n in thing.panels if n in all_panels) for thing in scene.things]
    speech = [index for index, thing in enumerate(scene.things) if thing.role == Role.SPEECH]
    numbers = [min(panels[index], default=0) for index in speech]
    if (
        0 in numbers
        or numbers != sorted(numbers)
        or (len(speech) == scene.panel_count and len({*numbers}) == 1)
    ):
        numbers = [1 + rank * scene.panel_count // len(speech) for rank in range(len(speech))]
    for index, number in zip(speech, numbers, strict=True):
        panels[index] = (number,)
    anchors = [(scene.things[index].span[0], panels[index]) for index in speech]
    for index, thing in enumerate(scene.things):
        # What is named once, after the story has begun, appears in one panel.
        is_local = anchors and thing.span[0] > anchors[0][0] and not thing.mention_spans
        if thing.text:
            panels[index] = panels[index][:1]
        elif thing.role in PAGE_ROLES:
            continue
        elif is_local and len(panels[index]) != 1:
            panels[index] = min(anchors, key=lambda anchor: abs(anchor[0] - thing.span[1]))[1]
        elif not panels[index]:
            panels[index] = all_panels
    for link in scene.links:
        if link.relation == Relation.SAYS:
            panels[link.subject] = tuple(sorted({*panels[link.subject], *panels[link.object]}))
    return panels


def _copy_link(
    link: Relationship, scene: Scene, copies: dict[tuple[int, int], int]
) -> Iterator[Relationship]:
    ends = [end for end in (link.subject, link.object, link.second_object) if end is not None]
    for number in range(scene.panel_count + 1):  # 0 is the page around the panels
        indices = [copies[end, number] for end in ends if (end, number) in copies]
        if len(indices) == len(ends):
            second = indices[2] if len(indices) > 2 else None
            yield replace(link, subject=indices[0], object=indices[1], second_object=second)
