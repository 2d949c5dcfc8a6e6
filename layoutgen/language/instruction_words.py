"""List the English words against which a parsed instruction is validated, in lower case."""

import re
from collections.abc import Sequence

from layoutgen.language.function_words import CONJUNCTIONS, DETERMINERS, PRONOUNS
from layoutgen.language.numerals import is_numeral
from layoutgen.scene import NounCategory, Role


def _invert[Key](groups: dict[Key, str]) -> dict[str, Key]:
    return {word: key for key, words in groups.items() for word in words.split()}


CLAUSE_SEPARATORS = CONJUNCTIONS | {*",;.!?\n", "but", "then"}
# "t" is the last token of "don't".
NEGATIONS = frozenset(
    "not t no never without neither nor cannot dont doesnt shouldnt mustnt cant wont isnt".split()
)
EXCEPTION_WORDS = frozenset("except excluding besides apart aside bar save but".split())
KEEP_VERBS = frozenset("keep retain preserve spare stay stays remain remains".split())
EXCLUSIVE_WORDS = frozenset(
    "only just nothing everything all rest else isolate exclusively solely single".split()
)
INSERTION_VERBS = frozenset("add insert include put place stick".split())
AXIS_ADVERBS = {"horizontally": 0, "vertically": 1}
LOCATIVES = frozenset("from on in near under behind beside above below by to".split())
PARTITIVES = frozenset("some few several most many".split())
VIEWPOINT_NOUNS = frozenset("camera view shot frame".split())
PERSONAL_PRONOUNS = frozenset("he him she her".split())
UNIVERSAL_PRONOUNS = frozenset("everything anything all rest thing object item element".split())
MASS_TEXT_NOUNS = frozenset("text lettering writing word copy type typography wording".split())
TEXT_NOUNS = MASS_TEXT_NOUNS | {
    *"caption quote name line letter message date address url notice dialogue speech".split()
}
CATEGORY_NOUNS = _invert(
    {
        NounCategory.PERSON: "person people everyone everybody human",
        NounCategory.ANIMAL: "animal creature",
        NounCategory.CLOTHING: "clothing clothes",
        NounCategory.BUILDING: "building",
    }
)
COLLECTIVE_PRONOUNS = frozenset("everyone everybody them they both".split())
ROLE_NOUNS = _invert(
    {
        Role.TITLE: "title headline heading header",
        Role.SUBTITLE: "subtitle subheading subhead subheadline tagline slogan",
        Role.BODY: "body paragraph",
        Role.LABEL: "label",
        Role.BUTTON: "button cta",
        Role.PRICE: "price",
        Role.CREDIT: "credit byline footer",
        Role.LOGO: "logo",
        Role.ICON: "icon",
    }
)
# The keys are the parser's selector flags, without their prefix.
SELECTOR_WORDS = _invert(
    {
        "left": "left leftmost",
        "right": "right rightmost",
        "top": "top topmost upper uppermost highest",
        "bottom": "bottom lower lowest",
        "center": "middle center centre central",
        "foreground": "front foreground nearest closest nearer closer",
        "background": "back background rear farthest furthest distant",
        "big": "big bigger biggest large larger largest taller tallest",
        "small": "small smaller smallest little tiny shorter shortest",
        "first": "first",
        "second": "second",
        "third": "third",
        "last": "last",
    }
)
_NON_DESCRIPTIVE = (
    PRONOUNS
    | DETERMINERS
    | PERSONAL_PRONOUNS
    | {*"of on in at with and is are which who wearing holding far most hand side".split()}
    | {*"half couple pair single main whole entire extra any s only just exactly about".split()}
)
# A negation that asks for the absence of the noun phrase after it, and what may follow that.
_ABSENCE_PREFIX = re.compile(
    r"(?:no(?: more| need for| longer (?:want|need))?|without"
    r"|(?:t|not|dont|doesnt|shouldnt) (?:really )?(?:want|need|have|be|show|include))"
    r"(?: (?:the|an?|any))?"
)
_ABSENCE_SUFFIX = re.compile(
    r"(?: ?(?:please|any ?more|t?here|at all|in (?:it|(?:the|this) (?:picture|image|scene))))*"
)


def list_descriptors(text: str) -> list[str]:
    """Return the words of `text` that can distinguish one object from another."""
    words = re.findall(r"\w+", text.lower())
    return [
        word
        for word in words
        if word in SELECTOR_WORDS or not (word in _NON_DESCRIPTIVE or is_numeral(word))
    ]


def is_absence_request(before: Sequence[str], after: Sequence[str]) -> bool:
    """Check for "I don't want X" or "no X", given the clause from its negation to X and after X."""
    return bool(
        _ABSENCE_PREFIX.fullmatch(" ".join(before)) and _ABSENCE_SUFFIX.fullmatch(" ".join(after))
    )


def is_degree_negation(words: Sequence[str]) -> bool:
    """Check `words`, from a negation on, for "not big enough" or "not so many"."""
    return "enough" in words[1:4] or " ".join(words[1:2]) in ("so", "as")
