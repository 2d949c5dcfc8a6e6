"""Compare a real checkpoint with and without layouts, on the same prompts and noise.

    python -m benchmarks.faithfulness --model NAME_OR_DIR --out sheet.png

Faithfulness is the mean IoU of the planned boxes with those that the detector finds. Since that
favours layouts by design, `counts` gives the fraction of images with every object count correct.
"""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from layoutgen.cli import models, options
from layoutgen.drawing import draw_contact_sheet
from layoutgen.files.captions import read_captions
from layoutgen.files.images import GeneratedImage, save_image
from layoutgen.photos import Annotator
from layoutgen.photos.detection import owl
from layoutgen.runtime.storage import check_overwrite

CAPTIONS = (
    "a woman riding a brown horse on the beach",
    "three cups on a table, no spoons",
    "a red car to the left of a blue bus",
    "a cat on top of a refrigerator",
    "five apples on a wooden floor",
    "a small dog to the right of a large teddy bear",
    "two people and a bicycle in a park",
    "a bird above a boat on a lake at sunset, oil painting",
)
MAX_TILES = 48


def has_expected_counts(annotator: Annotator, result: GeneratedImage) -> bool:
    expected = Counter(item.label for item in result.layout)
    return not expected or expected == Counter(
        item.label for item in annotator(result.image, [*expected])
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("faithfulness.png"), metavar="PNG")
    parser.add_argument("--input", metavar="FILE", help="captions, in place of the built-in ones")
    parser.add_argument(
        "--seeds", type=options.parse_positive_int, default=2, help="for each caption"
    )
    parser.add_argument("--steps", type=options.parse_positive_int)
    parser.add_argument("--guidance", type=float)
    parser.add_argument("--grounding", type=float, metavar="FRACTION")
    parser.add_argument("--detector", default=owl.MODEL, metavar="NAME_OR_DIR")
    models.add_model_options(parser)
    options.add_weights_option(parser)
    options.add_overwrite_option(parser)
    args = parser.parse_args(arguments)
    check_overwrite(args.out, args.overwrite)
    captions = [row.caption for row in read_captions(args.input)] if args.input else CAPTIONS
    annotator = Annotator(detector=args.detector, device=args.device)
    renderer, settings_overrides = (
        models.load_renderer(args),
        {"steps": args.steps, "guidance": args.guidance},
    )
    grounding_fractions = {"without": 0, "with layouts": args.grounding}
    scores: dict[str, list[tuple[float, bool]]] = {name: [] for name in grounding_fractions}
    tiles: list[tuple] = []
    for seed in range(args.seeds):
        for caption in captions:
            for name, fraction in grounding_fractions.items():
                result = renderer(caption, seed, grounding=fraction, **settings_overrides)
                score = annotator.faithfulness(result.image, result.layout)
                scores[name].append((score, has_expected_counts(annotator, result)))
                if len(tiles) < MAX_TILES:
                    preview = result.layout.draw(result.image)
                    tiles.append((preview, f"{name}, {score:.2f}: {caption}"))
    save_image(draw_contact_sheet(tiles), args.out, args.overwrite)
    faithfulness = {name: round(mean(s for s, _ in rows), 3) for name, rows in scores.items()}
    counts = {name: round(mean(c for _, c in rows), 3) for name, rows in scores.items()}
    print(json.dumps({**faithfulness, "counts": counts, "settings": result.settings}))


if __name__ == "__main__":
    main()
