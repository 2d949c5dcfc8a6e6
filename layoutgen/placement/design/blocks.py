"""Build the blocks of a page: texts, containers, pictures and groups, each as one node."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched

from layoutgen.placement.design import config
from layoutgen.placement.design.clusters import Cluster, cluster_instances, merge_pictures
from layoutgen.placement.design.hierarchy import Hierarchy
from layoutgen.placement.design.nodes import (
    Frame,
    Node,
    Picture,
    Row,
    Rule,
    Spacer,
    Text,
    equalize_nodes,
    stack_nodes,
)
from layoutgen.placement.design.tables import (
    ListItem,
    arrange_grid,
    arrange_list,
    choose_column_count,
)
from layoutgen.scene import Arrangement, CanvasRegion, Relation, Role
from layoutgen.typography import split_words, wrap_words


@dataclass(eq=False)
class Block:
    node: Node
    heads: list[int]  # the instances that it is made of, without their contents and labels
    indices: list[int]  # with them
    is_picture: bool = False
    is_group: bool = False


class BlockBuilder:
    """Builds blocks for a page of `width` by `height`."""

    def __init__(self, hierarchy: Hierarchy, width: float, height: float) -> None:
        self.hierarchy, self.width, self.height = hierarchy, width, height
        self.things, self.roles = hierarchy.things, hierarchy.roles
        self.surfaces: list[int] = []  # instances whose contents are typeset as a nested page
        self.sequences: list[tuple[Arrangement, list[int]]] = []  # groups of unlike members
        self.gutter = config.GUTTER

    def build_blocks(
        self, siblings: Sequence[int], picture_size: float | None = None
    ) -> list[Block]:
        speakers = self.hierarchy.speakers
        balloons = [index for index in siblings if self._find_speaker(index, siblings) is not None]
        clusters = cluster_instances(self.hierarchy, [n for n in siblings if n not in balloons])
        blocks = self._extract_groups(clusters)
        clusters = merge_pictures(self.hierarchy, clusters)
        picture_count = sum(map(self._is_picture, clusters))
        share_count = picture_count + len(blocks) + 3 * any(self._is_sheet(c[0]) for c in clusters)
        size = picture_size or config.PICTURE_SIZE / math.sqrt(share_count or 1)
        is_logo_alone = not (picture_count or blocks) and len(clusters) <= 3
        for cluster in clusters:
            is_picture = self._is_picture(cluster) or (
                is_logo_alone
                and self.roles[cluster[0]] in (Role.LOGO, Role.ICON)
                and not (picture_size or self.things[cluster[0]].regions)
                and self.width < config.MIN_LINE_ASPECT * self.height
            )
            node = self._build_unit(cluster, size if is_picture else None)
            blocks.append(Block(node, cluster, self._expand(cluster), is_picture))
        for block in blocks:
            if spoken := [n for n in balloons if speakers[n] in block.indices]:
                block.node = stack_nodes([self._build_balloons(spoken), block.node], 0)
                block.indices += self._expand(spoken)
        return sorted(blocks, key=lambda block: min(block.heads))

    def _find_speaker(self, index: int, siblings: Sequence[int]) -> int | None:
        speaker = self.hierarchy.speakers.get(index)
        is_placed = any(
            CanvasRegion.BOTTOM in self.things[n].regions for n in self._expand([index])
        )
        if speaker is None or is_placed or self.roles[speaker] == Role.BACKDROP:
            return None
        roots = set(self.hierarchy.iterate_ancestors(speaker)) & set(siblings)
        return speaker if roots and roots.isdisjoint(self.hierarchy.speakers) else None

    def _expand(self, indices: Iterable[int]) -> list[int]:
        return [n for index in indices for n in self.hierarchy.iterate_subtree(index)]

    def _is_sheet(self, index: int) -> bool:
        """Check for a container that is a page of its own, such as a screen or a brochure."""
        hierarchy = self.hierarchy
        size = len(self._expand(hierarchy.contents[index]))
        return (
            self.roles[index] == Role.CONTAINER
            and size >= config.MIN_SHEET_ELEMENTS - 1
            and 2 * size >= len(self.things) - 1
            and not any(index in group.members for group in hierarchy.groups)
        )

    def _is_picture(self, cluster: Cluster) -> bool:
        return self.roles[cluster[0]] is None or self._is_sheet(cluster[0])

    def _extract_groups(self, clusters: list[Cluster]) -> list[Block]:
        """Remove the members of each group from `clusters`, and return the groups' blocks."""
        blocks = []
        for group in self.hierarchy.groups:
            owners = {index: cluster for cluster in clusters for index in self._expand(cluster)}
            members = list({owners[n][0]: owners[n] for n in group.members if n in owners}.values())
            if len(members) < 2:
                continue
            heads = [cluster[0] for cluster in members]
            if not self._are_alike(heads):
                self.sequences.append((group.arrangement, heads))
                continue
            clusters[:] = [cluster for cluster in clusters if cluster not in members]
            indices = self._expand(index for cluster in members for index in cluster)
            node = self._build_table(group.arrangement, members)
            blocks.append(Block(node, heads, indices, is_group=True))
        return blocks

    def _are_alike(self, heads: Sequence[int]) -> bool:
        roles = {self.roles[index] for index in heads}
        is_mixed = len({self.hierarchy.is_text(index) for index in heads}) > 1
        has_lead = len(roles) > 1 and not roles.isdisjoint((Role.TITLE, Role.LOGO, Role.CONTAINER))
        return not (is_mixed or has_lead)

    def _build_table(self, arrangement: Arrangement, members: list[Cluster]) -> Node:
        heads, size = [cluster[0] for cluster in members], config.GROUP_PICTURE_SIZE
        has_frames = all(map(self._is_frame, heads))
        sides = {self._find_side(self._get_labels(cluster), cluster) for cluster in members}
        if (arrangement == Arrangement.COLUMN or Relation.RIGHT in sides) and not has_frames:
            return arrange_list(
                [self._build_horizontal_parts(cluster, size) for cluster in members]
            )
        column_count = {Arrangement.ROW: len(heads), Arrangement.COLUMN: 1}.get(arrangement)
        if row_count := self.things[heads[0]].row_count:
            column_count = math.ceil(len(heads) / row_count)
        column_count = column_count or choose_column_count(len(heads), self.width / self.height)
        if has_frames and not any(self.hierarchy.labels[head] for head in heads):
            contents = [self._build_parts(self.hierarchy.contents[head]) for head in heads]
            return arrange_grid(contents, heads, column_count, self.gutter)
        units = [self._build_vertical_parts(cluster, size) for cluster in members]
        return arrange_grid(units, (), column_count, self.gutter)

    def _build_unit(self, cluster: Cluster, picture_size: float | None) -> Node:
        labels = self._get_labels(cluster)
        is_price_line = self.hierarchy.is_text(cluster[0]) and any(
            self.roles[index] == Role.PRICE for index in labels
        )
        if is_price_line or self._find_side(labels, cluster) in (Relation.LEFT, Relation.RIGHT):
            parts = [part for part in self._build_horizontal_parts(cluster, picture_size) if part]
            is_reversed = self._find_side(labels, cluster) == Relation.LEFT
            return Row(parts[::-1] if is_reversed else parts, config.LIST_GAP)
        return stack_nodes(self._build_vertical_parts(cluster, picture_size), config.TIGHT_GAP)

    def _build_vertical_parts(self, cluster: Cluster, picture_size: float | None) -> list[Node]:
        labels = self._get_labels(cluster)
        above = [n for n in labels if self._find_side([n], cluster) == Relation.ABOVE]
        below = [n for n in labels if n not in above]
        head = self._build_head(cluster, picture_size)
        return [*self._build_parts(above), head, *self._build_parts(below)]

    def _build_horizontal_parts(self, cluster: Cluster, picture_size: float | None) -> ListItem:
        labels, head = self._get_labels(cluster), self._build_head(cluster, picture_size)
        is_text = self.hierarchy.is_text(cluster[0])
        price = next((n for n in labels if self.roles[n] == Role.PRICE), None)
        lines = [head] * is_text + self._build_parts([n for n in labels if n != price])
        return (
            None if is_text else head,
            stack_nodes(lines, config.TIGHT_GAP / 2) if lines else None,
            None if price is None else self._build_unit([price], None),
        )

    def _build_parts(self, children: Sequence[int]) -> list[Node]:
        return [block.node for block in self.build_blocks(children, config.GROUP_PICTURE_SIZE)]

    def _get_labels(self, cluster: Cluster) -> list[int]:
        return [label for index in cluster for label in self.hierarchy.labels[index]]

    def _find_side(self, labels: Sequence[int], cluster: Cluster) -> Relation | None:
        """Return the side of `cluster` on which one of `labels` is stated to be."""
        for r in self.hierarchy.instances.find(*config.CONVERSE_SIDES):
            if r.subject in labels and r.object in cluster:
                return r.link.relation
            if r.object in labels and r.subject in cluster:
                return config.CONVERSE_SIDES[r.link.relation]  # type: ignore[index]
        return None

    def _is_frame(self, index: int) -> bool:
        has_contents = self.roles[index] and self.hierarchy.contents[index]
        return bool(has_contents) and not self._is_sheet(index)

    def _build_head(self, cluster: Cluster, picture_size: float | None) -> Node:
        index, hierarchy = cluster[0], self.hierarchy
        thing, role = self.things[index], self.roles[index]
        if thing.text:
            width = config.MAX_SPEECH_LINE_WIDTH if role == Role.SPEECH else config.MAX_LINE_WIDTH
            return Text(index, thing.text, self._choose_font_scale(index), width)
        if self._is_frame(index):
            content = stack_nodes(self._build_parts(hierarchy.contents[index]), config.TIGHT_GAP)
            return Frame(index, content, config.CONTAINER_PADDING)
        if hierarchy.is_text(index):
            aspect = config.PLACEHOLDER_ASPECT
            return Picture(cluster, aspect, hierarchy.font_scales[index] * math.sqrt(aspect))
        if (
            role == Role.CONNECTOR
            and thing.count == 1
            and len(self.things) > 2
            and self._is_line(index)
        ):
            return Rule(index)
        self.surfaces += [n for n in cluster if hierarchy.contents[n]]
        return self._build_picture(cluster, picture_size)

    def _is_line(self, index: int) -> bool:
        """Check whether a connector runs across the page, unlike an arrow beside something."""
        pairs = self.hierarchy.instances.find(
            Relation.LEFT, Relation.RIGHT, Relation.BESIDE, Relation.BETWEEN
        )
        return not any(index in pair[:2] for pair in pairs)

    def _choose_font_scale(self, index: int) -> float:
        """Shrink a title slightly if that keeps it on one line and the largest text."""
        scales = self.hierarchy.font_scales
        if self.roles[index] != Role.TITLE:
            return scales[index]
        line_width = wrap_words(split_words(self.things[index].text), math.inf)[1]
        fitting = self.width / line_width / config.MAX_UNIT * config.FIT_BACKOFF
        others = (config.MIN_SIZE_STEP * scale for other, scale in scales.items() if other != index)
        minimum = max([config.MIN_TITLE_SHRINK * scales[index], *others])
        return fitting if minimum <= fitting < scales[index] else scales[index]

    def _build_picture(self, cluster: Cluster, size: float | None) -> Picture:
        role, is_sheet = self.roles[cluster[0]], self._is_sheet(cluster[0])
        if (
            role in config.GRAPHIC_SIZES
            and not is_sheet
            and (size or 0) <= config.GROUP_PICTURE_SIZE
        ):
            emphasis = config.EMPHASIS_FACTOR ** self.things[cluster[0]].emphasis
            return Picture(cluster, 1, emphasis * config.GRAPHIC_SIZES[role])
        size, aspect = size or config.GROUP_PICTURE_SIZE, self._estimate_aspect(cluster)
        text_count = len(self._expand(cluster)) - len(cluster) - len(self._get_labels(cluster))
        if is_sheet or 2 * text_count >= len(self.things):
            size, aspect = config.SHEET_SIZE, self.width / self.height if is_sheet else aspect
        extent = config.MAX_PICTURE_EXTENT / config.MAX_UNIT
        size = min(size, extent * self.width / aspect**0.5, extent * self.height * aspect**0.5)
        max_width = self.width * (1 if is_sheet else config.PREFERRED_PICTURE_WIDTH)
        max_width = min(max_width, self.height * aspect)
        fills_cell = is_sheet or len(cluster) > 1
        if (
            fills_cell
            or text_count
            or size <= config.GROUP_PICTURE_SIZE
            or not (thing := self.things[cluster[0]]).box_prior
        ):
            return Picture(cluster, aspect, size, max_width, fills_cell)
        limit = config.MAX_PRIOR_GROWTH * thing.prior_size
        size = min(size, thing.prior_size / config.MAX_UNIT)
        return Picture(cluster, aspect, size, max_width, width_limit=limit * aspect**0.5)

    def _estimate_aspect(self, cluster: Cluster) -> float:
        thing, (low, high) = self.things[cluster[0]], config.PICTURE_ASPECT_RANGE
        if len(cluster) > 1:
            return min(len(cluster) ** config.CLUSTER_ASPECT_EXPONENT, high)
        ratios = [thing.box_prior[2] - thing.box_prior[3]] if thing.box_prior else []
        ratios += (
            [thing.log_size[1] - thing.log_size[0]] if thing.log_size and not thing.role else []
        )
        return min(max(math.exp(sum(ratios) / (len(ratios) or 1)), low), high)

    def _build_balloons(self, balloons: list[int]) -> Node:
        """Give each speaker a column, and start a new line where the reading order turns back."""
        speakers = self.hierarchy.order_speakers(balloons)
        lines: dict[int, dict[int, Node]] = defaultdict(dict)
        line, previous = 0, -1
        for index in balloons:
            column = speakers.index(self.hierarchy.speakers[index])
            line, previous = line + (column <= previous), column
            lines[line][column] = self._build_unit([index], None)
        rows = [
            Row([cells.get(n, Spacer()) for n in range(len(speakers))], config.LIST_GAP, 1)
            for cells in lines.values()
        ]
        return Frame(None, stack_nodes(rows, config.TIGHT_GAP), (0, config.TIGHT_GAP), True)

    def build_panels(self, panels: dict[int, list[int]]) -> Block:
        """Build the grid of a comic. `panels` maps each panel number to its root instances."""
        units: list[Node] = []
        for _, roots in sorted(panels.items()):
            frame = next((index for index in roots if self.roles[index] == Role.PANEL), None)
            blocks = self.build_blocks([n for n in roots if n != frame], config.PANEL_PICTURE_SIZE)
            nodes = [block.node for block in sorted(blocks, key=lambda block: block.is_picture)]
            content = stack_nodes(nodes or [Spacer()], config.TIGHT_GAP)
            units.append(Frame(frame, content, config.PANEL_PADDING, fills_cell=True))
        column_count = choose_column_count(len(units), self.width / self.height)
        cell = Picture([], self.width / self.height, 1, self.width, fills_cell=True)
        cells = equalize_nodes([*units, cell])[
            :-1
        ]  # the empty picture makes the grid fill the page
        lines = [Row(line, config.PANEL_GAP, 1) for line in batched(cells, column_count)]
        roots = [index for indices in panels.values() for index in indices]
        node = stack_nodes(equalize_nodes(lines), config.PANEL_GAP)
        return Block(node, roots, self._expand(roots), is_group=True)
