"""Check `pipe.edit` against instructions with expected outcomes, and time it.

    python -m benchmarks.instructions corpus/held_out/instructions.txt

A line is `caption | instruction | check; check`. An object that no check names must keep its phrase
and its box, though it may move with a named object that it overlaps. `black_dog` is the dog whose
phrase has "black", and `leftmost_cup`, `middle_cup` and `rightmost_cup` select by position.

    scale cat 0.75    grew cat          shrank cat      moved cat left     at cat top
    cat on sofa       swapped cat dog   count cat 2     more cat           fewer cat
    gone middle_cup   says cat black    reads OPEN      erased OPEN        caption a whole caption
    mentions night    omits beach       zoomed in       mirrored           empty top
    centered cat      spaced cup        margin          canvas 9:16        aligned left cat dog
    refused           unchanged (which a refusal also satisfies)
"""

import argparse
import math
import time
from collections import Counter
from enum import StrEnum
from pathlib import Path
from statistics import mean, median

import numpy as np

from benchmarks.obedience import PLACES, RELATIONS, has_words
from layoutgen import Layout, LayoutError, LayoutObject, LayoutPipeline
from layoutgen.editing.state import parse_caption
from layoutgen.geometry import compute_area, compute_center, compute_iou, compute_union, mirror_box

DIRECTIONS = {"left": (0, -1), "right": (0, 1), "up": (1, -1), "down": (1, 1)}
EDGES = ("left", "top", "right", "bottom")
POSITIONS = {"leftmost": 0.0, "middle": 0.5, "rightmost": 1.0}
CANVAS_CHECKS = {"zoomed", "mirrored", "margin", "canvas", "empty"}
REMOVAL_CHECKS = {"count", "fewer", "gone", "erased"}
SCALE_TOLERANCE, POSITION_TOLERANCE, MIN_AREA_RATIO, MIN_SHIFT = 0.03, 0.005, 1.15, 0.02


class Outcome(StrEnum):
    CORRECT = "correct"
    REFUSED = "wrongly refused"
    WRONG = "applied wrongly"
    LOST = "lost an object that it did not name"


def find_objects(layout: Layout, name: str) -> list[LayoutObject]:
    position, _, label = name.partition("_")
    if position in POSITIONS:
        items = sorted(find_objects(layout, label), key=lambda item: compute_center(item.box))
        return [items[round(POSITIONS[position] * (len(items) - 1))]]
    labelled = (item for item in layout if has_words(item.label, name.rpartition("_")[2]))
    return [item for item in labelled if has_words(f"{item.phrase} {item.label}".lower(), name)]


def get_boxes(layout: Layout, *names: str) -> np.ndarray:
    if not (boxes := [item.box for name in names for item in find_objects(layout, name)]):
        raise LookupError(names)
    return np.array(boxes)


def compute_mean_center(layout: Layout, name: str) -> np.ndarray:
    return get_boxes(layout, name).reshape(-1, 2).mean(0)


def count_instances(layout: Layout, name: str) -> int:
    return sum(item.count for item in find_objects(layout, name))


def is_satisfied(check: str, old: Layout, new: Layout) -> bool:
    match check.split():
        case ["unchanged"]:
            return old == new
        case ["caption", *words]:
            return new.caption == " ".join(words)
        case ["mentions" | "omits" as verb, word]:
            is_expected = verb == "mentions"
            return (word in new.prompt.lower()) == (word in new.background) == is_expected
        case ["count", name, count]:
            is_mentioned = name in new.prompt.replace(",", " ").split()
            return count_instances(new, name) == int(count) and (count != "0" or not is_mentioned)
        case ["more" | "fewer" as verb, name]:
            change = count_instances(new, name) - count_instances(old, name)
            return change > 0 if verb == "more" else change < 0 < count_instances(new, name)
        case ["gone", name]:
            return {o.box for o in new} == {o.box for o in old} - {find_objects(old, name)[0].box}
        case ["says", name, word]:
            phrases = (item.phrase.lower() for item in find_objects(new, name))
            return word in new.prompt.lower() and any(has_words(text, word) for text in phrases)
        case ["reads", *words]:
            text = " ".join(words)
            return text in new.prompt and any(item.text == text for item in new)
        case ["erased", *words]:
            text = " ".join(words)
            remaining = [item for item in old if item.text != text]
            return text not in new.prompt and len(old) > len(new) and list(new) == remaining
        case [verb, *arguments] if verb in CANVAS_CHECKS:
            return len(new) >= len(old) and is_canvas_satisfied([verb, *arguments], old, new)
        case words:
            return is_geometry_satisfied(words, old, new)


def is_canvas_satisfied(words: list[str], old: Layout, new: Layout) -> bool:
    match words:
        case ["zoomed", direction]:
            before, after = (mean(compute_area(item.box) for item in x) for x in (old, new))
            return after > 1.05 * before if direction == "in" else after < before / MIN_AREA_RATIO
        case ["mirrored"]:
            return np.allclose([o.box for o in new], [mirror_box(o.box) for o in old], atol=0.002)
        case ["margin"]:
            before, after = (
                max(abs(edge - 0.5) for item in x for edge in item.box) for x in (old, new)
            )
            return after < before - MIN_SHIFT
        case ["canvas", ratio]:
            width, height = map(float, ratio.split(":"))
            return math.isclose(new.width / new.height, width / height, rel_tol=SCALE_TOLERANCE)
        case _:
            return compute_union(item.box for item in new)[EDGES.index(words[1])] > 0.19


