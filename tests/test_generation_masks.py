"""Test the factored masks and the chunked attention against their dense definitions."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from layoutgen.generation.adapters import ADAPTERS
from layoutgen.generation.grounding import attention
from layoutgen.generation.grounding.masks import (
    CAPTION,
    GLOBAL_PROMPT,
    PADDING,
    AttentionMaskBuilder,
    AttentionPolicy,
)

# Text tokens: caption, a mention of object 0, two phrases, global prompt, padding.
# Image tokens on a 4 x 1 grid: box 0, both boxes, box 1, background.
BUILDER = AttentionMaskBuilder(
    [(0, 0, 0.5, 1), (0.25, 0, 0.75, 1)],
    torch.tensor([CAPTION, CAPTION, 0, 1, GLOBAL_PROMPT, PADDING]),
    torch.tensor([[False, True], [False, False]]),
)
OPEN = ["1111101111"] * 4


@pytest.mark.parametrize(
    ("pipeline_name", "layer_index", "expected"),
    [
        ("FluxPipeline", 0, ["0010001101", "0011001111", "0001000111", "1000001111"]),
        ("FluxPipeline", 1, OPEN),
        ("Krea2Pipeline", 0, ["0010001101", "0011001111", "0001000111", "1000001111"]),
        ("Flux2Pipeline", 0, ["0010101101", "0011101111", "0001100111", "1000001111"]),
        ("ZImagePipeline", 0, ["0010001111", "0011001111", "0001001111", "1000001111"]),
        ("ZImagePipeline", 1, OPEN),
    ],
)
def test_image_tokens_attend_as_the_default_recipe_specifies(pipeline_name, layer_index, expected):
    policy = ADAPTERS[pipeline_name].policies[layer_index]
    mask = BUILDER.build_joint_mask(policy, (4, 1), 4).to_dense()
    assert ["".join(map(str, row)) for row in mask[6:].int().tolist()] == expected
    assert torch.equal(mask[:5, 6:], mask[6:, :5].T)


def test_every_unet_token_attends_to_the_global_prompt():
    [policy] = ADAPTERS["StableDiffusionXLPipeline"].policies
    mask = BUILDER.build_cross_mask(policy, (4, 1), 4).to_dense()
    assert ["".join(map(str, row)) for row in mask.int().tolist()] == [
        "001010",
        "001110",
        "000110",
        "000010",
    ]


def test_a_mask_has_the_same_number_of_rows_at_any_resolution():
    policy = AttentionPolicy(image_attention="background")
    masks = [BUILDER.build_joint_mask(policy, (side, side), side**2) for side in (8, 256)]
    assert [len(mask.rows) for mask in masks] == [10, 10]


@pytest.mark.parametrize(
    "existing_mask", [None, torch.arange(70)[None, None, None] != 9, torch.eye(70)]
)
def test_chunked_attention_equals_dense_attention(monkeypatch, existing_mask):
    mask = BUILDER.build_joint_mask(AttentionPolicy(image_attention="none"), (8, 8), 64)
    query, key, value = torch.randn(3, 1, 2, 70, 8, generator=torch.Generator().manual_seed(0))
    bias = mask.to_dense().float().log()
    if existing_mask is not None:
        bias = bias + (existing_mask if existing_mask.is_floating_point() else existing_mask.log())
    expected, bias_sizes = scaled_dot_product_attention(query, key, value, bias), []

    def record_bias_size(*args):
        bias_sizes.append(args[3].numel())
        return scaled_dot_product_attention(*args)

    monkeypatch.setattr(attention, "MAX_BIAS_ELEMENTS", 1000)
    monkeypatch.setattr(attention, "scaled_dot_product_attention", record_bias_size)
    actual = attention.MaskedAttention(mask, key)(query, key, value, existing_mask)
    assert torch.allclose(actual, expected, atol=1e-6)
    assert max(bias_sizes) <= 1000
