"""Write and inflect English noun phrases and clauses, on word boundaries."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from layoutgen.language.function_words import DANGLING_WORDS, LIST_CONJUNCTION
from layoutgen.language.lexicon import Lexicon
from layoutgen.language.numerals import spell_number
from layoutgen.language.phrases import add_article
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.scene import NounCategory, Relation

ARTICLE_PREFIX = re.compile("^(?:an?|the) ", re.IGNORECASE)
POSSESSIVES = frozenset("his her its their".split())
COORDINATORS = frozenset({LIST_CONJUNCTION, "while", "but"})
MIRRORED_WORDS = {"left": "right", "right": "left"}
PREPOSITIONS = frozenset("at in on under during with by near against inside across".split())
TEXT_VERBS = frozenset("titled entitled called saying reading says reads that which".split())
INCOMPLETE_ENDINGS = DANGLING_WORDS | PREPOSITIONS | TEXT_VERBS | {"there", "featuring", "showing"}
BASIC_COLORS = frozenset("red yellow green blue purple pink brown black white grey gray".split())
COLORS = BASIC_COLORS | frozenset(
    "orange violet silver gold golden scarlet crimson maroon teal turquoise navy beige tan cyan "
    "magenta ginger".split()
)
# A setting has at most one word of each group: time of day, season, weather.
CONDITION_GROUPS = tuple(
    frozenset(words.split())
    for words in (
        "night nighttime midnight day daytime daylight noon morning afternoon evening dawn dusk "
        "sunrise sunset twilight",
        "spring summer autumn fall winter",
        "rain rainy raining snowing snowy fog foggy mist misty sunny cloudy overcast storm stormy",
    )
)
PLURAL_VERBS = {"is": "are", "was": "were", "has": "have", "does": "do"}
MIN_ADJECTIVE_SIMILARITY = 0.55  # from which a new adjective replaces an old one
_PREDICATES = {Relation.BESIDE: "next to", Relation.APART: "far from"}


def join_phrases(phrases: Sequence[str]) -> str:
    """Join `phrases` as "a, b and c"."""
    return f" {LIST_CONJUNCTION} ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def partition_phrase(phrase: str, label: str) -> tuple[str, str, str]:
    """Split `phrase` around `label` as whole words, as `str.partition` does around a substring."""
    match = re.search(rf"(?<![\w-]){re.escape(label)}(?![\w-])", phrase, re.IGNORECASE)
    return (phrase[: match.start()], match[0], phrase[match.end() :]) if match else (phrase, "", "")


def quantify_phrase(phrase: str, label: str, count: int, lexicon: Lexicon) -> str:
    """Return "two red cars" for the single-instance `phrase` "a red car" and a `count` of 2."""
    if count == 1:
        return phrase
    before, name, after = partition_phrase(ARTICLE_PREFIX.sub("", phrase), label)
    return f"{spell_number(count)} {before}{name and lexicon.pluralize(name)}{after}"


def list_instances(instances: Iterable[tuple[str, str]], lexicon: Lexicon) -> str:
    """Return "two red apples and a pear" for a `(phrase, label)` pair per instance."""
    counts = Counter(instances)
    return join_phrases([quantify_phrase(*pair, count, lexicon) for pair, count in counts.items()])


def make_definite(phrase: str) -> str:
    return f"the {ARTICLE_PREFIX.sub('', phrase)}"


def get_predicate(relation: Relation) -> str:
    return _PREDICATES.get(relation, relation.value)


def inflect_verb(verb: str, is_plural: bool) -> str:
    """Return the present-tense `verb` in agreement with its subject. Participles are unchanged."""
    singular_verbs = {plural: singular for singular, plural in PLURAL_VERBS.items()}
    if verb in PLURAL_VERBS or verb in singular_verbs or not is_plural:
        return (PLURAL_VERBS if is_plural else singular_verbs).get(verb, verb)
    return re.sub(r"(?:(?<=ch|sh|ss)es|(?<!s)s)$", "", re.sub(r"(?<=\w\w)ies$", "y", verb))


def is_participle(word: str) -> bool:
    return word.endswith("ing")


def find_conditions(text: str) -> frozenset[str]:
    """Return every word of each of `CONDITION_GROUPS` that `text` has a word of."""
    words = set(re.findall(r"\w+", text.lower()))
    return frozenset().union(*(group for group in CONDITION_GROUPS if group & words))


def is_condition(text: str) -> bool:
    """Return whether `text` names only a time of day, a season or the weather."""
    words = set(re.findall(r"\w+", text.lower())) - INCOMPLETE_ENDINGS
    return bool(words) and words <= find_conditions(text)


def remove_words(text: str, words: frozenset[str]) -> str:
    """Remove `words` from a setting, each with the preposition and article that introduce it."""
    if not words:
        return text
    word = f"(?:{'|'.join(sorted(words))})"
    phrase = rf"\b(?:(?:at|in|during|on) )?(?:(?:an?|the) )?(?:{word} )*{word}(?=$|,)|\b{word} "
    parts = re.sub(phrase, "", text, flags=re.IGNORECASE).split(",")
    return ", ".join(filter(None, map(str.strip, parts)))


def are_alternatives(first: str, second: str, vocabulary: Vocabulary) -> bool:
    """Return whether two adjectives are values of one attribute, as "red" and "black" are."""
    if first in COLORS or second in COLORS:
        return first in COLORS and second in COLORS
    return vocabulary.vectors.compute_similarity(first, second) > MIN_ADJECTIVE_SIMILARITY


def strip_colors(label: str) -> str:
    """Return "apple" for "red apple"."""
    *modifiers, head = label.split()
    return " ".join([*(word for word in modifiers if word not in COLORS), head])


def restyle_phrase(
    phrase: str, label: str, attribute: str, vocabulary: Vocabulary, is_postfix: bool = False
) -> str:
    """Add `attribute` to `phrase`. An adjective replaces its alternatives.

    An adjective precedes `label`, unless `is_postfix` is set.
    """
    words = attribute.split()
    if len(words) == 2 and words[0] in PREPOSITIONS and words[1] in COLORS:  # "in blue"
        words = words[1:]
    before, name, after = partition_phrase(phrase, label)
    category = vocabulary.lexicon.get_category(words[-1])
    is_adjective = (
        (len(words) == 1 or words[-1] in COLORS or category in (None, NounCategory.ABSTRACT))
        and len(words) < 4
        and not (INCOMPLETE_ENDINGS - COORDINATORS) & set(words)
        and not is_participle(words[0])
    )

    def is_replaced(old_word: str) -> bool:
        return is_adjective and any(are_alternatives(old_word, w, vocabulary) for w in words)

    after = ",".join(
        part
        for part in after.split(",")
        if words[-1] not in part.split() and not is_replaced(part.strip())
    )
    if after and after[0] not in " ,":
        after = f", {after}"
    if is_postfix or not is_adjective or not name:
        return f"{before}{name}{after}, {attribute}"
    kept = [word for word in ARTICLE_PREFIX.sub("", before).split() if not is_replaced(word)]
    if set(kept) <= COORDINATORS:  # what remains of "black and white"
        kept = []
    restyled = " ".join([*kept, *words, name]) + after
    return add_article(restyled) if ARTICLE_PREFIX.match(before) else restyled
