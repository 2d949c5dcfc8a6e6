"""Build the masks of regional attention. True means that a query may attend to a key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from layoutgen.geometry import Box, to_pixels

# The segment id of a phrase's tokens is its object's index. These are the other segment ids.
# The global prompt is the caption without its objects: background, lighting and style.
CAPTION, GLOBAL_PROMPT, PADDING = -1, -2, -3
GridSize = tuple[int, int]  # width and height in image tokens


@dataclass(frozen=True)
class AttentionPolicy:
    """Specify the mask of one attention layer. Background tokens are those outside all boxes."""

    is_masked: bool = True  # if False, only padding is masked
    background_segment: int = CAPTION  # the text that background tokens attend to
    box_segment: int | None = None  # the text that all boxes attend to, besides their phrases
    # The image tokens that a box attends to, besides its own.
    image_attention: Literal["all", "background", "none"] = "all"

    def uses_segment(self, segment_id: int) -> bool:
        return segment_id in (self.background_segment, self.box_segment)


UNMASKED = AttentionPolicy(is_masked=False)


@dataclass(frozen=True)
class FactoredMask:
    """Store a (queries, keys) mask as its distinct rows, so that its size is linear in `keys`."""

    rows: Tensor  # (classes, keys)
    query_classes: Tensor  # (queries,): indices into `rows`

    def to_dense(self) -> Tensor:
        return self.rows[self.query_classes]


@dataclass(frozen=True)
class AttentionMaskBuilder:
    """Hold one image's boxes and the segments of its text sequence."""

    boxes: Sequence[Box]
    segment_ids: Tensor  # (text tokens,)
    mentions: Tensor  # (objects, caption tokens): the caption's tokens that name each object

    @classmethod
    def from_caption(cls, token_count: int) -> Self:
        return cls([], torch.full([token_count], CAPTION), torch.zeros(0, 0, dtype=torch.bool))

    def pad_text(self, token_count: int, segment_id: int) -> Self:
        segment_ids = pad(
            self.segment_ids, (0, token_count - len(self.segment_ids)), value=segment_id
        )
        return replace(self, segment_ids=segment_ids)

    def build_cross_mask(
        self, policy: AttentionPolicy, grid: GridSize, length: int
    ) -> FactoredMask:
        """Build the mask from `length` image tokens to the text tokens."""
        box_sets, image_classes = self._classify_image_tokens(grid, length)
        return FactoredMask(self._build_image_to_text(policy, box_sets), image_classes)

    def build_joint_mask(
        self, policy: AttentionPolicy, grid: GridSize, length: int, is_image_first: bool = False
    ) -> FactoredMask:
        """Build the mask over the text tokens and `length` image tokens."""
        is_padding = self.segment_ids == PADDING
        shift = length if is_image_first else 0
        if not (policy.is_masked and self.boxes):
            row = pad(~is_padding, (0, length), value=True).roll(shift)
            return FactoredMask(row[None], torch.zeros(len(row), dtype=torch.long))
        box_sets, image_classes = self._classify_image_tokens(grid, length)
        # Text tokens are in one class if they share a segment and the boxes that attend to them.
        features = torch.cat([self.segment_ids[None], self._build_image_to_text(policy, box_sets)])
        features, text_classes = features.unique(dim=1, return_inverse=True)
        segment_ids, image_to_text = features[0], features[1:].bool()
        table = torch.cat(
            [
                torch.cat([segment_ids[:, None] == segment_ids, image_to_text.T], 1),
                torch.cat([image_to_text, _build_image_to_image(policy, box_sets)], 1),
            ]
        )
        classes = torch.cat([text_classes, image_classes + len(segment_ids)]).roll(shift)
        return FactoredMask(table[:, classes], classes)

    def _classify_image_tokens(self, grid: GridSize, length: int) -> tuple[Tensor, Tensor]:
        """Return the distinct (classes, objects) sets of boxes, and each image token's class."""
        bit_values = 2 ** torch.arange(len(self.boxes))
        bit_fields = (rasterize_boxes(self.boxes, grid, length) * bit_values).sum(1)
        bit_fields, image_classes = bit_fields.unique(return_inverse=True)
        return (bit_fields[:, None] & bit_values > 0).float(), image_classes

    def _build_image_to_text(self, policy: AttentionPolicy, box_sets: Tensor) -> Tensor:
        """Return the (classes, text tokens) mask."""
        segment_ids = self.segment_ids
        if not (policy.is_masked and self.boxes):
            return (segment_ids != PADDING).expand(len(box_sets), -1)
        allowed = torch.where(
            box_sets.bool().any(1, keepdim=True),
            torch.as_tensor(segment_ids == policy.box_segment),  # False for None
            segment_ids == policy.background_segment,
        )
        # A mention is masked outside its object's box, or the object would be generated twice.
        mentions = pad(self.mentions, (0, len(segment_ids) - self.mentions.shape[1]))
        allowed &= ~mentions.any(0) | (box_sets @ mentions.float() > 0)
        phrases = segment_ids == torch.arange(len(self.boxes))[:, None]
        return allowed | (box_sets @ phrases.float() > 0)


def rasterize_boxes(boxes: Sequence[Box], grid: GridSize, length: int) -> Tensor:
    """Return the (length, boxes) membership of image tokens. Each box covers at least one.

    Tokens past the grid, such as padding or a reference image's, are in no box.
    """
    width, height = grid
    membership = torch.zeros(height, width, len(boxes), dtype=torch.bool)
    for index, box in enumerate(boxes):
        x0, y0, x1, y1 = to_pixels(box, width, height)
        membership[y0:y1, x0:x1, index] = True
    return pad(membership.flatten(0, 1)[:length], (0, 0, 0, max(length - width * height, 0)))


def _build_image_to_image(policy: AttentionPolicy, box_sets: Tensor) -> Tensor:
    """Return the (classes, classes) mask. Background tokens attend to all image tokens."""
    is_background = ~box_sets.bool().any(1)
    allowed = (box_sets @ box_sets.T > 0) | is_background[:, None]
    if policy.image_attention == "background":
        return allowed | is_background
    return allowed | (policy.image_attention == "all")
