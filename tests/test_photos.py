import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from transformers import (
    AutoProcessor,
    Owlv2Config,
    Owlv2ForObjectDetection,
    Owlv2ImageProcessor,
    Owlv2Processor,
    OwlViTConfig,
    OwlViTModel,
)

from layoutgen import Layout, LayoutError, LayoutObject
from layoutgen.files.images import GeneratedImage, open_photo
from layoutgen.photos import Annotator, Illustrator, build_index
from layoutgen.photos.detection.detections import Detection, merge_detections
from layoutgen.photos.retrieval import database, index
from layoutgen.photos.retrieval.agreement import compute_agreement, is_checkable
from layoutgen.photos.retrieval.discovery import find_photos
from layoutgen.photos.retrieval.encoder import ImageTextEncoder
from layoutgen.photos.retrieval.kcca import KernelSpace
from layoutgen.photos.retrieval.references import ReferenceEmbeddings
from layoutgen.photos.retrieval.search import Hit, draw_hit_sheet, load_thumbnails
from layoutgen.photos.retrieval.synchronization import FileFingerprint
from layoutgen.photos.retrieval.terms import compute_term_weights, extract_main_text

LEFT, RIGHT = (0.1, 0.2, 0.4, 0.8), (0.6, 0.2, 0.9, 0.8)


def create_noise_image(seed, size=(48, 32)):
    return Image.fromarray(
        np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    ).resize(size)


@pytest.fixture
def photo_directory(tmp_path):
    (tmp_path / "album" / "trip").mkdir(parents=True)
    for seed, name in enumerate(["a.jpg", "B.JPG", "trip/c.webp", "trip/é.png"]):
        create_noise_image(seed).save(tmp_path / "album" / name)
    return tmp_path / "album"


@pytest.fixture
def index_directory(photo_directory, models):
    build_index(photo_directory, photo_directory.parent / "index", model=str(models / "siglip"))
    return photo_directory.parent / "index"


def create_annotator(models, *detections):
    """Return an annotator whose detector returns those `detections` that are requested."""
    annotator = Annotator(detector=str(models / "owl"))

    def detector(photo, concepts):
        return [detection for detection in detections if detection.label in concepts]

    detector.threshold = 0.1
    annotator.detectors = [detector]
    return annotator


@pytest.mark.parametrize(
    ("mode", "color", "name", "expected"),
    [
        ("L", 100, "grey.jpg", (100, 100, 100)),
        ("I;16", 25700, "deep.png", (100, 100, 100)),
        ("CMYK", (0, 255, 255, 0), "print.jpg", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "clear.png", (255, 255, 255)),
        ("RGB", (0, 0, 255), "web.WEBP", (0, 0, 255)),
        ("RGB", (0, 0, 255), "phone.HEIC", (0, 0, 255)),
    ],
)
def test_photos_open_as_a_viewer_shows_them(tmp_path, mode, color, name, expected):
    Image.new(mode, (16, 16), color).save(tmp_path / name)
    assert open_photo(tmp_path / name).getpixel((8, 8)) == pytest.approx(expected, abs=3)


def test_exif_rotation_is_applied_and_huge_photos_are_refused(tmp_path, monkeypatch):
    exif = Image.Exif()
    exif[0x0112] = 6
    create_noise_image(0).save(tmp_path / "turned.jpg", exif=exif)
    assert open_photo(tmp_path / "turned.jpg").size == (32, 48)
    monkeypatch.setattr("layoutgen.files.images.MAX_PIXELS", 100)
    with pytest.raises(LayoutError, match="limit"):
        open_photo(tmp_path / "turned.jpg")


def test_overlapping_detections_merge_with_a_higher_score():
    near = (0.12, 0.2, 0.42, 0.8)
    dog, cat = merge_detections(
        [[Detection("dog", LEFT, 0.5), Detection("cat", LEFT, 0.3)], [Detection("dog", near, 0.5)]]
    )
    assert dog == Detection("dog", pytest.approx((0.11, 0.2, 0.41, 0.8)), 0.75)
    assert cat.label == "cat"


@pytest.mark.parametrize("methods", [["owl"], ["fcn"], ["edgeboxes"], ["owl", "fcn", "faces"]])
def test_each_method_gives_scored_boxes_of_the_concepts(models, methods):
    annotator = Annotator(methods, str(models / "owl"), str(models / "resnet"))
    layout = annotator(create_noise_image(0, (200, 120)), ["cat", "car"], threshold=0)
    assert (layout.width, layout.height) == (200, 120)
    assert layout.objects
    assert all(item.label in ("cat", "car") and 0 <= item.score <= 1 for item in layout)


