"""Build tiny models with random weights, of the same classes as the real ones."""

import torch
from diffusers import (
    AutoencoderKL,
    DDIMScheduler,
    StableDiffusionPipeline,
    StableDiffusionXLPipeline,
    UNet2DConditionModel,
)
from tokenizers.pre_tokenizers import ByteLevel
from transformers import (
    CLIPImageProcessor,
    CLIPTextConfig,
    CLIPTextModel,
    CLIPTextModelWithProjection,
    CLIPTokenizer,
    OwlViTConfig,
    OwlViTForObjectDetection,
    OwlViTImageProcessor,
    OwlViTProcessor,
    ResNetConfig,
    ResNetForImageClassification,
    SiglipConfig,
    SiglipImageProcessor,
    SiglipModel,
    SiglipProcessor,
)

SIZES = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
VOCABULARY = {"vocab_size": 514, "bos_token_id": 512, "eos_token_id": 513, "pad_token_id": 513}


def build_tokenizer(length=77):
    symbols = sorted(ByteLevel.alphabet())
    tokens = [
        *symbols,
        *(f"{symbol}</w>" for symbol in symbols),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    return CLIPTokenizer(
        vocab={t: i for i, t in enumerate(tokens)}, merges=[], model_max_length=length
    )


def build_unet(gated=False, **config):
    config = {"cross_attention_dim": 32, **config}
    model = UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(16, 32),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        norm_num_groups=8,
        attention_type="gated" if gated else "default",
        **config,
    )
    for name, gate in model.named_parameters():
        if ".alpha_" in name:  # gates start at zero, where boxes would change nothing
            gate.data.fill_(1)
    return model


def build_vae(model_class=AutoencoderKL, **config):
    blocks = {
        "down_block_types": ["DownEncoderBlock2D"] * 2,
        "up_block_types": ["UpDecoderBlock2D"] * 2,
    }
    return model_class(block_out_channels=(8, 8), norm_num_groups=8, **blocks, **config)


def _build_shared_components():
    return {
        "vae": build_vae(),
        "text_encoder": CLIPTextModel(CLIPTextConfig(**SIZES, **VOCABULARY)),
        "tokenizer": build_tokenizer(),
        "scheduler": DDIMScheduler(steps_offset=1, clip_sample=False),
    }


def build_stable_diffusion(gated, seed=0, **config):
    torch.manual_seed(seed)
    no_safety_checker = {
        "safety_checker": None,
        "feature_extractor": None,
        "requires_safety_checker": False,
    }
    return StableDiffusionPipeline(
        unet=build_unet(gated, **config), **_build_shared_components(), **no_safety_checker
    )


def build_sdxl(**config):
    torch.manual_seed(0)
    added_config = {"addition_embed_type": "text_time", "addition_time_embed_dim": 8, **config}
    return StableDiffusionXLPipeline(
        unet=build_unet(
            cross_attention_dim=64, projection_class_embeddings_input_dim=80, **added_config
        ),
        text_encoder_2=CLIPTextModelWithProjection(
            CLIPTextConfig(projection_dim=32, **SIZES, **VOCABULARY)
        ),
        tokenizer_2=build_tokenizer(),
        add_watermarker=False,
        **_build_shared_components(),
    )


def build_strict_safety_checker():
    """Build a safety checker that flags every image."""
    from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker
    from transformers import CLIPConfig

    vision = {"image_size": 32, "patch_size": 16, **SIZES}
    checker = StableDiffusionSafetyChecker(
        CLIPConfig(text_config=SIZES, vision_config=vision, projection_dim=8)
    )
    checker.concept_embeds_weights.data.fill_(-2)
    return checker, CLIPImageProcessor(size=32, crop_size=32)


def save_photo_models(directory):
    torch.manual_seed(0)
    vision = {"image_size": 32, "patch_size": 8, **SIZES}
    text = {"max_position_embeddings": 64, **SIZES, **VOCABULARY}
    size = {"size": {"height": 32, "width": 32}}
    SiglipModel(SiglipConfig(text_config=text, vision_config=vision)).save_pretrained(
        directory / "siglip"
    )
    SiglipProcessor(SiglipImageProcessor(**size), build_tokenizer(64)).save_pretrained(
        directory / "siglip"
    )
    owl = OwlViTForObjectDetection(
        OwlViTConfig(text_config=text, vision_config=vision, projection_dim=32)
    )
    for weight in owl.box_head.dense2.parameters():  # each box is then its own patch
        weight.data.zero_()
    owl.save_pretrained(directory / "owl")
    OwlViTProcessor(OwlViTImageProcessor(**size), build_tokenizer(64)).save_pretrained(
        directory / "owl"
    )
    labels = dict(enumerate(["tabby, tabby cat", "sports car", "volcano"]))
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, id2label=labels)
    ResNetForImageClassification(config).save_pretrained(directory / "resnet")
