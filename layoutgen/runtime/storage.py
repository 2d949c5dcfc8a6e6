"""Read versioned files, and write them atomically."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from layoutgen.errors import LayoutError

ARRAYS_VERSION = 1


def check_version(version: object, max_version: int, source: object) -> None:
    if type(version) is not int or version < 1:
        raise LayoutError(f"{source} has no valid format version (found {version!r})")
    if version > max_version:
        raise LayoutError(
            f"{source} has format version {version}, and this release reads up to {max_version}: "
            "upgrade layoutgen"
        )


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def save_arrays(path: Path, arrays: Mapping[str, NDArray[Any]], **settings: Any) -> None:
    header = json.dumps({"version": ARRAYS_VERSION, **settings})
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(dict(arrays), {"layoutgen": header}))


def load_arrays(
    path: Path, max_version: int = ARRAYS_VERSION
) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """Return the arrays and the settings that `save_arrays` stored."""
    try:
        with safe_open(path, "numpy") as file:
            settings = json.loads(file.metadata()["layoutgen"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise LayoutError(f"{path} is missing or damaged ({error})") from error
    check_version(settings.pop("version", None), max_version, path)
    return arrays, settings


def check_overwrite(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise LayoutError(
            f"{path} exists: choose another name, or ask to overwrite it (--overwrite)"
        )
