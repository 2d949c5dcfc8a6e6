import json
import shutil
from pathlib import Path
from random import Random

import numpy as np
import public_data
import pytest
import spacy
import torch
from spacy.vectors import Vectors
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

from layoutgen import Layout, LayoutObject, LayoutPipeline
from layoutgen.datasets.annotations import compute_digest, main, read_records
from layoutgen.datasets.coco import read_coco
from layoutgen.datasets.relations import Triplet, read_vrd
from layoutgen.datasets.wordnet import WordNet
from layoutgen.geometry import compute_area, compute_iou
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.placement.mixture import sample_boxes
from layoutgen.runtime.resources import get_resource_path
from layoutgen.runtime.storage import load_arrays
from layoutgen.scene import NounCategory
from layoutgen.training import loop
from layoutgen.training.lexicon import learn_lexicon
from layoutgen.training.regressor import trainer
from layoutgen.training.regressor.examples import ExampleBuilder
from layoutgen.training.regressor.model import compute_log_density

CORPUS = Path(__file__).parents[1] / "corpus"
ANNOTATED = """# scheme 3

T [1 a *man] riding [2 a brown *horse] on [bg the beach]
F shot full; 1 x1 40,10,60,60; 2 x1 20,35,80,90; 1 on 2

T [1 two *cats], [no no *dogs]
F shot full; 1 x2 10,40,45,80 55,40,90,80
"""
WORDNET = Path("/usr/share/wordnet")
CORNER = (0.7, 0.05, 0.95, 0.3)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    public_data.write_datasets(directory := tmp_path_factory.mktemp("data"))
    return directory


@pytest.fixture
def user_layouts(tmp_path):
    layout = Layout("a red teapot", [LayoutObject("teapot", "a red teapot", CORNER)])
    (tmp_path / "own.jsonl").write_text(f"{layout.to_json()}\n" * 5)
    return "own.jsonl"


def test_vrd_is_read_as_published(data):
    boxes = (0.3, 0.2, 0.5, 0.6), (0, 0.4, 0.9, 0.9)
    assert next(read_vrd(data)) == Triplet("0.jpg", 4 / 3, "cat", "sit on", "sofa", *boxes)


def test_a_captions_words_find_their_coco_boxes(data, pipe):
    photo = read_coco(data, "train")[0]
    [example] = ExampleBuilder(pipe.parser, pipe.vocabulary).from_captions([photo])
    assert [thing.label for thing in example.scene.things] == ["man", "horse"]
    assert example.boxes == [[box] for _, box in photo.objects.values()]


def test_sampling_and_the_density_describe_the_same_distribution():
    one = np.float32([[0, 0.5, 0.4, -1.5, -1, *np.log([0.03, 0.02, 0.1, 0.2]), 0.2, -0.1, 0.6]])
    draws = sample_boxes(one[None], np.ones(4000, np.float32), [Random(0)])[0]
    density = compute_log_density(torch.tensor(one)[None], torch.tensor(draws))
    entropy = one[0, 5:9].sum() + 2 * np.log(2 * np.pi * np.e)
    assert -density.mean() == pytest.approx(entropy, abs=0.1)


def test_fine_tuning_learns_a_users_layouts(run, user_layouts, pipe):
    assert run("train", user_layouts, "--out", "tuned", "--steps", 150)[0] == 0
    tuned = LayoutPipeline.from_pretrained("tuned")("a red teapot")
    assert (
        compute_iou(tuned.objects[0].box, CORNER)
        > 0.5
        > compute_iou(pipe("a red teapot").objects[0].box, CORNER)
    )


