"""Run the tagger and the linker. Texts are not padded, so batching changes no result."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from layoutgen.errors import LayoutError
from layoutgen.geometry import Array
from layoutgen.parsing.label_schema import ImpliedCatalog
from layoutgen.parsing.tokenization import (
    IntArray,
    MentionSpan,
    SubwordTokenizer,
    Token,
    build_mention_inputs,
)
from layoutgen.runtime.onnx_session import OnnxSession
from layoutgen.runtime.storage import load_arrays

VERSION = 3
PARSER_FILE = "parser.safetensors"  # two ONNX graphs and their tokenizer, as byte arrays
TaggerOutput = tuple[Array, Array, Array]  # token states, tag logits, text logits
LinkerOutput = tuple[Array, Array, IntArray]  # mention logits, link logits, candidate indices


class ParserModel:
    def __init__(self, directory: Path) -> None:
        arrays, settings = load_arrays(directory / PARSER_FILE, VERSION)
        try:
            self.catalog = ImpliedCatalog(*settings["catalog"])
            self.subword_tokenizer = SubwordTokenizer(
                Tokenizer.from_buffer(arrays["tokenizer"].tobytes())
            )
            self.tagger, self.linker = (
                OnnxSession(arrays[n].tobytes()) for n in ("tagger", "linker")
            )
        except Exception as error:  # both libraries raise bare exceptions
            cause = " ".join(str(error).split())[:160]
            raise LayoutError(
                f"{directory / PARSER_FILE} is missing or damaged ({cause})"
            ) from error

    def prepare_tagging(
        self, texts: Sequence[Sequence[Token]], instruction: bool
    ) -> Callable[[], list[TaggerOutput]]:
        """Return a function that runs the tagger. It releases the GIL, so a thread can call it."""
        windows = [
            [
                self.subword_tokenizer.build_inputs(window, instruction)
                for window in self.subword_tokenizer.split_windows(tokens)
            ]
            for tokens in texts
        ]
        inputs = _to_sequence_inputs(
            [window for text_windows in windows for window in text_windows]
        )

        def run_tagger() -> list[TaggerOutput]:
            outputs = zip(*self.tagger(*inputs) if texts else (), strict=True)
            return [
                _concatenate_windows(list(islice(outputs, len(text_windows))))
                for text_windows in windows
            ]

        return run_tagger

    def link(
        self, texts: Sequence[tuple[Sequence[Token], Array, Sequence[MentionSpan]]]
    ) -> list[LinkerOutput]:
        inputs = [
            (states, *build_mention_inputs(tokens, mentions)) for tokens, states, mentions in texts
        ]
        outputs = self.linker(*_to_sequence_inputs(inputs)) if texts else ()
        return [
            (a[0], b[0], text_inputs[-1])
            for a, b, text_inputs in zip(*outputs, inputs, strict=True)
        ]


def _to_sequence_inputs(items: Sequence[Sequence[Any]]) -> list[list[Any]]:
    return [[array[None] for array in column] for column in zip(*items, strict=True)]


def _concatenate_windows(windows: Sequence[Sequence[Array]]) -> TaggerOutput:
    if len(windows) == 1:
        [(states, tags, text)] = windows
        return states[0], tags[0], text[0]
    states, tags, text = (np.concatenate(part, -2) for part in zip(*windows, strict=True))
    return states[0], tags[0], text.max(0)
