"""Test `layoutgen generate`: sizes, output directories, labels and resumption."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import tiny
import tiny_renderers
import torch
from PIL import Image

from layoutgen.files.images import GeneratedImage
from layoutgen.generation import GenerationConfig, Renderer
from layoutgen.generation.jobs import LABELS_FILENAME

STORED_DIRECTORY = Path(__file__).with_name("stored")


@pytest.fixture
def generate(run, models):
    return lambda *arguments: run(
        "generate", "--model", models / "gligen", "--device", "cpu", "--steps", 2, *arguments
    )


def read_labels(directory):
    return json.loads(Path(directory, LABELS_FILENAME).read_text())


def save_lora(directory, seed):
    tiny_renderers.save_lora(tiny.build_stable_diffusion(gated=False), Path(directory), seed=seed)


@pytest.mark.parametrize(
    ("native", "canvas", "requested", "rendered"),
    [
        (1024, (512, 512), {}, (1024, 1024)),
        (1024, (680, 384), {}, (1360, 768)),
        (1024, (768, 512), {}, (1256, 840)),  # the demo's wide canvas
        (1024, (640, 640), {}, (640, 640)),
        (1024, (512, 512), {"width": 512, "height": 512}, (512, 512)),
        (1024, (512, 512), {"width": 1024}, (1024, 1024)),
        (1024, (768, 512), {"height": 1024}, (1536, 1024)),
        (512, (680, 384), {}, (680, 384)),
        (512, (768, 512), {}, (768, 512)),
    ],
)
def test_a_default_canvas_is_scaled_to_the_native_area(layout, native, canvas, requested, rendered):
    pipe = tiny.build_sdxl()
    pipe.unet.register_to_config(sample_size=native // pipe.vae_scale_factor)
    fitted = Renderer(pipe).fit_canvas(
        replace(layout, width=canvas[0], height=canvas[1]), **requested
    )
    assert (fitted.width, fitted.height, fitted.objects) == (*rendered, layout.objects)


def test_a_width_alone_keeps_the_aspect_ratio(generate):
    generate("a cat", "--width", 32, "--out", "a.png")
    generate("a cat --ar 2:1", "--width", 32, "--out", "b.png")
    assert (Image.open("a.png").size, Image.open("b.png").size) == ((32, 32), (32, 16))


@pytest.mark.parametrize("side", ["--width", "--height"])
def test_plan_and_generate_agree_on_one_side(run, generate, side):
    common = ["a cat on a sofa --ar 16:9", side, 32]
    [planned], [rendered] = run("plan", *common)[1], generate(*common, "--out", "a.png")[1]
    assert planned.items() <= rendered.items()


@pytest.mark.parametrize("first", ["000000.png", "000001-1.png"])
def test_names_that_no_row_has_do_not_collide(generate, layout, first):
    lines = [layout.to_dict() | {"image": name} for name in (first, "000001.png")]
    Path("two.json").write_text(json.dumps(lines))
    status, rendered, _ = generate("--layout", "two.json", "--width", 24, "--out", "images")
    assert (status, [Path(x["path"]).name for x in rendered]) == (0, ["000001.png", "000002.png"])


def test_inpainting_rejects_options_that_it_would_ignore(generate, layout):
    Image.new("RGB", (16, 16)).save("photo.png")
    Path("two.json").write_text(json.dumps([layout.to_dict()] * 2))
    for arguments in (["--width", 32], ["--best-of", 2], ["--layout", "two.json"]):
        status, _, [message] = generate(
            "a hat", "--image", "photo.png", "--out", "a.png", *arguments
        )
        assert (status, "--image" in message) == (2, True)


def test_importing_generation_enables_heic(tmp_path):
    Image.new("RGB", (24, 16)).save(tmp_path / "phone.heic")
    code = (
        "import sys, layoutgen.generation as _, layoutgen.files.images as p\n"
        "p.open_photo(sys.argv[1])"
    )
    command = [sys.executable, "-c", code, tmp_path / "phone.heic"]
    assert subprocess.run(command, cwd=STORED_DIRECTORY.parents[1], check=False).returncode == 0


@pytest.mark.parametrize("seed", [[], ["--seed", 0]])
def test_plan_and_generate_name_and_seed_rows_alike(run, generate, seed):
    Path("three.csv").write_text("id,caption\n1,a cat on a sofa\n\n2,a cat on a sofa\n3,two dogs\n")
    common = ["--input", "three.csv", "--width", 16, "--height", 16, *seed]
    _, [planned], _ = run("plan", *common, "--format", "coco")
    _, rendered, _ = generate(*common, "--out", "images")
    assert read_labels("images") == planned
    names = [image["file_name"] for image in planned["images"]]
    assert names == ["000002.png", "000004.png", "000005.png"]
    assert (rendered[0]["objects"] != rendered[1]["objects"]) == bool(seed)
    Path("coco.json").write_text(json.dumps(planned))
    _, again, _ = generate("--layout", "coco.json", "--out", "again")
    assert [(Path(x["path"]).name, x["seed"]) for x in again] == [
        *zip(names, (1, 3, 4), strict=True)
    ]


def test_labels_include_earlier_runs_and_exclude_flagged_images(generate):
    Path("prompts.txt").write_text("a cat\na dog\n")
    generate("--input", "prompts.txt", "--out", "images")
    replace(GeneratedImage.load("images/000002.png"), flagged=True).save("images/000002.png", True)
    Image.new("RGB", (8, 8)).save("images/mine.png")
    Path("prompts.txt").write_text("a cat\na dog\nan owl\n")
    assert len(generate("--input", "prompts.txt", "--out", "images")[1]) == 1
    assert [image["file_name"] for image in read_labels("images")["images"]] == [
        "000001.png",
        "000003.png",
    ]


def test_an_invalid_row_is_reported_and_skipped(generate):
    Path("prompts.txt").write_text(f"a cat\n{'a cat, a dog, ' * 200}\na dog\n")
    status, rendered, [message] = generate("--input", "prompts.txt", "--out", "images")
    assert (status, [Path(line["path"]).name for line in rendered]) == (
        1,
        ["000001.png", "000003.png"],
    )
    assert "line 2" in message


def test_a_directory_of_release_0_1_resumes(generate):
    shutil.copytree(STORED_DIRECTORY / "folder-1", "images")
    Path("prompts.txt").write_text("a cat on a sofa\ntwo dogs\n\na fox on a log\n")
    command = ["--input", "prompts.txt", "--out", "images"]
    status, rendered, _ = generate(*command)
    assert (status, [Path(line["path"]).name for line in rendered]) == (0, ["000004.png"])
    assert len(read_labels("images")["images"]) == 3
    for other in (["--steps", 3], ["--seed", 7], ["--width", 32], ["--negative-prompt", "blur"]):
        status, _, [message] = generate(*command, *other)
        assert status == 2
        assert "000001.png" in message


def test_a_changed_model_or_reranking_stops_a_resumed_run(generate, models, tmp_path):
    Path("prompts.txt").write_text("a cat\n")
    for seed, directory in enumerate(("one/lora", "two/lora")):
        save_lora(directory, seed)
    tiny.build_stable_diffusion(gated=True, seed=5).save_pretrained("other/gligen")
    shutil.copytree(models / "gligen", "moved/gligen")
    command, lora = ["--input", "prompts.txt", "--out", "images"], ["--lora", "one/lora"]
    generate(*command, *lora)
    assert generate(*command, *lora, "--model", "moved/gligen") == (0, [], [])
    for other, cause in [
        ([], "weights"),
        (["--lora", "two/lora"], "weights"),
        ([*lora, "--model", "other/gligen"], "weights"),
        ([*lora, "--best-of", 2, "--detector", models / "owl"], "best_of"),
    ]:
        status, _, [message] = generate(*command, *other)
        assert status == 2
        assert cause in message
    record = json.dumps(GeneratedImage.load("images/000001.png").settings)
    assert "/" not in record


def test_a_reranked_run_resumes(generate, models):
    Path("prompts.txt").write_text("a cat\n")
    command = ["--input", "prompts.txt", "--out", "images", "--detector", models / "owl"]
    assert len(generate(*command, "--best-of", 3)[1]) == 1
    assert generate(*command, "--best-of", 3) == (0, [], [])


def test_the_record_distinguishes_lora_scales_and_schedules(tmp_path):
    renderer = Renderer(tiny.build_stable_diffusion(gated=False))
    pipe, records = renderer.pipe, []
    save_lora(tmp_path, 0)
    pipe.load_lora_weights(tmp_path, adapter_name="style")
    for change in (
        lambda: None,
        lambda: pipe.set_adapters("style", 0.5),
        pipe.disable_lora,
        lambda: pipe.scheduler.register_to_config(prediction_type="v_prediction"),
    ):
        change()
        records.append(json.dumps(renderer.build_record(GenerationConfig())))
    assert len(set(records)) == 4


def test_a_png_from_another_model_is_reported(run, generate, models):
    generate("a cat", "--out", "a.png", "--guidance", 2)
    status, _, [message] = run("generate", "--layout", "a.png", "--out", "b.png")
    assert status == 2
    assert "'gligen'" in message
    status, _, [message] = generate(
        "--layout", "a.png", "--out", "b.png", "--model", models / "sdxl"
    )
    assert (status, GeneratedImage.load("b.png").settings["guidance"]) == (0, 5)
    assert "differs" in message
    assert generate("--layout", STORED_DIRECTORY / "folder-1/000001.png", "--out", "c.png")[
        ::2
    ] == (0, [])


def test_a_png_is_reproducible_and_not_overwritten(run, models):
    model = ["--model", models / "gligen", "--device", "cpu"]
    assert run("generate", "a cat on a sofa", "--out", "a.png", "--steps", 2, *model)[0] == 0
    assert run("generate", "--layout", "a.png", "--out", "b.png", *model)[0] == 0
    first, second = GeneratedImage.load("a.png"), GeneratedImage.load("b.png")
    assert (first.layout, first.seed, first.settings) == (
        second.layout,
        second.seed,
        second.settings,
    )
    assert first.image.tobytes() == second.image.tobytes()
    status, _, [message] = run("generate", "a dog", "--out", "a.png", *model)
    assert (status, GeneratedImage.load("a.png").layout) == (2, first.layout)
    assert "--overwrite" in message
    status, [added], _ = run(
        "generate", "a lamp", "--image", "a.png", "--out", "c.png", *model, "--steps", 2
    )
    assert {item["label"] for item in added["objects"]} == {"cat", "sofa", "lamp"}


def test_a_prompt_file_resumes_and_shards_across_processes(run, models, tmp_path):
    (tmp_path / "prompts.txt").write_text("a cat\ntwo dogs\na calm sea\na fox on a log\nan owl\n")
    command = ["generate", "--input", "prompts.txt", "--steps", "2", "--batch-size", "2"]
    command += ["--model", str(models / "gligen"), "--device", "cpu", "--out"]

    def read_images(directory):
        return {
            path.name: Image.open(path).tobytes() for path in (tmp_path / directory).glob("*.png")
        }

    run(*command, "one")
    expected = read_images("one")
    (tmp_path / "one" / "000004.png").unlink()
    _, regenerated, _ = run(*command, "one")
    assert [line["caption"] for line in regenerated] == ["a fox on a log"]
    assert read_images("one") == expected
    assert len(expected) == 5
    assert run(*command, "one", "--seed", 9)[0] == 2

    launch = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        "--multi_gpu",
        "--num_processes",
        "2",
    ]
    threads = {
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    process = subprocess.run(
        [*launch, "-m", "layoutgen", *command, "two"],
        env=os.environ | threads,
        capture_output=True,
        check=True,
    )
    assert process.stdout.count(b'"path"') == 5
    assert read_images("two") == expected
    assert read_labels("two") == read_labels("one")
