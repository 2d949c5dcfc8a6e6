"""Arrange repeated units so that they have one size and their corresponding parts align."""

import math
from collections.abc import Sequence
from itertools import batched, zip_longest

from layoutgen.placement.design import config
from layoutgen.placement.design.nodes import (
    Aligned,
    Column,
    Frame,
    Node,
    Picture,
    Row,
    Spacer,
    equalize_nodes,
    stack_nodes,
)

type ListItem = tuple[Node | None, Node | None, Node | None]  # graphic, text and price


def arrange_grid(
    units: Sequence[Sequence[Node]], frames: Sequence[int], column_count: int, gutter: float
) -> Node:
    """Stack each unit's parts, within its container of `frames` if there are any."""
    slots = [
        [Aligned(part, 0.5, _choose_slot_alignment(parts, units)) for part in equalize_nodes(parts)]
        for parts in zip_longest(*units, fillvalue=Spacer())
    ]
    cells = [stack_nodes(parts, config.TIGHT_GAP) for parts in zip(*slots, strict=True)]
    if frames:
        pairs = zip(frames, cells, strict=True)
        cells = [
            Frame(index, cell, config.CONTAINER_PADDING, len(slots) > 1) for index, cell in pairs
        ]
    cells = equalize_nodes([*cells, *[Spacer()] * (-len(cells) % column_count)])
    stretch = config.ROW_STRETCH if len(slots) > 1 else config.ROW_STRETCH / 2
    lines = [Row(line, gutter, stretch) for line in batched(cells, column_count)]
    return stack_nodes(lines, config.LIST_GAP if column_count == 1 else config.GUTTER)


def arrange_list(items: Sequence[ListItem]) -> Node:
    """Set one item a line, with its graphic, text and price each in a column."""
    columns = [
        equalize_nodes([part or Spacer() for part in column]) if any(column) else None
        for column in zip(*items, strict=True)
    ]
    graphics, texts, prices = columns
    if texts and not (graphics or prices):
        return stack_nodes(texts, config.LIST_GAP)
    y = 0 if any(isinstance(text, Column) for _, text, _ in items) else 0.5
    present = [(x, column) for x, column in zip((0.5, 0, 1), columns, strict=True) if column]
    weights = [float(column is texts or not texts) for _, column in present]
    stretch = config.PRICE_LIST_STRETCH if prices else 0
    lines = [
        Row(
            [Aligned(column[line], x, y) for x, column in present],
            config.LIST_GAP,
            stretch,
            weights,
        )
        for line in range(len(items))
    ]
    return stack_nodes(equalize_nodes(lines), config.LIST_GAP)


def choose_column_count(cell_count: int, aspect: float) -> int:
    """Return the column count that gives the squarest cells, preferring full rows."""

    def compute_cost(column_count: int) -> float:
        cell_aspect = aspect * math.ceil(cell_count / column_count) / column_count
        return abs(math.log(cell_aspect)) + config.EMPTY_CELL_COST * (-cell_count % column_count)

    return min(range(1, cell_count + 1), key=compute_cost)


def _choose_slot_alignment(parts: Sequence[Node], units: Sequence[Sequence[Node]]) -> float:
    """Set pictures on a common base, and hang texts from a common top."""
    if all(isinstance(part, Picture) for part in parts):
        return 1
    return 0.5 if max(map(len, units)) == 1 else 0
