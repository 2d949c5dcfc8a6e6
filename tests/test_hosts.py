"""Test the integrations in `pipelines/`, loaded by path as their hosts load them."""

import json
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest.mock import Mock

import pytest
from diffusers.modular_pipelines import ModularPipelineBlocks

ROOT = Path(__file__).parents[1]
PIPELINES = ROOT / "pipelines"
CAPTION = "a cat to the left of a dog"
LOAD_AS_CUSTOM_NODE = """import importlib.util, sys, unittest.mock
sys.modules["nodes"] = unittest.mock.Mock()
spec = importlib.util.spec_from_file_location("custom_node", sys.argv[1])
spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
layout = module.NODE_CLASS_MAPPINGS["LayoutgenPlan"]().run("a cat", 0, 0, 0)[0]
print(len(module.NODE_DISPLAY_NAME_MAPPINGS), layout[0].label, sys.modules["layoutgen"].__file__)"""


@pytest.fixture(scope="module")
def block():
    directory = str(PIPELINES / "modular")
    return ModularPipelineBlocks.from_pretrained(directory, trust_remote_code=True).init_pipeline()


def test_the_modular_block_plans_a_layout(block, pipe):
    state = block(prompt=CAPTION, width=768, layout_seed=3)
    layout = pipe(CAPTION, 768, seed=3)
    assert state.get("layout") == layout
    assert state.get("gligen_boxes") == layout.to_gligen()["gligen_boxes"]
    assert state.get("boxes") == json.loads(layout.export("flux"))["boxes"]


@pytest.mark.parametrize(
    ("arguments", "size"), [({}, (1360, 768)), ({"width": 520, "height": 500}, (512, 496))]
)
def test_the_modular_block_passes_on_its_canvas_and_a_clean_prompt(block, arguments, size):
    state = block(prompt="a cat --ar 16:9", **arguments)
    assert (state.get("prompt"), state.get("width"), state.get("height")) == ("a cat", *size)


def test_the_modular_block_can_replace_the_upsampler(block):
    state = block(prompt=CAPTION, boxes_in_prompt=True)
    assert state.get("prompt") == state.get("layout").export("flux-prompt")


@pytest.fixture
def comfy(monkeypatch):
    core = Mock()
    for node in (core.GLIGENTextBoxApply, core.ConditioningSetMask):
        node.return_value.append.return_value = (["applied"],)
    monkeypatch.setitem(sys.modules, "nodes", core)
    return core, runpy.run_path(str(PIPELINES / "comfyui" / "__init__.py"))["NODE_CLASS_MAPPINGS"]


def test_comfyui_nodes_convert_boxes_for_the_core_nodes(comfy, layout):
    core, nodes = comfy
    nodes["LayoutgenApplyGligen"]().run(layout, [], "clip", "gligen")
    arguments = core.GLIGENTextBoxApply().append.call_args_list[0].kwargs
    assert arguments == {"text": "a brown horse", "x": 96, "y": 128, "width": 480, "height": 384}
    [conditioning] = nodes["LayoutgenApplyAreas"]().run(layout, ["all"], Mock(), 0.8)
    assert conditioning == ["all", "applied", "applied"]
    _, mask, *settings = core.ConditioningSetMask().append.call_args_list[0].args
    assert (mask.shape, settings) == ((1, 64, 96), ["default", 0.8])
    assert mask.sum() == mask[0, 16:, 12:72].sum() == 48 * 60
    [[[horse, _]]] = nodes["LayoutgenBoundingBoxes"]().run(layout)
    assert [horse[key] for key in ("x", "y", "width", "height")] == [128, 256, 640, 768]
    assert nodes["LayoutgenPreview"]().run(layout)[0].shape == (1, 512, 768, 3)


def test_the_plan_node_removes_tool_syntax(comfy):
    _, *rest = comfy[1]["LayoutgenPlan"]().run("a (red:1.2) cat --no dogs --ar 16:9", 0, 0, 0)
    assert rest == ["a (red:1.2) cat", "dogs", 680, 384, "a red cat"]


def test_the_plan_node_keeps_negative_weights_and_enables_dynamic_prompts(comfy):
    node, negative = comfy[1]["LayoutgenPlan"], "(worst quality:1.4), embedding:EasyNegative"
    assert node().run(f"a cat\nNegative prompt: {negative}", 0, 0, 0)[2] == negative
    assert node.INPUT_TYPES()["required"]["caption"][1]["dynamicPrompts"]


def test_the_repository_root_loads_as_a_custom_node(tmp_path):
    command = [sys.executable, "-c", LOAD_AS_CUSTOM_NODE, ROOT / "__init__.py"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert output.split() == ["7", "cat", str(ROOT / "layoutgen" / "__init__.py")]


def test_a_clone_in_the_working_directory_does_not_shadow_the_package(tmp_path):
    (tmp_path / "layoutgen").symlink_to(ROOT)
    command = [sys.executable, "-c", "from layoutgen import Layout; print(Layout.__module__)"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "layoutgen.layout\n"


@pytest.mark.parametrize("is_installed", [False, True])
def test_comfyui_installs_all_dependencies_but_keeps_an_existing_onnxruntime(
    monkeypatch, is_installed
):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    installed = [line for line in lines if not line.startswith("#")]
    with monkeypatch.context() as patch:
        patch.setattr("importlib.util.find_spec", lambda _: object() if is_installed else None)
        patch.setattr("subprocess.run", lambda command, **_: installed.extend(command[4:]))
        runpy.run_path(str(ROOT / "install.py"), run_name="__main__")
    expected = {line for line in dependencies if not (is_installed and "onnxruntime" in line)}
    assert set(installed) == expected


def test_the_edit_and_like_nodes_match_the_library(comfy, pipe, layout):
    edit, like = (comfy[1][name]().run for name in ("LayoutgenEdit", "LayoutgenPlanLike"))
    edited = pipe.edit(layout, "remove the woman")
    assert edit(layout, "remove the woman")[:2] == (edited, edited.weighted_prompt)
    assert edit(layout, "remove the woman")[-1] == "Removed a woman."
    assert edit(layout, " ")[0] == layout
    assert like(layout, "a man on a camel")[0] == pipe("a man on a camel", like=layout)


@pytest.mark.parametrize("name", ["gligen", "sdxl", "flux"])
def test_the_example_workflows_match_the_node_schemas(comfy, name):
    workflow = json.loads((PIPELINES / "comfyui/example_workflows" / f"{name}.json").read_text())
    graph = {node["id"]: node for node in workflow["nodes"]}
    for link, source, output, target, socket, link_type in workflow["links"]:
        start, end = graph[source]["outputs"][output], graph[target]["inputs"][socket]
        assert (start["type"], end["type"], end["link"]) == (link_type, link_type, link)
    layout_nodes = [node for node in graph.values() if node["type"].startswith("Layoutgen")]
    assert len(layout_nodes) == 4
    for node in layout_nodes:
        declared = comfy[1][node["type"]]
        inputs = declared.INPUT_TYPES()["required"]
        sockets = [key for key, (_, *widget) in inputs.items() if not widget]
        assert [socket["name"] for socket in node["inputs"]] == sockets
        assert len(node["widgets_values"]) == len(inputs) - len(sockets)
        assert tuple(output["type"] for output in node["outputs"]) == declared.RETURN_TYPES
