"""Arrange blocks into candidate pages. A page is a column of bands, each a row of cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import combinations, pairwise, product
from statistics import fmean
from typing import NamedTuple

from layoutgen.placement.design import config
from layoutgen.placement.design.blocks import Block
from layoutgen.placement.design.hierarchy import Hierarchy
from layoutgen.placement.design.nodes import Aligned, Column, Node, Row, Spacer, equalize_nodes
from layoutgen.scene import Arrangement, CanvasRegion, Relation, Role

type Ranks = dict[Block, float]  # horizontal order: negative is left of centre, positive is right
type Bands = tuple[tuple[tuple[float | None, tuple[Block, ...]], ...], ...]  # rank and blocks

AXIS_REGIONS = (CanvasRegion.LEFT, CanvasRegion.RIGHT), (CanvasRegion.TOP, CanvasRegion.BOTTOM)
HEADING_ROLES = (Role.TITLE, Role.SUBTITLE)
LINE_RANKS = {Role.LOGO: -0.8, Role.TITLE: -0.2, Role.SUBTITLE: -0.2, Role.BUTTON: 0.8}


class Mode(Enum):
    STACK = auto()
    PICTURE_LEFT = auto()
    PICTURE_RIGHT = auto()
    LINE = auto()


class Page(NamedTuple):
    mode: Mode
    root: Node


class PageBuilder:
    def __init__(
        self,
        blocks: Sequence[Block],
        hierarchy: Hierarchy,
        sequences: Sequence[tuple[Arrangement, list[int]]],
        swaps_alignment: bool,
    ) -> None:
        self.hierarchy, self.swaps_alignment = hierarchy, swaps_alignment
        self.roles = {block: self._get_role(block) for block in blocks}
        self.sides, self.zones = ({b: self._get_side(b, axis) for b in blocks} for axis in (0, 1))
        self._distribute_sides(blocks)
        self.left_edges, self.above_edges = self._collect_edges(blocks, sequences)
        self.blocks = self._sort_vertically(blocks)

    def iterate_pages(self, aspect: float) -> Iterator[Page]:
        has_sides = bool(self.left_edges) or any(self.sides.values())
        modes = [Mode.STACK] * (aspect < config.MAX_STACK_ASPECT)
        if aspect > config.MIN_SPLIT_ASPECT or has_sides:
            modes += [Mode.PICTURE_RIGHT, Mode.PICTURE_LEFT]
        modes += [Mode.LINE] * (aspect > config.MIN_LINE_ASPECT)
        if Role.PANEL in self.roles.values():  # a comic's title never stands beside its panels
            modes = [Mode.STACK]
        seen = set()
        for mode, has_header, uses_zones in product(modes, (False, True), (True, False)):
            ranks = self._assign_ranks(mode, has_header)
            bands = self._form_bands(ranks, uses_zones and mode != Mode.LINE)
            if bands not in seen:
                seen.add(bands)
                yield Page(mode, self._build_page(bands))

    def _get_role(self, block: Block) -> Role | None:
        """Return the block's role. A container takes that of its first text."""
        roles = [self.hierarchy.roles[index] for index in block.indices]
        if block.is_picture:
            return None
        return roles[1] if roles[0] == Role.CONTAINER and len(roles) > 1 else roles[0]

    def _get_side(self, block: Block, axis: int) -> int | None:
        """Return -1, 0 or 1 for a block stated to be at the start, centre or end of `axis`."""
        things, (start, end) = self.hierarchy.things, AXIS_REGIONS[axis]
        surfaces = block.heads * block.is_picture
        nested = {n for s in surfaces for n in self.hierarchy.iterate_subtree(s)} - set(surfaces)
        nested |= {
            n for n in block.indices if n in self.hierarchy.speakers and n not in block.heads
        }
        regions = {r for n in block.indices if n not in nested for r in things[n].regions}
        if start in regions or end in regions:
            return (end in regions) - (start in regions) or None
        if CanvasRegion.CORNER in regions:
            return 1
        if axis and CanvasRegion.SKY in regions:
            return -1
        return 0 if CanvasRegion.CENTER in regions else None

    def _distribute_sides(self, blocks: Sequence[Block]) -> None:
        """Alternate the sides of callouts, and of blocks in corners that are not named."""
        things, callouts = self.hierarchy.things, self.hierarchy.callouts
        cornered = [
            b
            for b in blocks
            if self.sides[b]
            and things[b.heads[0]].regions
            and set(AXIS_REGIONS[0]).isdisjoint(things[b.heads[0]].regions)
            and CanvasRegion.CORNER in things[b.heads[0]].regions
        ]
        flanking = [b for b in blocks if b.heads[0] in callouts and not things[b.heads[0]].regions]
        for group in (cornered, flanking):
            for position, block in enumerate(reversed(group)):
                self.sides[block] = (-1) ** position
        for first, second in pairwise(blocks):  # a pair at opposite sides shares its zone
            is_pair = {self.sides[first], self.sides[second]} == {-1, 1}
            if is_pair and self.roles[first] and self.roles[first] == self.roles[second]:
                self.zones[second] = self.zones[second] or self.zones[first]
                self.zones[first] = self.zones[first] or self.zones[second]
        has_picture = any(block.is_picture for block in blocks)
        for block in blocks:
            roles = {self.hierarchy.roles[index] for index in block.indices}
            if (
                block.is_group
                and Role.PRICE in roles
                and not has_picture
                and sum(b.is_group for b in blocks) == 1
            ):
                self.sides[block] = None  # its names are at the left and its prices at the right
            if block.heads[0] in callouts and self.sides[block]:
                self.zones[block] = None

    def _collect_edges(
        self, blocks: Sequence[Block], sequences: Sequence[tuple[Arrangement, list[int]]]
    ) -> tuple[list[tuple[Block, Block]], list[tuple[Block, Block]]]:
        """Return the block pairs ordered from left to right, and those from top to bottom."""
        owners = {index: block for block in blocks for index in block.indices}
        pairs: list[list[tuple[int, int]]] = [[], []]
        for r in self.hierarchy.instances.find(*config.CONVERSE_SIDES, Relation.BESIDE):
            relation, ends = r.link.relation, (r.subject, r.object)
            if relation == Relation.BESIDE:
                sides = [self.sides.get(owners.get(end)) or 0 for end in ends]  # type: ignore[arg-type]
                relation = Relation.LEFT if sides[0] < sides[1] else Relation.RIGHT
            is_reversed = relation in (Relation.RIGHT, Relation.BELOW)
            is_vertical = relation in (Relation.ABOVE, Relation.BELOW)
            pairs[is_vertical].append(ends[::-1] if is_reversed else ends)
        ranges = self.hierarchy.instances.ranges
        for link in self.hierarchy.instances.links:
            if link.second_object is not None and ranges[link.second_object]:
                pairs[0] += pairwise(
                    [
                        ranges[link.object][0],
                        ranges[link.subject][0],
                        ranges[link.second_object][-1],
                    ]
                )
        for arrangement, heads in sequences:
            pairs[arrangement == Arrangement.COLUMN] += pairwise(heads)
        left, above = (
            list(
                dict.fromkeys(
                    (owners[a], owners[b])
                    for a, b in axis_pairs
                    if a in owners and b in owners and owners[a] is not owners[b]
                )
            )
            for axis_pairs in pairs
        )
        return [edge for edge in left if edge not in above and edge[::-1] not in above], above

    def _sort_vertically(self, blocks: Sequence[Block]) -> list[Block]:
        """Sort by zone and prior, subject to the stated order. Zones spread along that order."""
        priors = {block: self._get_prior(block) for block in blocks}
        for upper, lower in 2 * self.above_edges:
            if self.zones[lower] == -1 and self.zones[upper] is None:
                self.zones[upper] = -1
            if self.zones[upper] == 1 and self.zones[lower] is None:
                self.zones[lower] = 1
        titles = [block for block in blocks if self.roles[block] == Role.TITLE]
        self.leaders: dict[Block, Block] = {}  # the block that each one is set directly under
        for block in blocks:
            uppers = [upper for upper, lower in self.above_edges if lower is block]
            if self.roles[block] == Role.SUBTITLE and not uppers:
                is_above = any(edge[0] is block for edge in self.above_edges)
                is_beside = any(block in edge for edge in self.left_edges)
                uppers = titles[:1] * (not is_above and not is_beside)
            leader = uppers[-1] if len(uppers) == 1 else None
            if leader and not block.is_picture and self.zones[block] in (None, self.zones[leader]):
                self.leaders[block] = leader
        for block, leader in 2 * list(self.leaders.items()):
            if not (leader.is_picture or leader.is_group or block.is_group):
                self.zones[block], priors[block] = self.zones[leader], priors[leader]
        pending = sorted(blocks, key=lambda block: (self.zones[block] or 0, priors[block]))
        ordered: list[Block] = []

        def visit(block: Block) -> None:
            if block in pending:
                pending.remove(block)
                for upper, lower in self.above_edges:
                    if lower is block:
                        visit(upper)
                ordered.append(block)

        while pending:
            visit(pending[0])
        return ordered

    def _get_prior(self, block: Block) -> float:
        role, things = self.roles[block], self.hierarchy.things
        prior = config.VERTICAL_PRIORS.get(role, config.PICTURE_PRIOR)  # type: ignore[arg-type]
        prior = config.GROUP_PRIOR if block.is_group else prior
        predicted = [things[index].prior_y for index in block.heads if things[index].box_prior]
        if role == Role.LOGO:  # at the head or the foot, never between
            return config.FOOTER_LOGO_PRIOR if fmean(predicted or [0]) > 1 / 2 else prior
        weight = config.PRIOR_WEIGHT * bool(predicted)
        return (1 - weight) * prior + weight * fmean(predicted or [0])

    def _assign_ranks(self, mode: Mode, has_header: bool) -> Ranks:
        ranks: Ranks = {block: side for block, side in self.sides.items() if side}
        if mode == Mode.LINE:
            for block in self.blocks:
                role = self.roles[block]
                default = -0.5 if block.is_picture else -0.2 if has_header else 0.3
                rank = LINE_RANKS.get(role, default)  # type: ignore[arg-type]
                ranks[block] = rank + 2 * ranks.get(block, 0)
        else:
            ranks |= {block: 0 for block in self.blocks if self._is_centered(block, has_header)}
            sided = [ranks[block] for block in self.blocks if block.is_picture and ranks.get(block)]
            for block in self.blocks if sided and mode == Mode.STACK else ():
                if block.is_picture and self.sides[block] is None:
                    ranks.setdefault(block, -sided[0])
        fixed = set(ranks) if mode != Mode.LINE else set(filter(self.sides.get, ranks))
        for left, right in self.left_edges:
            if mode != Mode.STACK and left.is_picture != right.is_picture:
                ranks.setdefault(left, -1 if ranks.get(right, 1) > -1 else -1.5)
                ranks.setdefault(right, 1 if ranks[left] < 1 else 1.5)
        if mode in (Mode.PICTURE_LEFT, Mode.PICTURE_RIGHT):
            self._split_ranks(ranks, -1 if mode == Mode.PICTURE_LEFT else 1, has_header)
        for _ in range(len(self.left_edges) + 1):
            for left, right in self.left_edges:
                ranks.setdefault(left, ranks.get(right, 0.25) - 0.25)
                if ranks.setdefault(right, ranks[left]) <= ranks[left]:
                    moved = left if right in fixed else right
                    ranks[moved] = ranks[right] - 0.25 if moved is left else ranks[left] + 0.25
            for block, leader in self.leaders.items():
                is_free = self.sides[block] is None and not block.is_group
                if is_free and leader in ranks and not any(block in e for e in self.left_edges):
                    ranks[block] = ranks[leader]
        return ranks

    def _is_centered(self, block: Block, has_header: bool) -> bool:
        """Check whether `block` takes a centre cell, between any blocks at the sides."""
        if self.sides[block] == 0:
            return not has_header or self.zones[block] == 0
        is_flanked = {-1, 1} <= {self.sides[b] for b in self.blocks if not self.zones[b]}
        return block.is_picture and self.sides[block] is None and is_flanked

    def _split_ranks(self, ranks: Ranks, picture_side: int, has_header: bool) -> None:
        """Put the pictures, or else the first group, on one side and the texts on the other."""
        pictures = [block for block in self.blocks if block.is_picture]
        pictures = pictures or [block for block in self.blocks if block.is_group][:1]
        is_centered = [self.sides[block] == 0 for block in self.blocks if block not in pictures]
        if not pictures or all(ranks.get(block) == 0 for block in pictures) or any(is_centered):
            return
        if stated := [ranks[block] for block in pictures if ranks.get(block)]:
            picture_side = 1 if stated[0] > 0 else -1
        for block in self.blocks:
            is_outer = self.roles[block] in (*HEADING_ROLES, Role.CREDIT) or self.zones[block]
            if self.sides[block] is None and not (has_header and is_outer):
                ranks.setdefault(block, picture_side if block in pictures else -picture_side)

    def _form_bands(self, ranks: Ranks, uses_zones: bool) -> Bands:
        """Join blocks that stand side by side, then order the bands and their cells."""
        members = {block: [block] for block in self.blocks}
        pairs = [
            (a, b)
            for a, b in combinations(self.blocks, 2)
            if a in ranks
            and b in ranks
            and ranks[a] != ranks[b]
            and (not uses_zones or (self.zones[a] or 0) == (self.zones[b] or 0))
            and (a, b) not in self.above_edges
            and (not uses_zones or max(abs(ranks[a]), abs(ranks[b])) >= 1)
        ]
        pairs += [
            (block, leader)
            for block, leader in self.leaders.items()
            if block in ranks and ranks[block] == ranks.get(leader)
        ]
        for a, b in (*self.left_edges, *pairs):
            merged = [block for block in self.blocks if block in members[a] or block in members[b]]
            members |= dict.fromkeys(merged, merged)
        bands = [band for block, band in members.items() if block is band[0]]
        bands.sort(key=lambda band: fmean(map(self.blocks.index, band)))
        rows = []
        for band in bands:
            cells = defaultdict(list)
            for block in band:
                cells[ranks.get(block)].append(block)
            rows.append(
                tuple((rank, tuple(cells[rank])) for rank in sorted(cells, key=lambda r: r or 0))
            )
        return tuple(rows)

    def _build_page(self, bands: Bands) -> Node:
        nodes, spans = [], []
        for band in bands:
            cells: list[Node] = []
            for rank, blocks in band:
                column = self._build_column([b.node for b in blocks], [[b] for b in blocks])
                is_alone = len(band) == 1 and any(self.sides[block] for block in blocks)
                fraction = config.SIDE_BLOCK_WIDTH if is_alone else 1
                cells.append(
                    Aligned(column, self._choose_alignment(rank, blocks, band), None, fraction)
                )
            weights = [1.0] * len(cells)
            if len(band) in (2, 3) and (centered := self._find_centered_cell(band)) is not None:
                left = cells[0] if centered else Spacer()
                right = cells[-1] if centered < len(cells) - 1 else Spacer()
                left, right = equalize_nodes([left, right])
                cells, weights = [left, cells[centered], right], [1.0] * 3
            nodes.append(cells[0] if len(cells) == 1 else Row(cells, config.GUTTER, 1, weights))
            spans.append([block for _, blocks in band for block in blocks])
        return self._build_column(nodes, spans)

    def _find_centered_cell(
        self, band: Sequence[tuple[float | None, Sequence[Block]]]
    ) -> int | None:
        for position, (rank, blocks) in enumerate(band):
            is_stated = rank == 0 and any(self.sides[block] == 0 for block in blocks)
            if is_stated and (len(band) == 2 or position == 1):
                return position
        return None

    def _choose_alignment(
        self,
        rank: float | None,
        blocks: Sequence[Block],
        band: Sequence[tuple[float | None, Sequence[Block]]],
    ) -> float:
        if len(band) == 1:
            if rank:
                return float(rank > 0)
            is_free = all(self.sides[b] is None and not b.is_picture for b in blocks)
            return 0 if self.swaps_alignment and is_free else 0.5
        if rank == 0 or any(block.is_picture for block in blocks):
            return 0.5
        has_picture = any(block.is_picture for _, others in band for block in others)
        if self.swaps_alignment and has_picture and all(self.sides[b] is None for b in blocks):
            return 0.5
        return float(
            rank == band[-1][0]
            and (len(blocks) == 1 or not has_picture)
            and any(self.sides[block] == 1 for block in blocks)
        )

    def _build_column(self, nodes: Sequence[Node], spans: Sequence[Sequence[Block]]) -> Node:
        """Stack `nodes`, each of which holds the blocks of the corresponding span."""
        is_tight = [self._is_tight(upper, lower) for upper, lower in pairwise(spans)]
        top, bottom = (
            0 if any(self.zones[b] == zone for b in span) else config.EDGE_SPRING
            for span, zone in ((spans[0], -1), (spans[-1], 1))
        )
        springs = [top, *(config.TIGHT_SPRING if tight else 1 for tight in is_tight), bottom]
        zones = [min(self.zones[block] or 0 for block in span) for span in spans]
        for position, (upper, lower) in enumerate(pairwise(zones)):
            if upper == lower != 0:  # blocks at one edge stay together
                springs[position + 1] = config.TIGHT_SPRING
        gaps = [config.TIGHT_GAP if tight else config.BLOCK_GAP for tight in is_tight]
        return Column(nodes, gaps, springs if any(springs) else ())

    def _is_tight(self, upper: Sequence[Block], lower: Sequence[Block]) -> bool:
        roles = {self.roles[block] for block in (*upper, *lower)}
        has_group = any(block.is_group for block in (*upper, *lower))
        is_text_run = roles <= {Role.BODY, Role.LABEL, Role.PRICE} or roles <= set(HEADING_ROLES)
        return is_text_run and not has_group
