"""Add the objects that a setting suggests to a scene."""

from dataclasses import replace
from random import Random

from layoutgen.language.vocabulary import Vocabulary
from layoutgen.parsing.parser import Parser
from layoutgen.scene import Scene

FURNISHING_COUNT, SEEDED_COUNTS = 4, (3, 5)
MIN_FURNISHING_COUNT = 4
MAX_LOGIT_GAP = 3.0  # below the best suggestion
LOGIT_NOISE = 0.8


def furnish_scene(
    scene: Scene, fill: bool | None, seed: int | None, parser: Parser, vocabulary: Vocabulary
) -> Scene:
    """With `fill=None`, furnish only a bare place or event. False removes every implied object."""
    if fill is False:
        things = (
            replace(t, count=0, per_object_index=None) if t.is_implied else t for t in scene.things
        )
        return replace(scene, things=tuple(things))
    candidates = scene.furnishings
    if fill and not candidates and not scene.is_design:
        candidates = parser.suggest_furnishings(scene.background or scene.caption)
    if not candidates:
        return scene
    present = [*(thing.label for thing in scene.things), *scene.negative]
    candidates = tuple(
        item
        for rank, item in enumerate(candidates)
        if (rank < MIN_FURNISHING_COUNT or item.logit > candidates[0].logit - MAX_LOGIT_GAP)
        and not any(vocabulary.find_class(label, [item.label]) for label in present)
    )
    count = FURNISHING_COUNT
    if seed is not None:
        rng = Random(f"{seed} {scene.caption}".encode(errors="replace"))
        candidates = tuple(sorted(candidates, key=lambda item: rng.gauss(-item.logit, LOGIT_NOISE)))
        count = rng.randint(*SEEDED_COUNTS)
    additions = (
        replace(vocabulary.create_object(label), count=instance_count, is_implied=True)
        for label, instance_count, _ in candidates[:count]
    )
    return replace(scene, things=(*scene.things, *additions), furnishings=())
