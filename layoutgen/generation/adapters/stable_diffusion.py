"""Adapt Stable Diffusion 1, 2 and XL: UNets with cross-attention to CLIP's tokens."""

import re
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from layoutgen.generation.adapters.base import Arguments, ModelAdapter, Span, tokenize_to_spans
from layoutgen.generation.grounding.masks import GLOBAL_PROMPT, AttentionPolicy

SEPARATORS = (re.compile(r"[,.;!?]\s+"), re.compile(r"\s+"))  # for splitting, in order of priority


class StableDiffusionAdapter(ModelAdapter):
    pipeline_name = "StableDiffusionPipeline"
    inpaint_pipeline_name = "StableDiffusionInpaintPipeline"
    denoiser_name = "unet"
    single_file_types: ClassVar[tuple[str, ...]] = ("v1", "v2")
    # The results of `encode_prompt`, in order.
    embedding_names: tuple[str, ...] = ("prompt_embeds", "negative_prompt_embeds")
    default_guidance = 7.5
    window_size, max_windows = 75, 64
    patch_size = 1
    has_joint_attention = False
    # As in InvokeAI and Forge Couple, the global prompt is visible everywhere. It replaces the
    # caption, because CLIP is causal: an object affects all tokens after its mention.
    policies = (AttentionPolicy(background_segment=GLOBAL_PROMPT, box_segment=GLOBAL_PROMPT),)
    isolated_policies = (AttentionPolicy(background_segment=GLOBAL_PROMPT),)
    isolated_grounding_fraction = 0.5
    text_layer_pattern = r"attn2\.to_k?v?$"

    @staticmethod
    def select_dtype(device: str) -> torch.dtype:
        return torch.float16 if device.startswith("cuda") else torch.float32

    @property
    def requires_image(self) -> bool:
        config = self.denoiser.config
        is_inpainting = config.in_channels != self.pipe.vae.config.latent_channels
        return bool(is_inpainting or config.attention_type == "gated-text-image")

    @property
    def native_side(self) -> int:
        return int(self.denoiser.config.sample_size * self.pipe.vae_scale_factor)

    def get_defaults(self) -> tuple[int, float]:
        if self.denoiser.config.time_cond_proj_dim:  # a consistency model with embedded guidance
            return 4, 7.5
        steps = self.get_distilled_steps(4)
        if steps or type(self.pipe.scheduler).__name__ in ("LCMScheduler", "TCDScheduler"):
            return steps or 4, 1.0
        return 50, self.default_guidance

    def uses_cfg(self, guidance: float) -> bool:
        return guidance > 1 and self.denoiser.config.time_cond_proj_dim is None

    def get_token_spans(self, text: str) -> list[Span]:
        spans, offset = [], 0
        for chunk in self._split_prompt(text):
            options = {"padding": "max_length", "truncation": True}
            chunk_spans = tokenize_to_spans(self.pipe.tokenizer, chunk, "{}", **options)
            spans += [(start + offset, max(start, end) + offset) for start, end in chunk_spans]
            offset += len(chunk)
        return spans

    def count_windows(self, text: str) -> int:
        self._count_token_windows(len(tokenize_to_spans(self.pipe.tokenizer, text)))  # validates
        return len(self._split_prompt(text))

    def build_arguments(
        self, prompts: list[str], negatives: list[str], guidance: float
    ) -> Arguments:
        """Encode a prompt that exceeds CLIP's window in chunks, and concatenate them."""
        chunks = [self._split_prompt(text) for text in (*prompts, *negatives)]
        window_count, has_negative = max(map(len, chunks)), any(negatives)
        if window_count == 1:
            negative_prompt = negatives if has_negative else None
            return {
                "prompt": prompts,
                "negative_prompt": negative_prompt,
                "guidance_scale": guidance,
            }
        windows = []
        for index in range(window_count):
            texts = ["".join(text_chunks[index : index + 1]) for text_chunks in chunks]
            negative_texts = texts[len(prompts) :] if has_negative else None
            windows.append(self._encode_prompts(texts[: len(prompts)], negative_texts, True))
        embeddings = {
            name: parts[0] if "pooled" in name else torch.cat(parts, 1)
            for name, *parts in zip(self.embedding_names, *windows, strict=True)
        }
        return embeddings | {"guidance_scale": guidance}

    def encode_phrases(self, phrases: list[str]) -> list[Tensor]:
        """Return whole windows, as in InvokeAI. Isolated boxes get no padding tokens."""
        phrases = [self._split_prompt(text)[0] for text in phrases]
        embeddings = list(self._encode_prompts(phrases, None, False)[0])
        if not self.is_isolated:
            return embeddings
        lengths = map(len, self.pipe.tokenizer(phrases).input_ids)
        return [tokens[:length] for tokens, length in zip(embeddings, lengths, strict=True)]

    def encode_text(self, text: str) -> Tensor:
        return self._encode_prompts(self._split_prompt(text), None, False)[0].flatten(0, 1)

    def get_attention_layers(self) -> list[nn.Module]:
        return [block.attn2 for block in self.denoiser.modules() if hasattr(block, "attn2")]

    def _encode_prompts(
        self, prompts: list[str], negatives: list[str] | None, uses_cfg: bool
    ) -> Any:
        return self.pipe.encode_prompt(
            prompt=prompts,
            negative_prompt=negatives,
            device=self.pipe._execution_device,
            num_images_per_prompt=1,
            do_classifier_free_guidance=uses_cfg,
        )

    def _split_prompt(self, text: str) -> list[str]:
        """Split `text` into chunks that fit CLIP's window, at punctuation or else at whitespace."""
        tokenizer, chunks = self.pipe.tokenizer, []
        max_tokens = tokenizer.model_max_length - tokenizer.num_special_tokens_to_add()
        while (
            len(spans := tokenize_to_spans(tokenizer, text, add_special_tokens=False)) > max_tokens
        ):
            limit = spans[max_tokens][0]
            candidates = (
                [m.end() for m in s.finditer(text, limit // 2, limit)] for s in SEPARATORS
            )
            end = next((offsets[-1] for offsets in candidates if offsets), max(limit, 1))
            chunks.append(text[:end])
            text = text[end:]
        return [*chunks, text]


class StableDiffusionXLAdapter(StableDiffusionAdapter):
    pipeline_name = "StableDiffusionXLPipeline"
    inpaint_pipeline_name = "StableDiffusionXLInpaintPipeline"
    single_file_types = ("xl_base", "playground-v2-5")
    embedding_names = (
        *StableDiffusionAdapter.embedding_names,
        "pooled_prompt_embeds",
        "negative_pooled_prompt_embeds",
    )
    default_guidance = 5.0
