"""The wheel, the direction of imports, and the examples in the docs."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import layoutgen

ROOT = Path(__file__).parents[1]
# A part may import those on earlier lines, and none on its own.
LAYERS = """errors geometry
runtime scene limits
language
prompt_syntax typography
layout
drawing
formats
exports parsing placement files
datasets editing migration
pipeline
layout_files spacy_component editor_state
generation photos
training
paper demo
cli"""
# `Layout.draw` and `Layout.export` import their implementations on first use.
DEFERRED_IMPORTS = {"layout": {"drawing", "exports"}}
OFFLINE = """import socket, sys
def refuse(*_): raise OSError("no network")
sys.modules["torch"] = None  # a plain install has none
socket.socket.connect = socket.getaddrinfo = refuse
import layoutgen
print(layoutgen.__file__, *(item.label for item in layoutgen.LayoutPipeline("a cat on a sofa")))"""


def find_imported_packages(source):
    """The parts of layoutgen that the source imports, at any depth and in any form."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names |= {prefix + alias.name for alias in node.names}
    parts = {name.split(".")[1] for name in names if name.startswith("layoutgen.")}
    return {layoutgen._MODULES.get(part, part) for part in parts - {"__version__", "LayoutError"}}


def test_imports_flow_one_way():
    nested = "def f():\n import layoutgen.a.b\n if x: from layoutgen import c, Layout"
    assert find_imported_packages(nested) == {"a", "c", "layout"}
    rank = {name: n for n, line in enumerate(LAYERS.splitlines()) for name in line.split()}
    for path in (ROOT / "layoutgen").rglob("*.py"):
        part = path.relative_to(ROOT).parts[1].removesuffix(".py")
        used = (
            set()
            if part.startswith("__")
            else find_imported_packages(path.read_text("utf-8")) - {part}
        )
        upwards = {other for other in used if rank[other] >= rank[part]}
        assert upwards <= DEFERRED_IMPORTS.get(part, set()), path


def test_the_wheel_plans_offline_outside_the_checkout_and_inside(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "tests", "docs")
    source, site = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored), tmp_path / "site"
    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 60e6
    shutil.unpack_archive(wheel, site, "zip")
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"layoutgen"}
    assert (site / "layoutgen" / "fonts" / "DejaVuSans.ttf").is_file()
    assert "Apache-2.0" in next(site.glob("*.dist-info/METADATA")).read_text("utf-8")
    assert (site / "layoutgen" / "demo" / "editor.js").is_file()
    environment = os.environ | {"PYTHONPATH": str(site), "HF_HOME": str(tmp_path / "empty")}
    for directory, origin in ((tmp_path, site), (source, source)):
        output = subprocess.check_output(
            [sys.executable, "-c", OFFLINE], cwd=directory, env=environment, text=True
        )
        assert output.split() == [str(origin / "layoutgen" / "__init__.py"), "sofa", "cat"]


@pytest.fixture
def examples_directory(run, models, tmp_path, monkeypatch):
    """A scratch directory with the files that the docs mention, and tiny models as the defaults."""
    import public_data
    from PIL import Image

    from layoutgen.generation import checkpoints
    from layoutgen.photos.detection import classifiers, owl
    from layoutgen.photos.retrieval import encoder

    (tmp_path / "photos").mkdir()
    for n in range(20):
        Image.effect_noise((48, 32), 10 * n).save(tmp_path / "photos" / f"{n}.jpg")
        (tmp_path / "photos" / f"{n}.txt").write_text(
            ["a dog on a beach", "two cats", "a red car"][n % 3]
        )
    shutil.copy(tmp_path / "photos" / "1.jpg", tmp_path / "street.jpg")
    (tmp_path / "prompts.txt").write_text("a cat\na dog\n")
    (tmp_path / "article.html").write_text(
        "<html><body><p>A dog ran along the beach.</p></body></html>"
    )
    for name, document in zip(
        ("instances.json", "captions.json"), public_data.build_coco(range(9)), strict=True
    ):
        public_data.write_json(tmp_path / name, document)
    # A directory with a model's name is found before the hub is asked.
    names = {checkpoints.DEFAULT_MODEL: "gligen", owl.MODEL: "owl", classifiers.MODEL: "resnet"}
    names |= {encoder.MODEL: "siglip", "my-sd15-fine-tune": "plain", "my-sdxl": "sdxl"}
    for name, tiny in names.items():
        shutil.copytree(models / tiny, tmp_path / name)
    monkeypatch.setattr(
        "layoutgen.photos.retrieval.references.MODEL", ""
    )  # the shipped ones are the real model's
    monkeypatch.setattr("layoutgen.training.tuning.STEPS", (2, 2))
    monkeypatch.setattr("layoutgen.pipeline.DEFAULT_SIDE", 16)  # the tiny models' own size
    return tmp_path


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda p: p.name
)
def test_the_examples_in_the_docs_run(page, run, examples_directory):
    """All Python blocks and `layoutgen` commands, but those that serve or need the public data."""
    namespace = {}
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            exec(block, namespace)
        for line in block.splitlines() if language == "sh" else ():
            command, _, target = line.partition(" > ")
            words = shlex.split(command, comments=True)
            if words[:1] == ["layoutgen"] and not {"demo", "DATA"} & set(words):
                status, lines, messages = run(*words[1:])
                assert (status, messages) == (0, []), line
                if target:
                    Path(target.split()[0]).write_text("\n".join(map(json.dumps, lines)))
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert all((page.parent / link).exists() for link in links)
