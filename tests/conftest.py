import json

import pytest
from hypothesis import settings

from layoutgen import Layout, LayoutObject
from layoutgen.cli import main
from layoutgen.pipeline import get_default_pipeline

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def pipe():
    return get_default_pipeline()


@pytest.fixture
def layout():
    """Return asymmetric boxes on a wide canvas, which expose swapped axes or units."""
    objects = [
        LayoutObject("horse", "a brown horse", (0.125, 0.25, 0.75, 1.0)),
        LayoutObject("woman", "a woman", (0.5, 0.0, 0.625, 0.5)),
    ]
    return Layout("a woman riding a brown horse", objects, 768, 512, "the beach", ["dogs"])


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Return a directory of tiny checkpoints: gligen, plain, sdxl, owl, siglip and resnet."""
    import tiny

    directory = tmp_path_factory.mktemp("models")
    tiny.build_stable_diffusion(gated=True).save_pretrained(directory / "gligen")
    tiny.build_stable_diffusion(gated=False, seed=1).save_pretrained(directory / "plain")
    tiny.build_sdxl().save_pretrained(directory / "sdxl")
    tiny.save_photo_models(directory)
    return directory


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Return a function that runs the CLI in `tmp_path`: `(status, output lines, messages)`."""
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        stdout, stderr = capsys.readouterr()
        lines = [json.loads(line) if line.startswith("{") else line for line in stdout.splitlines()]
        return (
            status,
            lines,
            [line for line in stderr.splitlines() if line.startswith("layoutgen:")],
        )

    return run_cli
