"""Test other tools' files: round trips, COCO variants, class mapping and data set directories."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from layoutgen import Layout, LayoutObject, exports
from layoutgen.files.classes import ClassMapper
from layoutgen.files.images import GeneratedImage
from layoutgen.layout_files import read_layouts

IDEOGRAM = {
    "high_level_description": "A fox under the word DAWN",
    "style_description": {
        "aesthetics": "calm",
        "lighting": "haze",
        "medium": "woodcut",
        "art_style": "ukiyo-e",
        "color_palette": ["#102030", "#F0E0D0"],
    },
    "compositional_deconstruction": {
        "background": "a pale sky",
        "elements": [
            {
                "type": "obj",
                "bbox": [400, 200, 900, 800],
                "desc": "a fox",
                "color_palette": ["#AA5500"],
            },
            {"type": "obj", "desc": "drifting mist"},
            {"type": "text", "bbox": [50, 200, 200, 800], "text": "DAWN", "desc": "thin capitals"},
        ],
    },
}


def write_json(fields, name="input.json"):
    Path(name).write_text(json.dumps(fields))
    return name


def build_coco(image=None, **annotation):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 400, "height": 200} | (image or {})],
        "categories": [{"id": 1, "name": "plank"}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 1, "bbox": [150, 90, 100, 20]} | annotation
        ],
    }


def test_ideogram_round_trips_through_layout_json(run):
    [line] = run("convert", write_json(IDEOGRAM))[1]
    assert (line["style"]["medium"], line["style"]["palette"]) == ("woodcut", "#102030, #F0E0D0")
    [restored] = run("convert", write_json(line), "--format", "ideogram")[1]
    assert json.dumps(restored) == json.dumps(IDEOGRAM)


def test_edit_keeps_ideogram_style_and_palettes(run):
    [edited] = run("edit", write_json(IDEOGRAM), "make the fox smaller", "--format", "ideogram")[1]
    fox = edited["compositional_deconstruction"]["elements"][0]
    assert edited["style_description"] == IDEOGRAM["style_description"]
    assert (fox["color_palette"], fox["bbox"][1] > 200) == (["#AA5500"], True)


def test_changed_style_replaces_stored_style_block(run):
    [layout] = read_layouts(write_json(IDEOGRAM))
    prompt = exports.to_ideogram(replace(layout, style={"medium": "gouache"}))
    assert prompt["style_description"]["medium"] == "gouache"


def test_planned_ideogram_prompt_keeps_description_and_style(pipe):
    prompt = exports.to_ideogram(pipe(json.dumps(IDEOGRAM)))
    assert list(prompt.items())[:2] == list(IDEOGRAM.items())[:2]


def test_ideogram_without_boxes_suggests_plan(run):
    fields = {"compositional_deconstruction": {"elements": [{"type": "obj", "desc": "a fox"}]}}
    status, _, [message] = run("convert", write_json(fields))
    assert (status, "layoutgen plan --input" in message) == (2, True)


def test_flux_round_trips_ids_size_and_other_arguments(run):
    boxes = [
        {"id": "fox_7", "desc": "a fox", "bbox": [0.5, 0.0, 1.0, 0.5], "note": "main"},
        {"id": "It_Text_1", "desc": 'a title "Ciao"', "bbox": [0.0, 0.0, 0.25, 1.0]},
    ]
    fields = {"prompt": "a fox", "boxes": boxes, "width": 512, "height": 512, "guidance": 3.5}
    assert run("convert", write_json(fields), "--format", "flux")[1] == [fields]
    assert read_layouts("input.json")[0][1].text == "Ciao"


def test_coco_round_trips_unmodelled_fields(run):
    polygon = [[150.5, 90, 250, 90, 250, 110]]
    annotation = {"bbox": [150.5, 90, 99.5, 20], "area": 995, "segmentation": polygon, "ignore": 0}
    document = build_coco({"license": 3}, **annotation) | {"licenses": [{"id": 3, "name": "CC0"}]}
    document["categories"][0]["supercategory"] = "timber"
    [restored] = run("convert", write_json(document), "--format", "coco")[1]
    for section, [row] in document.items():
        assert row.items() <= restored[section][0].items()
    [resized] = run("convert", "input.json", "--format", "coco", "--width", 800)[1]
    expected = {"bbox": [301, 180, 199, 40], "segmentation": [], "ignore": 0}
    assert expected.items() <= resized["annotations"][0].items()


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ({"attributes": {"rotation": 90.0}}, [190, 50, 20, 100]),
        ({"attributes": {"rotation": 330}}, [151.70, 66.34, 96.60, 67.32]),
        ({"bbox": [150, 90, "100.5", "20"]}, [150, 90, 100.5, 20]),
        ({"bbox": [], "segmentation": [[10, 20, 50, 20, 30, 80]]}, [10, 20, 40, 60]),
    ],
)
def test_coco_shape_becomes_its_enclosing_box(run, annotation, expected):
    document = build_coco(**annotation)
    for _ in range(2):  # a second conversion must not rotate it again
        [document] = run("convert", write_json(document), "--format", "coco")[1]
        assert document["annotations"][0]["bbox"] == pytest.approx(expected, abs=0.01)


def test_coco_keeps_rotated_box(run):
    document = build_coco(attributes={"rotation": 90.0})
    [restored] = run("convert", write_json(document), "--format", "coco")[1]
    assert restored["annotations"][0]["rotated_bbox"] == [150, 90, 100, 20, 90]


@pytest.mark.parametrize(
    ("file_name", "stem"),
    [("..\\up\\7\\ab-yard.png", "ab-yard"), ("images/a_jpg.rf.9f.jpg", "a_jpg.rf.9f")],
)
def test_label_file_has_the_image_stem(run, file_name, stem):
    run("convert", write_json(build_coco({"file_name": file_name})), "--format", "yolo")
    assert [path.name for path in Path("yolo/labels").iterdir()] == [f"{stem}.txt"]


def test_label_studio_image_without_size_or_annotations_is_kept(run):
    document = build_coco({"width": None, "height": None}) | {"annotations": []}
    status, [restored], _ = run("convert", write_json(document), "--format", "coco")
    assert (status, restored["images"][0]["width"]) == (0, None)


@pytest.mark.parametrize(("attributes", "count"), [({"occluded": False}, 1), ({}, 2)])
def test_cvat_mask_is_not_a_crowd(run, attributes, count):
    mask = {"counts": [0, 80000], "size": [200, 400]}
    write_json(build_coco(iscrowd=1, segmentation=mask, attributes=attributes))
    assert read_layouts("input.json")[0][0].count == count


def test_padded_category_and_null_description_are_read(run):
    document = build_coco() | {"categories": [{"id": 1, "name": " plank "}]}
    assert read_layouts(write_json(document))[0][0].label == "plank"
    assert read_layouts(write_json(IDEOGRAM | {"high_level_description": None}))[0].caption == ""


def test_annotation_of_unknown_image_is_rejected(run):
    status, _, [message] = run("convert", write_json(build_coco(image_id="1")))
    assert (status, "`image_id`" in message) == (2, True)


@pytest.mark.parametrize(
    ("label", "caption", "expected"),
    [
        ("snowman", "", None),
        ("robot", "", None),
        ("sign", "", None),
        ("toy car", "", None),
        ("hot dog", "", None),
        ("bat", "a bat flying in the sky", None),
        ("bat", "a bat", None),
        ("bat", "a boy swinging a bat", "baseball bat"),
        ("crane", "a crane wading in a pond", "bird"),
        ("crane", "a crane lifting a beam", None),
        ("pitcher", "a pitcher of water", None),
        ("chef", "", "person"),
        ("eagle", "", "bird"),
        ("taxi", "", "Cars"),
        ("rally car", "", "Cars"),
    ],
)
def test_label_maps_only_to_a_hypernym_of_its_sense(pipe, label, caption, expected):
    classes = ["person", "bird", "stop sign", "baseball bat", "Cars", "dog"]
    mapper = ClassMapper(classes, lambda: pipe.vocabulary.lexicon)
    layout = mapper.relabel(Layout(caption, [LayoutObject(label, label, (0, 0, 1, 1))]))
    assert [item.label for item in layout] == ([expected] if expected else [])
    assert list(mapper.unmatched) == ([] if expected else [label])


def test_duplicate_image_name_is_rejected_unless_renumbered(run, layout):
    files = [
        write_json(layout.to_dict() | {"image": "7.png"}, name) for name in ("a.json", "b.json")
    ]
    status, lines, [message] = run("convert", *files, "--format", "coco")
    assert (status, lines, "two images are named 7.png" in message) == (2, [], True)
    [document] = run("convert", *files, "--format", "coco", "--renumber")[1]
    assert [image["file_name"] for image in document["images"]] == ["000001.png", "000002.png"]


def test_labels_of_generated_images_fit_their_pixels(run, layout):
    GeneratedImage(Image.new("RGB", (1536, 1024)), layout, 0).save("images/000001.png")
    GeneratedImage(Image.new("RGB", (8, 8)), layout, 0, flagged=True).save("images/000002.png")
    status, [document], [message] = run("convert", "images", "--format", "coco")
    assert document["annotations"][0]["bbox"] == [192, 256, 960, 768]
    assert (status, len(document["images"]), "000002.png" in message) == (1, 1, True)


def test_overwrite_deletes_stale_labels_and_masks(run, layout):
    write_json([layout.to_dict()] * 3, "long.json")
    write_json(replace(layout, objects=layout.objects[:1]).to_dict(), "short.json")
    for format in ("yolo", "masks"):
        run("convert", "long.json", "--format", format)
        assert run("convert", "short.json", "--format", format, "--overwrite")[0] == 0
    assert [path.name for path in Path("yolo/labels").iterdir()] == ["000001.txt"]
    assert [path.name for path in Path("masks").glob("000001_*")] == ["000001_01.png"]


def test_overwrite_does_not_delete_labels_of_another_tool(run, layout):
    Path("yolo/labels").mkdir(parents=True)
    Path("yolo/labels/mine.txt").write_text("0 0.5 0.5 1 1\n")
    Path("yolo/data.yaml").write_text("names: [cat]\n")
    assert run("convert", write_json(layout.to_dict()), "--format", "yolo", "--overwrite")[0] == 2
    assert Path("yolo/data.yaml").read_text() == "names: [cat]\n"
    assert [path.name for path in Path("yolo/labels").iterdir()] == ["mine.txt"]


def test_comment_lines_of_a_prompt_file_are_skipped(run):
    Path("prompts.txt").write_text("# a dog\na cat\n")
    status, [line], _ = run("plan", "--input", "prompts.txt")
    assert (status, line["caption"], line["image"]) == (0, "a cat", "000002.png")
