"""Load single-file checkpoints, as used by Civitai, ComfyUI and Forge."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers.loaders import single_file_utils

from layoutgen.errors import LayoutError, require_extra
from layoutgen.generation.adapters import ADAPTERS, ModelAdapter

MODEL_TYPES = {name: adapter for adapter in ADAPTERS.values() for name in adapter.single_file_types}
UNET_KEY = "model.diffusion_model.input_blocks.0.0.weight"
GGUF_SUFFIX = ".gguf"
CONSISTENCY_NAME = re.compile("lcm|dmd", re.IGNORECASE)  # these models use `LCMScheduler`


def load_single_file(path: str, device: str, dtype: torch.dtype | None) -> Any:
    checkpoint = _read_checkpoint(path)
    model_type = single_file_utils.infer_diffusers_model_type(checkpoint)
    adapter_class = MODEL_TYPES.get(model_type)
    if path.endswith(GGUF_SUFFIX) and not (adapter_class and adapter_class.transformer_class_name):
        raise LayoutError(
            f"{path} is not a supported GGUF file: it must hold a transformer of FLUX.1, Chroma, "
            "Krea 2, Qwen-Image 2.1, Stable Diffusion 3 or Z-Image"
        )
    if not adapter_class or (model_type == "v1" and UNET_KEY not in checkpoint):  # "v1" if unknown
        raise LayoutError(
            f"{path} is not a supported single-file checkpoint: pass another model as a diffusers "
            "directory or by its name, and a LoRA with --lora"
        )
    pipeline_class = getattr(diffusers, adapter_class.pipeline_name)
    options: dict[str, Any] = {"dtype": dtype or adapter_class.select_dtype(device)}
    if adapter_class.transformer_class_name:
        base_model = single_file_utils.fetch_diffusers_config(checkpoint)[
            "pretrained_model_name_or_path"
        ]
        try:  # such a file rarely includes the text encoders and the VAE
            transformer = _load_transformer(adapter_class.transformer_class_name, path, **options)
            pipe = pipeline_class.from_pretrained(base_model, transformer=transformer, **options)
        except OSError as error:
            raise LayoutError(
                f"{path} needs the text encoders and VAE of {base_model}: go online, accept its "
                "licence on huggingface.co and run `hf auth login`"
            ) from error
    else:
        pipe = pipeline_class.from_single_file(path, **options)
    pipe.register_to_config(_name_or_path=path)
    if not adapter_class.transformer_class_name:
        pipe.scheduler = _create_unet_scheduler(adapter_class(pipe), checkpoint)
    return pipe


def _read_checkpoint(path: str) -> Mapping[str, Any]:
    is_gguf = path.endswith(GGUF_SUFFIX)
    if is_gguf:
        with require_extra("generate"):
            import gguf  # noqa: F401
    try:
        return single_file_utils.load_single_file_checkpoint(path)
    except (OSError, ValueError, AttributeError) as error:
        cause = (
            "uses a quantization type that diffusers cannot read"
            if is_gguf
            else "holds pickled code, which is not run: use a .safetensors file"
        )
        raise LayoutError(f"{path} is corrupt, or {cause}") from error


def _load_transformer(class_name: str, path: str, **options: Any) -> Any:
    if path.endswith(GGUF_SUFFIX):
        config = diffusers.GGUFQuantizationConfig(compute_dtype=options["dtype"])
        options["quantization_config"] = config
    return getattr(diffusers, class_name).from_single_file(path, **options)


def _create_unet_scheduler(adapter: ModelAdapter, checkpoint: Mapping[str, Any]) -> Any:
    """Configure the scheduler from the file's name and marker tensors, which diffusers ignores."""
    options: dict[str, Any] = {"prediction_type": "v_prediction"} if "v_pred" in checkpoint else {}
    scheduler_class = diffusers.EulerDiscreteScheduler
    if "ztsnr" in checkpoint:
        options |= {"rescale_betas_zero_snr": True, "timestep_spacing": "trailing"}
    if adapter.get_distilled_steps(1):
        options["timestep_spacing"] = "trailing"  # distilled models start at timestep 999
        if CONSISTENCY_NAME.search(Path(adapter.pipe.name_or_path).name):
            scheduler_class = diffusers.LCMScheduler
    scheduler = adapter.pipe.scheduler
    return scheduler_class.from_config(scheduler.config, **options) if options else scheduler
