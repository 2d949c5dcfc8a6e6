"""Rebuild the shipped weights from the corpus and the public data."""

from collections.abc import Collection
from pathlib import Path

import torch
from accelerate import PartialState

from layoutgen.datasets.annotations import AnnotatedPrompt
from layoutgen.datasets.coco import find_coco_files, read_coco
from layoutgen.datasets.relations import find_vcoco_file
from layoutgen.datasets.wordnet import WordNet
from layoutgen.language.lexicon import Lexicon
from layoutgen.language.vocabulary import Vocabulary
from layoutgen.language.word_vectors import WordVectors
from layoutgen.runtime.storage import write_atomically
from layoutgen.training import lexicon, sizes
from layoutgen.training.parser import augmentation, dataset, distillation, synthetic
from layoutgen.training.parser import trainer as parser_trainer
from layoutgen.training.parser.catalog import build_catalog
from layoutgen.training.parser.export import save_parser
from layoutgen.training.regressor import mixture, trainer
from layoutgen.training.regressor.examples import MIN_SIZE
from layoutgen.training.regressor.model import RegressorConfig
from layoutgen.training.sources import Sources
from layoutgen.training.workspace import open_workspace


def rebuild(
    sources: Sources,
    output_directory: Path,
    base: Path,
    parts: Collection[str],
    steps: int | None = None,
) -> None:
    """Build `parts` in the order in which they need each other, and copy the rest from `base`."""
    recipe = {"data": str(sources.data.resolve()), "parts": sorted(parts), "steps": steps}
    with open_workspace(output_directory, base, **recipe) as (work_directory, weights):
        for part, build_part in BUILDERS.items():
            if part in parts and not (marker := work_directory / f"{part}.done").exists():
                build_part(sources, work_directory, weights, steps)
                marker.touch()


def _build_words(sources: Sources, work_directory: Path, weights: Path, steps: int | None) -> None:
    from layoutgen.training import vectors  # only this part needs a sentence encoder

    provenance = sources.build_provenance(
        [vectors, lexicon], *find_coco_files(sources.data, "train")
    )
    wordnet = WordNet(sources.wordnet)
    texts = [caption for image in read_coco(sources.data, "train") for caption in image.captions]
    texts += [
        *(record.prompt for record in sources.read_records()),
        *sizes.read_sizes(sources.corpus),
    ]
    models = sources.static_vectors, sources.encoder
    words = vectors.distil_vectors(texts, wordnet, *models, before=WordVectors.load(weights))
    provenance["models"] = [Path(model).name for model in models]
    words.save(weights, training=provenance)
    lexicon.learn_lexicon(wordnet, words).save(weights, training=provenance)


def _build_sizes(sources: Sources, work_directory: Path, weights: Path, steps: int | None) -> None:
    tables = WordVectors.load(weights), Lexicon.load(weights)
    learned = sizes.learn_sizes(sizes.read_sizes(sources.corpus), *tables)
    Vocabulary(*tables, learned).save_sizes(weights, training=sources.build_provenance([sizes]))


def _build_parser(sources: Sources, work_directory: Path, weights: Path, steps: int | None) -> None:
    provenance = sources.build_provenance([parser_trainer, dataset, augmentation, synthetic])
    records, tables = (
        sources.read_records(),
        (Lexicon.load(weights), sizes.read_sizes(sources.corpus)),
    )
    catalog, pseudo_labelled = build_catalog(records), list[AnnotatedPrompt]()
    stages = [(sources.teacher, "teacher", parser_trainer.TEACHER_RECIPE)] * bool(sources.teacher)
    for encoder, name, recipe in (
        *stages,
        (sources.encoder, "parser", parser_trainer.STUDENT_RECIPE),
    ):
        model, tokenizer = parser_trainer.load_pretrained(encoder, catalog)
        batch_tokens = (
            recipe.batch_tokens if torch.cuda.is_available() else parser_trainer.CPU_BATCH_TOKENS
        )
        batches = dataset.ParserDataset(
            records, pseudo_labelled, catalog, *tables, tokenizer, batch_tokens
        )
        parser_trainer.train_parser(model, batches, recipe, work_directory / name, steps)
        if name == "teacher":
            graphs = distillation.predict_graphs(
                model, tokenizer, distillation.collect_prompts(sources, records)
            )
            pseudo_labelled = [distillation.convert_graph(*pair) for pair in graphs]
    counts = {"records": len(records), "pseudo_labelled": len(pseudo_labelled), "steps": steps}
    models = {"encoder": Path(sources.encoder).name, "teacher": Path(sources.teacher).name}
    save_parser(model, tokenizer, weights, **models, **counts, **provenance)


def _build_regressor(
    sources: Sources, work_directory: Path, weights: Path, steps: int | None
) -> None:
    public_files = *find_coco_files(sources.data, "train"), find_vcoco_file(sources.data)
    provenance = sources.build_provenance([trainer, mixture], *public_files)
    with PartialState().main_process_first():
        if not (cache_path := work_directory / "tensors.pt").exists():
            names = list(sizes.read_sizes(sources.corpus))
            with write_atomically(cache_path) as temporary_path:
                tensors = mixture.build_training_set(
                    sources.data, sources.read_records(), names, weights
                )
                torch.save(tensors, temporary_path, pickle_protocol=5)
    tensors, steps = torch.load(cache_path, weights_only=False), steps or trainer.STEPS
    validation = mixture.build_validation_set(sources.read_held_out_records(), weights)
    model, checkpoint = trainer.RegressorLoss(RegressorConfig()), work_directory / "regressor.pt"
    trainer.train_regressor(model, tensors, steps, checkpoint=checkpoint, validation=validation)
    model.save(weights, MIN_SIZE, steps=steps, rows=sum(tensors.row_counts.values()), **provenance)


def _build_references(
    sources: Sources, work_directory: Path, weights: Path, steps: int | None
) -> None:
    from layoutgen.training import references  # needs the photos extra

    provenance = sources.build_provenance([references], *find_coco_files(sources.data, "train"))
    prompts = [record.prompt for record in sources.read_records() if not record.is_instruction]
    embeddings = references.build_references(
        sources.data, prompts, Vocabulary.load(weights), sources.photo_encoder
    )
    embeddings.save(weights, training=provenance | {"models": [Path(sources.photo_encoder).name]})


BUILDERS = {
    "words": _build_words,
    "sizes": _build_sizes,
    "parser": _build_parser,
    "regressor": _build_regressor,
    "references": _build_references,
}
