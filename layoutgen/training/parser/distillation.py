"""Label unannotated prompts with a teacher, for the shipped parser to learn from."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from random import Random

import numpy as np
import torch
from accelerate import PartialState

from layoutgen.datasets.annotations import AnnotatedPrompt, ObjectAnnotation, SpanAnnotation
from layoutgen.datasets.coco import read_coco
from layoutgen.datasets.public_prompts import read_public_prompts
from layoutgen.layout import STYLE_KEYS
from layoutgen.parsing.graph import Graph
from layoutgen.parsing.label_schema import PROMPT_FLAGS
from layoutgen.parsing.linking import decode_links
from layoutgen.parsing.parser import create_graph
from layoutgen.parsing.tagging import decode_tags
from layoutgen.parsing.tokenization import MentionSpan, SubwordTokenizer
from layoutgen.training.loop import Batch, move_batch
from layoutgen.training.parser.dataset import MAX_LENGTH
from layoutgen.training.parser.examples import ParserExample
from layoutgen.training.parser.loss import ParserLoss, collate_examples
from layoutgen.training.sources import Sources

BATCH_SIZE = 64
SENTENCE_END = re.compile(r"(?<=[a-z][.!?])\s+(?=[A-Z])")
SENTENCE_KEEP_PROBABILITY, SPLICE_PROBABILITY = 0.7, 0.5
FURNISHING_COUNT = 4
CAPTION_COUNT = 15_000


def collect_prompts(sources: Sources, records: Sequence[AnnotatedPrompt]) -> list[str]:
    """Return unannotated public prompts, COCO captions and recombined prompts."""
    annotated = {record.prompt for record in (*records, *sources.read_held_out_records())}
    public = [text for text in read_public_prompts(sources.data).values() if text not in annotated]
    captions = [text for image in read_coco(sources.data, "train") for text in image.captions[:1]]
    return [*public, *captions[:CAPTION_COUNT], *recombine_prompts(records, len(records) // 2)]


def recombine_prompts(records: Sequence[AnnotatedPrompt], count: int) -> list[str]:
    """Make new long prompts by dropping sentences, and by adding one from a similar prompt."""
    rng, by_genre = Random(0), defaultdict(list)
    for record in records:
        if len(sentences := SENTENCE_END.split(record.prompt)) > 2:
            by_genre["design" in record.flags].append(sentences)
    sources = [(sentences, genre) for genre in by_genre.values() for sentences in genre]
    prompts = []
    for (first, *others), genre in rng.choices(sources, k=count) if sources else ():
        kept = [first, *(text for text in others if rng.random() < SENTENCE_KEEP_PROBABILITY)]
        if rng.random() < SPLICE_PROBABILITY:
            kept.insert(rng.randint(1, len(kept)), rng.choice(rng.choice(genre)[1:]))
        prompts.append(" ".join(kept))
    return prompts


@torch.no_grad()
def predict_graphs(
    model: ParserLoss, tokenizer: SubwordTokenizer, prompts: Sequence[str]
) -> Iterator[tuple[str, Graph]]:
    """Yield each prompt of usable length with its graph, the shortest first."""
    device, catalog = PartialState().device, model.catalog
    model.to(device).eval()
    pairs = ((prompt, create_graph(prompt)) for prompt in prompts)
    usable = sorted(
        (p for p in pairs if 0 < len(p[1].tokens) <= MAX_LENGTH), key=lambda p: len(p[1].tokens)
    )

    def collate(graphs: Sequence[Graph], mentions: Sequence[list[MentionSpan]]) -> Batch:
        examples = [
            ParserExample(list(g.tokens), m, False, {})
            for g, m in zip(graphs, mentions, strict=True)
        ]
        return move_batch(collate_examples(examples, tokenizer), device)

    for batch in batched(usable, BATCH_SIZE):
        graphs = [graph for _, graph in batch]
        states, *logits = model.run_tagger(collate(graphs, [[]] * len(graphs)))
        mentions = [
            decode_tags(graph, catalog, tags[: len(graph.tokens)], text)
            for graph, tags, text in zip(graphs, *(x.cpu().numpy() for x in logits), strict=True)
        ]
        outputs = (x.cpu().numpy() for x in model.run_linker(states, collate(graphs, mentions)))
        for graph, spans, mention_logits, links in zip(graphs, mentions, *outputs, strict=True):
            if any(span.kind != "attribute" for span in spans):
                count = len(spans)
                candidates = np.tile(np.arange(count), (count, 1))
                decode_links(
                    graph, catalog, spans, mention_logits[:count], links[:count, :count], candidates
                )
        yield from batch


def convert_graph(prompt: str, graph: Graph) -> AnnotatedPrompt:
    """Express a predicted graph as an annotation."""
    keys = {entity: str(index) for index, entity in enumerate(graph.entities)}
    record = AnnotatedPrompt(prompt, shot=graph.shot, panel_count=graph.panel_count)
    record.flags = (graph.flags & set(PROMPT_FLAGS)) | ({"foreign"} if graph.is_foreign else set())
    record.empty_regions = graph.empty_regions
    record.links = [(keys[a], name, keys[b]) for a, name, b in graph.relations]
    spans: dict[MentionSpan, SpanAnnotation] = {}
    for entity, key in keys.items():
        for mention in (*entity.mentions, *entity.attribute_spans):
            start, end = graph.get_span(mention.start, mention.end)
            name_start = (
                graph.tokens[graph.find_name_start(mention)].start
                if mention.kind == "mention"
                else None
            )
            spans.setdefault(
                mention, SpanAnnotation(mention.kind, start, end, name_start, [])
            ).object_keys.append(key)
        record.objects[key] = ObjectAnnotation(
            spans[entity.mentions[0]],
            flags=entity.flags - {"several"},
            count_mode=entity.count_modes[0],
            box_prior=entity.box_prior,
        )
        if entity.tool:
            record.objects[f"tool {key}"] = ObjectAnnotation(None, implied_label=entity.tool[0])
            record.links.append((key, entity.tool[1], f"tool {key}"))
    for label, _, _ in graph.furnishings[:FURNISHING_COUNT]:
        record.objects[label] = ObjectAnnotation(None, implied_label=label)
    record.spans = list(spans.values())
    for tag in ("background", "negation", "negative", *STYLE_KEYS):
        for start, end in (graph.get_span(*run) for run in graph.find_tag_runs(tag)):
            kind, name_start = ("negation", start) if tag == "negative" else (tag, None)
            record.spans.append(SpanAnnotation(kind, start, end, name_start, []))
    record.spans.sort(key=lambda span: span.start)
    return record
