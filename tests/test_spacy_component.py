"""Test the parser as a component of a user's spaCy pipeline."""

import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import spacy
from spacy import displacy
from spacy.tokens import DocBin

from layoutgen.spacy_component import create_component

CAPTION = "A woman riding a brown horse on the beach"
TRIPLES = [("A woman", "riding", "on", "a brown horse")]


@pytest.fixture(scope="module")
def nlp():
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    nlp.add_pipe("layoutgen")
    return nlp


def get_triples(doc):
    return [
        (s._.subject.text, s.text, s._.relation, s._.object.text) for s in doc.spans["relations"]
    ]


def test_mentions_and_relations_are_spans(nlp):
    doc = nlp(CAPTION)
    mentions = doc.spans["mentions"]
    assert [(s.text, s.label_) for s in mentions] == [
        ("A woman", "woman"),
        ("a brown horse", "horse"),
    ]
    assert get_triples(doc) == TRIPLES
    assert (mentions[0]._.relation, mentions[0]._.subject, doc._.parse_error) == (None, None, None)


@pytest.mark.parametrize(
    "text",
    ["", "ein Hund liegt unter dem Tisch und schläft", "a " * 6000],
    ids=["empty", "foreign", "long"],
)
def test_a_rejected_text_does_not_abort_the_stream(nlp, text):
    rejected, accepted = nlp.pipe([text, CAPTION])
    assert rejected._.parse_error and not rejected.spans["mentions"]
    assert get_triples(accepted) == TRIPLES


def test_documents_and_pipelines_can_be_serialized(nlp, tmp_path):
    data = DocBin(docs=[nlp(CAPTION)], store_user_data=True).to_bytes()
    [doc] = DocBin(store_user_data=True).from_bytes(data).get_docs(spacy.blank("en").vocab)
    assert get_triples(doc) == TRIPLES
    nlp.to_disk(tmp_path)
    assert get_triples(spacy.load(tmp_path)(CAPTION)) == TRIPLES


@pytest.mark.parametrize(("key", "label"), [("mentions", "horse"), ("relations", "on")])
def test_displacy_renders_the_spans(nlp, key, label):
    doc = nlp(CAPTION)
    assert label in [
        span["label"] for span in displacy.parse_spans(doc, {"spans_key": key})["spans"]
    ]
    assert "riding" in displacy.render(doc, style="span", options={"spans_key": key})


def test_the_entry_point_loads_the_factory():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["spacy_factories"]["layoutgen"]
    assert EntryPoint("layoutgen", target, "spacy_factories").load() is create_component
