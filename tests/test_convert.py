"""Test saved layouts and data sets: `convert`, `edit`, and the labels that `plan` writes."""

import json
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import supervision as sv
from PIL import Image

from layoutgen import Layout, LayoutObject
from layoutgen.files.images import GeneratedImage
from layoutgen.formats import masks
from layoutgen.layout_files import read_layouts


@pytest.fixture
def saved_layout(run, layout):
    """Save the layout, with a text element, as `saved.json` in the working directory."""
    title = LayoutObject("text", 'the title "Café"', (0.25, 0, 0.5, 0.25), text="Café")
    layout = replace(layout, objects=[*layout, title])
    Path("saved.json").write_text(layout.to_json())
    return layout


@pytest.mark.parametrize("format", ["json", "coco", "flux", "ideogram"])
def test_export_round_trips_every_box(run, saved_layout, format):
    Path("export.json").write_text(saved_layout.export(format), "utf-8")
    status, [line], _ = run("convert", "export.json")
    restored = Layout.from_dict(line)
    assert (status, restored.caption, restored.objects) == (
        0,
        saved_layout.caption,
        saved_layout.objects,
    )
    assert run("convert", "export.json", "--format", format)[1] == [
        json.loads(saved_layout.export(format))
    ]


def test_ideogram_placeholder_is_not_an_object(run):
    Path("a.json").write_text(Layout("masterpiece, 4k").export("ideogram"))
    [line] = run("convert", "a.json", "--width", 768, "--height", 512)[1]
    assert line == Layout("masterpiece, 4k", width=768).to_dict()


@pytest.mark.parametrize("side", [("--width", 1536), ("--height", 1024)])
def test_single_side_keeps_aspect_ratio(run, layout, side):
    Path("a.json").write_text(layout.to_json())
    assert run("convert", "a.json", *side)[1] == [
        layout.to_dict() | {"width": 1536, "height": 1024}
    ]


def test_images_keep_names_and_previews_keep_layouts(run, saved_layout):
    for name in ("000002.png", "000007.png"):
        GeneratedImage(Image.new("RGB", (8, 8)), saved_layout, 0).save(Path("drawn", name))
    Path("log.jsonl").write_text(json.dumps(saved_layout.to_dict() | {"path": "drawn/000009.png"}))
    [coco] = run("convert", "drawn", "log.jsonl", "saved.json", "--format", "coco")[1]
    assert [image["file_name"] for image in coco["images"]] == [
        f"{number:06}.png" for number in (2, 7, 9, 4)
    ]
    run("convert", "drawn/000002.png", "saved.json", "--preview", "sheet.png")
    assert read_layouts("sheet.png") == [saved_layout, saved_layout]


def test_invalid_layout_is_reported_and_others_keep_positions(run, saved_layout):
    Path("a.jsonl").write_text(
        f'{{"caption": \n{saved_layout.to_json()}\n{{}}\n{saved_layout.to_json()}'
    )
    status, [coco], messages = run("convert", "a.jsonl", "--format", "coco")
    assert [image["file_name"] for image in coco["images"]] == ["000002.png", "000004.png"]
    assert (status, "line 1" in messages[0], "line 3" in messages[1]) == (1, True, True)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "a cat",
        "[]",
        "[1]",
        '{"caption": "a cat"}',
        '{"images": [{}], "annotations": []}',
        '{"prompt": "", "boxes": [{"bbox": [0, 0, 500, 500]}]}',
        '{"compositional_deconstruction": 1}',
    ],
)
def test_a_file_without_layouts_is_rejected_in_one_line(run, content):
    Path("a.json").write_text(content)
    status, lines, messages = run("convert", "a.json", "--format", "coco")
    assert (status, lines, len(messages)) == (2, [], 1)


@pytest.mark.parametrize("format", ["json", "coco", "flux"])
def test_plan_rejects_input_with_boxes(run, saved_layout, format):
    Path("a.jsonl").write_text(saved_layout.export(format))
    status, lines, [message] = run("plan", "--input", "a.jsonl")
    assert (status, lines, "layoutgen convert" in message) == (2, [], True)


def test_column_option_replans_layouts(run, saved_layout, pipe):
    lines = run("plan", "--input", "saved.json", "--column", "caption")[1]
    assert lines == [pipe(saved_layout.caption).to_dict()]


