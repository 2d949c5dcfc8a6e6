"""Find the words of an English caption that the parser cannot read."""

import unicodedata
from itertools import groupby

from layoutgen.parsing.graph import Graph

FIRST_EMOJI = "\U0001f300"


def find_unread_words(caption: str, graph: Graph) -> tuple[str, ...]:
    """Return the runs of emoji and of letters in other scripts, except in text elements."""
    if caption.isascii():
        return ()
    texts = [
        *graph.prompt.quotations,
        *(graph.get_span(*run) for run in graph.find_tag_runs("text")),
    ]

    def is_unread(item: tuple[int, str]) -> bool:
        offset, character = item
        return is_unreadable(character) and not any(start <= offset < end for start, end in texts)

    runs = (run for matches, run in groupby(enumerate(caption), is_unread) if matches)
    return tuple(dict.fromkeys("".join(character for _, character in run) for run in runs))


def is_unreadable(character: str) -> bool:
    if unicodedata.category(character) == "So":
        return character >= FIRST_EMOJI
    decomposed = unicodedata.normalize("NFKD", character)[0]
    return character.isalpha() and "LATIN" not in unicodedata.name(decomposed, "")
