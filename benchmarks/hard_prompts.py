"""Score layouts of busy scenes and graphic designs against model-labelled references.

    python -m benchmarks.hard_prompts BENCH/hard/dev.jsonl --beside BENCH/hard/llm.jsonl

`docs/benchmarks.md` defines the faults.
"""

import argparse
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import mean

from benchmarks import real_prompts
from benchmarks.real_prompts import compute_intersection_area, compute_median_side
from benchmarks.templates import Box, Row, compute_area, group_by_caption, read_jsonl
from layoutgen import LayoutError, LayoutPipeline

FAULT_TYPES = ("reading", "relation", "collision", "size", "typesetting")
CONTACT_RELATIONS = ("on", "in", "touches", "centered")
MAX_OVERLAP, MAX_TEXT_OVERLAP = 0.4, 0.15  # as fractions of the smaller box
MAX_REFERENCE_OVERLAP = 0.1  # above this, the reference allows two things to overlap
MAX_AREA_RATIO = 6  # a box in front of a much larger one is no collision
MAX_SIZE_ERROR = 3  # in the ratio of two things' side lengths
MIN_MARGIN = 0.02  # of the canvas's shorter side
ALIGNMENT_TOLERANCE = 0.01  # of the canvas's side
GLYPH_WIDTH, LINE_HEIGHT = 0.55, 1.2  # in font sizes

Fault = tuple[str, str]  # one of FAULT_TYPES, and a description
Matches = dict[str, list[Row]]  # a reference thing's id to the objects planned for it


def compute_overlap(a: Box, b: Box) -> float:
    return compute_intersection_area(a, b) / max(min(compute_area(a), compute_area(b)), 1e-9)


def get_guides(box: Box, axis: int) -> tuple[float, float, float]:
    """Return the low edge, the centre and the high edge of `box` along `axis`."""
    return box[axis], (box[axis] + box[axis + 2]) / 2, box[axis + 2]


def is_aligned(a: Box, b: Box, axis: int, tolerance: float = ALIGNMENT_TOLERANCE) -> bool:
    return any(
        abs(p - q) <= tolerance + 1e-9
        for p, q in zip(get_guides(a, axis), get_guides(b, axis), strict=True)
    )


def estimate_font_size(item: Row, case: Row) -> float:
    """Return the largest font size, in pixels, at which the text fits its box."""
    x0, y0, x1, y1 = item["box"]
    width, height, text = (x1 - x0) * case["width"], (y1 - y0) * case["height"], item["text"]
    return max(
        min(
            height / (LINE_HEIGHT * line_count),
            width / (GLYPH_WIDTH * math.ceil(len(text) / line_count)),
        )
        for line_count in range(1, len(text.split()) + 1)
    )


def check_sequence(boxes: list[Box], axis: int, case: Row) -> bool:
    """Check that `boxes` run in order along `axis`. Designs must also align across it."""
    for a, b in itertools.pairwise(boxes):
        if get_guides(a, axis)[1] >= get_guides(b, axis)[1]:
            return False
        if case["kind"] == "design" and not is_aligned(a, b, 1 - axis, 2 * ALIGNMENT_TOLERANCE):
            return False
    return True


def check_relation(relation: str, items: tuple[Row, ...], case: Row) -> bool:
    boxes = [item["box"] for item in items]
    match relation:
        case "row" | "column":
            return check_sequence(boxes, int(relation == "column"), case)
        case "at-center":
            return abs(get_guides(boxes[0], 0)[1] - 0.5) < 0.15
        case "larger" if all(item.get("text") for item in items):
            return estimate_font_size(items[0], case) > 1.05 * estimate_font_size(items[1], case)
        case "larger":
            return compute_area(boxes[0]) > compute_area(boxes[1])
        case "centered":
            label, container = boxes
            return compute_overlap(label, container) > 0.95 and all(
                abs(get_guides(label, axis)[1] - get_guides(container, axis)[1])
                <= 0.15 * (container[axis + 2] - container[axis])
                for axis in (0, 1)
            )
    return real_prompts.satisfies_relation(relation, *boxes)


def check_relations(case: Row, matches: Matches) -> Iterator[tuple[bool, str]]:
    """Yield the outcome and the wording of each relation whose things were all planned."""
    for relation, *ids in case["relations"]:
        groups, wording = [matches[key] for key in ids], f"{relation} {' '.join(ids)}"
        if not all(groups):
            continue
        if relation in ("row", "column") and len(ids) == 1:
            axis = int(relation == "column")
            boxes = sorted(
                (item["box"] for item in groups[0]), key=lambda box: get_guides(box, axis)[1]
            )
            yield check_sequence(boxes, axis, case), wording
        else:
            yield (
                any(check_relation(relation, items, case) for items in itertools.product(*groups)),
                wording,
            )


