"""Encode the concepts and captions that photo search scores each photo against."""

import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from layoutgen.datasets.coco import read_coco
from layoutgen.language.common_objects import COMMON_OBJECTS
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.language.word_vectors import WORD_PATTERN
from layoutgen.photos.retrieval.encoder import ImageTextEncoder
from layoutgen.photos.retrieval.references import ReferenceEmbeddings
from layoutgen.scene import SOLID_CATEGORIES, NounCategory

CONCEPT_COUNT, CAPTION_COUNT = 500, 4000


def build_references(
    data_directory: Path, prompts: Sequence[str], vocabulary: Vocabulary, model: str
) -> ReferenceEmbeddings:
    """Encode the most frequent object and place nouns, and a sample of COCO's captions."""
    captions = [photo.captions[0] for photo in read_coco(data_directory, "train") if photo.captions]
    words = (word for text in (*captions, *prompts) for word in WORD_PATTERN.findall(text.lower()))
    word_counts = Counter(map(vocabulary.lexicon.singularize, words))
    categories = (*SOLID_CATEGORIES, NounCategory.PLACE)

    def is_concept(word: str) -> bool:
        is_noun = vocabulary.vectors.embed(word)[-5] > 0.6
        return is_noun and len(word) > 2 and vocabulary.lexicon.categories.get(word) in categories

    names = list(
        dict.fromkeys(
            [*COMMON_OBJECTS, *(word for word, _ in word_counts.most_common() if is_concept(word))]
        )
    )
    return ReferenceEmbeddings.encode(
        ImageTextEncoder(model),
        names[:CONCEPT_COUNT],
        random.Random(0).sample(captions, min(CAPTION_COUNT, len(captions))),
    )