def test_an_interrupted_run_resumes_to_the_same_weights(run, user_layouts, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL", 2)
    run("train", user_layouts, "--out", "whole", "--steps", 5)
    seeded = []

    def record_seed(step):
        if step == 3 and 3 not in seeded:
            seeded.append(step)
            raise KeyboardInterrupt
        seeded.append(step)
        return torch.random.manual_seed(step)

    monkeypatch.setattr(torch, "manual_seed", record_seed)
    assert run("train", user_layouts, "--out", "resumed", "--steps", 5)[0] == 130
    assert not (tmp_path / "resumed").exists()
    assert "another run's" in run("train", user_layouts, "--out", "resumed", "--steps", 6)[2][0]
    run("train", user_layouts, "--out", "resumed", "--steps", 5)
    assert seeded[-4:] == [0, 2, 3, 4]
    assert (
        len(
            {
                (tmp_path / name / "regressor.safetensors").read_bytes()
                for name in ("whole", "resumed")
            }
        )
        == 1
    )


def test_training_reads_coco_json_and_never_writes_over_weights(run, tmp_path):
    for name, document in zip(
        ("boxes.json", "captions.json"), public_data.build_coco(range(9)), strict=True
    ):
        (tmp_path / name).write_text(json.dumps(document))
    assert run("train", "boxes.json", "captions.json", "--out", "tuned", "--steps", 2)[0] == 0
    for out in ("tuned", get_resource_path("weights")):
        assert "exists" in run("train", "boxes.json", "--out", out)[2][0]
    assert "no boxes" in run("train", "captions.json", "--out", "other")[2][0]


def test_weights_tuned_on_small_objects_plan_small_objects(run, tmp_path):
    boxes, captions = public_data.build_coco(range(20), "a drone")
    boxes["categories"] = [{"id": 1, "name": "drone"}]
    boxes["annotations"] = [
        {"id": n, "image_id": n, "category_id": 1, "bbox": [9 * n, 20, 4, 2]} for n in range(20)
    ]
    for name, document in (("boxes.json", boxes), ("captions.json", captions)):
        (tmp_path / name).write_text(json.dumps(document))
    assert run("train", "boxes.json", "captions.json", "--out", "tuned")[0] == 0
    assert compute_area(LayoutPipeline.from_pretrained("tuned")("a drone")[0].box) < 0.035**2


def test_every_annotated_prompt_is_well_formed():
    files = [path for path in CORPUS.glob("*/*.txt") if path.name != "instructions.txt"]
    assert all(read_records(path) for path in files) and len(files) > 10


def test_the_corpus_validator_fails_on_an_error(tmp_path, capsys):
    (path := tmp_path / "records.txt").write_text(ANNOTATED)
    assert main([str(path)]) == 0
    path.write_text(ANNOTATED.replace("1 on 2", "1 on 3"))
    assert main([str(path)]) == 1 and "bad fact '1 on 3'" in capsys.readouterr().err


def test_a_standoff_record_joins_its_text(tmp_path):
    prompt, path = "a red fox on a log", tmp_path / "records.txt"
    path.write_text("# scheme 3\n\nT [1 a red *fox] on [2 a *log]\nF 1 on 2\n")
    expected = read_records(path)
    path.write_text(f"# scheme 3\n\nS {compute_digest(prompt)} 1@0-9*6 2@13-18*15\nF 1 on 2\n")
    assert read_records(path, {compute_digest(prompt): prompt}) == expected
    assert not read_records(path)[0].prompt


@pytest.mark.skipif(not WORDNET.is_dir(), reason="wordnet-base is not installed")
def test_every_file_is_rebuilt_from_a_corpus_and_the_public_formats(
    run, data, pipe, models, tmp_path
):
    (tmp_path / "corpus" / "captions").mkdir(parents=True)
    (tmp_path / "corpus" / "captions" / "few.txt").write_text(ANNOTATED + 9 * ANNOTATED[10:])
    shutil.copytree(CORPUS / "sizes", tmp_path / "corpus" / "sizes")
    torch.manual_seed(0)
    shape = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    BertModel(BertConfig(hidden_size=32, **shape)).save_pretrained("encoder")
    tokenizer = pipe.parser.model.subword_tokenizer.tokenizer
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(
        "encoder"
    )
    static = spacy.blank("en")
    rows = list(pipe.vocabulary.vectors.word_indices)[:3000]
    static.vocab.vectors = Vectors(data=pipe.vocabulary.vectors.table[:3000], keys=rows)
    for word in rows:
        static.vocab.strings.add(word)
    static.to_disk("static")
    tiny = "--encoder", "encoder", "--vectors", "static", "--photo-encoder", models / "siglip"
    assert run("train", data, *tiny, "--out", "new", "--steps", 150)[0] == 0
    layout = LayoutPipeline.from_pretrained("new")("a man riding a brown horse on the beach")
    man, horse = sorted(layout, key=lambda item: item.box[1])
    assert (man.label, horse.phrase) == ("man", "a brown horse")
    provenance = {p.stem: load_arrays(p, 3)[1]["training"] for p in (tmp_path / "new").iterdir()}
    assert [origin["files"][0].split()[0] for origin in provenance.values()] == ["few.txt"] * 6
    assert (provenance["parser"]["records"], provenance["regressor"]["settings"]["batch_rows"]) == (
        20,
        trainer.BATCH_ROWS,
    )
    old, new = (
        nouns.vectors.embed("horse") for nouns in (pipe.vocabulary, Vocabulary.load(Path("new")))
    )
    assert np.corrcoef(old, new)[0, 1] > 0.7  # stored indexes rely on the axes


@pytest.mark.skipif(not WORDNET.is_dir(), reason="wordnet-base is not installed")
def test_the_lexicon_is_learned_from_wordnet(pipe):
    lexicon = learn_lexicon(WordNet(WORDNET), pipe.vocabulary.vectors)
    assert (lexicon.get_category("old wizard"), lexicon.singularize("geese")) == (
        NounCategory.PERSON,
        "goose",
    )
    assert lexicon.is_a("terrier", "dog")