def is_geometry_satisfied(words: list[str], old: Layout, new: Layout) -> bool:
    match words:
        case ["scale", name, factor]:
            old_sides, new_sides = (
                np.diff(get_boxes(x, name).reshape(-1, 2, 2), axis=1) for x in (old, new)
            )
            return np.allclose(new_sides / old_sides, float(factor), rtol=SCALE_TOLERANCE)
        case ["grew" | "shrank" as verb, name]:
            before, after = (mean(map(compute_area, get_boxes(x, name))) for x in (old, new))
            return (after / before if verb == "grew" else before / after) > MIN_AREA_RATIO
        case ["moved", name, direction]:
            axis, sign = DIRECTIONS[direction]
            shift = compute_mean_center(new, name) - compute_mean_center(old, name)
            return sign * shift[axis] > MIN_SHIFT
        case ["at", name, region]:
            return PLACES[region](*compute_mean_center(new, name))
        case ["centered", name]:
            return abs(compute_mean_center(new, name)[0] - 0.5) < POSITION_TOLERANCE
        case ["aligned", edge, *names]:
            return np.ptp(get_boxes(new, *names)[:, EDGES.index(edge)]) < POSITION_TOLERANCE
        case ["spaced", name]:
            boxes = get_boxes(new, name)
            axis = np.ptp(boxes[:, :2] + boxes[:, 2:], 0).argmax()
            boxes = boxes[(boxes[:, axis] + boxes[:, axis + 2]).argsort()]
            return np.ptp(boxes[1:, axis] - boxes[:-1, axis + 2]) < POSITION_TOLERANCE
        case ["swapped", first, second]:
            before, after = (
                compute_mean_center(x, first) - compute_mean_center(x, second) for x in (old, new)
            )
            axis = np.abs(before).argmax()
            return before[axis] * after[axis] < 0
        case [first, relation, second]:
            pairs = ((a, b) for a in find_objects(new, first) for b in find_objects(new, second))
            return any(RELATIONS[relation](a.box, b.box) for a, b in pairs)
    return False


def find_side_effects(checks: list[str], old: Layout, new: Layout) -> list[str]:
    """Return "lost X" or "changed X" for each object that `checks` do not allow to change."""

    def find_named(verbs: set[str] | None) -> list[LayoutObject]:
        names = []
        for verb, *arguments in map(str.split, checks):
            if verb != "caption" and (verbs is None or verb in verbs):
                names += ["text"] if verb in ("reads", "erased") else [verb, *arguments]
        return [item for name in names for item in find_objects(old, name)]

    named, removable = find_named(None), find_named(REMOVAL_CHECKS)
    required = Counter(item.label for item in old if item not in removable and not item.implied)
    faults = [f"lost {label}" for label in required - Counter(item.label for item in new)]
    if CANVAS_CHECKS.isdisjoint(check.split()[0] for check in checks):
        boxes, phrases = {(item.phrase, item.box) for item in new}, {item.phrase for item in new}
        for item in old:
            may_move = any(compute_iou(item.box, other.box) > 0 for other in named)
            is_intact = item.phrase in phrases if may_move else (item.phrase, item.box) in boxes
            if item not in named and not is_intact and not (item.implied and may_move):
                faults.append(f"changed {item.label}")
    return faults


def find_faults(pipe: LayoutPipeline, caption: str, instruction: str, expected: str) -> list[str]:
    """Return the checks that fail, the side effects, or the message of an unexpected refusal."""
    old, checks = pipe(caption), [check.strip() for check in expected.split(";")]
    try:
        new = pipe.edit(old, instruction)
    except LayoutError as error:
        return [] if checks in (["refused"], ["unchanged"]) else [f"refused: {error}"]
    faults = []
    for check in checks:
        try:
            if not is_satisfied(check, old, new):
                faults.append(f"{check} (got {new.caption!r})" if "caption" in check else check)
        except LookupError:
            faults.append(f"{check} (no such object)")
    return faults + find_side_effects(checks, old, new)


def classify_faults(faults: list[str]) -> Outcome:
    if any(fault.startswith("lost ") for fault in faults):
        return Outcome.LOST
    if faults:
        return Outcome.REFUSED if faults[0].startswith("refused: ") else Outcome.WRONG
    return Outcome.CORRECT


def measure_time_ratio(pipe: LayoutPipeline, cases: list[list[str]]) -> float:
    """Return the median time of an edit, with no cached parse, over that of planning."""
    plan_times, edit_times = [], []
    for caption, instruction, _ in cases:
        parse_caption.cache_clear()
        start = time.process_time()
        layout = pipe(caption)
        planned = time.process_time()
        try:
            pipe.edit(layout, instruction)
        except LayoutError:
            continue
        plan_times.append(planned - start)
        edit_times.append(time.process_time() - planned)
    return median(edit_times) / median(plan_times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--totals", action="store_true", help="do not print the failing cases")
    args, pipe = parser.parse_args(), LayoutPipeline.from_pretrained()
    cases = [line.split(" | ") for line in args.cases.read_text("utf-8").splitlines() if line]
    outcomes: Counter[Outcome] = Counter()
    for case in cases:
        faults = find_faults(pipe, *case)
        outcomes[classify_faults(faults)] += 1
        if faults and not args.totals:
            print(" | ".join(case[:2]), *faults, sep="\n    ")
    for outcome in Outcome:
        print(f"{outcomes[outcome]} of {len(cases)} {outcome}")
    print(f"an edit takes {measure_time_ratio(pipe, cases):.2f} times as long as planning")


if __name__ == "__main__":
    main()
