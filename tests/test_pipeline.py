import copy
import multiprocessing
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from layoutgen import Layout, LayoutError, LayoutPipeline
from layoutgen.geometry import compute_area, compute_intersection_area, compute_iou
from layoutgen.runtime import storage
from layoutgen.runtime.resources import get_resource_path
from layoutgen.scene import Relation, Relationship, Scene

RIDER = "a woman riding a brown horse on the beach"
WORDS = """a the two 12 no each one other of and or , . with without on in under left right between
than more as many it its their his is not that by cat cats dog table hat hats hand man people crowd
pair photo sky red big holding wearing rides 's " ( ) :1.2 --ar 0:0 BREAK top side row next to"""
MANY_NOUNS = """cat dog cup hat lamp bus kite fox drum vase owl boat sofa pear bell crab harp tent
mug goat fork comb frog sled rose bike key pig pan crow ball book"""
captions = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=16).map(" ".join)
sides = st.integers(8, 4096)
seeds = st.none() | st.integers(0, 2**64 - 1)


def get_boxes(layout):
    return {item.key: item.box for item in layout}


def plan_or_skip(pipe, caption, *arguments, **options):
    """Random text need not look like English."""
    try:
        return pipe(caption, *arguments, **options)
    except LayoutError as error:
        assume("English" not in str(error))
        raise


def test_calling_the_class_plans_with_the_shipped_weights(pipe):
    layout = LayoutPipeline(RIDER)
    assert (
        layout == pipe(RIDER) == LayoutPipeline.from_pretrained(get_resource_path("weights"))(RIDER)
    )
    assert [(item.label, item.phrase) for item in layout] == [
        ("horse", "a brown horse"),
        ("woman", "a woman"),
    ]
    assert (layout.background, layout.width, layout.height) == ("the beach", 512, 512)


@settings(max_examples=400)
@given(captions | st.text(max_size=40), sides, sides, seeds)
def test_any_text_canvas_and_seed_give_a_layout_or_a_clear_error(
    pipe, caption, width, height, seed
):
    if caption.strip():
        layout = plan_or_skip(pipe, caption, width, height, seed)
        assert (layout.caption, layout.width, layout.height) == (caption, width, height)
        assert len(get_boxes(layout)) == len(layout.objects)
    else:
        with pytest.raises(LayoutError, match="empty"):
            pipe(caption)


@given(
    captions,
    st.lists(st.tuples(*[st.floats(0, 0.49)] * 2, *[st.floats(0.4901, 1)] * 2), max_size=3),
    seeds,
)
def test_any_pins_are_kept_exactly(pipe, caption, pin_boxes, seed):
    pins = dict(zip(get_boxes(plan_or_skip(pipe, caption, seed=seed)), pin_boxes, strict=False))
    assert pins.items() <= get_boxes(pipe(caption, seed=seed, pinned=pins)).items()


@settings(max_examples=20)
@given(st.lists(captions, max_size=6), seeds)
def test_a_batch_equals_single_calls(pipe, batch, seed):
    assert [plan_or_skip(pipe, caption, seed=seed) for caption in batch] == pipe(batch, seed=seed)


@pytest.mark.parametrize("seed", [None, 5])
def test_a_long_mixed_batch_equals_single_calls(pipe, seed):
    kinds = ["{} owls on a fence", "a fox beside {} lamps", "{}", '{{"subject": "{} red kites"}}']
    batch = [kind.format(n) for n in range(2, 34) for kind in kinds] + [f"{RIDER}. " * 40]
    assert pipe(batch, seed=seed) == [pipe(caption, seed=seed) for caption in batch]


def test_a_refused_batch_names_the_cause(pipe):
    with pytest.raises(LayoutError, match="English"):
        pipe([RIDER] * 60 + ["ein Hund liegt unter dem Tisch und schläft"] + [RIDER] * 60)


@given(st.permutations(["owl", "piano", "cactus", "wizard", "truck"]), st.data())
def test_relations_that_can_all_hold_do(pipe, names, data):
    """The claims are read off a diagonal arrangement, so they are consistent."""
    pairs = data.draw(
        st.lists(st.sampled_from(list(combinations(names, 2))), min_size=1, max_size=5, unique=True)
    )
    relation = data.draw(st.sampled_from([Relation.LEFT, Relation.ABOVE, Relation.BIGGER]))
    links = tuple(
        Relationship(names.index(a), relation, names.index(b), relation) for a, b in pairs
    )
    scene = Scene("", tuple(map(pipe.vocabulary.create_object, names)), links)
    layout = pipe.place(scene, seed=data.draw(seeds))
    assert not layout.unmet
    for a, b in ((get_boxes(layout)[first], get_boxes(layout)[second]) for first, second in pairs):
        dx, dy = (b[n] + b[n + 2] - a[n] - a[n + 2] for n in (0, 1))
        assert {"above": dy > abs(dx), "bigger than": compute_area(a) > compute_area(b)}.get(
            relation, dx > abs(dy)
        )


