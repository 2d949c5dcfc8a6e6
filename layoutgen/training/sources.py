"""Locate the inputs of a rebuild, and build the provenance record that each file keeps."""

import hashlib
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from layoutgen.datasets.annotations import AnnotatedPrompt, read_records
from layoutgen.datasets.public_prompts import read_public_prompts
from layoutgen.errors import LayoutError

TRAINING_DIRECTORIES = ("captions", "busy", "designs", "standoff", "instructions")


class Sources(NamedTuple):
    data: Path  # the public data sets
    corpus: Path
    wordnet: Path
    encoder: str
    static_vectors: str
    photo_encoder: str
    teacher: str = ""  # empty for no distillation

    @property
    def annotation_files(self) -> list[Path]:
        paths = [
            path for name in TRAINING_DIRECTORIES for path in self.corpus.glob(f"{name}/*.txt")
        ]
        if not paths:
            raise LayoutError(f"{self.corpus} holds no annotated prompts: give --corpus")
        return sorted(paths)

    def read_records(self, paths: Iterable[Path] | None = None) -> list[AnnotatedPrompt]:
        """Read the training records, or those of `paths`, whose text is available."""
        prompts = read_public_prompts(self.data)
        paths = self.annotation_files if paths is None else paths
        return [record for path in paths for record in read_records(path, prompts) if record.prompt]

    def read_held_out_records(self) -> list[AnnotatedPrompt]:
        paths = (self.corpus / "held_out" / name for name in ("captions.txt", "standoff.txt"))
        return self.read_records(path for path in paths if path.exists())

    def build_provenance(
        self, modules: Iterable[ModuleType], *public_files: Path
    ) -> dict[str, Any]:
        """Return the clone's commit, a hash of each input, and the constants of `modules`."""
        command = ["git", "-C", str(self.corpus), "rev-parse", "HEAD"]
        commit = subprocess.run(command, capture_output=True).stdout if shutil.which("git") else b""
        files = [*self.annotation_files, *sorted(self.corpus.glob("sizes/*.tsv")), *public_files]
        settings = {
            name.lower(): value
            for module in modules
            for name, value in vars(module).items()
            if name.isupper() and isinstance(value, int | float | tuple)
        }
        return {"commit": commit.decode().strip(), "files": hash_files(files), "settings": settings}


def hash_files(paths: Iterable[Path]) -> list[str]:
    return [f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in paths]
