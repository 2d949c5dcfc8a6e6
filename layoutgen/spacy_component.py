"""Register the parser as the spaCy component "layoutgen", which works with any tokenizer.

Annotations are stored as plain data, so documents can be serialized and sent between processes.
"""

from dataclasses import dataclass
from functools import partial

from spacy.language import Language
from spacy.tokens import Doc, Span

from layoutgen import scene
from layoutgen.errors import LayoutError
from layoutgen.pipeline import LayoutPipeline, get_default_pipeline

MENTIONS_KEY = "mentions"
RELATIONS_KEY = "relations"
TRIPLES_KEY = "layoutgen.triples"  # in `Doc.user_data`: relation span id to its fields


@dataclass
class SceneAnnotator:
    """Set `doc.spans["mentions"]` and `doc.spans["relations"]`."""

    pipeline: LayoutPipeline

    def __call__(self, doc: Doc) -> Doc:
        try:
            parsed = self.pipeline.parse(doc.text)
        except LayoutError as error:  # one rejected text must not abort `nlp.pipe`
            parsed, doc._.parse_error = scene.Scene(doc.text), str(error)
        doc.spans[MENTIONS_KEY] = [
            span
            for index, item in enumerate(parsed.things)
            for offsets in (item.span, *item.mention_spans)
            if (span := _align_span(doc, offsets, item.label, _format_object_id(index))) is not None
        ]
        relations, triples = [], {}
        for index, relationship in enumerate(parsed.links):
            relation, span_id = (
                str(relationship.relation or relationship.predicate),
                f"relation-{index}",
            )
            # An implied relation has no words, so it uses the span of its subject.
            for offsets in (relationship.span, parsed.things[relationship.subject].span):
                if (span := _align_span(doc, offsets, relation, span_id)) is not None:
                    relations.append(span)
                    triples[span_id] = {
                        "subject": relationship.subject,
                        "object": relationship.object,
                        "second_object": relationship.second_object,
                    }
                    break
        doc.spans[RELATIONS_KEY], doc.user_data[TRIPLES_KEY] = relations, triples
        return doc


@Language.factory(
    "layoutgen",
    default_config={"weights": None},
    assigns=["doc.spans", "span._.subject", "span._.relation", "span._.object"],
)
def create_component(nlp: Language, name: str, weights: str | None) -> SceneAnnotator:
    """Load the bundled weights, or the directory `weights` that `layoutgen train` wrote."""
    if weights is None:
        return SceneAnnotator(get_default_pipeline())
    return SceneAnnotator(LayoutPipeline.from_pretrained(weights))


def _format_object_id(index: int) -> str:
    return f"object-{index}"


def _align_span(doc: Doc, offsets: scene.Span, label: str, span_id: str) -> Span | None:
    """Return the tokens that overlap the character `offsets`, or None if those are empty."""
    start, end = offsets
    if start == end:
        return None
    return doc.char_span(start, end, label, alignment_mode="expand", span_id=span_id)


def _get_triple(span: Span) -> dict[str, int | None]:
    return span.doc.user_data.get(TRIPLES_KEY, {}).get(span.id_, {})


def _get_relation(span: Span) -> str | None:
    return span.label_ if _get_triple(span) else None


def _get_argument(role: str, span: Span) -> Span | None:
    """Return the first mention of the object that has `role` in the relation `span`."""
    if (index := _get_triple(span).get(role)) is None:
        return None
    mentions = span.doc.spans[MENTIONS_KEY]
    return next((mention for mention in mentions if mention.id_ == _format_object_id(index)), None)


Doc.set_extension("parse_error", default=None, force=True)
Span.set_extension("relation", getter=_get_relation, force=True)
for _role in ("subject", "object", "second_object"):
    Span.set_extension(_role, getter=partial(_get_argument, _role), force=True)
