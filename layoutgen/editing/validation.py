"""Reject the readings of an instruction that its own words contradict.

The parser is small, so a destructive operation needs more evidence than a predicted flag.
"""

from layoutgen.errors import LayoutError
from layoutgen.language import instruction_words
from layoutgen.language.numerals import is_numeral
from layoutgen.parsing.graph import Entity, Graph

MODIFIER_FLAGS = frozenset({"!slightly", "!greatly", "!fraction"})


class UncertainInstructionError(LayoutError):
    """The instruction has no reading that is safe to apply."""


def get_actions(entity: Entity) -> set[str]:
    return {flag for flag in entity.flags if flag.startswith("!")} - MODIFIER_FLAGS


def list_words(graph: Graph) -> list[str]:
    """Return each token in lower case, or an empty string if it is quoted."""
    return ["" if token.is_quoted else token.text.lower() for token in graph.tokens]


def find_clause(words: list[str], index: int) -> range:
    """Return the token indices between the separators on either side of `index`."""
    separators = [n for n, word in enumerate(words) if word in instruction_words.CLAUSE_SEPARATORS]
    start = max((n + 1 for n in separators if n < index), default=0)
    return range(start, min((n for n in separators if n > index), default=len(words)))


def validate_reading(graph: Graph) -> None:
    """Raise `UncertainInstructionError` unless the flags of `graph` account for its words."""
    words = list_words(graph)
    for index, word in enumerate(words):
        if word in instruction_words.NEGATIONS and not _is_negation_resolved(graph, words, index):
            raise UncertainInstructionError("it is unclear what the negation applies to")
    for entity in graph.entities:
        if _is_contradictory(graph, words, entity):
            mention = graph.get_text(entity.mentions[0].start, entity.mentions[0].end)
            raise UncertainInstructionError(f"it is unclear whether {mention!r} stays or goes")


def _is_negation_resolved(graph: Graph, words: list[str], index: int) -> bool:
    clause = find_clause(words, index)
    mentions = [(m, e) for e in graph.entities for m in e.mentions if m.start in clause]
    if instruction_words.is_degree_negation(words[index : clause.stop]):
        return not any(get_actions(entity) & {"!remove", "!only"} for _, entity in mentions)
    # A negation applies to the next mention, or to the subject if none follows.
    following = sorted((pair for pair in mentions if pair[0].end > index), key=lambda p: p[0].start)
    for mention, entity in following[:1] or mentions:
        if "!keep" in entity.flags:
            return get_actions(entity) == {"!keep"} or len(entity.mentions) > 1
        before = words[index : max(mention.start, index + 1)]
        if get_actions(entity) == {"!remove"} and following:
            return instruction_words.is_absence_request(before, words[mention.end : clause.stop])
    return False


def _is_contradictory(graph: Graph, words: list[str], entity: Entity) -> bool:
    actions, mention = get_actions(entity), entity.mentions[0]
    if "!only" in actions:
        other_actions = actions - {"!only", "!keep", "!center", "!recount"}
        has_other_action = len(entity.mentions) == 1 and bool(other_actions)
        return has_other_action or instruction_words.EXCLUSIVE_WORDS.isdisjoint(words)
    if "!keep" in actions:
        return bool(actions & {"!remove", "!thin"} or graph.get_related(entity, "becomes"))
    if "!remove" not in actions:
        return False
    clause = find_clause(words, mention.start)
    inside = {n for e in graph.entities for m in e.mentions for n in range(m.start, m.end)}
    preceding = set(words[clause.start : mention.start])
    all_kept = any({"?all", "!keep"} <= other.flags for other in graph.entities)
    if actions != {"!remove"} or (preceding & instruction_words.KEEP_VERBS and not all_kept):
        return True
    if words[mention.start - 1] in instruction_words.LOCATIVES and any(
        index in inside for index in range(clause.start, mention.start)
    ):
        return True  # "the table" in "remove the cup from the table"
    if "!fraction" not in entity.flags and any(
        is_numeral(words[n]) and n not in inside for n in clause if n < mention.start
    ):
        return True  # the removal has a count that the parser did not attach to it
    return not all_kept and any(
        _is_exception_ignored(graph, index, entity)
        for index, word in enumerate(words)
        if word in instruction_words.EXCEPTION_WORDS
    )


def _is_exception_ignored(graph: Graph, index: int, removed: Entity) -> bool:
    """Check whether the word at `index`, such as "except", exempts nothing from the removal."""
    following = next((e for e in graph.entities if e.mentions[0].start > index), None)
    if following is removed:  # "all but the dog", as opposed to "add a cat but remove the dog"
        return removed.mentions[0].start - index == 1 or not any(
            get_actions(other) for other in graph.entities if other is not removed
        )
    is_after_removal = removed.mentions[0].start < index
    return is_after_removal and not (following and get_actions(following) - {"!remove"})