def test_owlv2_keeps_its_weights_and_its_boxes_leave_out_the_padding(models, tmp_path):
    old = OwlViTConfig.from_pretrained(models / "owl")
    encoder_configs = {
        name: getattr(old, name).to_dict() for name in ("text_config", "vision_config")
    }
    model = Owlv2ForObjectDetection(Owlv2Config(**encoder_configs, projection_dim=32))
    for weight in model.box_head.dense2.parameters():  # each box is then its own patch
        weight.data.zero_()
    model.save_pretrained(tmp_path)
    tokenizer = AutoProcessor.from_pretrained(models / "owl").tokenizer
    images = Owlv2ImageProcessor(size={"height": 32, "width": 32})
    Owlv2Processor(images, tokenizer).save_pretrained(tmp_path)
    [detector] = Annotator(detector=str(tmp_path)).detectors
    loaded = detector.model.state_dict()
    assert all(loaded[name].equal(weight) for name, weight in model.state_dict().items())
    boxes = [detection.box for detection in detector(create_noise_image(0, (200, 100)), ["cat"])]
    assert min(boxes) == pytest.approx((0.125, 0.25, 0.375, 0.75), abs=0.01)


def test_a_model_of_another_type_or_without_its_heads_is_rejected(models, tmp_path):
    OwlViTModel(OwlViTConfig.from_pretrained(models / "owl")).save_pretrained(tmp_path)
    with pytest.raises(LayoutError, match="lacks"):
        Annotator(detector=str(tmp_path))
    with pytest.raises(LayoutError, match="give one of type resnet"):
        Annotator(["fcn"], classifier=str(models / "siglip"))


def test_a_caption_chooses_the_concepts_and_gives_the_phrases(models):
    annotator = create_annotator(models, Detection("dog", LEFT, 0.9), Detection("car", RIGHT, 0.9))
    layout = annotator(create_noise_image(0), caption="a brown dog on the beach")
    assert ([item.phrase for item in layout], layout.background) == (["a brown dog"], "the beach")
    assert annotator(create_noise_image(0)).caption == "dog, car"


def test_faithfulness_counts_missing_and_surplus_boxes(models):
    expected = Layout("", [LayoutObject("dog", "a dog", LEFT)])
    correct, extra = Detection("dog", LEFT, 0.9), Detection("dog", RIGHT, 0.9)
    scores = [
        create_annotator(models, *detections).faithfulness(create_noise_image(0), expected)
        for detections in ([correct], [correct, extra], [extra], [])
    ]
    assert scores == pytest.approx([1, 0.5, 0, 0])


def test_best_of_keeps_the_most_faithful(run, models, monkeypatch):
    scores = iter([0.1, 0.9, 0.5])
    monkeypatch.setattr(Annotator, "faithfulness", lambda *_: next(scores))
    options = [
        "--model",
        models / "gligen",
        "--detector",
        models / "owl",
        "--steps",
        1,
        "--seed",
        4,
    ]
    run("generate", "a cat", "--out", "best.png", "--best-of", 3, *options)
    assert GeneratedImage.load("best.png").seed == 4 + 1_000_003


def test_a_captioned_directory_becomes_layouts_and_invalid_photos_are_reported(
    run, photo_directory, models
):
    (photo_directory / "a.txt").write_text("\ufeffa red kite\r\n")
    (photo_directory / "metadata.csv").write_text(
        "file_name,caption\nB.JPG,a tall ship\ntrip/c.webp,a frog\n"
    )
    status, layouts, [message] = run(
        "annotate", photo_directory, "--captioned", "--detector", models / "owl"
    )
    assert sorted(layout["caption"] for layout in layouts) == [
        "a frog",
        "a red kite",
        "a tall ship",
    ]
    assert (status, "é.png has no caption" in message) == (1, True)


def test_an_index_updates_and_names_what_it_skips(photo_directory, index_directory):
    (photo_directory / "a.jpg").unlink()
    create_noise_image(9).save(photo_directory / "B.JPG")
    (photo_directory / "broken.jpg").write_bytes(b"not a photo")
    report = build_index(photo_directory, index_directory)
    assert (report.added, report.removed, report.unchanged) == (1, 1, 2)
    assert ["broken.jpg" in reason for reason in report.skipped] == [True]
    assert {hit.path.name for hit in Illustrator(index_directory)("a dog", top=9)} == {
        "B.JPG",
        "c.webp",
        "é.png",
    }


def search_paths(directory, **options):
    hits = Illustrator(directory)("a dog", top=99, method="signature", **options)
    return sorted(hit.path for hit in hits)


