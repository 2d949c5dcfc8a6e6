"""Load the paper's word vectors from a GloVe text file or a spaCy model."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import spacy

from layoutgen.datasets.files import open_text
from layoutgen.errors import LayoutError, wrap_load_errors
from layoutgen.language.word_vectors import WordVectors


def tokenize_text(text: str) -> list[str]:
    """Split `text` into lower-case words without punctuation, as in the paper."""
    return re.sub(r"[^\w\s]", "", text.lower()).split()


def load_embeddings(source: str, texts: Iterable[str]) -> WordVectors:
    """Load only the vectors of the words in `texts`, since all of GloVe takes gigabytes."""
    required_words = {word for text in texts for word in tokenize_text(text)}
    if Path(source).is_file():
        with open_text(Path(source)) as file:
            rows = (line.rstrip().partition(" ") for line in file)
            vectors = {
                word: np.array(values.split(), np.float32)
                for word, _, values in rows
                if word in required_words and values[:1] in "-0123456789"
            }
    else:
        with wrap_load_errors(source):
            vocab = spacy.load(source, exclude=["tagger", "parser", "ner"]).vocab
        vectors = {
            word: np.asarray(vocab.get_vector(word))
            for word in required_words
            if vocab.has_vector(word)
        }
    if not vectors:
        raise LayoutError(f"{source} has no vectors for these captions' words")
    words = sorted(vectors)
    return WordVectors(words, np.array([vectors[word] for word in words]))
