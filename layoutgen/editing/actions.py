"""Provide the edits that a program or an editor requests by index or by caption."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from layoutgen.editing.captions import build_layout
from layoutgen.editing.insertion import place_new_objects
from layoutgen.editing.matching import ANY_SIMILARITY, match_instances, match_objects
from layoutgen.editing.state import EditState, Pipeline
from layoutgen.errors import LayoutError
from layoutgen.language.function_words import DEFINITE_ARTICLE
from layoutgen.layout import Layout, LayoutObject
from layoutgen.limits import validate_caption
from layoutgen.scene import Scene


def add_objects(
    pipe: Pipeline, layout: Layout, caption: str, seed: int | None = None
) -> tuple[Layout, list[LayoutObject]]:
    """Return `layout` with the new objects of `caption` in front, and those objects.

    `caption` may refer to existing objects: "a hat on the dog".
    """
    scene, state = _parse_objects(pipe, caption), EditState(pipe, layout, seed)
    matches = match_instances(pipe.vocabulary, scene, layout)
    if all(matches):  # "a dog" adds a dog, even to a layout that has one
        matches = [
            indices if thing.quantity.startswith(DEFINITE_ARTICLE) else []
            for thing, indices in zip(scene.things, matches, strict=True)
        ]
    if all(matches):
        raise LayoutError(f"{caption!r} names nothing to add")
    existing = {n: [state.items[index] for index in indices] for n, indices in enumerate(matches)}
    things = [
        replace(thing, count=len(indices) or thing.count, box_prior=())
        for thing, indices in zip(scene.things, matches, strict=True)
    ]
    groups = place_new_objects(state, things, scene.links, existing)
    added = [item for group in groups for item in group]
    state.appended_text.append(caption)
    state.described.update(added)
    return build_layout(state), [item.object for item in added]


def remove(pipe: Pipeline, layout: Layout, indices: Iterable[int]) -> Layout:
    """Remove exactly the objects at `indices`, and their mentions in the caption."""
    state = EditState(pipe, layout)
    removed = [state.get_item(index) for index in indices]
    state.items = [item for item in state.items if item not in removed]
    return build_layout(state)


def rename(pipe: Pipeline, layout: Layout, index: int, words: str) -> Layout:
    """Describe the object at `index` as `words`. For a text element, they may be unquoted."""
    state, words = EditState(pipe, layout), validate_caption(words).strip()
    item, things = state.get_item(index), _parse_objects(pipe, words).things
    thing = replace(
        things[0], phrase=things[0].phrase if things[0].text else words, group_phrase=words
    )
    if item.object.text and not (thing := next((t for t in things if t.text), thing)).text:
        thing = replace(thing, label=item.object.label, phrase=words, text=words)
    item.set_content(thing)
    return build_layout(state)


def pin_like(pipe: Pipeline, scene: Scene, like: Layout) -> Scene:
    """Return `scene` with each object pinned to the boxes of the most similar one in `like`."""
    things = []
    matches = match_instances(pipe.vocabulary, scene, like, ANY_SIMILARITY)
    for thing, indices in zip(scene.things, matches, strict=True):
        boxes = tuple(like[index].box for index in sorted(indices, key=lambda n: like[n].key))
        count = thing.count or (len(indices) if len(indices) > 1 else None)
        things.append(replace(thing, count=count, boxes=thing.boxes or boxes))
    return replace(scene, things=tuple(things))


def match_counterparts(
    pipe: Pipeline, old: Sequence[LayoutObject], new: Sequence[LayoutObject]
) -> dict[int, int]:
    """Map each index into `new` to the index of the most similar object in `old`."""
    things = (replace(pipe.vocabulary.create_object(o.label, o.phrase), text=o.text) for o in new)
    slots = {index: index for index in range(len(new))}
    return match_objects(pipe.vocabulary, Scene("", tuple(things)), slots, old, ANY_SIMILARITY)


def _parse_objects(pipe: Pipeline, words: str) -> Scene:
    """Parse `words` into at least one object, even if a caption would read them as a setting."""
    scene = pipe.parser.parse(validate_caption(words))
    if scene.things:
        return scene
    label = (words.lower().strip(" .").split() or [words])[-1]
    return replace(scene, things=(pipe.vocabulary.create_object(label, words),))
