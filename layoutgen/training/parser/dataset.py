"""Mix annotated, derived, generated and teacher-labelled prompts into batches."""

from collections.abc import Mapping, Sequence
from functools import cache
from random import Random

from layoutgen.datasets.annotations import AnnotatedPrompt
from layoutgen.geometry import Array
from layoutgen.language.lexicon import Lexicon
from layoutgen.parsing.label_schema import ImpliedCatalog
from layoutgen.parsing.tokenization import TOKEN_PATTERN, WINDOW_SIZE, SubwordTokenizer
from layoutgen.training.loop import Batch
from layoutgen.training.parser.augmentation import Augmenter
from layoutgen.training.parser.catalog import derive_setting_records, find_agents
from layoutgen.training.parser.examples import build_example
from layoutgen.training.parser.loss import collate_examples
from layoutgen.training.parser.synthetic import SyntheticPromptGenerator

SHORT_LENGTH = 14  # tokens; shorter prompts cost little, and come twice in an epoch
MAX_LENGTH = int(0.8 * WINDOW_SIZE)
SYNTHETIC_FRACTION, SYNTHETIC_LENGTH = 0.15, 20  # fresh in each epoch, relative to the records
PSEUDO_LABELLED_FRACTION = 0.5  # of the teacher's records in each epoch
LENGTH_JITTER = 0.1

type Entry = tuple[int, AnnotatedPrompt | None]  # a length, and None for a generated record


class ParserDataset:
    """Builds the batch of any step from the step alone, so that workers can share the steps."""

    def __init__(
        self,
        records: Sequence[AnnotatedPrompt],
        pseudo_labelled: Sequence[AnnotatedPrompt],
        catalog: ImpliedCatalog,
        lexicon: Lexicon,
        sizes: Mapping[str, Array],
        tokenizer: SubwordTokenizer,
        batch_tokens: int,
    ) -> None:
        self.catalog, self.tokenizer, self.batch_tokens = catalog, tokenizer, batch_tokens
        agents = find_agents(records)
        self.augment = Augmenter(lexicon, sizes.keys() - agents.keys(), records)
        self.generator = SyntheticPromptGenerator(lexicon, sizes, agents)
        entries = _measure_records(records)
        self.entries = entries + [entry for entry in entries if entry[0] < SHORT_LENGTH]
        self.entries += _measure_records(list(derive_setting_records(records, catalog, lexicon)))
        self.entries += [(SYNTHETIC_LENGTH, None)] * int(SYNTHETIC_FRACTION * len(entries))
        self.pseudo_entries = _measure_records(pseudo_labelled)
        self._plan_epoch = cache(self._plan_epoch)  # type: ignore[method-assign]
        self.steps_per_epoch = len(self._plan_epoch(0))

    def build_batch(self, step: int) -> Batch:
        epoch, position = divmod(step, self.steps_per_epoch)
        batches, rng = self._plan_epoch(epoch), Random(step)
        records = (
            record or self.generator.generate(rng) for record in batches[position % len(batches)]
        )
        examples = (build_example(record, self.catalog) for record in records)
        return collate_examples(
            self.augment((e for e in examples if e.tokens), rng), self.tokenizer
        )

    def _plan_epoch(self, epoch: int) -> list[list[AnnotatedPrompt | None]]:
        """Group records of about one length, which wastes little on padding."""
        rng, batches = Random(epoch), list[list[AnnotatedPrompt | None]]([[]])
        pseudo_count = int(PSEUDO_LABELLED_FRACTION * len(self.pseudo_entries))
        entries, longest = self.entries + rng.sample(self.pseudo_entries, pseudo_count), 0
        entries.sort(
            key=lambda entry: (entry[0] + SHORT_LENGTH) * (1 + LENGTH_JITTER * rng.random())
        )
        for length, record in entries:
            longest = max(longest, length + SHORT_LENGTH // 2)
            if batches[-1] and longest * (len(batches[-1]) + 1) > self.batch_tokens:
                batches.append([])
            batches[-1].append(record)
        return rng.sample(batches, len(batches))


def _measure_records(records: Sequence[AnnotatedPrompt]) -> list[Entry]:
    entries = ((len(TOKEN_PATTERN.findall(record.prompt)), record) for record in records)
    return [
        (length, record)
        for length, record in entries
        if length <= MAX_LENGTH and any(map(str.isalpha, record.prompt))
    ]
