"""Represent a parsed text as a graph of entities and relations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from layoutgen.geometry import Box
from layoutgen.language.function_words import DANGLING_WORDS
from layoutgen.parsing.tokenization import MentionSpan, Token
from layoutgen.prompt_syntax.normalization import NormalizedPrompt
from layoutgen.prompt_syntax.regions import PromptRegion, parse_regions
from layoutgen.scene import Furnishing, ShotType, Span


@dataclass(eq=False)
class Entity:
    mentions: list[MentionSpan]  # the introducing mention is first
    numbers: list[tuple[int, int]]  # `(value, end_index)` within the first mention
    count_modes: list[str]  # `label_schema.COUNT_MODES`, by descending logit
    tool: tuple[str, str] | None  # an implied object's label, and the relation to it
    box_prior: tuple[float, ...]
    attribute_spans: list[MentionSpan] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    role_odds: dict[str, float] = field(default_factory=dict)  # by role flag


@dataclass
class Graph:
    prompt: NormalizedPrompt
    tokens: Sequence[Token]
    tags: list[str] = field(default_factory=list)
    entities: list[Entity] = field(default_factory=list)
    relations: list[tuple[Entity, str, Entity]] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    is_foreign: bool = False
    shot: ShotType | None = None
    empty_regions: list[Box] = field(default_factory=list)
    panel_count: int = 0
    furnishings: tuple[Furnishing, ...] = ()  # by descending logit

    def get_span(self, start: int, end: int) -> Span:
        """Return the character offsets of `tokens[start:end]`."""
        return self.tokens[start].start, self.tokens[end - 1].end

    def get_text(self, start: int, end: int) -> str:
        if start >= end:
            return ""
        return " ".join(self.prompt.text[slice(*self.get_span(start, end))].split()).replace(
            " ,", ","
        )

    def trim_dangling(self, start: int, end: int) -> int:
        """Return `end` moved back past any words that cannot end a phrase."""
        while end > start and not self.tokens[end - 1].is_quoted:
            word = self.tokens[end - 1].text.lower()
            is_attached = end - 1 > start and self.tokens[end - 2].end == self.tokens[end - 1].start
            if word != "," and (word not in DANGLING_WORDS or is_attached):
                break
            end -= 1
        return end

    def join_tagged_text(self, tag: str) -> str:
        """Return the distinct phrases tagged `tag`, separated by commas."""
        runs = ((start, self.trim_dangling(start, end)) for start, end in self.find_tag_runs(tag))
        phrases = (self.get_text(start, end).strip(" ,") for start, end in runs)
        return ", ".join(dict.fromkeys(p for p in phrases if any(map(str.isalnum, p))))

    def find_name_start(self, mention: MentionSpan) -> int:
        return next(n for n in range(mention.start, mention.end) if self.tags[n] != "modifier")

    def find_tag_runs(self, tag: str) -> list[tuple[int, int]]:
        """Return `(start, end)` for each maximal run of tokens tagged `tag`."""
        if tag not in self.tags:
            return []
        indices = [n for n, token_tag in enumerate(self.tags) if token_tag == tag]
        starts = [n for n in indices if not n or self.tags[n - 1] != tag]
        ends = [n + 1 for n in indices if self.tags[n + 1 : n + 2] != [tag]]
        return list(zip(starts, ends, strict=True))

    def get_region_box(self, token_index: int) -> Box | None:
        """Return the box that a regional prompt assigns to the token at `token_index`."""
        if not self.prompt.is_regional:
            return None
        offset = self.tokens[token_index].start
        return next((s.area for s in self._regions if s.start <= offset < s.end), None)

    @cached_property
    def _regions(self) -> list[PromptRegion]:
        common_end = max(
            self.prompt.masked_source.rfind(keyword) for keyword in ("ADDCOMM", "ADDBASE")
        )
        mentions = (
            mention
            for entity in self.entities
            for mention in entity.mentions + entity.attribute_spans
        )
        starts = (self.tokens[mention.start].start for mention in mentions)
        return parse_regions(
            self.prompt.masked_source,
            min((offset for offset in starts if offset > common_end), default=0),
        )

    def get_related(self, subject: Entity, relation: str) -> list[Entity]:
        return [b for a, name, b in self.relations if a is subject and name == relation]
