import io
import multiprocessing
import subprocess
import sys
from itertools import count, islice
from operator import neg

import pytest
from PIL import Image

from layoutgen import LayoutError
from layoutgen.files.captions import read_captions
from layoutgen.files.text import read_text
from layoutgen.runtime.parallel import map_in_processes

CAPTIONS = ["a cat, asleep", 'a "café" sign']
FILES = {
    "plain.txt": 'a cat, asleep\na "café" sign',
    "windows.txt": '\ufeffa cat, asleep\r\n\r\n  a "café" sign \r\n',
    "table.csv": 'id,Caption\n1,"a cat, asleep"\n,\n2,"a ""café"" sign"\n',
    "european.CSV": '\ufeffMine;\r\n;\r\nid; PROMPT \r\n1;a cat, asleep\r\n2;"a ""café"" sign"\r\n',
    "titled.csv": 'Prompt,,\nid,prompt,notes\n1,"a cat, asleep",x\n2,"a ""café"" sign",y\n',
    "lone.csv": 'prompt\na cat, asleep\n"a ""café"" sign"\n',
    "tabs.tsv": 'prompt\tid\na cat, asleep\t1\na "café" sign\t2\n',
    "lines.jsonl": '{"Prompt": "a cat, asleep"}\n\n{"caption": "a \\"café\\" sign", "id": 2}\n',
    "list.json": '[\n "a cat, asleep",\n {"caption": "a \\"café\\" sign"}\n]',
}


def test_plan_matches_library(run, pipe):
    _, lines, _ = run(
        "plan", "two cats", "--samples", 2, "--seed", 5, "--width", 768, "--preview", "cats.png"
    )
    assert lines == [pipe("two cats", 768, seed=seed).to_dict() for seed in (5, 6)]
    assert Image.open("cats.png").format == "PNG"
    assert run("plan", "a dog", "--preview", "cats.png")[0] == 2
    assert run("plan", "a dog", "--preview", "cats.png", "--overwrite")[0] == 0


def test_format_pin_and_like_options(run, layout, tmp_path):
    assert (
        run("plan", "a cat", "--pin", "cat=0,0.5,0.25,1", "--format", "lmd")[1][0]
        == "Objects: [('a cat', [0, 256, 128, 256])]"
    )
    [coco] = run("plan", "a cat", "--samples", 3, "--format", "coco")[1]
    assert len(coco["images"]) == 3
    [masked] = run("plan", "a cat", "--pin", "cat=0,0.5,0.25,1", "--format", "masks")[1]
    assert Image.open(masked["masks"][0]).getbbox() == (0, 256, 128, 512)
    (tmp_path / "rider.json").write_text(layout.to_json())
    [derived_layout] = run("plan", "a zebra", "--like", "rider.json")[1]
    assert derived_layout["objects"][0]["box"] == list(layout.objects[0].box)


def test_like_accepts_canvas_and_pins(run, pipe, layout, tmp_path):
    (tmp_path / "rider.json").write_text(layout.to_json())
    caption, pin = "a man and a horse", (0.0, 0.0, 0.25, 0.5)
    options = ["--like", "rider.json", "--width", 640, "--height", 480, "--pin", "man=0,0,.25,.5"]
    [line] = run("plan", caption, *options)[1]
    assert line == pipe(caption, 640, 480, pinned={"man": pin}, like=layout).to_dict()
    boxes = {item["label"]: tuple(item["box"]) for item in line["objects"]}
    assert (line["width"], line["height"]) == (640, 480)
    assert boxes == {"man": pin, "horse": layout[0].box}


