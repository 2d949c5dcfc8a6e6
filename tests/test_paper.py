import json
from dataclasses import replace

import numpy as np
import public_data
import pytest
import tiny
from PIL import Image
from transformers import BertConfig, BertModel

from layoutgen.datasets.coco import CocoImage
from layoutgen.datasets.relations import Triplet
from layoutgen.paper import reccoco
from layoutgen.paper.embeddings import load_embeddings
from layoutgen.paper.experiments import VARIANTS, split_folds
from layoutgen.paper.metrics import compute_metrics, compute_unclamped_iou

RIDE = Triplet("1", 1.0, "person", "ride", "horse", (0.5, 0.1, 0.7, 0.5), (0.1, 0.4, 0.6, 0.9))


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    public_data.write_datasets(directory := tmp_path_factory.mktemp("data"))
    return directory


def test_a_triplet_takes_its_best_caption_or_none(data_directory):
    photo = CocoImage(1, 1, 1, captions=["A cat, a sofa.", "A man riding a brown horse!"])
    vectors = load_embeddings(str(data_directory / "glove.txt"), [*photo.captions, "person ride"])
    [pair] = reccoco.align_triplets([RIDE], [photo], vectors)
    assert (pair.words, pair.caption) == (("man", "riding", "horse"), "a man riding a brown horse")
    assert not list(
        reccoco.align_triplets([RIDE], [replace(photo, captions=photo.captions[:1])], vectors)
    )
    assert pair.facing_right.concepts.object_box == pytest.approx((0.4, 0.4, 0.9, 0.9))


def test_the_authors_csv_is_read(tmp_path):
    header = "img_idx,rel_id,subj,rel,obj,cap,subj_ctr_x,subj_ctr_y,"
    header += "obj_ctr_x,obj_ctr_y,subj_sd_x,subj_sd_y,obj_sd_x,obj_sd_y"
    (tmp_path / "rec.csv").write_text(
        f"{header}\r\n7,0,man,riding,horse,A man riding.,.5,.3,.4,.7,.1,.2,.3,.25\r\n"
    )
    [pair] = reccoco.read_published(tmp_path / "rec.csv")
    assert (pair.concepts.image, pair.words, pair.caption) == (
        "7",
        ("man", "riding", "horse"),
        "a man riding",
    )
    assert pair.concepts.object_box == pytest.approx((0.1, 0.45, 0.7, 0.95))


def test_folds_keep_an_image_together():
    pairs = reccoco.build_triplet_pairs(replace(RIDE, image=str(row // 3)) for row in range(90))
    folds = list(split_folds(pairs))
    assert sorted(row for _, test in folds for row in test.tolist()) == list(range(90))
    assert all(set((train // 3).tolist()).isdisjoint((test // 3).tolist()) for train, test in folds)


def test_the_metrics_and_the_papers_unclamped_formula():
    targets = np.array(
        [[0, 0, 0.2, 0.2], [0.2, 0.6, 0.6, 0.9], [0.5, 0.1, 0.8, 0.2], [0.1, 0.7, 0.2, 0.9]]
    )
    subjects = np.tile([0.4, 0.4, 0.6, 0.6], (4, 1))
    assert compute_metrics(subjects, targets, targets) == pytest.approx(
        dict.fromkeys(compute_metrics(subjects, targets, targets), 100)
    )
    predicted = np.vstack([[0.4, 0.4, 0.6, 0.7], targets[1:]])  # the first misses on both axes
    metrics = compute_metrics(subjects, targets, predicted)
    assert (metrics["IoU>=0.5"], metrics["unclamped"], metrics["acc_y"]) == (75, 100, 75)
    assert compute_unclamped_iou(targets[:1], predicted[:1]) == pytest.approx(0.04 / 0.06)


def test_evaluate_prints_saves_draws_and_resumes(run, data_directory, tmp_path):
    BertModel(BertConfig(vocab_size=514, **tiny.SIZES)).save_pretrained(tmp_path / "bert")
    tiny.build_tokenizer().save_pretrained(tmp_path / "bert")
    command = [
        "evaluate",
        data_directory,
        "--vectors",
        data_directory / "glove.txt",
        "--folds",
        1,
        "--epochs",
        30,
        "--bert",
        "bert",
    ]
    status, lines, _ = run(*command)
    results = json.loads((tmp_path / "evaluation" / "results.json").read_text())
    assert (status, results["statistics"]["instances"], results["shipped"]["pairs"]) == (0, 70, 5)
    assert results["rows"].keys() > VARIANTS.keys()
    assert results["rows"]["layoutgen"]["mean"]["best overlap"]["mean IoU"] > 50
    assert any(line.startswith("| caption, BERT | 1 |") for line in lines)
    assert Image.open(tmp_path / "evaluation" / "best_and_worst.png").width > 1000
    assert run(*command)[1] == lines
