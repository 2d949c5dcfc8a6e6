"""Open a directory of weights, migrating one of an earlier version as it is read.

A regressor of version 1 or 2 is a special case of today's, in which the later inputs have zero
weight, so it predicts the same boxes. The bundled parser and pair head take the place of its own.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from layoutgen.errors import LayoutError
from layoutgen.language.vocabulary import SIZES_FILE
from layoutgen.parsing.model import PARSER_FILE
from layoutgen.placement.features import FEATURES, PAIR_FEATURES
from layoutgen.placement.model import GRAPHS, REGRESSOR_FILE, VERSION
from layoutgen.runtime.resources import get_resource_path
from layoutgen.runtime.storage import load_arrays

type Arrays = dict[str, Any]

V1_CATEGORIES = (
    "person animal object clothing building part place stuff group picture name abstract"
)
V1_REGIONS = "left right top bottom center corner foreground background"
V1_RELATIONS = """None,left of,right of,above,below,on,in,inside,beside,between,behind,in front of,\
holding,wearing,bigger than,smaller than,taller than,shorter than""".split(",")
V1_FEATURES = [
    *(f"kind {category}" for category in V1_CATEGORIES.split()),
    *(f"at {region}" for region in V1_REGIONS.split()),
    *("crowd", "direction", "aspect", "nth", "share", "several", "total", "left over"),
]
V1_PAIR_FEATURES = [
    *(f"{side} of {name}" for name in V1_RELATIONS for side in ("subject", "object")),
    *("present", "placed", "same thing", "count"),
]
V1_MIN_SIZE = 0.09
V2_FEATURES = FEATURES  # unchanged since
V2_PAIR_FEATURES = [
    *(f"more sketch {name}" for name in ("y", "width", "height")),
    *("more real height", "more real width"),
    *(
        f"{side} of {name}"
        for name in (*V1_RELATIONS, "touching", "around")
        for side in ("subject", "object")
    ),
    *(f"at {part}" for part in "crown face neck shoulder waist feet".split()),
    *("present", "placed", "same thing", "count", "snug", "lettering"),
]
LAYER_NAMES = {
    "own": "encoder.instance",
    "other": "encoder.pair",
    "own_for_other": "encoder.instance_to_pair",
    "count_hidden": "counts.hidden",
    "count_head": "counts.head",
    "counts.hidden": "counts.hidden",
    "counts.head": "counts.head",
} | {
    f"{name}{block}": f"decoder.blocks.{block}.{position}"
    for block in range(3)
    for name, position in (("up", 1), ("down", 3))
}


class StoredWeights(NamedTuple):
    arrays: Arrays  # the regressor's, in today's format
    settings: dict[str, Any]
    parser_directory: Path
    sizes_directory: Path


def read_weights(directory: Path) -> StoredWeights:
    arrays, settings = load_arrays(directory / REGRESSOR_FILE, VERSION)
    if set(GRAPHS) <= arrays.keys():
        return StoredWeights(arrays, settings, directory, directory)
    bundled, is_v1 = get_resource_path("weights"), "smallest" not in settings
    template, template_settings = load_arrays(bundled / REGRESSOR_FILE, VERSION)
    features = (V1_FEATURES, V1_PAIR_FEATURES) if is_v1 else (V2_FEATURES, V2_PAIR_FEATURES)
    try:
        arrays = migrate_regressor(arrays, template, *features)
    except (KeyError, ValueError) as error:
        raise LayoutError(
            f"{directory / REGRESSOR_FILE} does not hold a layoutgen regressor"
        ) from error
    settings = {"smallest": V1_MIN_SIZE} | settings | {"config": template_settings["config"]}
    return StoredWeights(arrays, settings, bundled, bundled if is_v1 else directory)


def copy_weights(source: Path, destination: Path) -> None:
    """Copy `source`, with the bundled files that it needs."""
    destination.mkdir(parents=True, exist_ok=True)
    _, _, parser_directory, sizes_directory = read_weights(source)
    paths = [*parser_directory.glob("*.safetensors"), *source.glob("*.safetensors")]
    paths += [parser_directory / PARSER_FILE, sizes_directory / SIZES_FILE]
    for name, path in {path.name: path for path in paths}.items():
        shutil.copyfile(path, destination / name)


def migrate_regressor(
    stored: Arrays, template: Arrays, features: Sequence[str], pair_features: Sequence[str]
) -> Arrays:
    """Copy `stored` into zeroed arrays of today's shapes, matching input columns by name."""
    arrays = {
        name: array
        if name in GRAPHS or name.startswith("encoder.context.")
        else np.zeros_like(array)
        for name, array in template.items()
    }
    pair_names = pair_features, PAIR_FEATURES
    named_inputs = {"own": [(features, FEATURES), pair_names, pair_names], "other": [pair_names]}
    for name, array in stored.items():
        layer, _, parameter = name.removeprefix("boxes.").rpartition(".")
        if not layer:  # a graph
            continue
        if (layer, parameter) == ("other", "weight"):  # its word vector is now a separate input
            label_weight, array = np.split(array, [array.shape[1] - len(pair_features)], 1)
            arrays["encoder.other_label.weight"][:] = label_weight
        sections = named_inputs.get(layer, []) if parameter == "weight" else []
        start = array.shape[-1] - sum(len(old_names) for old_names, _ in sections)
        columns = list(range(start))
        for old_names, new_names in sections:
            columns += [start + new_names.index(feature) for feature in old_names]
            start += len(new_names)
        arrays[f"{LAYER_NAMES.get(layer, f'decoder.{layer}')}.{parameter}"][..., columns] = array
    return arrays