def test_threads_sharing_a_pipeline_get_the_same_answers(pipe):
    batch = [f"{n} {noun}s on a table" for n in range(2, 8) for noun in ("cup", "zorblet", "owl")]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(pipe, batch)) == pipe(batch)


def test_loading_and_planning_leave_the_host_alone():
    def get_host_state():
        generators = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        )
        return generators, torch.get_num_threads(), torch.is_grad_enabled()

    before = get_host_state()
    LayoutPipeline.from_pretrained()([RIDER, "birds"], seed=3)
    assert get_host_state() == before


def test_seeds_repeat_and_vary(pipe):
    assert pipe(RIDER, seed=1) == pipe(RIDER, seed=1)
    assert len({pipe(RIDER, seed=seed) for seed in range(5)}) == 5


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pipeline_goes_to_other_processes(pipe, method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map_async(pipe, [RIDER]).get(120) == [pipe(RIDER)]


def test_a_copy_of_a_tuned_pipeline_is_that_pipeline(tmp_path):
    tuned = LayoutPipeline.from_pretrained(
        shutil.copytree(get_resource_path("weights"), tmp_path / "tuned")
    )
    assert copy.deepcopy(tuned).directory == tuned.directory == tmp_path / "tuned"


@pytest.mark.parametrize("size", [(512, 512), (896, 448), (448, 896)])
def test_everyday_things_are_where_they_belong(pipe, size):
    boy, kite = map(get_boxes(pipe("a boy flying a kite", *size)).get, ("boy", "kite"))
    assert kite[1] + kite[3] < 2 * boy[1] + 0.3 * (boy[3] - boy[1])
    man, hat = map(get_boxes(pipe("a man wearing a hat", *size)).get, ("man", "hat"))
    assert hat[3] < (man[1] + man[3]) / 2
    cup, table = map(get_boxes(pipe("a cup on a table", *size)).get, ("cup", "table"))
    assert table[1] < cup[3] < table[3]
    assert compute_area(cup) < compute_area(table) / 3
    table, *teacups = pipe("two teacups on a round table", *size)
    assert all(compute_area(teacup.box) < compute_area(table.box) / 5 for teacup in teacups)


@pytest.mark.parametrize("size", [(512, 512), (1024, 384), (384, 1024), (4096, 512)])
def test_shapes_stay_true_on_any_canvas(pipe, size):
    def get_aspect(caption):
        x0, y0, x1, y1 = pipe(caption, *size).objects[0].box
        return (x1 - x0) * size[0] / ((y1 - y0) * size[1])

    assert get_aspect("a lighthouse") < 0.9 < 1.3 < get_aspect("a submarine")
    assert 0.6 < get_aspect("a ball") < 1.6


@pytest.mark.parametrize("count", [2, 5, 9, 20, 30])
def test_instances_are_distinct_and_large_enough(pipe, count):
    apple_boxes = [item.box for item in pipe(f"{count} apples", seed=count)]
    assert len(apple_boxes) == count
    assert max(compute_iou(a, b) for a, b in combinations(apple_boxes, 2)) < 0.4
    assert min(map(compute_area, apple_boxes)) > 0.05**2


@pytest.mark.parametrize(
    "caption",
    [
        "five trays in a row with five cups on each",
        "four carts with four goats in each cart",
        "nine pirates wearing hats",
        "a stack of six crates on a table",
    ],
)
@pytest.mark.parametrize("seed", [None, 1, 2])
def test_repeated_groups_are_distinct_and_obeyed(pipe, caption, seed):
    layout = pipe(caption, seed=seed)
    assert not layout.unmet
    assert (
        max(compute_iou(a.box, b.box) for a, b in combinations(layout, 2) if a.label == b.label)
        < 0.45
    )


@pytest.mark.parametrize(
    ("caption", "highest", "lowest"),
    [
        ("a pirate with a parrot on his shoulder", 0.1, 0.45),
        ("a pirate with a parrot on his lap", 0.45, 0.85),
        ("a pirate with a parrot at his feet", 0.75, 1.15),
    ],
)
def test_a_part_of_the_body_sets_the_height(pipe, caption, highest, lowest):
    pirate, parrot = map(get_boxes(pipe(caption)).get, ("pirate", "parrot"))
    assert highest < ((parrot[1] + parrot[3]) / 2 - pirate[1]) / (pirate[3] - pirate[1]) < lowest
    assert compute_area(parrot) < compute_area(pirate) / 2


def test_a_tight_spot_doubles_no_box(pipe):
    layout = pipe("10 hats on a candle", 1024, 256)
    assert (
        max(compute_iou(a.box, b.box) for a, b in combinations(layout, 2) if a.label == b.label)
        < 0.7
    )


@pytest.mark.parametrize("caption", ["a submarine and a whale", "a snake and a pencil"])
def test_unrelated_things_do_not_swallow_each_other(pipe, caption):
    a, b = (np.array(item.box) for item in pipe(caption))
    assert compute_intersection_area(a, b) < 0.65 * min(compute_area(a), compute_area(b))


def test_nothing_is_dropped_silently(pipe):
    layout = pipe("forty red balloons, 25 sheep and 10 goats")
    counts = {
        label: [item.count for item in layout if item.label == label]
        for label in ("balloon", "sheep", "goat")
    }
    assert counts == {"balloon": [40], "sheep": [25], "goat": [1] * 10}
    assert next(item.phrase for item in layout if item.count == 40) == "forty red balloons"
    crowded = pipe(", ".join(f"a {name}" for name in MANY_NOUNS.split()))
    assert (len(crowded.objects), len(crowded.unmet)) == (30, 2)
    assert len(pipe(", ".join(["a cat", "a dog"] * 4))) == 8


def test_contradictions_are_listed(pipe):
    assert pipe("a cat left of a dog. The dog is left of the cat.").unmet == ("cat right of dog",)
    pins = {"cat": (0.7, 0.3, 0.9, 0.6), "dog": (0.1, 0.3, 0.3, 0.6)}
    assert pipe("a cat left of a dog", pinned=pins).unmet == ("cat left of dog",)


def test_the_rest_adapts_to_a_pin_by_any_of_its_names(pipe):
    left, right = (
        get_boxes(pipe(RIDER, pinned={"The Woman": (x, 0.1, x + 0.2, 0.6)})) for x in (0.1, 0.7)
    )
    assert left["horse"][2] < right["horse"][2] - 0.2
    [blue] = [
        o
        for o in pipe("a red ball and a blue ball", pinned={"blue ball": (0, 0, 0.2, 0.2)})
        if "blue" in o.phrase
    ]
    assert blue.box == (0, 0, 0.2, 0.2)


def test_the_canvas_follows_the_prompt_unless_it_is_given(pipe):
    sizes = [
        (x.width, x.height)
        for x in (
            pipe("a cat --ar 2:1"),
            pipe("a cat --ar 2:1", 1024),
            pipe("a cat --ar 2:1", 64, 64),
        )
    ]
    assert sizes == [(720, 360), (1024, 512), (64, 64)]


def test_a_caption_with_nothing_to_draw_gives_an_empty_layout(pipe):
    assert pipe("a misty forest") == Layout("a misty forest", background="a misty forest")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"caption": " "}, "the caption is empty"),
        ({"caption": None}, "must be a str"),
        ({"caption": "a " * 6000}, "the limit is 10,000"),
        ({"caption": "a cat's " * 400}, "the limit is 300"),
        ({"width": 0}, "width must be"),
        ({"height": 10**6}, "height must be"),
        ({"seed": -1}, "seed must be"),
        (
            {"pinned": {"cat": (0, 0, 1, 1)}},
            "names nothing in the caption: pin one of 'woman', 'horse'",
        ),
        ({"pinned": {"woman": (0, 0, 2, 1)}}, "box of 'woman'"),
        ({"pinned": {"horse": (0, 0, 1, 1), "brown horse": (0, 0, 1, 1)}}, "the same object"),
    ],
)
def test_bad_arguments_name_their_cause(pipe, arguments, cause):
    with pytest.raises(LayoutError, match=cause):
        pipe(**{"caption": RIDER, **arguments})


@pytest.mark.parametrize(
    "name",
    ["regressor.safetensors", "words.safetensors", "lexicon.safetensors", "parser.safetensors"],
)
def test_damaged_weights_get_one_line(tmp_path, name):
    path = shutil.copytree(get_resource_path("weights"), tmp_path / "weights") / name
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(LayoutError, match="missing or damaged"):
        LayoutPipeline.from_pretrained(tmp_path / "weights")


def test_newer_weights_get_one_line(tmp_path):
    storage.save_arrays(tmp_path / "regressor.safetensors", {"own": np.zeros(1)}, version=4)
    with pytest.raises(LayoutError, match="upgrade layoutgen"):
        LayoutPipeline.from_pretrained(tmp_path)
