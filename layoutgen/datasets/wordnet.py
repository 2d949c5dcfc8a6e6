"""Read WordNet's database files (Debian's `wordnet-base`), and categorize their nouns."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from layoutgen.errors import LayoutError
from layoutgen.scene import NounCategory

PARTS_OF_SPEECH = ("noun", "verb", "adj", "adv")
# A sense takes the category of its nearest listed ancestor: (name, sense number).
ANCESTORS = {
    NounCategory.PERSON: "person:1 spiritual_being:1 imaginary_being:1 people:1",
    NounCategory.ANIMAL: "animal:1 mythical_monster:1",
    NounCategory.CLOTHING: "clothing:1 footwear:2 spectacles:1 jewelry:1 body_armor:1 mask:1",
    NounCategory.BUILDING: "building:1 housing:1 building_complex:1 place_of_business:1",
    NounCategory.PART: "body_part:1 body_covering:1",
    NounCategory.PLACE: "location:1 geological_formation:1 body_of_water:1 area:5 way:6 land:4 "
    "vegetation:1 atmospheric_phenomenon:1 facility:1 time_of_day:1",
    NounCategory.STUFF: "matter:3 fabric:1 building_material:1 beverage:1",
    NounCategory.GROUP: "animal_group:1 gathering:1 collection:1 containerful:1",
    NounCategory.PICTURE: "representation:2 art:1",
    NounCategory.OBJECT: "object:1 food:2 dish:2 document:1 card:2 currency:1 sign:2 cage:1",
}
ENDINGS = {
    "noun": "s: ses:s xes:x zes:z ches:ch shes:sh men:man ies:y",
    "verb": "s: ies:y es:e es: ed:e ed: ing:e ing:",
    "adj": "er: est: er:e est:e",
    "adv": "",
}


@dataclass(frozen=True)
class Synset:
    names: list[str]
    parents: list[str]
    children: list[str]
    proper: bool


class WordNet:
    def __init__(self, directory: Path) -> None:
        if not (directory / "data.noun").is_file():
            raise LayoutError(f"{directory} is not a WordNet directory: install wordnet-base")
        self.senses = {name: _read_index(directory / f"index.{name}") for name in PARTS_OF_SPEECH}
        self.irregular = {
            name: {row[0]: row[1] for row in _read_rows(directory / f"{name}.exc")}
            for name in PARTS_OF_SPEECH
        }
        self.synsets = {row[0]: _parse_synset(row) for row in _read_rows(directory / "data.noun")}
        self.uses: defaultdict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        for key, sense, count in _read_rows(directory / "cntlist.rev"):
            word, _, code = key.partition("%")
            self.uses[word, (*PARTS_OF_SPEECH, "adj")[int(code[0]) - 1]][int(sense) - 1] += int(
                count
            )
        self._categories = {
            self.senses["noun"][name.replace("_", " ")][int(sense) - 1]: category
            for category, ancestors in ANCESTORS.items()
            for name, sense in (item.split(":") for item in ancestors.split())
        }

    def find_lemmas(self, word: str, part_of_speech: str) -> list[str]:
        """Return the lemmas that `word` could be an inflection of."""
        pairs = (pair.split(":") for pair in ENDINGS[part_of_speech].split())
        forms = [word.removesuffix(old) + new for old, new in pairs if word.endswith(old)]
        forms.insert(0, self.irregular[part_of_speech].get(word, ""))
        return [form for form in forms if form in self.senses[part_of_speech] and form != word]

    def get_category_fractions(self, word: str) -> dict[NounCategory, float]:
        """Return each category's fraction of a noun's occurrences; empty for other words."""
        weights: defaultdict[NounCategory, float] = defaultdict(float)
        for form in [word, *self.find_lemmas(word, "noun")]:
            for rank, sense in enumerate(self.senses["noun"].get(form, [])):
                weights[self.get_category(sense)] += self.uses[form, "noun"][rank] ** 0.5 + 2 / (
                    rank + 1
                )
        return {category: weight / sum(weights.values()) for category, weight in weights.items()}

    def get_pos_fractions(self, word: str) -> list[float]:
        """Return the fractions of a word's occurrences as noun, verb, adjective and adverb."""
        weights = [
            sum(
                (self.uses[form, name].total() + 1) ** 0.5
                for form in [word, *self.find_lemmas(word, name)]
                if form in self.senses[name]
            )
            for name in PARTS_OF_SPEECH
        ]
        return [weight / (sum(weights) or 1) for weight in weights]

    def get_category(self, sense: str) -> NounCategory:
        level, category = [sense], None
        while level and not category:
            category = next(
                (self._categories[item] for item in level if item in self._categories), None
            )
            level = [parent for item in level for parent in self.synsets[item].parents]
        if category == NounCategory.PERSON and self.synsets[sense].proper:
            return NounCategory.NAME
        return category or NounCategory.ABSTRACT


def _read_rows(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="latin-1").splitlines()
    return [
        [field.replace("_", " ") for field in line.partition("|")[0].split()]
        for line in lines
        if not line.startswith(" ")  # the licence
    ]


def _read_index(path: Path) -> dict[str, list[str]]:
    return {row[0]: row[-int(row[2]) :] for row in _read_rows(path)}


def _parse_synset(row: list[str]) -> Synset:
    end = 4 + 2 * int(row[3], 16)
    pointers = list(zip(row[end + 1 :: 4], row[end + 2 :: 4], strict=False))
    return Synset(
        names=[name.lower() for name in row[4:end:2]],
        parents=[target for symbol, target in pointers if symbol in ("@", "@i")],
        children=[target for symbol, target in pointers if symbol == "~"],
        proper=any(symbol == "@i" for symbol, _ in pointers),
    )
