"""Test loading of variants, single files, pruned and gated models."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import diffusers
import gguf
import numpy as np
import pytest
import tiny
import tiny_transformers
import torch
from diffusers.loaders.single_file_utils import CHECKPOINT_KEY_NAMES
from safetensors.torch import save_file

from layoutgen import LayoutError
from layoutgen.generation import GenerationConfig, Renderer
from layoutgen.generation.grounding.gligen import has_default_shape
from layoutgen.generation.single_files import UNET_KEY


def save_checkpoint(path, *keys):
    """Save only the keys that identify a model type. Tests mock diffusers' weight conversion."""
    tensors = {key: torch.zeros(1, 4) for key in keys}
    if path.suffix == ".gguf":
        writer = gguf.GGUFWriter(path, "flux")
        data_type = gguf.GGMLQuantizationType.Q8_0
        for key in keys:
            writer.add_tensor(
                key, gguf.quantize(np.ones((1, 32), np.float32), data_type), raw_dtype=data_type
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    elif path.suffix == ".ckpt":
        torch.save({"state_dict": tensors}, path)
    else:
        save_file(tensors, path)
    return path


def test_a_model_and_a_gligen_source_load_from_fp16_files(tmp_path):
    for name in ("plain", "gated"):
        tiny.build_stable_diffusion(name == "gated").save_pretrained(
            tmp_path / name, variant="fp16"
        )
    source_model = str(tmp_path / "gated")
    assert (
        Renderer.from_pretrained(tmp_path / "plain", device="cpu", gligen=source_model).method
        == "gligen"
    )


@pytest.mark.parametrize("suffix", [".safetensors", ".ckpt"])
@pytest.mark.parametrize("markers", [(), ("v_pred",), ("v_pred", "ztsnr")])
def test_a_single_files_markers_set_its_scheduler(tmp_path, monkeypatch, suffix, markers):
    pipeline_class = diffusers.StableDiffusionXLPipeline
    monkeypatch.setattr(pipeline_class, "from_single_file", lambda *_, **__: tiny.build_sdxl())
    path = save_checkpoint(tmp_path / f"noob{suffix}", CHECKPOINT_KEY_NAMES["xl_base"], *markers)
    renderer = Renderer.from_pretrained(path, device="cpu")
    config = renderer.pipe.scheduler.config
    assert config.prediction_type == ("v_prediction" if markers else "epsilon")
    assert config.rescale_betas_zero_snr == ("ztsnr" in markers)
    assert renderer.build_record(GenerationConfig())["model"] == path.name


@pytest.mark.parametrize(
    ("name", "steps", "guidance", "scheduler"),
    [
        ("sd_xl_turbo_1.0", 4, 1, "EulerDiscreteScheduler"),
        ("sdxl_lightning_8step", 8, 1, "EulerDiscreteScheduler"),
        ("Hyper-SDXL-2steps", 2, 1, "EulerDiscreteScheduler"),
        ("juggernautXL_v10Hyper", 4, 1, "EulerDiscreteScheduler"),
        ("dmd2_sdxl_4step", 4, 1, "LCMScheduler"),
        ("hyperrealism_v3", 50, 5, "DDIMScheduler"),
        ("Hyper-Realistic-XL", 50, 5, "DDIMScheduler"),
    ],
)
def test_a_distilled_file_starts_at_the_last_timestep(
    tmp_path, monkeypatch, name, steps, guidance, scheduler
):
    pipeline_class = diffusers.StableDiffusionXLPipeline
    monkeypatch.setattr(pipeline_class, "from_single_file", lambda *_, **__: tiny.build_sdxl())
    path = save_checkpoint(tmp_path / f"{name}.safetensors", CHECKPOINT_KEY_NAMES["xl_base"])
    renderer = Renderer.from_pretrained(path, device="cpu")
    record = renderer.build_record(GenerationConfig())
    assert (record["steps"], record["guidance"], record["scheduler"]) == (
        steps,
        guidance,
        scheduler,
    )
    renderer.pipe.scheduler.set_timesteps(steps)
    assert (renderer.pipe.scheduler.timesteps[0] == 999) == (guidance == 1)


@pytest.mark.parametrize("suffix", [".safetensors", ".gguf"])
def test_a_flux_file_gets_other_components_from_its_base_model(tmp_path, monkeypatch, suffix):
    base, transformer = (
        tiny_transformers.build_pipeline("flux"),
        tiny_transformers.build_flux_components(False)["transformer"],
    )
    load_transformer = Mock(return_value=transformer)
    monkeypatch.setattr(type(transformer), "from_single_file", load_transformer)
    monkeypatch.chdir(tmp_path)  # a local directory takes precedence over the Hub
    base.save_pretrained("black-forest-labs/FLUX.1-schnell")
    path = save_checkpoint(tmp_path / f"mine{suffix}", CHECKPOINT_KEY_NAMES["flux"][0])
    assert Renderer.from_pretrained(path, device="cpu").pipe.transformer is transformer
    config = load_transformer.call_args.kwargs.get("quantization_config")
    assert isinstance(config, diffusers.GGUFQuantizationConfig) == (suffix == ".gguf")


def test_unusable_gguf_files_report_their_cause(tmp_path):
    unet_path = save_checkpoint(tmp_path / "unet.gguf", CHECKPOINT_KEY_NAMES["xl_base"])
    with pytest.raises(LayoutError, match="must hold a transformer"):
        Renderer.from_pretrained(unet_path, device="cpu")
    unet_path.write_bytes(b"not a GGUF file" * 10)
    with pytest.raises(LayoutError, match="corrupt, or uses a quantization type"):
        Renderer.from_pretrained(unet_path, device="cpu")


def test_lora_and_pickle_files_are_rejected(tmp_path):
    lora = save_checkpoint(tmp_path / "style.safetensors", "lora_unet_mid.alpha")
    with pytest.raises(LayoutError, match="--lora"):
        Renderer.from_pretrained(lora, device="cpu")
    torch.save({UNET_KEY: SimpleNamespace()}, tmp_path / "old.ckpt")
    with pytest.raises(LayoutError, match="pickled code"):
        Renderer.from_pretrained(tmp_path / "old.ckpt", device="cpu")


@pytest.mark.parametrize("layers", [1, 2])
def test_only_unpruned_stable_diffusion_1_fits_the_default_gligen_layers(layers):
    with torch.device("meta"):
        unet = diffusers.UNet2DConditionModel(cross_attention_dim=768, layers_per_block=layers)
    assert has_default_shape(SimpleNamespace(unet=unet)) == (layers == 2)


def test_a_gated_sdxl_is_grounded_by_regional_attention(layout):
    renderer, small = Renderer(tiny.build_sdxl(gated=True)), replace(layout, width=32, height=16)
    assert renderer.method == "regional"
    assert renderer(small, 1, steps=2).image != renderer(small, 1, steps=2, grounding=0).image


def test_the_flux_3_error_suggests_an_export(tmp_path):
    (tmp_path / "modular_model_index.json").write_text('{"_class_name": "Flux3ModularPipeline"}')
    with pytest.raises(LayoutError, match=r"Flux3ModularPipeline.*--format"):
        Renderer.from_pretrained(tmp_path, device="cpu")
