"""Learn each noun's category from a few thousand labelled nouns."""

from collections.abc import Iterable

import torch
from torch import nn

from layoutgen.datasets.wordnet import WordNet
from layoutgen.language.lexicon import Lexicon
from layoutgen.language.word_vectors import WordVectors
from layoutgen.scene import NOUN_CATEGORIES, SOLID_CATEGORIES, NounCategory
from layoutgen.training.word_lists import read_sections

MAX_HYPERNYMS = 6
SINGULAR_OVERRIDES = {
    "people": "person",
    "cattle": "cow",
    "bikers": "biker",
    "dice": "dice",
    "graffiti": "graffiti",
}


def learn_lexicon(wordnet: WordNet, vectors: WordVectors) -> Lexicon:
    sections = read_sections("nouns.txt")
    labelled = {word: category for category in NOUN_CATEGORIES for word in sections[category]}

    def is_singular(name: str) -> bool:
        head = name.rpartition(" ")[2]
        return head.endswith(("ss", "us", "is")) or not wordnet.find_lemmas(head, "noun")

    fractions = {
        name: wordnet.get_category_fractions(name)
        for name in wordnet.senses["noun"]
        if is_singular(name)
    }
    categories = {
        name: max(by_category, key=by_category.__getitem__)
        for name, by_category in fractions.items()
    }
    categories = {
        name: category
        for name, category in categories.items()
        if _is_common_name(name, category, vectors)
    }
    confident = {
        n: k for n, k in categories.items() if fractions[n][k] > 0.95 and n in vectors.word_indices
    }
    unlisted = (
        w for w in vectors.word_indices if w.isalpha() and not any(wordnet.get_pos_fractions(w))
    )
    words = [name for name in categories if name in vectors.word_indices and " " not in name]
    words += [
        w for w in unlisted if len(w) > 2 and not (w[-1] == "s" and w[:-1] in vectors.word_indices)
    ]
    categories |= _classify_words(words, labelled, confident, vectors)
    categories |= {
        name: category for name, category in confident.items() if category in SOLID_CATEGORIES
    } | labelled
    for name, category in categories.items():  # WordNet classifies "fire hydrant" as a place
        head = labelled.get(name.rpartition(" ")[2])
        if (
            name not in labelled
            and head in SOLID_CATEGORIES
            and category not in (*SOLID_CATEGORIES, NounCategory.PART)
        ) or (
            name not in labelled
            and head == NounCategory.PLACE
            and category in (NounCategory.BUILDING, NounCategory.STUFF)
        ):
            categories[name] = head
    irregular = {
        plural: singular
        for plural, singular in wordnet.irregular["noun"].items()
        if plural in vectors.word_indices and singular in categories and plural not in labelled
    }
    for word in vectors.word_indices:  # "skies" is not "ski" and -es
        stems = [stem for stem in wordnet.find_lemmas(word, "noun") if stem in vectors.word_indices]
        if word.endswith("ies") and stems and word not in labelled:
            irregular[word] = min(stems, key=vectors.word_indices.__getitem__)
    solid_categories = {
        name: category
        for name, category in categories.items()
        if category in SOLID_CATEGORIES and name in vectors.word_indices
    }
    hypernyms = {
        name: names
        for name in solid_categories
        if (names := _find_hypernyms(name, solid_categories, wordnet))
    }
    return Lexicon(categories, irregular | SINGULAR_OVERRIDES, hypernyms)


def _find_hypernyms(name: str, categories: dict[str, NounCategory], wordnet: WordNet) -> str:
    """Join the synonyms and hypernyms of the first sense of `name` in its category."""
    senses = [
        entry
        for entry in wordnet.senses["noun"].get(name, [])
        if wordnet.get_category(entry) == categories[name]
    ][:1]
    names = []
    while senses and wordnet.get_category(senses[0]) == categories[name]:
        synset = wordnet.synsets[senses[0]]
        main_names = (n for n in synset.names if senses[0] in wordnet.senses["noun"].get(n, [])[:2])
        names += [n for n in main_names if n != name and categories.get(n) == categories[name]]
        senses = synset.parents[:1]
    return ",".join(names[:MAX_HYPERNYMS])


def _is_common_name(name: str, category: NounCategory, vectors: WordVectors) -> bool:
    """Reject rare compounds, which are mostly Latin names and jargon."""
    words = name.split()
    is_familiar = (
        all(word in vectors.word_indices for word in words) and category != NounCategory.ABSTRACT
    )
    return len(words) == 1 or (len(words) <= 3 and is_familiar and "of" not in words)


def _classify_words(
    words: list[str],
    labelled: dict[str, NounCategory],
    confident: dict[str, NounCategory],
    vectors: WordVectors,
) -> dict[str, NounCategory]:
    """Train a small MLP on the word vectors, and predict the category of each of `words`."""

    def embed_words(names: Iterable[str]) -> torch.Tensor:
        return torch.from_numpy(vectors.table[[vectors.word_indices[name] for name in names]])

    torch.manual_seed(0)
    embedded = {
        name: category for name, category in labelled.items() if name in vectors.word_indices
    }
    datasets = [
        (embed_words(entry), torch.tensor([NOUN_CATEGORIES.index(k) for k in entry.values()]))
        for entry in (embedded, confident)
    ]
    width = vectors.table.shape[1]
    classifier = nn.Sequential(
        nn.Dropout(0.15), nn.Linear(width, 128), nn.GELU(), nn.Linear(128, len(NOUN_CATEGORIES))
    )
    optimizer = torch.optim.AdamW(classifier.parameters(), 3e-3, weight_decay=0.1)
    for _ in range(1500):
        optimizer.zero_grad()
        for (x, y), weight in zip(datasets, (1.0, 0.4), strict=True):
            rows = torch.randint(len(y), (128,))
            (weight * nn.functional.cross_entropy(classifier(x[rows]), y[rows])).backward()
        optimizer.step()
    predictions = classifier.eval()(embed_words(words)).argmax(1).tolist()
    return {
        word: NOUN_CATEGORIES[prediction]
        for word, prediction in zip(words, predictions, strict=True)
    }
