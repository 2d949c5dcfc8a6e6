"""A flexbox-style layout tree. Lengths are on a canvas of area 1; `unit` is the base font size."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from layoutgen.geometry import Box
from layoutgen.placement.design import config
from layoutgen.typography import LINE_HEIGHT, balance_lines, split_words, wrap_words

type Range = tuple[float, float]  # the minimum and the preferred length
type Alignment = tuple[float, float]  # per axis: 0 is the start, 0.5 the centre and 1 the end
CENTER: Alignment = (0.5, 0.5)


@dataclass
class Placement:
    """The output of `Node.place`."""

    unit: float
    boxes: dict[int, Box] = field(default_factory=dict)
    text_alignments: dict[int, float] = field(default_factory=dict)
    picture_cells: list[tuple["Picture", Box, Alignment]] = field(default_factory=list)


def align_box(width: float, height: float, cell: Box, alignment: Alignment) -> Box:
    x0 = cell[0] + alignment[0] * (cell[2] - cell[0] - width)
    y0 = cell[1] + alignment[1] * (cell[3] - cell[1] - height)
    return x0, y0, x0 + width, y0 + height


def inset_box(box: Box, x_margin: float, y_margin: float) -> Box:
    return box[0] + x_margin, box[1] + y_margin, box[2] - x_margin, box[3] - y_margin


def allocate_lengths(ranges: Sequence[Range], available: float) -> list[float]:
    """Give each range its minimum, and the same fraction of the rest of its preferred length."""
    minimum = sum(low for low, _ in ranges)
    flexible = sum(high for _, high in ranges) - minimum
    fraction = min(max((available - minimum) / flexible, 0), 1) if flexible > 0 else 0
    return [low + fraction * (high - low) for low, high in ranges]


class Node(ABC):
    @abstractmethod
    def measure_width(self, unit: float) -> Range: ...

    @abstractmethod
    def measure_height(self, width: float, unit: float) -> Range: ...

    @abstractmethod
    def place(self, cell: Box, alignment: Alignment, placement: Placement) -> None: ...


class Spacer(Node):
    def measure_width(self, unit: float) -> Range:
        return 0, 0

    def measure_height(self, width: float, unit: float) -> Range:
        return 0, 0

    def place(self, cell: Box, alignment: Alignment, placement: Placement) -> None:
        return


@dataclass(eq=False)
class Rule(Node):
    """A horizontal line across its cell."""

    index: int

    def measure_width(self, unit: float) -> Range:
        return unit, unit

    def measure_height(self, width: float, unit: float) -> Range:
        return config.RULE_THICKNESS * unit, config.RULE_THICKNESS * unit

    def place(self, cell: Box, alignment: Alignment, placement: Placement) -> None:
        height = config.RULE_THICKNESS * placement.unit
        placement.boxes[self.index] = align_box(cell[2] - cell[0], height, cell, alignment)


class Text(Node):
    """A text element whose font size is `scale` times the unit."""

    def __init__(self, index: int, text: str, scale: float, max_line_width: float) -> None:
        self.index, self.scale, self.words = index, scale, split_words(text)
        total_width = wrap_words(self.words, math.inf)[1]
        max_line_count = max(round(math.sqrt(total_width) / config.MIN_TEXT_ELONGATION), 1)
        self.min_width = wrap_words(self.words, total_width / max_line_count)[1]
        self.max_width = max(wrap_words(self.words, max_line_width)[1], self.min_width)

    def measure_width(self, unit: float) -> Range:
        return self.min_width * self.scale * unit, self.max_width * self.scale * unit

    def measure_height(self, width: float, unit: float) -> Range:
        size = self.scale * unit
        line_count = len(wrap_words(self.words, min(width / size, self.max_width))[0])
        return line_count * LINE_HEIGHT * size, line_count * LINE_HEIGHT * size

    def place(self, cell: Box, alignment: Alignment, placement: Placement) -> None:
        size = self.scale * placement.unit
        starts, width = balance_lines(self.words, min((cell[2] - cell[0]) / size, self.max_width))
        height = len(starts) * LINE_HEIGHT * size
        placement.boxes[self.index] = align_box(width * size, height, cell, alignment)
        placement.text_alignments[self.index] = alignment[0]


@dataclass(eq=False)
class Picture(Node):
    """One graphic, or several instances that are later composed as a scene in its cell."""

    indices: list[int]
    aspect: float
    min_size: float  # the root of the area, in units
    max_width: float = 0  # preferred in a row, on the canvas; 0 for a graphic of fixed size
    fills_cell: bool = False
    width_limit: float = math.inf

    def measure_width(self, unit: float) -> Range:
        width = self.min_size * unit * math.sqrt(self.aspect)
        return width, max(width, min(self.max_width, self.width_limit))

    def measure_height(self, width: float, unit: float) -> Range:
        height = self.min_size * unit / math.sqrt(self.aspect)
        if not self.max_width:
            return height, height
        stretch = config.MAX_CELL_STRETCH if self.fills_cell else 1
        return height, max(height, stretch * min(width, self.width_limit) / self.aspect)

    def place(self, cell: Box, alignment: Alignment, placement: Placement) -> None:
        width = min(cell[2] - cell[0], (cell[3] - cell[1]) * self.aspect, self.width_limit)
        if not self.max_width:
            width = min(width, self.measure_width(placement.unit)[0])
        box = cell if self.fills_cell else align_box(width, width / self.aspect, cell, alignment)
        placement.boxes |= dict.fromkeys(self.indices, box)
        placement.picture_cells.append((self, cell, alignment))


@dataclass(eq=False)
class Frame(Node):
    """A container around `child`, with `padding` in units."""

    index: int | None
    child: Node
    padding: tuple[float, float]
    fills_cell: bool = False

    def measure_width(self, unit: float) -> Range:
        low, high = self.child.measure_width(unit)
        return low + 2 * self.padding[0] * unit, high + 2 * self.padding[0] * unit

    def measure_height(self, width: float, unit: float) -> Range:
        low, high = self.child.measure_height(width - 2 * self.padding[0] * unit, unit)
        return low + 2 * self.padding[1] * unit, high + 2 * self.padding[1] * unit

    def place(self, cell: Box, alignment: Alignment, placement: Placement) -> None:
        unit, box = placement.unit, cell
        if not self.fills_cell:
            width = min(cell[2] - cell[0], self.measure_width(unit)[1])
            height = min(cell[3] - cell[1], self.measure_height(width, unit)[1])
            box = align_box(width, height, cell, alignment)
        if self.index is not None:
            placement.boxes[self.index] = box
        interior = inset_box(box, self.padding[0] * unit, self.padding[1] * unit)
        self.child.place(interior, CENTER, placement)


@dataclass(eq=False)
class Aligned(Node):
    """Overrides the inherited alignment on each axis that is not None.

    The child gets `width_fraction` of the cell's width.
    """

    child: Node
    x: float | None = None
    y: float | None = None
    width_fraction: float = 1

    def measure_width(self, unit: float) -> Range:
        low, high = self.child.measure_width(unit)
        return low / self.width_fraction, high / self.width_fraction

    def measure_height(self, width: float, unit: float) -> Range:
        return self.child.measure_height(width * self.width_fraction, unit)

    def place(self, cell: Box, alignment: Alignment, placement: Placement) -> None:
        x, y = alignment
        alignment = x if self.x is None else self.x, y if self.y is None else self.y
        cell = align_box(
            (cell[2] - cell[0]) * self.width_fraction, cell[3] - cell[1], cell, alignment
        )
        self.child.place(cell, alignment, placement)


class SizeGroup:
    """Nodes that all take the measures of the largest, like the cells of a table column."""

    def __init__(self, members: Sequence[Node]) -> None:
        self.members = members
        self._widths: dict[float, Range] = {}
        self._heights: dict[tuple[float, float], Range] = {}

    def measure_width(self, unit: float) -> Range:
        if unit not in self._widths:
            self._widths[unit] = _max_range([node.measure_width(unit) for node in self.members])
        return self._widths[unit]

    def measure_height(self, width: float, unit: float) -> Range:
        if (width, unit) not in self._heights:
            ranges = [node.measure_height(width, unit) for node in self.members]
            self._heights[width, unit] = _max_range(ranges)
        return self._heights[width, unit]


@dataclass(eq=False)
class Equalized(Node):
    child: Node
    group: SizeGroup

    def measure_width(self, unit: float) -> Range:
        return self.group.measure_width(unit)

    def measure_height(self, width: float, unit: float) -> Range:
        return self.group.measure_height(width, unit)

    def place(self, cell: Box, alignment: Alignment, placement: Placement) -> None:
        self.child.place(cell, alignment, placement)


def equalize_nodes(nodes: Sequence[Node]) -> list[Node]:
    group = SizeGroup(nodes)
    return [Equalized(node, group) for node in nodes]


@dataclass(eq=False)
class Row(Node):
    """Children from left to right. They share `stretch` of the width that they do not need."""

    children: Sequence[Node]
    gap: float
    stretch: float = 0
    stretch_weights: Sequence[float] = ()

    def measure_width(self, unit: float) -> Range:
        ranges = [child.measure_width(unit) for child in self.children]
        gaps = self.gap * unit * (len(ranges) - 1)
        return sum(low for low, _ in ranges) + gaps, sum(high for _, high in ranges) + gaps

    def measure_height(self, width: float, unit: float) -> Range:
        widths = self._allocate_widths(width, unit)
        pairs = zip(self.children, widths, strict=True)
        return _max_range([child.measure_height(length, unit) for child, length in pairs])

    def place(self, cell: Box, alignment: Alignment, placement: Placement) -> None:
        widths = self._allocate_widths(cell[2] - cell[0], placement.unit)
        gap = self.gap * placement.unit
        x = align_box(sum(widths) + gap * (len(widths) - 1), 0, cell, alignment)[0]
        for child, width in zip(self.children, widths, strict=True):
            child.place((x, cell[1], x + width, cell[3]), (0.5, alignment[1]), placement)
            x += width + gap

    def _allocate_widths(self, width: float, unit: float) -> list[float]:
        available = width - self.gap * unit * (len(self.children) - 1)
        widths = allocate_lengths([child.measure_width(unit) for child in self.children], available)
        weights = self.stretch_weights or [1] * len(widths)
        extra = self.stretch * max(available - sum(widths), 0) / sum(weights)
        return [length + extra * weight for length, weight in zip(widths, weights, strict=True)]


@dataclass(eq=False)
class Column(Node):
    """Children from top to bottom, with one of `gaps`, in units, after each but the last.

    `spring_weights` shares the unused height among the top, the gaps and the bottom. Without it
    the children stay together and follow the inherited alignment.
    """

    children: Sequence[Node]
    gaps: Sequence[float]
    spring_weights: Sequence[float] = ()

    def measure_width(self, unit: float) -> Range:
        return _max_range([child.measure_width(unit) for child in self.children])

    def measure_height(self, width: float, unit: float) -> Range:
        ranges = [child.measure_height(width, unit) for child in self.children]
        gaps = sum(self.gaps) * unit
        return sum(low for low, _ in ranges) + gaps, sum(high for _, high in ranges) + gaps

    def place(self, cell: Box, alignment: Alignment, placement: Placement) -> None:
        x0, y, x1, y1 = cell
        unit = placement.unit
        available = y1 - y - sum(self.gaps) * unit
        ranges = [child.measure_height(x1 - x0, unit) for child in self.children]
        heights = allocate_lengths(ranges, available)
        weights = self.spring_weights or [alignment[1], *[0] * len(self.gaps), 1 - alignment[1]]
        spring = max(available - sum(heights), 0) / sum(weights)
        steps = zip(self.children, heights, [0, *self.gaps], weights, strict=False)
        for child, height, gap, weight in steps:
            y += gap * unit + spring * weight
            child.place((x0, y, x1, y + height), (alignment[0], 0.5), placement)
            y += height


def stack_nodes(nodes: Sequence[Node], gap: float) -> Node:
    return nodes[0] if len(nodes) == 1 else Column(nodes, [gap] * (len(nodes) - 1))


def fit_unit(root: Node, width: float, height: float, max_unit: float) -> float:
    """Return the largest unit up to `max_unit` at which `root` fits, by bisection."""
    high = min(max_unit, width / max(root.measure_width(1)[0], 1e-9))
    if (required_height := root.measure_height(width, high)[0]) <= height:
        return high
    low = high * height / required_height  # a smaller unit never adds lines
    for _ in range(config.BISECTION_STEPS):
        middle = math.sqrt(low * high)
        if root.measure_height(width, middle)[0] <= height:
            low = middle
        else:
            high = middle
    while (required_height := root.measure_height(width, low)[0]) > height * (1 + 1e-9):
        low *= height / required_height * config.FIT_BACKOFF
    return low


def _max_range(ranges: Sequence[Range]) -> Range:
    return max(low for low, _ in ranges), max(high for _, high in ranges)
