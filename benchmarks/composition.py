"""Measure the accuracy of relative sizes, and draw a contact sheet for inspection.

python -m benchmarks.composition --sheet sheet.png
"""

import argparse
from itertools import combinations
from pathlib import Path
from statistics import mean, median

from layoutgen import LayoutPipeline
from layoutgen.drawing import draw_layout_sheet
from layoutgen.geometry import compute_area

# Objects by ascending size. Those at least two rows apart differ clearly.
SIZE_CLASSES = [
    ["ladybug", "coin", "thimble", "grape"],
    ["apple", "mug", "sparrow", "wallet"],
    ["cat", "backpack", "toaster", "bucket"],
    ["bicycle", "armchair", "woman", "piano"],
    ["tractor", "elephant", "van", "shed"],
    ["church", "lighthouse", "ferry", "windmill"],
]
SUBJECTS = ["knight", "fox", "ballerina", "tractor", "robot", "sailboat", "owl", "monk"]
PROMPTS_PATH = Path(__file__).parent / "captions" / "contact_sheet.txt"


def compute_label_area(pipe: LayoutPipeline, caption: str, label: str) -> float:
    return sum(compute_area(item.box) for item in pipe(caption) if item.label == label)


def measure_size_order(pipe: LayoutPipeline) -> float:
    """Return the fraction of pairs, in either word order, whose larger object is drawn larger."""
    rows = [(a, b) for (i, a), (j, b) in combinations(enumerate(SIZE_CLASSES), 2) if j - i > 1]
    pairs = [(small, large) for a, b in rows for small in a for large in b]
    return mean(
        0 < compute_label_area(pipe, caption, small) < compute_label_area(pipe, caption, large)
        for small, large in pairs
        for caption in (f"a {small} next to a {large}", f"a {large} next to a {small}")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sheet", type=Path)
    parser.add_argument("--weights", type=Path)
    args = parser.parse_args()
    pipe = LayoutPipeline.from_pretrained(args.weights)
    print(f"the larger is drawn larger: {measure_size_order(pipe):.1%}")
    ratios = [
        compute_label_area(pipe, f"a {name}, close-up", name)
        / compute_label_area(pipe, f"a {name}, extreme wide shot", name)
        for name in SUBJECTS
    ]
    print(f"close-up over wide shot: median {median(ratios):.0f}, least {min(ratios):.0f}")
    if args.sheet:
        draw_layout_sheet(pipe(PROMPTS_PATH.read_text(encoding="utf-8").splitlines()), 5).save(
            args.sheet
        )


if __name__ == "__main__":
    main()
