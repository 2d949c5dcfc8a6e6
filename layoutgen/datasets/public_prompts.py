"""Read public prompt sets, which supply the texts of stand-off annotations."""

import gzip
import json
from pathlib import Path

from layoutgen.datasets.annotations import compute_digest


def read_public_prompts(data_directory: Path) -> dict[str, str]:
    """Return the `prompt` of each line of every `prompts_*.jsonl.gz`, by digest."""
    prompts: dict[str, str] = {}
    for path in sorted(data_directory.rglob("prompts_*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as file:
            texts = (json.loads(line)["prompt"] for line in file)
            prompts |= {compute_digest(text): text for text in texts}
    return prompts
