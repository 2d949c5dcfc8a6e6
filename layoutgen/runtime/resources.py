"""Locate the resource directories that are distributed with the package."""

from pathlib import Path


def get_resource_path(name: str) -> Path:
    """Return the directory `name`, inside the package in a wheel or beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name