def read_vectors(directory):
    illustrator = Illustrator(directory)
    names = (database.from_key(key).name for key in illustrator.keys)
    return dict(zip(names, illustrator.vectors.tolist(), strict=True))


@pytest.fixture
def disable_encoding(monkeypatch):
    return lambda: monkeypatch.delattr(ImageTextEncoder, "encode_images")


def test_moved_renamed_and_swapped_photos_are_not_encoded_again(
    photo_directory, index_directory, disable_encoding
):
    before = read_vectors(index_directory)
    disable_encoding()
    moved = shutil.copytree(
        photo_directory, photo_directory.with_name("moved"), copy_function=shutil.copy
    )
    shutil.rmtree(photo_directory)
    report = build_index(moved, index_directory)
    assert (report.moved, report.added, report.removed, report.missing) == (4, 0, 0, 0)
    assert (search_paths(index_directory), read_vectors(index_directory)) == (
        find_photos([moved]),
        before,
    )
    for old, new in (("a.jpg", "x"), ("B.JPG", "a.jpg"), ("x", "B.JPG")):
        (moved / old).rename(moved / new)
    build_index(moved, index_directory)
    assert read_vectors(index_directory) == before | {
        "a.jpg": before["B.JPG"],
        "B.JPG": before["a.jpg"],
    }


def test_an_index_moves_with_its_photos_and_model_or_alone(
    photo_directory, models, tmp_path, disable_encoding
):
    shutil.copytree(models / "siglip", photo_directory / ".model")
    build_index(photo_directory, photo_directory / "index", model=str(photo_directory / ".model"))
    disable_encoding()
    moved = photo_directory.rename(tmp_path / "moved")
    assert sorted(h.path for h in Illustrator(moved / "index")("a dog")) == find_photos([moved])
    assert build_index(moved, moved / "index").unchanged == 4
    moved_index = (moved / "index").rename(tmp_path / "alone")
    create_noise_image(7, (300, 200)).save(tmp_path / "a.jpg")  # another file at the relocated path
    assert search_paths(moved_index) == find_photos([moved])
    model = (moved / ".model").rename(tmp_path / "model")
    with pytest.raises(LayoutError, match="was built with"):
        build_index(moved, moved_index, model=str(models / "owl"))
    assert build_index(moved, moved_index, model=str(model)).unchanged == 4


def test_missing_photos_fail_no_search_and_are_kept_until_pruned(
    run, photo_directory, index_directory, models
):
    Path("other").mkdir()
    create_noise_image(8).save("other/d.png")
    shutil.rmtree(photo_directory / "trip")
    (photo_directory / "a.jpg").write_bytes(b"spoilt")
    options = [
        "--index",
        index_directory,
        "--layouts",
        "--detector",
        models / "owl",
        "--sheet",
        "s.png",
    ]
    status, hits, _ = run("illustrate", "a dog", "--top", 2, *options)
    assert (status, {Path(hit["path"]).name for hit in hits}) == (0, {"a.jpg", "B.JPG"})
    assert build_index("other", index_directory).missing == 2
    run("index", "other", "--out", index_directory, "--prune")
    assert read_vectors(index_directory).keys() == {"a.jpg", "B.JPG", "d.png"}


def test_an_index_of_version_1_is_searched_as_it_is_and_follows_a_move(tmp_path, disable_encoding):
    """Use an index of dog.bmp and car.bmp, with modification time 0, from a deleted directory."""
    disable_encoding()
    old = shutil.copytree(Path(__file__).parent / "stored" / "index-1", tmp_path / "index")
    photos = [tmp_path / "car.bmp", tmp_path / "dog.bmp"]
    for path, color in zip(photos, ("red", "black"), strict=True):
        Image.new("RGB", (8, 8), color).save(path)
        os.utime(path, (0, 0))
    before = read_vectors(old)
    unmoved = shutil.copytree(old, tmp_path / "unmoved")
    with sqlite3.connect(unmoved / database.FILE) as connection:
        for key, path in zip(sorted(Illustrator(old).keys), photos, strict=True):
            connection.execute("UPDATE photos SET path = ? WHERE path = ?", (bytes(path), key))
    stored = (unmoved / database.FILE).read_bytes()
    [hit] = Illustrator(unmoved)("a puppy", top=1, method="signature")
    assert (hit.path.name, hit.concepts, hit.layout[0].label) == ("dog.bmp", ("dog",), "dog")
    assert (unmoved / database.FILE).read_bytes() == stored
    assert (build_index(tmp_path, unmoved).unchanged, build_index(tmp_path, old).moved) == (2, 2)
    assert (read_vectors(old), read_vectors(unmoved), search_paths(old)) == (before, before, photos)
    assert Illustrator(old)("a puppy", top=1, method="signature") == [hit]


