"""Weights of an earlier format keep what they learned."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from layoutgen import LayoutPipeline
from layoutgen.placement.features import extract_features
from layoutgen.placement.instances import Instances
from layoutgen.runtime.resources import get_resource_path
from layoutgen.scene import (
    BodyPart,
    CanvasRegion,
    NounCategory,
    Relation,
    Relationship,
    Scene,
    SceneObject,
    ShotType,
)

# By version: what that release computed from the weights below, and the shapes of its layers.
STORED = {
    version: json.loads((Path(__file__).parent / "stored" / f"weights-{version}.json").read_text())
    for version in (1, 2)
}
THINGS = (
    SceneObject("table", "a table", regions=(CanvasRegion.LEFT,)),
    SceneObject("cat", "a black cat", 2, category=NounCategory.ANIMAL, action="sitting"),
)
SCENE = Scene(
    "two black cats on a table", THINGS, (Relationship(1, "on", 0, Relation.ON),), "a room"
)
BOXES = np.float32([[0.1, 0.5, 0.8, 0.9], [0.2, 0.3, 0.4, 0.6], [0, 0, 1, 1]])


V2_SCENE = replace(
    SCENE,
    things=(
        replace(THINGS[0], box_prior=(0.1, 0.4, 0.9, 0.2), log_size=(-0.3, 0.4)),
        replace(THINGS[1], box_prior=(0.3, -0.5, -0.4, 0.1), log_size=(-1.2, -0.7)),
    ),
    links=(replace(SCENE.links[0], body_part=BodyPart.WAIST, is_strict=True),),
    shot=ShotType.WIDE,
)


def generate_array(*shape):
    return (np.sin(np.arange(np.prod(shape)) ** 1.3 + sum(shape)) / 12).reshape(shape)


def encode_words(words):
    return np.frombuffer("\n".join(words.split()).encode(), np.uint8)


def write_weights(directory, version):
    def save_arrays(name, arrays, **settings):
        header = json.dumps({"version": 1, **settings})
        save_file(arrays, directory / f"{name}.safetensors", {"layoutgen": header})

    layers = {}
    for name, (inputs, outputs) in STORED[version]["layers"].items():
        scale = 1 + sum(name.encode()) % 7 / 9
        layers[f"{name}.weight"] = np.float32(generate_array(outputs, inputs) * scale)
        layers[f"{name}.bias"] = np.float32(generate_array(outputs))
    settings = {"config": STORED[version]["config"], "training": {}}
    if version == 2:
        settings |= {"version": 2, "smallest": 0.035}
        layers |= {"boxes": encode_words("graph"), "counts": encode_words("graph")}
        save_arrays("parser", {"tagger": encode_words("graph")})
        shutil.copy(get_resource_path("weights") / "sizes.safetensors", directory)
    save_arrays("regressor", layers, **settings)
    table = np.float16(12 * generate_array(6, 128))
    save_arrays("words", {"words": encode_words("table cat black on room sitting"), "table": table})
    categories = {"animal": encode_words("cat"), "object": encode_words("table")}
    tables = {"countable": {}, "irregular": {}, "broader": {}, "gear": {}}
    save_arrays("lexicon", categories, paired=[], styles=[], **tables)


@pytest.mark.parametrize(("version", "scene"), [(1, SCENE), (2, V2_SCENE)])
def test_a_migrated_regressor_gives_the_same_distribution(tmp_path, version, scene):
    write_weights(tmp_path, version)
    pipe = LayoutPipeline.from_pretrained(tmp_path)
    regressor = pipe.planner.regressor
    encoding = regressor.encode(
        [extract_features(Instances(scene, [1, 2]), [0, 1, 2], 1.5, 1, str)]
    )
    mixtures = np.concatenate(
        [regressor.predict_mixtures(encoding, row, BOXES[None]) for row in range(3)]
    )
    assert np.allclose(mixtures[:, ::5], STORED[version]["mixtures"], atol=2e-3)
    assert sorted(item.label for item in pipe("a cat on a table")) == ["cat", "table"]


@pytest.mark.parametrize("version", [1, 2])
def test_migrated_weights_can_be_tuned_further(tmp_path, run, layout, version):
    (directory := tmp_path / "old").mkdir()
    write_weights(directory, version)
    (tmp_path / "own.json").write_text(layout.to_json())
    assert run("train", "own.json", "--weights", directory, "--out", "tuned", "--steps", 2)[0] == 0
    assert LayoutPipeline.from_pretrained(tmp_path / "tuned")("a cat").objects
