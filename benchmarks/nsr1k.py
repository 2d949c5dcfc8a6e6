"""Score layoutgen and GPT-4's published outputs on NSR-1K, by its own rules.

    python -m benchmarks.nsr1k DIRECTORY

DIRECTORY holds, at any depth, LayoutGPT's `counting.val.json`, `spatial.val.json` and the two
`gpt4.*.json` answer files. A clone of github.com/weixi-feng/LayoutGPT will do.
"""

import argparse
import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

from layoutgen import LayoutPipeline
from layoutgen.datasets.files import find_file, read_json

Prediction = Sequence[tuple[str, Sequence[float]]]
Case = dict[str, Any]
SAMPLE_COUNT = 5


def score_counting(case: Case, prediction: Prediction) -> dict[str, float]:
    expected_counts, counts = dict(case["num_object"]), Counter[str]()
    for label, _ in prediction:
        # GPT-4 writes "teddy-bear" and "cat1", and would lose a fifth of its score to that.
        name = " ".join(re.findall("[a-z]+", label.lower()))
        for expected in expected_counts:
            name = expected if name in expected or expected in name else name
        counts[name] += 1
    if case["sub-type"] == "comparison":
        (first, a), (second, b) = expected_counts.items()
        difference = counts[first] - counts[second]
        return {
            "counting accuracy": counts[first] == a
            and (difference * (a - b) > 0 or difference == a - b)
        }
    matched = sum(min(counts[name], count) for name, count in expected_counts.items())
    return {
        "counting accuracy": all(counts[name] == count for name, count in expected_counts.items()),
        "counting precision": matched / max(counts.total(), 1),
        "counting recall": matched / sum(expected_counts.values()),
    }


def score_spatial(case: Case, prediction: Prediction) -> dict[str, float]:
    def find_boxes(name: str) -> list[Sequence[float]]:
        closest = get_close_matches(name, [label for label, _ in prediction], 1)
        return [box for label, box in prediction if label in closest]

    def classify_side(a: Sequence[float], b: Sequence[float]) -> str:
        dx, dy = a[0] + a[2] - b[0] - b[2], a[1] + a[3] - b[1] - b[3]
        return ("left", "right")[dx > 0] if abs(dx) >= abs(dy) else ("top", "bottom")[dy > 0]

    sides = {
        classify_side(a, b)
        for a, b in product(find_boxes(case["obj1"][0]), find_boxes(case["obj2"][0]))
    }
    expected = {"left", "right"} if case["relation"] == "next to" else {case["relation"]}
    return {"spatial accuracy": bool(sides & expected)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    directory, pipe = parser.parse_args().directory, LayoutPipeline.from_pretrained()
    print(f"{'':20}{'layoutgen':>10}{'GPT-4':>10}")
    for task, score in (("counting", score_counting), ("spatial", score_spatial)):
        cases = {case["id"]: case for case in read_json(find_file(directory, f"{task}.val.json"))}
        published = read_json(find_file(directory, f"gpt4.{task}.k-similar.k_8.px_64.json"))
        gpt4_scores = [score(cases[row["query_id"]], row["object_list"]) for row in published]
        scenes = pipe.parse_all([case["prompt"] for case in cases.values()])
        layoutgen_scores = [
            score(case, [(item.label, item.box) for item in pipe.place(scene, seed=seed)])
            for case, scene in zip(cases.values(), scenes, strict=True)
            for seed in range(SAMPLE_COUNT)
        ]
        for metric in dict.fromkeys(name for row in layoutgen_scores for name in row):
            means = (
                100 * mean(row[metric] for row in rows if metric in row)
                for rows in (layoutgen_scores, gpt4_scores)
            )
            print(f"{metric:20}" + "".join(f"{value:10.2f}" for value in means))


if __name__ == "__main__":
    main()