def test_linked_directories_are_read_once_and_a_broken_link_is_reported(
    photo_directory, index_directory, tmp_path
):
    (tmp_path / "drive").mkdir()
    create_noise_image(8).save(tmp_path / "drive" / "phone.heic")
    for name, target in (
        ("linked", tmp_path / "drive"),
        ("loop", photo_directory),
        ("also", photo_directory / "trip"),
    ):
        (photo_directory / name).symlink_to(target)
    report = build_index(photo_directory, index_directory)
    assert (report.added, report.unchanged, report.moved, report.skipped) == (1, 4, 0, [])
    shutil.rmtree(tmp_path / "drive")
    report = build_index(photo_directory, index_directory)
    assert (report.removed, report.missing) == (0, 1)
    assert ["linked" in reason for reason in report.skipped] == [True]


def test_a_full_disk_or_a_busy_index_is_not_called_damaged(index_directory, monkeypatch):
    with (
        pytest.raises(LayoutError, match="free some disk space"),
        database.open_database(index_directory, write=True) as connection,
    ):
        connection.execute("PRAGMA max_page_count = 1")
        connection.execute("UPDATE photos SET layout = zeroblob(99999)")
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0)
    with (
        database.open_database(index_directory) as connection,
        database.write_transaction(connection),
        pytest.raises(LayoutError, match="another program"),
    ):
        build_index(index_directory.parent / "album", index_directory)
    assert len(search_paths(index_directory)) == 4


def test_writers_can_start_one_index_together(photo_directory, models, tmp_path, monkeypatch):
    encoder = ImageTextEncoder(
        str(models / "siglip")
    )  # transformers cannot load in two threads at once
    monkeypatch.setattr(index, "ImageTextEncoder", lambda *_: encoder)
    monkeypatch.setattr(
        ReferenceEmbeddings, "from_model", lambda *_: ReferenceEmbeddings.encode(encoder, ["dog"])
    )
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda _: build_index(photo_directory, tmp_path / "index", model="tiny"), range(4)
            )
        )
    assert search_paths(tmp_path / "index") == find_photos([photo_directory])


def test_a_killed_run_keeps_what_it_finished(photo_directory, models, monkeypatch):
    encode_images, calls = ImageTextEncoder.encode_images, iter([True, False])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(index, "BATCH_SIZE", 3)
        patch.setattr(
            ImageTextEncoder,
            "encode_images",
            lambda *args: encode_images(*args) if next(calls) else 1 / 0,
        )
        build_index(photo_directory, photo_directory / "index", model=str(models / "siglip"))
    report = build_index(photo_directory, photo_directory / "index")
    assert (report.added, report.unchanged) == (1, 3)


def test_a_photos_own_vector_finds_it(index_directory):
    illustrator = Illustrator(index_directory)
    for row, key in enumerate(illustrator.keys):
        [hit] = illustrator.search("a dog", illustrator.vectors[row], 1, "common")
        assert hit.path == database.from_key(key)


def test_a_signature_has_the_dominant_concepts_and_a_hit_lists_its_matches(
    photo_directory, index_directory
):
    references = ReferenceEmbeddings(
        ["dog", "beach", "piano"], np.eye(3, 32, dtype=np.float32), np.eye(4, 32, dtype=np.float32)
    )
    plain, busy = references.concepts[2], (references.concepts[0] + references.concepts[1]) / 2**0.5
    assert (
        list(references.compute_signature(plain)),
        sorted(references.compute_signature(busy)),
    ) == ([2], [0, 1])
    references.save(index_directory)
    with database.open_database(index_directory) as connection:
        connection.execute("DELETE FROM photos")
        photos = dict.fromkeys(
            [photo_directory / "a.jpg", photo_directory / "B.JPG"], FileFingerprint("")
        )
        index.add_photos(connection, references, photos, np.array([plain, busy]))
    [hit] = Illustrator(index_directory)("puppies at the beach", top=1, method="signature")
    assert (hit.path.name, set(hit.concepts)) == ("B.JPG", {"dog", "beach"})


