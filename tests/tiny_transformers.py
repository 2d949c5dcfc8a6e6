"""Build tiny pipelines of each family of diffusion transformers, with random weights."""

import diffusers
import torch
import transformers
from tiny import SIZES, VOCABULARY, build_tokenizer, build_vae
from tokenizers import Tokenizer, models, pre_tokenizers, processors

CHAT = "{% for turn in messages %}<{{ turn.role[0] }}>{{ turn.content }}</s>{% endfor %}"
# Mistral's turns are lists of parts. Bytes are tokens here, so the system's text is cut short.
CHAT_OF_PARTS = CHAT.replace("turn.content", "turn.content[0].text[:5 if loop.first else none]")
LANGUAGE = {"vocab_size": 258, "num_key_value_heads": 2, **SIZES}
QWEN_VAE = {"base_dim": 8, "z_dim": 4, "dim_mult": [1, 1], "temperal_downsample": [False]}
QWEN_VAE |= {"latents_mean": [0.0] * 4, "latents_std": [1.0] * 4}


def build_byte_tokenizer(template="$A", **options):
    symbols = ["<pad>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({symbol: n for n, symbol in enumerate(symbols)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.post_processor = processors.TemplateProcessing(template, special_tokens=[("</s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="</s>", **options
    )


def _build_t5():
    sizes = {"d_model": 64, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    return transformers.T5EncoderModel(transformers.T5Config(vocab_size=258, **sizes))


def _build_clip(model_class):
    return model_class(transformers.CLIPTextConfig(projection_dim=32, **SIZES, **VOCABULARY))


def _get_deep_config(layers):
    """Return a narrow encoder's config with `layers` layers; FLUX.2 reads up to the 30th."""
    sizes = {"hidden_size": 8, "intermediate_size": 8, "head_dim": 4, "num_hidden_layers": layers}
    return LANGUAGE | sizes | {"num_attention_heads": 1, "num_key_value_heads": 1}


def _get_transformer_config(width, **config):
    heads = {"attention_head_dim": 16, "num_attention_heads": 2, "num_layers": 2}
    return heads | {"joint_attention_dim": width} | config


def build_sd3_components():
    config = _get_transformer_config(
        64, caption_projection_dim=32, pooled_projection_dim=64, qk_norm="rms_norm"
    )
    return {
        "transformer": diffusers.SD3Transformer2DModel(
            sample_size=8, dual_attention_layers=(0,), **config
        ),
        "vae": build_vae(latent_channels=16, shift_factor=0.0),
        "text_encoder": _build_clip(transformers.CLIPTextModelWithProjection),
        "text_encoder_2": _build_clip(transformers.CLIPTextModelWithProjection),
        "text_encoder_3": _build_t5(),
        "tokenizer": build_tokenizer(),
        "tokenizer_2": build_tokenizer(),
        "tokenizer_3": build_byte_tokenizer("$A </s>"),
    }


def build_flux_components(guidance_embeds=True):
    config = _get_transformer_config(
        64, pooled_projection_dim=32, axes_dims_rope=(4, 6, 6), num_single_layers=1
    )
    return {
        "transformer": diffusers.FluxTransformer2DModel(
            in_channels=16, guidance_embeds=guidance_embeds, **config
        ),
        "vae": build_vae(shift_factor=0.0),
        "text_encoder": _build_clip(transformers.CLIPTextModel),
        "text_encoder_2": _build_t5(),
        "tokenizer": build_tokenizer(),
        "tokenizer_2": build_byte_tokenizer("$A </s>"),
    }


def _build_flux2_models(guidance_embeds):
    config = _get_transformer_config(24, axes_dims_rope=(4, 4, 4, 4), num_single_layers=1)
    return {
        "transformer": diffusers.Flux2Transformer2DModel(
            in_channels=16, guidance_embeds=guidance_embeds, **config
        ),
        "vae": build_vae(diffusers.AutoencoderKLFlux2, latent_channels=4),
    }


def build_flux2_components():
    config = transformers.Mistral3Config(
        text_config={"model_type": "mistral", **_get_deep_config(30)},
        vision_config={"model_type": "pixtral", "head_dim": 16, **SIZES},
    )
    return _build_flux2_models(guidance_embeds=True) | {
        "text_encoder": transformers.Mistral3ForConditionalGeneration(config),
        "tokenizer": build_byte_tokenizer(chat_template=CHAT_OF_PARTS, padding_side="left"),
    }


def build_klein_components(is_distilled=False):
    return _build_flux2_models(guidance_embeds=False) | {
        "text_encoder": transformers.Qwen3ForCausalLM(
            transformers.Qwen3Config(**_get_deep_config(27))
        ),
        "tokenizer": build_byte_tokenizer(chat_template=CHAT),
        "is_distilled": is_distilled,
    }


def build_qwen_components():
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [2, 3, 3]}
    config = transformers.Qwen2_5_VLConfig(
        text_config={"rope_parameters": rope, "bos_token_id": 1, "eos_token_id": 1, **LANGUAGE},
        vision_config={"depth": 1, "num_heads": 2, "out_hidden_size": 32, **SIZES},
    )
    tokenizer = build_byte_tokenizer()
    # The pipeline drops 34 tokens of its template, so this much of it is one token.
    tokenizer.add_tokens([_get_qwen_template()[33:].partition("{}")[0]])
    config.text_config.vocab_size += 1
    return {
        "transformer": diffusers.QwenImageTransformer2DModel(
            in_channels=16, out_channels=4, **_get_transformer_config(32, axes_dims_rope=(4, 6, 6))
        ),
        "vae": diffusers.AutoencoderKLQwenImage(**QWEN_VAE),
        "text_encoder": transformers.Qwen2_5_VLForConditionalGeneration(config),
        "tokenizer": tokenizer,
    }


