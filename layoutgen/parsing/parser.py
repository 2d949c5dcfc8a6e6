"""Run tokenization, tagging and linking to convert texts to entity graphs and scenes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

from layoutgen.errors import LayoutError
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.parsing.graph import Graph
from layoutgen.parsing.json_prompts import build_json_scene
from layoutgen.parsing.linking import decode_links
from layoutgen.parsing.model import ParserModel, TaggerOutput
from layoutgen.parsing.scenes import build_scene
from layoutgen.parsing.tagging import decode_furnishings, decode_tags
from layoutgen.parsing.tokenization import tokenize_prompt
from layoutgen.prompt_syntax.normalization import normalize_prompt
from layoutgen.prompt_syntax.patterns import parse_json_prompt
from layoutgen.scene import Furnishing, Scene

BATCH_SIZE = 48  # texts


class Parser:
    """Parse captions and instructions. `component.py` exposes this class to spaCy."""

    def __init__(self, weights_directory: Path, vocabulary: Vocabulary) -> None:
        self.model = ParserModel(weights_directory)
        self._vocabulary = vocabulary

    def __call__(self, captions: Sequence[str]) -> list[Scene]:
        return list(self.stream(captions))

    def stream(self, captions: Sequence[str]) -> Iterator[Scene]:
        """Yield the scene of each caption, which is plain text or a JSON prompt."""
        json_prompts = [(caption, parse_json_prompt(caption)) for caption in captions]
        graphs = self._iter_graphs(caption for caption, fields in json_prompts if fields is None)
        for caption, fields in json_prompts:
            if fields is None:
                graph = self._validate_english(next(graphs), "caption")
                yield build_scene(caption, graph, self._vocabulary)
            else:
                yield build_json_scene(caption, fields, self._parse_plain_text)

    def parse(self, caption: str) -> Scene:
        return self([caption])[0]

    def suggest_furnishings(self, setting: str) -> tuple[Furnishing, ...]:
        """Return the objects that an illustrator would draw in `setting`, the likeliest first."""
        graph = create_graph(setting)
        if not _has_words(graph):
            return ()
        [(_, _, text_logits)] = self._prepare_tagging([graph])()
        return decode_furnishings(self.model.catalog, text_logits)

    def parse_graph(self, text: str, instruction: bool = False) -> Graph:
        """Return the entity graph of `text`, an edit instruction if `instruction` is true."""
        graph = create_graph(text)
        self._decode([graph], self._prepare_tagging([graph], instruction)())
        return self._validate_english(graph, "instruction" if instruction else "caption")

    def _iter_graphs(self, texts: Iterable[str]) -> Iterator[Graph]:
        """Yield decoded graphs, while a thread tags the next batch."""
        batches = batched(map(create_graph, texts), BATCH_SIZE)
        batch = next(batches, ())
        outputs = self._prepare_tagging(batch)()
        with ThreadPoolExecutor(1) as pool:
            for next_batch in batches:
                future = pool.submit(self._prepare_tagging(next_batch))
                self._decode(batch, outputs)
                yield from batch
                batch, outputs = next_batch, future.result()
        self._decode(batch, outputs)
        yield from batch

    def _prepare_tagging(
        self, graphs: Sequence[Graph], instruction: bool = False
    ) -> Callable[[], list[TaggerOutput]]:
        texts = [graph.tokens for graph in graphs if _has_words(graph)]
        return self.model.prepare_tagging(texts, instruction)

    def _decode(self, graphs: Sequence[Graph], tagger_outputs: list[TaggerOutput]) -> None:
        """Decode the tags, run the linker, and fill in `graphs`."""
        pending, catalog = [], self.model.catalog
        pairs = zip(filter(_has_words, graphs), tagger_outputs, strict=True)
        for graph, (states, *logits) in pairs:
            mentions = decode_tags(graph, catalog, *logits)
            if any(mention.kind != "attribute" for mention in mentions):
                pending.append((graph, states, mentions))
        inputs = [(graph.tokens, states, mentions) for graph, states, mentions in pending]
        for (graph, _, mentions), outputs in zip(pending, self.model.link(inputs), strict=True):
            decode_links(graph, catalog, mentions, *outputs)

    def _validate_english(self, graph: Graph, text_type: str) -> Graph:
        """Reject a foreign text, unless it names objects by known nouns, as "sushi, sake" does."""
        lexicon = self._vocabulary.lexicon
        words = (token.text.lower() for token in graph.tokens if token.text.isalpha())
        if graph.is_foreign and not (
            graph.entities and all(lexicon.singularize(w) in lexicon.categories for w in words)
        ):
            raise LayoutError(
                f"the {text_type} does not seem to be English: please write it in English"
            )
        return graph

    def _parse_plain_text(self, caption: str) -> Scene:
        return build_scene(caption, self.parse_graph(caption), self._vocabulary)


def create_graph(text: str) -> Graph:
    prompt = normalize_prompt(text)
    return Graph(prompt, tokenize_prompt(prompt))


def _has_words(graph: Graph) -> bool:
    return bool(graph.prompt.quotations) or any(token.text[0].isalpha() for token in graph.tokens)