@pytest.mark.parametrize("name", FILES)
def test_input_file_variants(run, tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    status, lines, _ = run("plan", "--input", name)
    assert (status, [line["caption"] for line in lines]) == (0, CAPTIONS)


@pytest.mark.parametrize("name", ["windows.txt", "table.csv", "lines.jsonl", "list.json"])
def test_standard_input(run, monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES[name].encode())))
    format_options = ["--input-format", "csv"] * name.endswith("csv")
    assert [line["caption"] for line in run("plan", "--input", "-", *format_options)[1]] == CAPTIONS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"a cat\ncaf\xe9\na dog", "line 2: not UTF-8"),
        ("a.txt", b"a cat\n" + b"x" * 20_000 + b"\na dog", "line 2: the caption has 20,000"),
        ("a.jsonl", b'"a cat"\n{"caption": \n"a dog"', "line 2: not valid JSON"),
        ("a.csv", b"id,caption\n1,a cat\n2,a fox, asleep\n3,a dog", "line 3: has 3 cells"),
        ("a.csv", b"id,caption\n1,a cat\n2,\n3,a dog", "line 3: the caption is empty"),
        ("a.csv", b'caption\na cat\n"a fox\na dog\n', "line 3: has a quotation mark"),
    ],
)
def test_invalid_row_is_reported_and_others_are_kept(run, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    status, lines, [message] = run("plan", "--input", name)
    assert (status, [line["caption"] for line in lines]) == (1, ["a cat", "a dog"])
    assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"caption,prompt\na,b", "choose with --column"),
        (b"id,text\n1,a cat", "no 'caption' or 'prompt' column"),
        ("caption\na cat".encode("utf-16"), "save it as UTF-8"),
        (b"", "holds no captions"),
    ],
)
def test_an_ambiguous_file_names_the_cause(run, tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    status, lines, [message] = run("plan", "--input", "a.csv")
    assert (status, lines, cause in message) == (2, [], True)


@pytest.mark.parametrize(
    "arguments",
    [[], [""], ["--input", "absent.txt"], ["a cat", "--pin", "dog=0,0,1,1"], ["a", "--width", "1"]],
)
def test_error_message_is_one_line(run, arguments):
    status, lines, messages = run("plan", *arguments)
    assert (status, lines, len(messages)) == (2, [], 1)


def test_later_text_line_is_not_a_header(run, tmp_path):
    (tmp_path / "a.txt").write_text("a cat\nprompt\na dog, caption, 4k\n")
    assert len(run("plan", "--input", "a.txt")[1]) == 3


@pytest.mark.parametrize(
    ("name", "content", "captions"),
    [
        ("a.txt", "1girl,hat\n1boy,caption,smile", ["1girl,hat", "1boy,caption,smile"]),
        ("a.txt", "meme, caption, a cat\na dog, a ball", ["meme, caption, a cat", "a dog, a ball"]),
        ("-", "[masterpiece], a cat\n{best}, a dog", ["[masterpiece], a cat", "{best}, a dog"]),
        ("-", '[\n {\n  "id": 1,\n  "prompt": "a cat"\n }\n]', ["a cat"]),
        ("-", '{\n "prompt": "a cat"\n}\n{\n "prompt": "a dog"\n}', ["a cat", "a dog"]),
        ("a.json", '{\n "subjects": ["a cat"]\n}', ['{"subjects": ["a cat"]}']),
        ("a.csv", "prompt\na dog, caption, 4k", ["a dog, caption, 4k"]),
        ("a.csv", 'prompt\n"a cat\nasleep"\na dog', ["a cat\nasleep", "a dog"]),
        ("a.csv", 'prompt\n"a cat\nSteps: 20"\na dog', ["a cat\nSteps: 20", "a dog"]),
        ("a.csv", 'prompt\n"a cat\na dog\na pizza of 12"', ["", "a dog", 'a pizza of 12"']),
        ("a.csv", 'n,prompt\n1,"a cat\n2,a pizza of 12"', ["", 'a pizza of 12"']),
    ],
)
def test_caption_is_not_parsed_as_file_structure(tmp_path, monkeypatch, name, content, captions):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(content)
    rows = list(read_captions(name))
    assert [row.caption for row in rows] == captions
    assert all(bool(row.error) != bool(row.caption) for row in rows)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "1boy,caption,smile\n1girl,sword,armor", "--input-format"),
        ("a.txt", "id\tprompt\n1\ta cat", "--input-format"),
        ("a.csv", "1girl,solo,hat\n1boy,caption,smile\n1girl,sword,armor", "add a header"),
        ("a.csv", "Prompt\nid,prompt\n1,a cat", "line 1 or on line 2"),
    ],
)
def test_ambiguous_header_is_rejected(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(LayoutError, match=cause):
        list(read_captions(tmp_path / name))
    assert len(list(read_captions(tmp_path / name, format="text"))) == len(content.splitlines())


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1252"])
def test_a_text_in_another_encoding_is_rejected(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("a café", encoding)
    with pytest.raises(LayoutError, match="save it as UTF-8"):
        read_text(tmp_path / "a.txt")


def test_processes_change_no_result_and_no_report(run, tmp_path, monkeypatch):
    monkeypatch.setattr("layoutgen.cli.plan.BATCH_SIZE", 3)
    captions = ["a cat", "a cat on a sofa", "a dog", "two dogs and a cat"] * 4
    (tmp_path / "a.txt").write_text("\n".join(captions))
    command = ("plan", "--input", "a.txt", "--seed", 0, "--samples", 2, "--pin", "cat=0,0,0.5,0.5")
    status, lines, messages = run(*command, "--jobs", 2)
    assert (status, lines, messages) == run(*command, "--jobs", 1)
    assert (status, len(lines)) == (1, 24)
    assert [message.split(": ")[2] for message in messages] == [
        f"line {number}" for number in (3, 7, 11, 15)
    ]


def test_process_prefetch_is_bounded():
    numbers = count()
    results = map_in_processes(neg, numbers, 2)
    assert list(islice(results, 3)) == [0, -1, -2]
    results.close()
    assert (next(numbers), multiprocessing.active_children()) == (7, [])


def list_imported_modules(code):
    report = "; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code + report], text=True).split())


def test_cli_imports_lazily_and_planning_loads_no_extra():
    assert not list_imported_modules("import layoutgen.cli") & {"numpy", "spacy", "torch"}
    loaded = list_imported_modules("from layoutgen import LayoutPipeline; LayoutPipeline('a cat')")
    extras = {"diffusers", "transformers", "gradio", "accelerate", "cv2"}
    assert not loaded & (
        extras | {f"layoutgen.{name}" for name in ("paper", "training", "photos", "cli")}
    )


def test_a_missing_extra_says_how_to_install_it():
    code = "import sys; sys.modules['diffusers'] = None; from layoutgen.cli import main; "
    code += "main(['generate', 'a', '--out', 'absent.png'])"
    message = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert (message.count("\n"), '".[generate]"' in message) == (1, True)