def test_the_fitted_space_pairs_unseen_texts_with_their_photos(tmp_path):
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((330, 8))
    texts, photos = (
        topics @ rng.standard_normal((8, 20)) + 0.1 * rng.standard_normal((330, 20)) for _ in "tp"
    )
    KernelSpace.fit(texts[:300], photos[:300]).save(tmp_path)
    space = KernelSpace.load(tmp_path)
    scores = space.compute_codes("text", texts[300:]) @ space.compute_codes("photo", photos[300:]).T
    assert (scores.argmax(1) == np.arange(30)).mean() > 0.85


def test_the_commands_fit_search_and_draw(run, photo_directory, models):
    for n in range(20):
        create_noise_image(n + 10).save(photo_directory / f"{n}.png")
        (photo_directory / f"{n}.txt").write_text(
            ["a dog", "a piano", "a beach", "a truck", "pizza"][n % 5]
        )
    run("index", photo_directory, "--out", "index", "--model", models / "siglip")
    status, _, [message] = run("illustrate", "a dog", "--index", "index", "--method", "kcca")
    assert (status, "--fit" in message) == (2, True)
    assert run("index", photo_directory, "--out", "index", "--fit", photo_directory)[0] == 0
    options = ["--index", "index", "--top", 3, "--layouts", "--detector", models / "owl"]
    _, hits, _ = run("illustrate", "a dog", "--method", "kcca", "--sheet", "hits.png", *options)
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    assert all(Path(hit["path"]).is_file() and Layout.from_dict(hit["layout"]) for hit in hits)
    assert (len(hits), Image.open("hits.png").format) == (3, "PNG")


def test_a_very_narrow_photo_has_a_thumbnail(tmp_path):
    Image.new("RGB", (6000, 4)).save(tmp_path / "strip.png")
    hits = [Hit(tmp_path / "strip.png", 1.0)]
    assert [photo.size for _, photo in load_thumbnails(hits, 480)] == [(480, 1)]
    assert draw_hit_sheet(hits).height > 0


def test_a_hit_without_detections_has_an_empty_layout(run, photo_directory, index_directory):
    build_index(photo_directory, index_directory, annotator=lambda _: Layout(""))
    _, [hit], _ = run("illustrate", "a dog", "--index", index_directory, "--top", 1, "--layouts")
    assert hit["layout"]["objects"] == []


def test_counts_and_sides_favour_the_layout_that_has_them(pipe):
    def compute_score(text, *objects):
        return compute_agreement(
            pipe.vocabulary,
            pipe.parse(text),
            Layout("", [LayoutObject(n, n, b) for n, b in objects]),
        )

    assert compute_score("two women", ("person", LEFT), ("person", RIGHT)) == 1
    assert compute_score("two women", ("person", LEFT), ("dog", RIGHT)) == 0.5
    assert compute_score("a cat left of a truck", ("cat", LEFT), ("truck", RIGHT)) == 1
    assert compute_score("a cat left of a truck", ("cat", RIGHT), ("truck", LEFT)) == 0
    assert not is_checkable(pipe.parse("a cat in the sun"))


def test_a_page_is_reduced_to_the_salient_terms_of_its_main_text(pipe):
    filler = "The committee said that it would consider the question again later this year. " * 30
    story = "<p>A giraffe escaped from the zoo, and keepers followed the giraffe to the river.</p>"
    page = "<html><body><nav><a href='/'>Pizza</a></nav>"
    page += f"<article><p>{filler}</p>{story}</article></body></html>"
    terms = list(compute_term_weights(pipe.vocabulary, extract_main_text(page), 8))
    assert (terms[0], "zoo" in terms, "pizza" in terms) == ("giraffe", True, False)


def test_an_article_gives_the_hits_of_its_text_or_names_its_encoding(run, index_directory):
    text, options = "A dog ran past the café.", ["--index", index_directory]
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        Path(f"{encoding}.txt").write_text(text, encoding)
    assert run("illustrate", "--input", "utf-8-sig.txt", *options) == run(
        "illustrate", text, *options
    )
    for encoding in ("utf-16", "cp1252"):
        status, hits, [message] = run("illustrate", "--input", f"{encoding}.txt", *options)
        assert (status, hits, "UTF-8" in message) == (2, [], True)


def test_a_newer_damaged_or_missing_index_gets_one_line(index_directory, tmp_path):
    with sqlite3.connect(index_directory / database.FILE) as connection:
        connection.execute(f"PRAGMA user_version = {database.VERSION + 1}")
    with pytest.raises(LayoutError, match="upgrade layoutgen"):
        Illustrator(index_directory)
    (index_directory / database.FILE).write_bytes(b"x" * 999)
    with pytest.raises(LayoutError, match="damaged"):
        Illustrator(index_directory)
    with pytest.raises(LayoutError, match="holds no index"):
        Illustrator(tmp_path)