def _get_qwen_template():
    return diffusers.QwenImagePipeline(None, None, None, None, None).prompt_template_encode


def build_z_image_components():
    sizes = {"dim": 32, "n_heads": 2, "n_kv_heads": 2, "n_layers": 2, "n_refiner_layers": 1}
    return {
        "transformer": diffusers.ZImageTransformer2DModel(
            in_channels=4, cap_feat_dim=32, axes_dims=[4, 6, 6], **sizes
        ),
        "vae": build_vae(shift_factor=0.0),
        "text_encoder": transformers.Qwen3Model(transformers.Qwen3Config(head_dim=16, **LANGUAGE)),
        "tokenizer": build_byte_tokenizer(chat_template=CHAT),
    }


def build_chroma_components():
    sizes = {"approximator_num_channels": 8, "approximator_hidden_dim": 8, "approximator_layers": 1}
    config = _get_transformer_config(64, axes_dims_rope=(4, 6, 6), num_single_layers=1, **sizes)
    return {
        "transformer": diffusers.ChromaTransformer2DModel(in_channels=16, **config),
        "vae": build_vae(shift_factor=0.0),
        "text_encoder": _build_t5(),
        "tokenizer": build_byte_tokenizer("$A </s>"),
    }


def _build_qwen3_vl(model_class):
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [2, 3, 3]}
    text_config = LANGUAGE | {"rope_parameters": rope, "head_dim": 16, "vocab_size": 264}
    vision_config = {"depth": 1, "num_heads": 2, "out_hidden_size": 32, **SIZES}
    return model_class(
        transformers.Qwen3VLConfig(text_config=text_config, vision_config=vision_config)
    )


def build_krea2_components():
    pipe, tokenizer = diffusers.Krea2Pipeline(None, None, None, None, None), build_byte_tokenizer()
    # The pipeline expects a prefix of 34 tokens and a suffix of 5.
    tokenizer.add_tokens(
        [pipe.prompt_template_encode_prefix[33:], pipe.prompt_template_encode_suffix[:-4]]
    )
    sizes = {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 32}
    text_sizes = {f"text_{name}": value for name, value in sizes.items()}
    return {
        "transformer": diffusers.Krea2Transformer2DModel(
            in_channels=16,
            num_layers=2,
            attention_head_dim=16,
            axes_dims_rope=(4, 6, 6),
            text_hidden_dim=32,
            num_text_layers=2,
            **sizes,
            **text_sizes,
        ),
        "vae": diffusers.AutoencoderKLQwenImage(**QWEN_VAE),
        "text_encoder": _build_qwen3_vl(transformers.Qwen3VLModel),
        "tokenizer": tokenizer,
        "text_encoder_select_layers": (1, 2),
    }


class TextProcessor:
    """Replace Qwen3-VL's processor, whose video part requires torchvision."""

    def __init__(self):
        self.tokenizer = build_byte_tokenizer()
        self.tokenizer.add_tokens(["<|image_pad|>"])

    def __call__(self, **options):
        return self.tokenizer(**options)

    def apply_chat_template(self, messages, **_):
        text = messages[0]["content"][0]["text"]
        return self.tokenizer([f"<|im_start|>system\n{text}<|im_end|>\n"]).input_ids


def build_qwen21_components():
    sizes = {"attention_head_dim": 16, "num_attention_heads": 2, "axes_dims_rope": (4, 6, 6)}
    vae_sizes = {"dim_mult": [1] * 3, "temperal_downsample": [False] * 2, "decoder_base_dim": 8}
    return {
        "transformer": diffusers.QwenImage21Transformer2DModel(
            in_channels=4, out_channels=4, num_layers=2, context_in_dim=32, **sizes
        ),
        "vae": diffusers.AutoencoderKLQwenImage21(**QWEN_VAE | vae_sizes),
        "text_encoder": _build_qwen3_vl(transformers.Qwen3VLForConditionalGeneration),
        "processor": TextProcessor(),
    }


FAMILIES = {
    "sd3": ("StableDiffusion3Pipeline", build_sd3_components),
    "flux": ("FluxPipeline", build_flux_components),
    "flux2": ("Flux2Pipeline", build_flux2_components),
    "klein": ("Flux2KleinPipeline", build_klein_components),
    "qwen": ("QwenImagePipeline", build_qwen_components),
    "klein-kv": ("Flux2KleinKVPipeline", build_klein_components),
    "chroma": ("ChromaPipeline", build_chroma_components),
    "krea2": ("Krea2Pipeline", build_krea2_components),
    "qwen21": ("QwenImage21Pipeline", build_qwen21_components),
    "z-image": ("ZImagePipeline", build_z_image_components),
}


def build_pipeline(name, shift=1.0, **options):
    torch.manual_seed(0)
    class_name, build_components = FAMILIES[name]
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(shift=shift)
    pipe = getattr(diffusers, class_name)(scheduler=scheduler, **build_components(**options))
    if name == "qwen21":
        pipe.vae_scale_factor = 4  # the pipeline hard-codes the real VAE's
    for component in pipe.components.values():
        if isinstance(component, torch.nn.Module):
            component.eval()
    return pipe
