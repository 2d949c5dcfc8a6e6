"""Read a fixed list of classes, and map the labels of layouts onto it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from layoutgen.errors import LayoutError
from layoutgen.files.text import TextSource, describe_source, read_text
from layoutgen.language.lexicon import Lexicon
from layoutgen.layout import Layout, LayoutObject
from layoutgen.scene import NounCategory

STRUCTURE_MARKER = re.compile(r"^[\[{#-]|^\d+[\s,;]|[:\t]")  # of YAML, JSON or a table
# A "toy car" is a toy, and not a car.
REPLICA_MODIFIERS = {"toy", "stuffed", "plush", "model", "paper", "origami", "rubber", "lego"}
# The lexicon has one sense for each noun, which misleads for these. Each sense lists its classes,
# then the words that select it. A sense without such words is the default.
HOMONYMS = {
    "bat": {
        "mammal,animal": "fly flying flies wing cave vampire hanging moon sky night halloween",
        "baseball bat": "baseball batter swing swinging swings wooden ball glove pitch",
    },
    "crane": {
        "bird,animal": "fly flying wing wading pond marsh river reed feather crowned nest",
        "machine": "construction lifting steel beam site tower harbor harbour container hook",
    },
    "mouse": {"computer mouse": "keyboard computer laptop monitor wireless", "rodent,animal": ""},
    "pitcher": {"person": "baseball mound throwing throws batter", "jug,container": ""},
    "boxer": {"dog,animal": "puppy leash collar barking dog", "person": ""},
    "seal": {"stamp": "wax envelope letter official", "mammal,animal": ""},
    "turkey": {"food": "roast roasted platter sandwich dinner", "bird,animal": ""},
    "chicken": {"food": "roast roasted fried grilled plate dinner", "bird,animal": ""},
    "bike": {"motorcycle,vehicle": "motor dirt biker engine", "bicycle,vehicle": ""},
    "fan": {"person": "cheering stadium concert football", "device": ""},
    "kite": {"toy": ""},
    "ghost": {},
}


def read_classes(source: TextSource) -> list[str]:
    """Read one class name a line. Their order gives the ids."""
    names = [name for line in read_text(source).splitlines() if (name := line.strip())]
    source_name = describe_source(source)
    if not names:
        raise LayoutError(f"{source_name} holds no classes")
    for name in names:
        if STRUCTURE_MARKER.search(name) or (len(names) == 1 and "," in name):
            raise LayoutError(f"{source_name} must hold one class name a line, got {name[:60]!r}")
    [(name, count)] = Counter(map(str.casefold, names)).most_common(1)
    if count > 1:
        raise LayoutError(f"{source_name} lists the class {name!r} more than once")
    return names


class ClassMapper:
    """Map each label to the nearest class that it is a kind of, and count those that have none."""

    def __init__(self, names: Sequence[str], load_lexicon: Callable[[], Lexicon]) -> None:
        self.names = names
        self.unmatched: Counter[str] = Counter()
        self._load_lexicon = load_lexicon  # not called if every label is a class
        self._class_by_name = {_normalize_name(name): name for name in names}

    def relabel(self, layout: Layout) -> Layout:
        """Return `layout` with classes as labels, and without the objects that match none."""
        objects = []
        for item in layout:
            if name := self._find_class(item, layout.caption):
                objects.append(replace(item, label=name))
            else:
                self.unmatched[item.label] += 1
        return replace(layout, objects=objects)

    @cached_property
    def _lexicon(self) -> Lexicon:
        return self._load_lexicon()

    @cached_property
    def _class_by_singular(self) -> dict[str, str]:
        return {self._singularize(name): name for name in reversed(self.names)}

    def _singularize(self, name: str) -> str:
        prefix, space, head = _normalize_name(name).rpartition(" ")
        return prefix + space + self._lexicon.singularize(head)

    def _find_class(self, item: LayoutObject, caption: str) -> str | None:
        exact_class = self._class_by_name.get(_normalize_name(item.label))
        if exact_class or item.text:  # a text element is not a kind of book or sign
            return exact_class
        words = set(re.findall("[a-z]+", f"{caption} {item.phrase}".lower()))
        context = words | set(map(self._lexicon.singularize, words))
        names = self._list_hypernyms(self._singularize(item.label), context)
        return next(filter(None, map(self._class_by_singular.get, names)), None)

    def _list_hypernyms(self, label: str, context: set[str]) -> list[str]:
        """List `label` and what it is a kind of, nearest first, in the sense of `context`."""
        if label in HOMONYMS:
            scores = {
                classes: len(context.intersection(cues.split())) if cues else 0.5
                for classes, cues in HOMONYMS[label].items()
            }
            senses = [name for name in scores if 0 < scores[name] == max(scores.values())]
            return [label, *(senses[0].split(",") if len(senses) == 1 else ())]
        category = self._lexicon.get_category(label)
        if hypernyms := self._lexicon.hypernyms.get(label):
            # A snowman has the category of a person, but only real people have hypernyms.
            is_person = category == NounCategory.PERSON
            return [label, *hypernyms.split(","), *(["person"] if is_person else [])]
        modifier, _, suffix = label.partition(" ")
        if modifier in REPLICA_MODIFIERS:
            return [label, "toy"]
        if suffix and self._lexicon.get_category(suffix) == category:
            return [label, *self._list_hypernyms(suffix, context)]
        return [label]


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())
