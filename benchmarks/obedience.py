"""Checks layouts against captions whose right answers are written out.

    python -m benchmarks.obedience benchmarks/captions/held_out.txt

A line is `caption => claim; claim; ...`, and a layout must meet every claim and have no other box.

    cat            one box, labelled cat          2 cat:black   two, with "black" in the phrase
    + cat, * cat   several, at least one          ?cat          allowed, not required
    -cat           listed as negative             ~beach        part of the background
    cat on sofa    a relation, see `RELATIONS`    cat at left   a position on the canvas

An underscore joins words: `red_cube` is a box with both words in its phrase.
"""

import argparse
import re
from collections.abc import Callable
from itertools import permutations
from pathlib import Path

from layoutgen import Layout, LayoutObject, LayoutPipeline
from layoutgen.geometry import Box, compute_area, compute_center


def shared(a: Box, b: Box) -> float:
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)


RELATIONS: dict[str, Callable[[Box, Box], bool]] = {
    "left": lambda a, b: compute_center(a)[0] < b[0] and a[2] < compute_center(b)[0],
    "right": lambda a, b: RELATIONS["left"](b, a),
    "beside": lambda a, b: RELATIONS["left"](a, b) or RELATIONS["left"](b, a),
    "above": lambda a, b: compute_center(a)[1] < b[1],
    "below": lambda a, b: compute_center(a)[1] > compute_center(b)[1] and a[1] > b[1],
    "on": lambda a, b: shared(a, b) > 0 and compute_center(a)[1] < compute_center(b)[1],
    "in": lambda a, b: shared(a, b) > 0.5 * compute_area(a),
    "touches": lambda a, b: shared(a, b) > 0,
    "wears": lambda a, b: (
        shared(a, b) > 0.2 * compute_area(b) and compute_area(a) > compute_area(b)
    ),
    "bigger": lambda a, b: compute_area(a) > compute_area(b),
    "taller": lambda a, b: a[3] - a[1] > b[3] - b[1],
}
PLACES = {
    "left": lambda x, y: x < 0.4,
    "right": lambda x, y: x > 0.6,
    "top": lambda x, y: y < 0.4,
    "bottom": lambda x, y: y > 0.6,
    "center": lambda x, y: abs(x - 0.5) < 0.1,
}
THING = re.compile(r"(\?|[+*] |\d+ |)([\w-]+)(?::(\S+))?")


def has_words(text: str, words: str) -> bool:
    return set(re.split("[_,]", words)) <= set(text.replace(",", " ").replace('"', " ").split())


def satisfies_relation(layout: Layout, subject: str, relation: str, *objects: str) -> bool:
    def find_objects(name: str) -> list[LayoutObject]:
        last = name.rpartition("_")[2]
        return [
            o
            for o in layout
            if has_words(o.label, last) and has_words(f"{o.phrase} {o.label}", name)
        ]

    subjects, others = find_objects(subject), find_objects(objects[0])
    if relation == "at":
        return bool(subjects) and all(PLACES[objects[0]](*compute_center(o.box)) for o in subjects)
    if not (subjects and others):
        return False
    if relation == "outnumbers":
        return len(subjects) > len(others)
    if relation == "front":
        return layout.objects.index(subjects[0]) > layout.objects.index(others[0])
    if relation == "between":
        ends = permutations([*others, *find_objects(objects[1])], 2)
        middle = subjects[0].box
        tests = RELATIONS["left"], RELATIONS["above"]
        return any(test(a.box, middle) and test(middle, b.box) for a, b in ends for test in tests)
    return all(any(RELATIONS[relation](a.box, b.box) for b in others) for a in subjects)


def find_faults(layout: Layout, answer: str) -> list[str]:
    """Return the claims that the layout does not meet, and its boxes that no claim asks for."""
    unclaimed, faults = list(layout), []
    for claim in filter(None, map(str.strip, answer.split(";"))):
        if claim[0] in "-~":
            is_satisfied = claim[1:] in (
                " ".join(layout.negative) if claim[0] == "-" else layout.background
            )
        elif thing := THING.fullmatch(claim):
            number, name, attributes = thing[1].strip(), thing[2], thing[3]
            boxes = [o for o in unclaimed if has_words(o.label, name)]
            boxes = [o for o in boxes if not attributes or has_words(o.phrase, attributes)]
            unclaimed = [o for o in unclaimed if o not in boxes]
            count = sum(o.count for o in boxes)
            min_counts = {"?": 0, "*": 1, "+": 2}
            is_satisfied = (
                count >= min_counts[number] if number in min_counts else count == int(number or 1)
            )
        else:
            is_satisfied = satisfies_relation(layout, *claim.split())
        if not is_satisfied:
            faults.append(claim)
    return faults + [f"unasked {item.label}" for item in unclaimed]


def read_cases(path: Path) -> list[tuple[str, str]]:
    lines = (line.partition(" =>") for line in path.read_text(encoding="utf-8").splitlines())
    return [(caption, answer) for caption, arrow, answer in lines if arrow]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", type=Path)
    cases = read_cases(parser.parse_args().cases)
    layouts = LayoutPipeline.from_pretrained()([caption for caption, _ in cases])
    failures = {
        layout.caption: f
        for layout, (_, answer) in zip(layouts, cases, strict=True)
        if (f := find_faults(layout, answer))
    }
    for caption, faults in failures.items():
        print(f"{caption}\n    {'; '.join(faults)}")
    print(f"{len(cases) - len(failures)} of {len(cases)} wholly right")


if __name__ == "__main__":
    main()
