"""Build a `SceneObject` from an entity: its label, count and single-instance phrase."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from layoutgen.language.clauses import BASIC_COLORS
from layoutgen.language.function_words import (
    ARTICLES,
    DANGLING_WORDS,
    DEFINITE_ARTICLE,
    INDEFINITE_PRONOUNS,
    is_pronoun,
)
from layoutgen.language.phrases import add_article, describe_text_element
from layoutgen.language.vocabulary import PERSON_LABEL, Vocabulary
from layoutgen.language.word_vectors import SEMANTIC_DIMENSIONS
from layoutgen.layout import TEXT_LABEL
from layoutgen.parsing.graph import Entity, Graph
from layoutgen.parsing.label_schema import PANEL_FLAGS, ROLE_FLAGS
from layoutgen.parsing.quantities import parse_quantity
from layoutgen.parsing.tokenization import MentionSpan, Token
from layoutgen.prompt_syntax.patterns import quote_text
from layoutgen.scene import (
    NOUN_CATEGORIES,
    SOLID_CATEGORIES,
    TEXT_ROLES,
    CanvasRegion,
    NounCategory,
    Role,
    SceneObject,
)

REGION_FLAGS = {f"@{region}": region for region in CanvasRegion}
TITLE_ODDS_FACTORS = (0.2, 5.0)  # a design nearly always has exactly one title
VERB_FRACTION_INDEX = -4  # the word-vector column with WordNet's fraction of verb uses


def build_object(
    entity: Entity, graph: Graph, vocabulary: Vocabulary, prototype: SceneObject | None = None
) -> SceneObject:
    """Build the object of `entity`. `prototype` names a pronoun, as "one" in "two cats, one"."""
    mention = entity.mentions[0]
    scene_object = (
        _build_text_element(mention, graph)
        if mention.kind == "text"
        else _build_named_object(entity, graph, vocabulary, prototype)
    )
    scene_object = add_attributes(
        scene_object, entity.attribute_spans, graph, -1 if prototype else mention.end
    )
    return replace(
        add_attributes(scene_object, [*_iter_later_modifiers(entity, graph)], graph),
        span=graph.get_span(mention.start, mention.end),
        regions=tuple(REGION_FLAGS[flag] for flag in REGION_FLAGS if flag in entity.flags),
        region_box=graph.get_region_box(mention.head),
        box_prior=entity.box_prior,
        role=_choose_role(entity, graph),
        emphasis=("big" in entity.flags) - ("small" in entity.flags),
        panels=tuple(PANEL_FLAGS[flag] for flag in sorted(entity.flags) if flag in PANEL_FLAGS),
        mention_spans=tuple(
            graph.get_span(other.start, other.end) for other in entity.mentions[1:]
        ),
    )


def _choose_role(entity: Entity, graph: Graph) -> Role | None:
    """Return the likeliest role. In a design every text has one; elsewhere only speech does."""
    if "design" not in graph.flags:
        return Role.SPEECH if "=speech" in entity.flags else None
    odds: dict[Role, float] = {ROLE_FLAGS[flag]: value for flag, value in entity.role_odds.items()}
    if entity.mentions[0].kind == "text":
        best_title = max(graph.entities, key=lambda other: other.role_odds.get("=title", 0))
        odds[Role.TITLE] = odds.get(Role.TITLE, 0) * TITLE_ODDS_FACTORS[entity is best_title]
        return max(TEXT_ROLES, key=lambda role: (odds.get(role, 0), role == Role.BODY))
    best = max(odds, key=odds.__getitem__, default=None)
    return best if sum(odds.values()) > 1 else None


def _is_proper_name(entity: Entity, graph: Graph, vocabulary: Vocabulary) -> bool:
    """Check the predicted flag, or for capitals on a name that has no determiner.

    The parser does not see letter case, and the first word of a sentence is capitalized anyway.
    """
    mention = entity.mentions[0]
    if "proper" in entity.flags:
        return True
    words = [token.text for token in graph.tokens[mention.start : mention.end]]
    if graph.find_name_start(mention) > mention.start or not words[-1].istitle():
        return False
    previous = graph.tokens[mention.start - 1].text if mention.start else ""
    category = vocabulary.lexicon.get_category(" ".join(words).lower())
    return previous.islower() or len(words) > 1 or category in (None, NounCategory.NAME)


def add_attributes(
    scene_object: SceneObject,
    attribute_spans: Sequence[MentionSpan],
    graph: Graph,
    name_end: int = -1,
) -> SceneObject:
    """Append `attribute_spans` to the phrase, each after a comma unless it starts at `name_end`."""
    if not attribute_spans:
        return scene_object
    suffix = ""
    for span in attribute_spans:
        words = graph.get_text(span.start, span.end).strip(" ,")
        words = _normalize_case(
            words, graph.tokens[span.start : span.end], graph.tokens[span.start - 1]
        )
        if f" {words.lower()} " not in f" {scene_object.phrase}{suffix} ".lower():
            suffix += f"{',' * (span.start != name_end)} {words}"
    spans = (
        *scene_object.attribute_spans,
        *(graph.get_span(span.start, span.end) for span in attribute_spans),
    )
    return replace(
        scene_object,
        phrase=scene_object.phrase + suffix,
        group_phrase=scene_object.group_phrase + suffix,
        attribute_spans=spans,
    )


def _normalize_case(words: str, tokens: Sequence[Token], previous: Token) -> str:
    """Keep quotations and capitalized names as typed, and put other words in lower case."""
    has_name = any(
        token.text.istitle() and before.text.islower()
        for before, token in pairwise([previous, *tokens])
    )
    return words if has_name or any(token.is_quoted for token in tokens) else words.lower()


def _iter_later_modifiers(entity: Entity, graph: Graph) -> Iterator[MentionSpan]:
    """Yield the modifiers of later mentions: "brass" in "A horn. The brass instrument..."."""
    for mention in entity.mentions[1:]:
        if (
            mention.end - mention.start > 2
            and graph.tokens[mention.start].text.lower() == DEFINITE_ARTICLE
        ):
            words = [token.text.lower() for token in graph.tokens[mention.start + 1 : mention.head]]
            if all(
                word.isalpha() and not is_pronoun(word) and word not in DANGLING_WORDS
                for word in words
            ):
                yield MentionSpan("attribute", mention.start + 1, mention.head, mention.head - 1)


def _build_text_element(mention: MentionSpan, graph: Graph) -> SceneObject:
    span = graph.get_span(mention.start, mention.end)
    text = graph.prompt.text[slice(*span)]
    text = (text[1:-1] if span in graph.prompt.quotations else text).strip() or text
    phrase = describe_text_element(quote_text(text))
    return SceneObject(
        TEXT_LABEL, phrase, category=NounCategory.LETTERING, group_phrase=phrase, text=text
    )


def _build_named_object(
    entity: Entity, graph: Graph, vocabulary: Vocabulary, prototype: SceneObject | None
) -> SceneObject:
    mention, lexicon = entity.mentions[0], vocabulary.lexicon
    quantity = parse_quantity(entity, graph, lexicon)
    name_start = max(graph.find_name_start(mention), quantity.end)
    first, *rest = graph.get_text(name_start, mention.end).lower().split() or [""]
    if first in BASIC_COLORS and rest and name_start < mention.head:
        compound = " ".join([first, *rest[:-1], lexicon.singularize(rest[-1])])
        # A colour is part of a name only in a known compound, such as "red panda".
        name_start += compound not in lexicon.categories and "proper" not in entity.flags
    surface_name, modifiers = (
        graph.get_text(name_start, mention.end).lower(),
        graph.get_text(quantity.end, name_start).lower(),
    )
    is_multiple = quantity.count != 1 or bool(graph.get_related(entity, "each"))
    portion, separator, complement = surface_name.partition(" of ")
    attribute = next(
        (graph.get_text(d.start, d.end) for d in entity.attribute_spans if d.start == mention.end),
        "",
    )
    if (
        not separator
        and is_multiple
        and attribute.lower().startswith("of ")
        and lexicon.get_category(lexicon.singularize(surface_name)) == NounCategory.GROUP
    ):
        separator, complement = " of ", attribute[3:].lower()
    prefix, space, head = portion.rpartition(" ")
    portion = prefix + space + lexicon.singularize(head, quantity.count != 1)
    singular = portion + separator + complement
    label = singular if is_multiple or (prototype and prototype.label == singular) else surface_name
    category = lexicon.get_category(portion)
    if prototype and (
        is_pronoun(head) or category == NounCategory.ABSTRACT
    ):  # "a blue one", "the smaller"
        modifiers = " ".join(
            word for word in f"{modifiers} {surface_name}".split() if not is_pronoun(word)
        )
        label, category = prototype.label, prototype.category
    elif head in INDEFINITE_PRONOUNS or (
        quantity.count != 1 and singular == surface_name and _is_collective_noun(head, vocabulary)
    ):
        label, category = PERSON_LABEL, NounCategory.PERSON  # "someone", and each of "a couple"
    elif separator and category == NounCategory.GROUP:  # a slice of pizza is pizza
        label, modifiers, category = (
            complement,
            f"{modifiers} {portion} of",
            lexicon.get_category(complement),
        )
    elif singular == surface_name and quantity.portion:
        modifiers = f"{quantity.portion} of {modifiers}"
    phrase = " ".join(f"{modifiers} {label}".split())
    group_phrase = graph.get_text(mention.start, mention.end).lower()
    is_plural_only = (
        label == surface_name and not separator and lexicon.singularize(head, True) != head
    )  # "scissors"
    if quantity.count == 1 and group_phrase.split()[0] in ARTICLES and label == surface_name:
        phrase = group_phrase
    elif not is_plural_only and (
        quantity.count != 1 or category not in (NounCategory.NAME, NounCategory.STUFF)
    ):
        phrase = add_article(phrase)
    name = ""
    if quantity.count == 1 and label == surface_name and _is_proper_name(entity, graph, vocabulary):
        name = graph.get_text(name_start, mention.end)
        phrase = group_phrase = (
            f"{graph.get_text(mention.start, name_start).lower()} {name}".strip()
        )
    label = label if name else lexicon.close_compound(label)
    return SceneObject(
        label,
        phrase,
        quantity.count,
        category=category
        if category
        in (*SOLID_CATEGORIES, NounCategory.PART, NounCategory.PLACE, NounCategory.STUFF)
        else NounCategory.OBJECT,
        log_size=vocabulary.get_log_size(label),
        action=_find_action(mention, graph, vocabulary),
        quantity=graph.get_text(mention.start, quantity.end).lower(),
        is_crowd=quantity.crowd,
        name=name,
        group_phrase=group_phrase if not prototype else lexicon.pluralize(phrase.partition(" ")[2]),
    )


def _is_collective_noun(word: str, vocabulary: Vocabulary) -> bool:
    fractions = vocabulary.vectors.embed(word)[SEMANTIC_DIMENSIONS:]
    group_fraction, person_fraction = (
        fractions[NOUN_CATEGORIES.index(category)]
        for category in (NounCategory.GROUP, NounCategory.PERSON)
    )
    return (
        vocabulary.lexicon.categories.get(word) == NounCategory.PERSON
        and group_fraction > person_fraction
    )


def _find_action(mention: MentionSpan, graph: Graph, vocabulary: Vocabulary) -> str:
    next_words = (token.text.lower() for token in graph.tokens[mention.end : mention.end + 2])
    return next(
        (
            word
            for word in next_words
            if len(word) > 3 and vocabulary.vectors.embed(word)[VERB_FRACTION_INDEX] > 0.5
        ),
        "",
    )
