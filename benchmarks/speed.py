"""Measure planning speed against baselines in the same run. Use an idle machine.

    python -m benchmarks.speed DATA [--long]

The captions are those of COCO's `test` split, and the long prompt joins held-out prompts.
`--long` also streams 10,000 and 100,000 captions through the command line, on Linux.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import batched, cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from layoutgen import LayoutPipeline
from layoutgen.datasets.annotations import read_records
from layoutgen.datasets.coco import read_coco
from layoutgen.training.sizes import read_sizes

BERT, LLM = "google-bert/bert-base-uncased", "HuggingFaceTB/SmolLM2-135M-Instruct"
CORPUS = Path(__file__).parents[1] / "corpus"
LAYOUTGEN = [sys.executable, "-m", "layoutgen"]
ROUND_COUNT = 5


def measure_median_time(function: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    """Return the median time of `function` over `inputs`, in milliseconds."""
    times = []
    for item in inputs:
        start = time.perf_counter()
        function(item)
        times.append(1000 * (time.perf_counter() - start))
    return median(times)


def measure_alternately(
    function: Callable[[str], object],
    inputs: list[str],
    baseline: Callable[[str], object],
    baseline_inputs: list[str],
) -> tuple[float, float]:
    """Return the median time of each function. They alternate, since a machine's speed drifts."""
    rounds = [
        (
            measure_median_time(function, inputs[n::ROUND_COUNT]),
            measure_median_time(baseline, baseline_inputs[n::ROUND_COUNT]),
        )
        for n in range(ROUND_COUNT)
    ]
    return median(times[0] for times in rounds), median(times[1] for times in rounds)


def read_held_out_prompts() -> list[str]:
    return [record.prompt for record in read_records(CORPUS / "held_out" / "captions.txt")]


def split_batches(texts: list[str], size: int) -> list[list[str]]:
    return list(map(list, batched(texts, size)))


def print_row(task: str, milliseconds: float, baseline: str, baseline_ms: float) -> None:
    ratio = (
        f"{baseline_ms / milliseconds:.1f} times faster"
        if baseline_ms > 2 * milliseconds
        else f"{milliseconds / baseline_ms:.2f} times as long"
    )
    print(
        f"| {task} | {milliseconds:,.1f} ms | {baseline} | {baseline_ms:,.1f} ms | {ratio} |",
        flush=True,
    )


def run_command(command: list[str]) -> None:
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


@torch.inference_mode()
def compare_with_models(pipe: LayoutPipeline, captions: list[str]) -> None:
    tokenizer, bert = AutoTokenizer.from_pretrained(BERT), AutoModel.from_pretrained(BERT)
    llm_tokenizer, llm = (
        AutoTokenizer.from_pretrained(LLM),
        AutoModelForCausalLM.from_pretrained(LLM, dtype=torch.float32),
    )

    def encode_texts(texts: str | list[str]) -> object:
        return bert(**tokenizer(texts, padding=True, return_tensors="pt"))

    def generate_text(caption: str) -> object:
        return llm.generate(
            **llm_tokenizer(caption, return_tensors="pt"),
            min_new_tokens=64,
            max_new_tokens=64,
            do_sample=False,
        )

    plan_time, bert_time = measure_alternately(pipe, captions[:1000], encode_texts, captions[:200])
    print_row("One caption", plan_time, "One BERT-base pass", bert_time)
    plan_time, llm_time = measure_alternately(
        pipe, captions[1000:2000], generate_text, captions[:ROUND_COUNT]
    )
    print_row("One caption", plan_time, "SmolLM2-135M, 64 tokens", llm_time)
    paragraphs = sorted(read_held_out_prompts(), key=lambda text: abs(len(text.split()) - 65))[:25]
    plan_time, bert_time = measure_alternately(pipe, paragraphs, encode_texts, paragraphs)
    print_row("A 65-word paragraph", plan_time, "BERT on the same", bert_time)
    batch = captions[2000:3000]
    bert_time = measure_median_time(
        lambda texts: [*map(encode_texts, split_batches(texts, 64))], [batch]
    )
    plan_time = measure_median_time(pipe, split_batches(captions[2000:5000], 1000))
    print_row("1,000 captions", plan_time, "BERT in batches of 64", bert_time)


def measure_large_inputs(pipe: LayoutPipeline, captions: list[str], prompts: list[str]) -> None:
    rng = random.Random(0)
    nouns = list(read_sizes(CORPUS))
    relations = ["to the left of", "above", "on", "next to", "below", "behind", "right of"]

    def build_crowded_caption() -> str:
        names = iter(rng.sample(nouns, 30))
        return ", ".join(
            f"a {next(names)} {rng.choice(relations)} a {next(names)}" for _ in range(15)
        )

    small_scene_time = measure_median_time(
        pipe, [layout.caption for layout in pipe(captions[:600]) if len(layout.objects) == 3]
    )
    print_row(
        "30 objects, 15 relations",
        measure_median_time(pipe, [build_crowded_caption() for _ in range(20)]),
        "3 objects",
        small_scene_time,
    )
    text = ", ".join(prompts).split()
    print_row(
        "A 300-word prompt",
        measure_median_time(pipe, [" ".join(text[n : n + 300]) for n in range(0, 3000, 300)]),
        "3 objects",
        small_scene_time,
    )


def measure_cold_starts(caption: str) -> None:
    commands = [
        [sys.executable, "-c", "import spacy, torch"],
        [*LAYOUTGEN, "plan", caption],
        [*LAYOUTGEN, "--help"],
    ]
    import_time, plan_time, help_time = map(
        median,
        zip(
            *(
                [measure_median_time(run_command, [command]) for command in commands]
                for _ in range(5)
            ),
            strict=True,
        ),
    )
    print_row("`layoutgen plan`, cold", plan_time, "Importing spaCy and torch", import_time)
    print_row("`layoutgen --help`", help_time, "Importing spaCy and torch", import_time)


def measure_streaming(captions: list[str], count: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "captions.txt"
        path.write_text("\n".join(islice(cycle(captions), count)), encoding="utf-8")
        start = time.perf_counter()
        command = [*LAYOUTGEN, "plan", "--input", str(path)]
        process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):  # shared pages count once
                processes = [process, *process.children()]
                peak = max(peak, sum(member.memory_full_info().pss for member in processes))
            time.sleep(1)
        rate = count / (time.perf_counter() - start)
    assert process.returncode in (0, 1)  # 1 says that it skipped a row
    print(f"{count:,} captions: {rate:.0f} a second, {peak / 1e6:.0f} MB in all", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--long", action="store_true")
    args = parser.parse_args()
    captions = [caption for photo in read_coco(args.data, "test") for caption in photo.captions]
    random.Random(0).shuffle(captions)
    for count in (10_000, 100_000) * args.long:
        measure_streaming(captions, count)
    pipe = LayoutPipeline.from_pretrained()
    pipe(captions[-50:])
    compare_with_models(pipe, captions)
    measure_large_inputs(pipe, captions[5000:], read_held_out_prompts())
    measure_cold_starts("a woman riding a brown horse on the beach")


if __name__ == "__main__":
    main()
