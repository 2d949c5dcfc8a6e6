"""Implement `layoutgen evaluate`."""

import argparse
from pathlib import Path

from layoutgen.cli import options
from layoutgen.errors import require_extra


def register_command(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "evaluate",
        run_command,
        "rerun the spatial-relations paper's tables beside layoutgen",
    )
    parser.add_argument("data", type=Path, help="the directory of public data")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("evaluation"),
        metavar="DIR",
        help="for results.json and an image",
    )
    parser.add_argument(
        "--vectors",
        default="en_core_web_lg",
        metavar="FILE_OR_MODEL",
        help="GloVe text, or a spaCy model",
    )
    parser.add_argument(
        "--rec-coco", metavar="CSV", help="the authors' file, in place of the rebuild"
    )
    parser.add_argument(
        "--only", action="append", default=[], metavar="ROW", help="a row's name, or `shipped`"
    )
    parser.add_argument(
        "--folds", type=options.parse_positive_int, default=10, help="run this many of the ten"
    )
    parser.add_argument("--epochs", type=options.parse_positive_int, default=10)
    parser.add_argument("--bilstm-folds", type=int, default=10, metavar="N")
    parser.add_argument("--bert-folds", type=int, default=1, metavar="N")
    parser.add_argument(
        "--bert-layers",
        type=options.parse_positive_int,
        default=1,
        metavar="N",
        help="fine-tuned; the paper tunes 12",
    )
    parser.add_argument(
        "--bert-epochs",
        type=options.parse_positive_int,
        default=2,
        metavar="N",
        help="the paper runs 5",
    )
    parser.add_argument("--bert", default="google-bert/bert-base-uncased", metavar="NAME_OR_DIR")
    options.add_weights_option(parser)


def run_command(args: argparse.Namespace) -> None:
    with require_extra("train"):
        from layoutgen.paper.experiments import ExperimentConfig, run_experiments
        from layoutgen.paper.model import TrainingConfig
        from layoutgen.paper.report import format_tables

    folds = {None: args.folds, "bilstm": args.bilstm_folds, "bert": args.bert_folds}
    training = TrainingConfig(args.epochs, args.bert, args.bert_epochs, args.bert_layers)
    config = ExperimentConfig(args.vectors, args.rec_coco, folds, training, args.only)
    print(format_tables(run_experiments(args.data, options.load_pipeline(args), config, args.out)))
