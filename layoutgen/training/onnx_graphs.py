"""Export torch modules as ONNX graphs."""

from collections.abc import Sequence
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor, nn

OPSET = 23  # the first with attention


def export_graph(
    module: nn.Module,
    example: Sequence[Tensor],
    dynamic_axes: Sequence[Sequence[int]] = (),
    optimize: bool = True,
) -> onnx.ModelProto:
    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in dynamic_axes) or None
    program = torch.onnx.export(
        module.eval(),
        tuple(example),
        dynamic_shapes=shapes,
        opset_version=OPSET,
        optimize=optimize,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter records each node's source path, which must not ship.
    values = [*graph.value_info, *graph.input, *graph.output]
    parts: list[Any] = [model, graph, *graph.node, *graph.initializer, *values]
    for part in parts:
        del part.metadata_props[:]
    return model


def strip_weights(model: onnx.ModelProto, module: nn.Module) -> bytes:
    """Serialize a graph that receives the module's weights by name when it is loaded."""
    for tensor in model.graph.initializer:
        if tensor.name in module.state_dict():
            onnx.external_data_helper.set_external_data(tensor, "external")
            tensor.ClearField("raw_data")
    return model.SerializeToString()


def map_over_sequences(model: onnx.ModelProto) -> bytes:
    """Serialize a graph that takes a list for each input, and runs `model` on each item.

    So a whole batch needs one call, and yet no item is padded or scaled to fit the others.
    """
    body = model.graph
    weights = list(body.initializer)
    del body.initializer[:]  # inside the loop, they would take ten times as long to load
    inputs, outputs = (
        [
            helper.make_tensor_sequence_value_info(
                f"all {v.name}", v.type.tensor_type.elem_type, None
            )
            for v in values
        ]
        for values in (body.input, body.output)
    )
    input_names, output_names = ([value.name for value in values] for values in (inputs, outputs))
    loop = helper.make_node("SequenceMap", input_names, output_names, body=body)
    model.graph.CopyFrom(helper.make_graph([loop], "each", inputs, outputs, weights))
    return model.SerializeToString()
