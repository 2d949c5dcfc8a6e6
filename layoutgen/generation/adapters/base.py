"""Define `ModelAdapter`: a pipeline's defaults, text encoding and attention layers."""

import copy
import inspect
import math
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

import diffusers
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from layoutgen.errors import LayoutError
from layoutgen.generation.grounding.masks import PADDING, AttentionPolicy, GridSize

# Most configurations do not record step distillation, so it is read from the checkpoint's name.
DISTILLED_NAME = re.compile(
    r"turbo|lightning|(?<![a-z])(?:lcm|dmd)|(?-i:(?<=XL)(?:LCM|DMD))"
    r"|hyper(?:[-_ ]?(?:sd|flux)|(?![a-z]|[-_ ](?:real|detail)))",
    re.IGNORECASE,
)
STEP_COUNT = re.compile(r"(?<!\d)([1-9]\d?)[-_ ]?step", re.IGNORECASE)
Arguments = dict[str, Any]
Span = tuple[int, int]  # character offsets
PADDING_SPAN = (0, -1)  # empty, and distinct from any real token's span


class ModelAdapter(ABC):
    """Wrap a diffusers pipeline. Classes are referenced by name, as each is slow to import."""

    pipeline_name: ClassVar[str]
    inpaint_pipeline_name: ClassVar[str | None] = None
    denoiser_name: ClassVar[str]
    single_file_types: ClassVar[tuple[str, ...]] = ()  # from `infer_diffusers_model_type`
    transformer_class_name: ClassVar[str | None] = None  # what such a file holds, if not a pipeline
    unsupported_arguments: ClassVar[tuple[str, ...]] = ()
    supports_batching = True

    window_size = 512  # text tokens that are encoded together
    max_windows = 1
    patch_size = 2  # latent pixels along the side of an image token

    policies: tuple[AttentionPolicy, ...]  # repeated over the attention layers
    isolated_policies: tuple[AttentionPolicy, ...]
    grounding_fraction = 1.0
    isolated_grounding_fraction: float
    is_isolated = False

    has_joint_attention: bool  # text and image tokens form one sequence
    is_image_first = False  # in that sequence
    padding_segment = PADDING  # the segment id of the tokens that pad the text
    has_negative_call = False  # CFG calls the denoiser twice, instead of doubling the batch
    is_negative_first = True  # in a doubled batch
    text_layer_pattern: str  # matches the names of the denoiser's layers whose input is text
    global_layer_pattern = r"time_|temb|encoder_hid_proj|_ip\b|fuser|position_net"  # not maskable

    def __init__(self, pipe: Any) -> None:
        self.pipe = pipe

    @staticmethod
    def select_dtype(device: str) -> torch.dtype:
        return torch.bfloat16

    @property
    def denoiser(self) -> Any:
        return _unwrap_compiled(getattr(self.pipe, self.denoiser_name))

    @property
    def models(self) -> list[nn.Module]:
        components = (component for _, component in sorted(self.pipe.components.items()))
        return [_unwrap_compiled(model) for model in components if isinstance(model, nn.Module)]

    @property
    def requires_image(self) -> bool:
        return False

    @property
    def native_side(self) -> int:
        return int(128 * self.pipe.vae_scale_factor)

    @property
    def side_multiple(self) -> int:
        return max(int(self.patch_size * self.pipe.vae_scale_factor), 8)

    def isolate_boxes(self) -> None:
        """Switch to the stricter masks, which were selected on the toy benchmark."""
        self.policies, self.is_isolated = self.isolated_policies, True
        self.grounding_fraction = self.isolated_grounding_fraction

    def uses_segment(self, segment_id: int) -> bool:
        return any(policy.uses_segment(segment_id) for policy in self.policies)

    def get_distilled_steps(self, default: int) -> int | None:
        """Return the step count if the checkpoint's name marks it as distilled, else None."""
        name = Path(self.pipe.name_or_path or "").name
        if not DISTILLED_NAME.search(name):
            return None
        return int(match[1]) if (match := STEP_COUNT.search(name)) else default

    def to_inpainting(self) -> Self:
        """Return an adapter for the same models in diffusers' inpainting pipeline."""
        if not self.inpaint_pipeline_name:
            raise LayoutError(f"cannot inpaint with {self.pipeline_name}: use another model")
        pipeline_class, adapter = getattr(diffusers, self.inpaint_pipeline_name), copy.copy(self)
        parameters = inspect.signature(pipeline_class).parameters
        arguments = {**self.pipe.config} | self.pipe.components  # `from_pipe` recasts the weights
        adapter.pipe = pipeline_class(**{k: v for k, v in arguments.items() if k in parameters})
        adapter.pipe.register_to_config(_name_or_path=self.pipe.name_or_path)
        adapter.pipe.set_progress_bar_config(**getattr(self.pipe, "_progress_bar_config", {}))
        return adapter

    @abstractmethod
    def get_defaults(self) -> tuple[int, float]:
        """Return the default steps and guidance."""

    def uses_cfg(self, guidance: float) -> bool:
        """Return whether the denoiser also runs on the negative prompt."""
        return guidance > 1

    @abstractmethod
    def get_token_spans(self, text: str) -> list[Span]:
        """Return the span in `text` of each token that the denoiser receives, untruncated."""

    def count_windows(self, text: str) -> int:
        """Return the number of windows for `text`, or raise `LayoutError` if it is too long."""
        return self._count_token_windows(len(self.get_token_spans(text)))

    def build_arguments(
        self, prompts: list[str], negatives: list[str], guidance: float
    ) -> Arguments:
        """Return the pipeline's text and guidance arguments."""
        length = self.window_size * max(map(self.count_windows, [*prompts, *negatives]))
        return {
            "prompt": [*prompts],  # copied, since Z-Image's pipeline modifies its lists
            "negative_prompt": [*negatives] if self.uses_cfg(guidance) else None,
            "guidance_scale": guidance,
            "max_sequence_length": length,
        }

    def get_grounding_arguments(self) -> Arguments:
        """Return the pipeline's arguments that regional attention requires."""
        return {}

    @abstractmethod
    def encode_phrases(self, phrases: list[str]) -> list[Tensor]:
        """Return (tokens, width) embeddings for each phrase, encoded as a separate prompt."""

    def encode_text(self, text: str) -> Tensor:
        return self.encode_phrases([text])[0]

    @abstractmethod
    def get_attention_layers(self) -> list[nn.Module]:
        """Return the layers in which image tokens attend to text tokens."""

    def get_text_layers(self) -> list[nn.Module]:
        """Return the denoiser's self-attention layers over text tokens alone."""
        return []

    def compute_grid_size(self, size: tuple[int, int], max_tokens: int | None = None) -> GridSize:
        """Return the token grid for `size` in pixels, halved as in a UNet to fit `max_tokens`."""
        width, height = (side // (self.patch_size * self.pipe.vae_scale_factor) for side in size)
        while max_tokens and width * height > max_tokens:
            width, height = math.ceil(width / 2), math.ceil(height / 2)
        return width, height

    def count_text_tokens(self, sequence_length: int, text_length: int, grid: GridSize) -> int:
        """Return the text's length in a joint sequence, given its length in the input."""
        return text_length

    def get_texts(self, inputs: Arguments) -> list[Tensor]:
        """Return (tokens, width) embeddings for each batch row of the denoiser's `inputs`."""
        return list(inputs["encoder_hidden_states"])

    def replace_texts(self, inputs: Arguments, texts: list[Tensor]) -> Arguments:
        """Return the entries of the denoiser's `inputs` that change when it receives `texts`."""
        return {"encoder_hidden_states": pad_sequence(texts, batch_first=True)}

    def _count_token_windows(self, token_count: int) -> int:
        if token_count > (limit := self.window_size * self.max_windows):
            raise LayoutError(f"the prompt has {token_count:,} tokens; the limit is {limit:,}")
        return max(math.ceil(token_count / self.window_size), 1)


def tokenize_to_spans(
    tokenizer: Any, text: str, template: str = "{}", **options: Any
) -> list[Span]:
    """Return token spans relative to `text`. Those of the template's tokens lie outside it."""
    prefix, suffix = template.split("{}")
    options |= {"return_offsets_mapping": True, "return_attention_mask": True, "verbose": False}
    tokens = tokenizer(prefix + text + suffix, **options)
    return [
        (start - len(prefix), end - len(prefix)) if is_real else PADDING_SPAN
        for (start, end), is_real in zip(tokens.offset_mapping, tokens.attention_mask, strict=True)
    ]


def _unwrap_compiled(model: nn.Module) -> Any:
    return getattr(model, "_orig_mod", model)
