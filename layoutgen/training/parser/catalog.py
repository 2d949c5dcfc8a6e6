"""Collect the implied objects of the corpus, and derive examples of what settings contain."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from layoutgen.datasets.annotations import AnnotatedPrompt, ObjectAnnotation
from layoutgen.language.lexicon import Lexicon
from layoutgen.parsing.label_schema import LABEL_GROUPS, ImpliedCatalog

TOOL_RELATIONS = ("holds", "on", "wears", "in", "behind", "beside", "touches", "front")
MIN_FURNISHING_FREQUENCY = 2
MAX_FURNISHING_COUNT = 3
MIN_SETTING_OBJECTS = 3


def find_tools(record: AnnotatedPrompt) -> dict[str, tuple[str, str]]:
    """Map each owner's key to the label of its implied object and the relation to it."""
    return {
        owner: (label, relation)
        for owner, relation, other in reversed(record.links)
        if (label := record.objects[other].implied_label)
        and record.objects[owner].span
        and relation in TOOL_RELATIONS
    }


def find_agents(records: Iterable[AnnotatedPrompt]) -> dict[str, tuple[str, str]]:
    """Map each noun that implies an object by itself, as "violinist" does, to that object."""
    return {
        record.prompt.lower(): tool
        for record in records
        if len(record.spans) == 1 and record.spans[0].name_start == 0
        for tool in find_tools(record).values()
        if record.spans[0].end == len(record.prompt)
    }


def find_furnishings(record: AnnotatedPrompt) -> dict[str, int]:
    """Map each implied label to its count, for a record that names no object."""
    objects = record.objects.values()
    if any(item.span and item.span.kind == "mention" for item in objects):
        return {}
    return {
        item.implied_label: item.count or MAX_FURNISHING_COUNT for item in objects if not item.span
    }


def build_catalog(records: Iterable[AnnotatedPrompt]) -> ImpliedCatalog:
    relations, counts = defaultdict[str, Counter[str]](Counter), defaultdict(list)
    for record in records:
        for label, relation in find_tools(record).values():
            relations[label][relation] += 1
        for label, count in find_furnishings(record).items():
            counts[label].append(min(count, MAX_FURNISHING_COUNT))
    return ImpliedCatalog(
        {label: relations[label].most_common(1)[0][0] for label in sorted(relations)},
        {
            label: sorted(values)[(len(values) - 1) // 2]
            for label, values in sorted(counts.items())
            if len(values) >= MIN_FURNISHING_FREQUENCY
        },
    )


def derive_setting_records(
    records: Sequence[AnnotatedPrompt], catalog: ImpliedCatalog, lexicon: Lexicon
) -> Iterator[AnnotatedPrompt]:
    """Yield each busy scene's background alone, with the scene's objects as its furnishings."""
    for record in records:
        background = next((span for span in record.spans if span.kind == "background"), None)
        spans = (item.span for item in record.objects.values() if item.span)
        names = (
            record.prompt[s.name_start : s.end].lower() for s in spans if s.name_start is not None
        )
        labels = {
            lexicon.singularize(label)
            for name in names
            for label in (name, name.rpartition(" ")[2])
        } & catalog.furnishings.keys()
        if background and len(labels) >= MIN_SETTING_OBJECTS and "design" not in record.flags:
            prompt = record.prompt[background.start : background.end]
            yield AnnotatedPrompt(
                prompt,
                frozenset(LABEL_GROUPS),
                [],
                {label: ObjectAnnotation(None, implied_label=label) for label in sorted(labels)},
            )
