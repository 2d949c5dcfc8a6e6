"""Generate annotated prompts that drill what is exact: numbers, sides, sizes and their grammar."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from layoutgen.datasets.annotations import AnnotatedPrompt, parse_record
from layoutgen.geometry import Array
from layoutgen.language.lexicon import Lexicon
from layoutgen.language.numerals import spell_number
from layoutgen.language.phrases import add_article
from layoutgen.training.framings import add_framing


def _split_choices(text: str) -> list[str]:
    return text.split("|")


SIDE = "to the {0} of|on the {0} of|{0} of|on the {0} side of|at the {0} of|just {0} of"
SPATIAL = {
    "left": _split_choices(SIDE.format("left")),
    "right": _split_choices(SIDE.format("right")),
    "above": _split_choices("above|over|high above"),
    "below": _split_choices("below|lower than"),
    "under": _split_choices("under|beneath|underneath"),
    "on": ["on"],
    "atop": _split_choices("on top of|atop|on the top of"),
    "beside": _split_choices("next to|beside|near|alongside|by the side of"),
    "behind": ["behind"],
    "front": ["in front of"],
    "inside": ["inside"],
}
SIZES = {
    "bigger": _split_choices("bigger than|larger than|much bigger than|far larger than"),
    "smaller": _split_choices("smaller than|tinier than|much smaller than"),
    "taller": ["taller than"],
    "shorter": ["shorter than"],
}
FRAMED_PROBABILITY = 0.1
UNLABELLED = frozenset({"style"})
ADJECTIVES = (
    "red orange yellow green blue purple pink brown black white gray wooden shiny old".split()
)
OPENINGS = _split_choices(
    "||||||a photo of |an image showing |a painting of |a scene that has |we see |draw |"
    "a detailed picture with |a photograph of a scene containing "
)
CLOSINGS = _split_choices("||||||.|.|.| in the picture| in one image| in this photo|, 4k")
VERBS = _split_choices("||||| is| sits| standing| placed| is located| that is| which is")
CONJUNCTIONS = _split_choices(
    " and |, |, and | with | along with | plus | as well as | together with "
)
SIDE_PHRASES = _split_choices(
    "{0} on the {1}|{0} at the {1}|{0} on the {1} side|{0} at the {1} of the image|{0} to the {1}|"
    "{0} on {1}|{0} at {1}|{0} {1}|{1}: {0}|{1} side: {0}|{1} - {0}|on the {1} {0}|on the {1}, {0}|"
    "at the {1} there is {0}|{0} over on the {1}|{0} towards the {1}|the {1} half shows {0}"
)
AGENT_SETTINGS = _split_choices("||| at [bg dusk]| in [bg a park]| on [bg a sunny day]")
EMPTY_PHRASES = _split_choices(
    "leave the {} empty|keep the {} clear|nothing in the {}|the {} stays blank|"
    "reserve the {} for text|empty space in the {}|keep the {} of the image free"
)
EMPTY_SIDES = {"top": "top|upper", "bottom": "bottom|lower", "left": "left", "right": "right"}
EMPTY_PERCENTAGES = {"third": 33, "half": 50, "quarter": 25, "fifth": 20, "two thirds": 67}
EACH = _split_choices(", each holding {}| each carrying {}|, every one with {}| holding {} each")
OPEN = _split_choices("|some |several |a few |many ")
COMPARING = _split_choices(
    "there are {more} {0} than {1}|with {more} {0} than {1}|{0} being {more} numerous than {1}|"
    "the count of {0} is {higher} than the count of {1}|the {0} are {more} in number than the {1}|"
    "the amount of {0} is {higher} than that of the {1}"
)


@dataclass
class _Noun:
    key: int
    adjective: str
    name: str
    count: int | None


class SyntheticPromptGenerator:
    def __init__(
        self, lexicon: Lexicon, sizes: Mapping[str, Array], agents: Mapping[str, tuple[str, str]]
    ) -> None:
        self.lexicon, self.rng = lexicon, random.Random()
        self.sizes, self.agents = sizes, agents
        self.names = [
            name for name in sizes if lexicon.pluralize(name) != name and name not in agents
        ]
        self.compounds = [name for name in self.names if " " in name] or self.names
        self.facts: list[str] = []

    def generate(self, rng: random.Random) -> AnnotatedPrompt:
        self.rng, self.facts = rng, []
        if self.rng.random() < FRAMED_PROBABILITY:
            return self._generate_framed()
        forms: dict[Callable[[], str], int] = {
            self._generate_list: 3,
            self._generate_related: 9,
            self._generate_compared: 1,
            self._generate_placed: 4,
            self._generate_bare: 1,
            self._generate_empty: 1,
            self._generate_agent: 3 * bool(self.agents),
            self._generate_each: 1,
        }
        [form] = self.rng.choices(list(forms), list(forms.values()))
        text = form()
        if form not in (self._generate_bare, self._generate_placed) or self.rng.random() < 0.2:
            text = self.rng.choice(OPENINGS) + text + self.rng.choice(CLOSINGS)
        return parse_record(f"T {text}\nF {'; '.join(self.facts)}", UNLABELLED)

    def _generate_framed(self) -> AnnotatedPrompt:
        """Generate one subject, at the size that the words for the shot give it."""
        [noun] = self._sample_nouns(1, 0)
        text, shot, length = add_framing(self._introduce(noun), self.rng)
        sides = np.exp(self.sizes[noun.name][::-1] - self.sizes[noun.name].max())
        half = np.maximum(50 * length * sides, 1).round().astype(int)
        corners = ",".join(map(str, [*(50 - half), *(50 + half)]))
        return parse_record(f"T {text}\nF shot {shot}; 1 x1 {corners}", UNLABELLED)

    def _sample_nouns(self, count: int, count_probability: float) -> list[_Noun]:
        has_adjectives = self.rng.random() < 0.35
        return [
            _Noun(
                key,
                f"{self.rng.choice(ADJECTIVES)} " * has_adjectives,
                name,
                self.rng.choice([*range(2, 10), int(10 ** self.rng.expovariate(0.6)) % 10**17 + 7])
                if self.rng.random() < count_probability
                else 1,
            )
            for key, name in enumerate(self.rng.sample(self.names, count), 1)
        ]

    def _introduce(self, noun: _Noun, article: bool = True) -> str:
        words = f"{noun.adjective}*{self._inflect(noun)}"
        if noun.count is None:
            words = self.rng.choice(OPEN) + words
        elif noun.count > 1 or self.rng.random() < 0.2:
            number = spell_number(noun.count)
            words = f"{self.rng.choice([number, number, str(noun.count)])} {words}"
        elif article or self.rng.random() < 0.5:
            words = f"{add_article(noun.adjective + noun.name).split()[0]} {words}"
        self.facts.append(f"{noun.key} x{noun.count or '?'}")
        return f"[{noun.key} {words}]"

    def _mention_again(self, noun: _Noun, article: str = "the ") -> str:
        return f"[={noun.key} {article}{self._inflect(noun)}]"

    def _inflect(self, noun: _Noun) -> str:
        """Inflect the noun. Some plurals are always misspelled, as people do."""
        if noun.count == 1:
            return noun.name
        return f"{noun.name}s" if len(noun.name) % 7 == 0 else self.lexicon.pluralize(noun.name)

    def _introduce_all(self, nouns: list[_Noun], last: str = " and ") -> str:
        first = nouns[0] if self.rng.random() < 0.7 else None  # the others may lack an article
        *others, final = (self._introduce(noun, noun is first) for noun in nouns)
        return ", ".join(others) + last * bool(others) + final

    def _state_relation(
        self, table: dict[str, list[str]], subjects: list[_Noun], others: list[_Noun]
    ) -> str:
        relation = self.rng.choice([*table, *list(table)[:2]])
        self.facts += [f"{a.key} {relation} {b.key}" for a in subjects for b in others]
        return self.rng.choice(table[relation])

    def _generate_list(self) -> str:
        *nouns, absent = self._sample_nouns(self.rng.randint(2, 6), 0.6)
        text = self._introduce_all(nouns, self.rng.choice(CONJUNCTIONS))
        if self.rng.random() < 0.15:
            denial = self.rng.choice(
                _split_choices("without *|and no *|but no *|without any *|with no *")
            )
            negation = f"[no {denial.removeprefix('and ')}{self.lexicon.pluralize(absent.name)}]"
            text = f"{self.rng.choice([text, text, '[bg a landscape]', 'a scene'])} {negation}"
            self.facts *= "[1" in text
        return text

    def _generate_related(self) -> str:
        table = self.rng.choice([SPATIAL, SPATIAL, SIZES])
        verb = self.rng.choice(VERBS if table is SPATIAL else ["", " is", " that is", " which is"])
        a, b, c, d, e = self._sample_nouns(5, 0.1)
        subjects, others, more = (
            [x, y][: self.rng.choice([1, 1, 1, 2])] for x, y in ((a, d), (b, e), (c, d))
        )
        more = more[: 3 - len(subjects)]

        def build_clause(subjects: list[_Noun], objects: list[_Noun]) -> str:
            return (
                f"{self._state_relation(table, subjects, objects)} {self._introduce_all(objects)}"
            )

        def build_statement() -> str:
            subject = self._introduce_all(subjects) + (verb if len(subjects) == 1 else "")
            return f"{subject} {build_clause(subjects, others)}"

        match self.rng.choice(
            _split_choices("plain|plain|both|both|chain|again|inverted|between|two")
        ):
            case "plain":
                return build_statement()
            case "both":
                conjunction = self.rng.choice([" and", " and", ", and", " but"])
                return f"{build_statement()}{conjunction} {build_clause(subjects, more)}"
            case "chain":
                link = self.rng.choice([" which is", " that is", ", which is"])
                first = f"{self._introduce(a)}{verb} {build_clause([a], [b])}"
                return f"{first}{link} {build_clause([b], [c])}"
            case "again":
                nouns = [a, b, c, d][: self.rng.randint(2, 4)]
                text = self._introduce_all(nouns)
                pairs = [(x, y) for x in nouns for y in nouns if x.key < y.key]
                for pair in self.rng.sample(pairs, self.rng.randint(1, len(nouns) - 1)):
                    x, y = self.rng.sample(pair, 2)
                    text += f"{self.rng.choice(['. ', ', ', '; '])}{self._mention_again(x)} is "
                    text += f"{self._state_relation(table, [x], [y])} {self._mention_again(y)}"
                return text
            case "inverted" if table is SPATIAL:
                link = self.rng.choice([" is", ",", " there is", " stands"])
                return f"{build_clause([a], [b])}{link} {self._introduce(a)}"
            case "between":
                self.facts += [f"{x.key} between {b.key} {c.key}" for x in subjects]
                word = self.rng.choice(
                    ["between", "in between", "midway between", "amid", "among", "in the middle of"]
                )
                return f"{self._introduce_all(subjects)} {word} {self._introduce_all([b, c])}"
        first = f"{self._introduce(a)} {build_clause([a], [b])}"
        return (
            f"{first}{self.rng.choice([', and ', ', ', '. ', ' while '])}{self._introduce(c)} "
            + build_clause([c], [d])
        )

    def _generate_compared(self) -> str:
        a, b = self._sample_nouns(2, 1)
        unknown, known = self.rng.sample([a, b], 2)
        unknown.count, known.count = None, self.rng.choice([1, known.count, known.count])
        text = self._introduce_all([a, b], self.rng.choice(CONJUNCTIONS))
        x, y = self.rng.sample([a, b], 2)
        if self.rng.random() < 0.25:
            x, y = (a, b) if a.count is None else (b, a)
            self.facts += [f"{x.key} x{y.count}", f"{x.key} each {y.key}"]
            form = self.rng.choice(
                _split_choices(
                    "as many {0} as {1}|the same amount of {0} and {1}|{0} and {1} equal in number"
                )
            )
            return f"{text}, {form.format(self._mention_again(x, ''), self._mention_again(y, ''))}"
        more = self.rng.random() < 0.5
        self.facts.append(f"{x.key} {'more' if more else 'fewer'} {y.key}")
        words = {
            "more": "more" if more else self.rng.choice(["fewer", "less"]),
            "higher": self.rng.choice(["higher", "greater"] if more else ["lower", "smaller"]),
        }
        compared = self.rng.choice(COMPARING).format(
            self._mention_again(x, ""), self._mention_again(y, ""), **words
        )
        return f"{text}, {compared}"

    def _generate_each(self) -> str:
        parent, child = self._sample_nouns(2, 1)
        each = child.count = self.rng.choice([1, 1, 1, 2, 3])
        text = f"{self._introduce(parent)}{self.rng.choice(EACH).format(self._introduce(child))}"
        self.facts += [f"2 x{each * (parent.count or 1)}", "2 each 1", "1 holds 2"]
        return text

    def _generate_placed(self) -> str:
        choose = self.rng.choice
        sides = choose(
            [["left", "right"]] * 3 + [["top", "bottom"], ["left", "right", "top", "bottom"]]
        )
        sides = self.rng.sample(sides, choose([1, 2, 2]))
        nouns = self._sample_nouns(choose([len(sides), 2]), 0.1)
        names = [self._introduce(noun, self.rng.random() < 0.7) for noun in nouns]
        self.facts += [
            f"{noun.key} @{side}" for noun, side in zip(nouns[-len(sides) :], sides, strict=True)
        ]
        if len(nouns) > len(sides):  # only the last has a side
            return (
                names[0]
                + choose([" and ", " with ", ", "])
                + choose(SIDE_PHRASES[:5]).format(names[1], *sides)
            )
        if len(sides) == 2 and self.rng.random() < 0.15:
            subject, comma = " and ".join(names), choose(["", ","])
            return f"{subject} {choose(['at', 'on'])} the {' and '.join(sides)}{comma} respectively"
        form = choose(SIDE_PHRASES)
        parts = [form.format(name, side) for name, side in zip(names, sides, strict=True)]
        return choose([" and ", ", ", " ", " ", "; ", ". ", " / "]).join(parts)

    def _generate_bare(self) -> str:
        """Generate a compound name without an article, or a numbered list."""
        if self.rng.random() < 0.75:
            return f"[1 *{self.rng.choice(self.compounds)}]"
        start, marker = self.rng.randint(1, 9), self.rng.choice([")", "."])
        nouns = enumerate(self._sample_nouns(self.rng.randint(1, 3), 0.2), start)
        return " ¶ ".join(f"{number}{marker} {self._introduce(noun)}" for number, noun in nouns)

    def _generate_agent(self) -> str:
        """Generate a person whose noun implies a tool or a mount."""
        name = self.rng.choice(list(self.agents))
        label, relation = self.agents[name]
        adjective = self.rng.choice(["", "", "", "young ", "old ", "smiling "])
        agent = self._introduce(_Noun(1, adjective, name, self.rng.choice([1, 1, 1, 1, 2, 3])))
        self.facts += [f"imply 2 {label}", f"1 {relation} 2"]
        return agent + self.rng.choice(AGENT_SETTINGS)

    def _generate_empty(self) -> str:
        choose = self.rng.choice
        side, (fraction, percentage) = (
            choose(list(EMPTY_SIDES)),
            choose(list(EMPTY_PERCENTAGES.items())),
        )
        box, edge = [0, 0, 100, 100], ["right", "bottom", "left", "top"].index(side)
        box[edge] = percentage if edge > 1 else 100 - percentage
        self.facts.append(f"empty {','.join(map(str, box))}")
        request = choose(EMPTY_PHRASES).format(
            f"{choose(_split_choices(EMPTY_SIDES[side]))} {fraction}"
        )
        return (
            self._introduce_all(self._sample_nouns(choose([1, 2]), 0.1))
            + choose([", ", ". "])
            + request
        )
