"""List English function words, in lower case."""

from functools import cache

from layoutgen.language.numerals import is_numeral

DEFINITE_ARTICLE = "the"
INDEFINITE_ARTICLES = frozenset({"a", "an"})
ARTICLES = INDEFINITE_ARTICLES | {DEFINITE_ARTICLE}
PLURAL_POSSESSIVE = "their"
DETERMINERS = ARTICLES | frozenset(
    "this that these those another other others some several many few more multiple "
    "numerous both all each every his her its their my our your".split()
)
PRONOUNS = DETERMINERS | {*"one ones it them he she they first second third last rest".split()}
INDEFINITE_PRONOUNS = frozenset({"someone", "somebody"})
DISTRIBUTIVE_WORDS = frozenset("each every apiece per times all both".split())
LIST_CONJUNCTION = "and"
CONJUNCTIONS = frozenset({LIST_CONJUNCTION, "or", "while"})
# A line that starts with one of these continues the previous line's sentence.
CONTINUATION_WORDS = tuple("and or of with on in to under next".split())
# No grammatical phrase ends with one of these.
DANGLING_WORDS = ARTICLES | CONJUNCTIONS | {*"of with in at by from into its their is are".split()}


def is_pronoun(word: str) -> bool:
    """Return whether `word` can replace a noun, as "it", "another" and "two" can."""
    return word.lower() in PRONOUNS or is_numeral(word.lower())


@cache
def load_stop_words() -> frozenset[str]:
    """Return spaCy's stop words, except "someone", which refers to a visible person."""
    from spacy.lang.en.stop_words import STOP_WORDS  # slow to import

    return frozenset(STOP_WORDS - {"someone"})
