"""Write a directory to upload as a Hugging Face Space: python -m demo.space DIRECTORY"""

import argparse
import shutil
import tomllib
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXTRAS = ("generate", "photos")  # a Space installs Gradio itself
CARD_TEMPLATE = """---
title: layoutgen
sdk: gradio
sdk_version: {gradio}
python_version: "3.12"
app_file: app.py
---
"""
MIN_LFS_BYTES = 10_000_000  # the Hub accepts a larger file only through LFS


def write_space(directory: Path) -> None:
    for part in ("layoutgen", "demo", "weights"):
        shutil.copytree(ROOT / part, directory / part, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "demo" / "app.py", directory)  # imports the package from here
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = (name for extra in EXTRAS for name in project["optional-dependencies"][extra])
    requirements = sorted({*project["dependencies"], *extras})
    files = sorted(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    lfs_paths = (path.as_posix() for path in files if _is_large_or_binary(directory / path))
    texts = {
        "README.md": CARD_TEMPLATE.format(gradio=version("gradio")),
        "requirements.txt": "".join(f"{name}\n" for name in requirements),
        ".gitattributes": "".join(f"{p} filter=lfs diff=lfs merge=lfs -text\n" for p in lfs_paths),
    }
    for name, text in texts.items():
        (directory / name).write_text(text, encoding="utf-8")


def _is_large_or_binary(path: Path) -> bool:
    return path.stat().st_size >= MIN_LFS_BYTES or b"\0" in path.read_bytes()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a new or empty directory")
    directory = parser.parse_args().directory
    if directory.exists() and any(directory.iterdir()):
        parser.error(f"{directory} is not empty")
    write_space(directory)
