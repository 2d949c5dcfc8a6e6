"""Build the examples that no photo gave: annotated layouts, and scenes in true proportion."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np

from layoutgen.datasets.annotations import AnnotatedPrompt
from layoutgen.geometry import Array, Box
from layoutgen.language.phrases import add_article
from layoutgen.limits import MAX_BOXES
from layoutgen.scene import Scene
from layoutgen.training.framings import add_framing
from layoutgen.training.regressor.examples import ExampleBuilder, LayoutExample, sort_left_to_right

# The parser trained on these very layouts, so its priors are better here than for new prompts.
# This noise is the difference: in each value, and in the scale of an object or of a whole scene.
PRIOR_NOISE, SCALE_NOISE = (0.16, 0.18, 0.1, 0.1), 0.15
SIZE_COMPRESSION = 0.8  # the power of the true ratio at which an illustrator draws two objects
SIZE_NOISE, FRAMING_PROBABILITY, LENGTH_RANGE = 0.12, 0.75, (0.66, 0.84)
MIN_SIZE, MIN_SIDE = 0.03, 0.015
CONJUNCTIONS = (" next to ", " beside ", " and ", " and ", " near ", " with ")


def convert_records(
    records: Iterable[AnnotatedPrompt], builder: ExampleBuilder, copy_count: int = 0
) -> Iterator[LayoutExample]:
    """Yield each scene as the parser reads it: `copy_count` noisy copies, or else itself."""
    for record in records:
        if not (record.shot and record.objects) or "design" in record.flags:
            continue
        scene = builder.parse_caption(record.prompt)
        unused = {
            item.span.end if item.span else item.implied_label: item
            for item in record.objects.values()
        }
        matches = [unused.pop(t.label if t.is_implied else t.span[1], None) for t in scene.things]
        if not scene.things:
            matches = [item for item in unused.values() if item.implied_label]
            things = (
                replace(builder.vocabulary.create_object(m.implied_label), count=m.count)
                for m in matches
                if m
            )
            scene = replace(scene, things=tuple(things))
        boxes = [sort_left_to_right(match.boxes) if match else [] for match in matches]
        crowds = frozenset(
            n for n, m in enumerate(matches) if m and len(m.boxes) == 1 and m.count != 1
        )
        scene = replace(scene, empty_regions=tuple(record.empty_regions))
        if 0 < sum(map(len, boxes)) <= MAX_BOXES:
            for copy in [_add_prior_noise(scene, builder.rng) for _ in range(copy_count)] or [
                scene
            ]:
                yield LayoutExample(copy, boxes, record.aspect, crowds, is_photo=False)


def _add_prior_noise(scene: Scene, rng: Random) -> Scene:
    scene_scale, things = rng.gauss(0, SCALE_NOISE), []
    for thing in scene.things:
        scale = scene_scale + rng.gauss(0, SCALE_NOISE)
        terms = zip(thing.box_prior, (0, 0, scale, scale), PRIOR_NOISE, strict=False)
        things.append(
            replace(
                thing, box_prior=tuple(rng.gauss(x + shift, sigma) for x, shift, sigma in terms)
            )
        )
    return replace(scene, things=tuple(things))


def generate_proportions(
    names: Sequence[str], builder: ExampleBuilder, count: int
) -> Iterator[LayoutExample]:
    """Yield one or two objects on the ground, which teaches what a real size means for any noun."""
    rng = builder.rng
    for _ in range(count):
        chosen = rng.sample(names, rng.choice([1, 2, 2]))
        caption, length = (
            rng.choice(CONJUNCTIONS).join(map(add_article, chosen)),
            rng.uniform(*LENGTH_RANGE),
        )
        if len(chosen) == 1 and rng.random() < FRAMING_PROBABILITY:
            caption, _, length = add_framing(caption, rng)
        things = tuple(map(builder.vocabulary.create_object, chosen))
        scene = builder.add_context(Scene(caption, things), with_links=True)
        log_sides = np.array(
            [[rng.gauss(x, SIZE_NOISE) for x in thing.log_size[::-1]] for thing in things]
        )
        log_sides -= (1 - SIZE_COMPRESSION) * log_sides.mean(1, keepdims=True)
        boxes = _arrange_on_ground(np.exp(log_sides), length, rng)
        yield LayoutExample(scene, [[box] for box in boxes], 1.0, is_photo=False)


def _arrange_on_ground(sides: Array, length: float, rng: Random) -> list[Box]:
    sides = sides * length / max(sides[:, 0].sum(), sides[:, 1].max())
    sides = np.maximum(
        sides * np.maximum(MIN_SIZE / np.sqrt(sides.prod(1, keepdims=True)), 1), MIN_SIDE
    )
    free_width, free_height = max(1 - sides[:, 0].sum(), 0), 1 - sides[:, 1].max()
    gap = free_width * rng.uniform(0.1, 0.3) * (len(sides) - 1)
    x, ground, boxes = (
        (free_width - gap) * rng.betavariate(8, 8),
        1 - free_height * rng.uniform(0.25, 0.5),
        {},
    )
    for index in rng.sample(range(len(sides)), len(sides)):
        (width, height), base = (
            sides[index].tolist(),
            ground + free_height * rng.uniform(-0.03, 0.05),
        )
        boxes[index] = x, base - height, min(x + width, 1), base
        x += width + gap
    return [boxes[index] for index in sorted(boxes)]