def test_rows_are_named_and_seeded_by_line(run, pipe):
    Path("a.csv").write_text("id,prompt\n1,a cat\n\n2,a cat\n")
    plan = ("plan", "--input", "a.csv", "--seed", 0, "--format")
    lines = run(*plan, "json")[1]
    assert list(map(Layout.from_dict, lines)) == [pipe("a cat", seed=seed) for seed in (1, 3)]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert run("convert", "a.jsonl")[1] == lines
    assert run("convert", "a.jsonl", "--format", "coco") == run(*plan, "coco")
    [coco] = run(*plan, "coco", "--samples", 2)[1]
    names = ["000002.png", "000002-2.png", "000004.png", "000004-2.png"]
    assert [image["file_name"] for image in coco["images"]] == names
    assert Path(run(*plan, "masks")[1][1]["masks"][0]) == Path("masks/000004_01.png")
    assert Path(run(*plan, "yolo")[1][1]["labels"]) == Path("yolo/labels/000004.txt")
    assert run(*plan, "yolo")[0] == run(*plan, "masks")[0] == 2


def test_supervision_reads_the_same_boxes_and_ids_from_yolo_and_coco(run, saved_layout):
    Path("classes.txt").write_text("\ufeffcar\r\nwoman \r\nHorse\r\n\r\n", "utf-8")
    convert = ("convert", "saved.json", "--classes", "classes.txt", "--format")
    status, [coco], [message] = run(*convert, "coco")
    assert (status, message.endswith("matching no class: text (1)")) == (0, True)
    Path("coco.json").write_text(json.dumps(coco))
    run(*convert, "yolo", "--out", "set")
    Path("set/images").mkdir()
    Image.new("RGB", (768, 512)).save("set/images/000001.png")
    for dataset in (
        sv.DetectionDataset.from_yolo("set/images", "set/labels", "set/data.yaml"),
        sv.DetectionDataset.from_coco("set/images", "coco.json"),
    ):
        [detections] = dataset.annotations.values()
        assert (dataset.classes, list(detections.class_id)) == (["car", "woman", "Horse"], [2, 1])
        assert np.allclose(detections.xyxy, [[96, 128, 576, 512], [384, 0, 480, 256]], atol=0.01)


def test_labels_map_to_hypernyms_and_unmatched_are_reported(run):
    objects = [LayoutObject(label, label, (0, 0, 1, 1)) for label in ("pedestrian", "teapot")]
    Path("a.json").write_text(Layout("", objects).to_json())
    Path("classes.txt").write_text("car\nperson\n")
    _, [line], [message] = run("convert", "a.json", "--classes", "classes.txt")
    assert ([item["label"] for item in line["objects"]], "teapot" in message) == (["person"], True)


@pytest.mark.parametrize("content", ["", "cat\nCat", "names:\n  0: cat", "cat, dog", '["cat"]'])
def test_invalid_class_file_is_rejected(run, saved_layout, content):
    Path("classes.txt").write_text(content)
    assert run("convert", "saved.json", "--classes", "classes.txt")[:2] == (2, [])


def test_a_crowd_that_yolo_cannot_mark_is_reported(run):
    crowd = Layout("", [LayoutObject("cat", "cats", (0, 0, 1, 1), count=99)])
    Path("a.json").write_text(crowd.to_json())
    _, [line], [message] = run("convert", "a.json", "--format", "yolo")
    assert (Path(line["labels"]).read_text(), "cat (1)" in message) == ("", True)


def test_one_mask_is_in_memory_at_a_time(layout, tmp_path, monkeypatch):
    images, draw_mask = [], masks.draw_mask

    def track_mask(*arguments):
        assert not any(reference() for reference in images)
        images.append(weakref.ref(image := draw_mask(*arguments)))
        return image

    monkeypatch.setattr(masks, "draw_mask", track_mask)
    [(_, paths)] = masks.write_masks([("a.png", layout)], tmp_path, False)
    assert len(paths) == len(images) == 2


def test_edit_matches_library_or_reports_one_error(run, saved_layout, pipe):
    instruction = "make the horse smaller"
    assert run("edit", "saved.json", instruction)[1] == [
        pipe.edit(saved_layout, instruction).to_dict()
    ]
    status, lines, messages = run("edit", "saved.json", "remove the submarine")
    assert (status, lines, len(messages)) == (2, [], 1)