def find_collisions(case: Row, matches: Matches) -> Iterator[Fault]:
    in_contact = {
        frozenset(ids) for relation, *ids in case["relations"] if relation in CONTACT_RELATIONS
    }
    for first, second in itertools.combinations_with_replacement(case["things"], 2):
        keys = first["id"], second["id"]

        def pair_up(a: list, b: list, same: bool = first is second) -> Iterable:
            return itertools.combinations(a, 2) if same else itertools.product(a, b)

        reference = itertools.starmap(compute_overlap, pair_up(first["boxes"], second["boxes"]))
        if frozenset(keys) in in_contact or max(reference, default=0) > MAX_REFERENCE_OVERLAP:
            continue
        for a, b in pair_up(matches[keys[0]], matches[keys[1]]):
            smaller, larger = sorted([compute_area(a["box"]), compute_area(b["box"])])
            has_text = "text" in first or "text" in second
            is_comparable = has_text or larger < MAX_AREA_RATIO * smaller
            if is_comparable and compute_overlap(a["box"], b["box"]) > (
                MAX_TEXT_OVERLAP if has_text else MAX_OVERLAP
            ):
                yield "collision", " ".join(keys)
                break


def find_size_faults(case: Row, matches: Matches) -> Iterator[Fault]:
    scales = {
        thing["id"]: compute_median_side(item["box"] for item in matches[thing["id"]])
        / compute_median_side(thing["boxes"])
        for thing in case["things"]
        if matches[thing["id"]] and thing.get("count")
    }
    if scales and max(scales.values()) > MAX_SIZE_ERROR * min(scales.values()):
        ranked = sorted(scales, key=scales.__getitem__)
        yield "size", f"{ranked[-1]} is too large beside {ranked[0]}"


def find_typesetting_faults(case: Row, objects: list[Row]) -> Iterator[Fault]:
    """Check each text's margin, and its alignment with the canvas or any other box."""
    sides = case["width"], case["height"]
    for item in (item for item in objects if item.get("text")):
        box, others = item["box"], [other for other in objects if other is not item]
        margin = min(min(box[axis], 1 - box[axis + 2]) * sides[axis] for axis in (0, 1))
        if margin < MIN_MARGIN * min(sides) - 1e-6:
            yield "typesetting", f"margin {item['text']!r}"
        is_on_object = any(
            compute_intersection_area(box, other["box"]) > 0.9 * compute_area(box)
            for other in others
        )
        is_centered = abs(get_guides(box, 0)[1] - 0.5) <= ALIGNMENT_TOLERANCE + 1e-9
        if not (
            is_on_object
            or is_centered
            or any(is_aligned(box, o["box"], a) for o in others for a in (0, 1))
        ):
            yield "typesetting", f"alignment {item['text']!r}"


def match_objects(case: Row, objects: list[Row]) -> Matches:
    return dict(
        zip(
            (thing["id"] for thing in case["things"]),
            real_prompts.assign_objects(case, objects)[0],
            strict=True,
        )
    )


def find_faults(case: Row, objects: list[Row]) -> Iterator[Fault]:
    matches = match_objects(case, objects)
    for fault in real_prompts.find_faults(case | {"relations": []}, objects):
        yield "relation" if fault.startswith("empty") else "reading", fault
    yield from (
        ("relation", wording) for holds, wording in check_relations(case, matches) if not holds
    )
    yield from find_collisions(case, matches)
    yield from find_size_faults(case, matches)
    if case["kind"] == "design":
        yield from find_typesetting_faults(case, objects)


def compute_metrics(case: Row, objects: list[Row]) -> Iterator[tuple[str, float]]:
    fault_types = {fault_type for fault_type, _ in find_faults(case, objects)}
    yield "flawless", not fault_types
    yield "well_placed", bool(objects) and not fault_types - {"reading"}
    for fault_type in FAULT_TYPES[: 4 + (case["kind"] == "design")]:
        yield f"no_{fault_type}_fault", fault_type not in fault_types
    yield from (
        ("relations", holds) for holds, _ in check_relations(case, match_objects(case, objects))
    )
    shared_metrics = ("found", "proportions", "overlap")
    yield from (
        pair
        for pair in real_prompts.compute_metrics(case | {"relations": []}, objects)
        if pair[0] in shared_metrics
    )


def score_layouts(cases: list[Row], layouts: Iterable[Row]) -> dict[str, float]:
    planned, values = group_by_caption(layouts), defaultdict(list)
    for case in cases:
        for objects in planned.get(case["prompt"], [[]]):
            for metric, value in compute_metrics(case, objects):
                values[f"{case['kind']}_{metric}"].append(value)
    return {metric: 100 * mean(column) for metric, column in sorted(values.items())}


def plan_cases(cases: list[Row], pipe: LayoutPipeline) -> Iterator[Row]:
    """Plan each case on its own canvas. A rejected prompt gets no layout."""
    for case in cases:
        try:
            yield pipe(case["prompt"], case["width"], case["height"]).to_dict()
        except LayoutError:
            continue


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--beside", type=Path, metavar="LAYOUTS")
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--misses", action="store_true")
    args = parser.parse_args()
    cases = read_jsonl(args.cases)
    layouts = list(plan_cases(cases, LayoutPipeline.from_pretrained(args.weights)))
    planned = group_by_caption(layouts)
    for case in cases if args.misses else ():
        if faults := list(find_faults(case, planned.get(case["prompt"], [[]])[0])):
            print(case["prompt"], *(": ".join(fault) for fault in faults), sep="\n    ")
    peer_scores = score_layouts(cases, read_jsonl(args.beside)) if args.beside else {}
    for metric, value in score_layouts(cases, layouts).items():
        print(f"{metric:30} {value:5.1f}", f" | {peer_scores[metric]:5.1f}" if peer_scores else "")


if __name__ == "__main__":
    main()
