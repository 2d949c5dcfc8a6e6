"""Select torch devices, and move diffusers pipelines to them."""

import os
from typing import Any

import torch

from layoutgen.errors import LayoutError


def select_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def get_process_assignment() -> tuple[tuple[int, int], str | None]:
    """Return `((rank, world_size), device)` of this process under `accelerate launch`."""
    rank, world_size, local_rank = (
        int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")
    )
    return (rank, max(world_size, 1)), f"cuda:{local_rank}" if torch.cuda.is_available() else None


def move_pipeline(pipe: Any, device: str, offload: bool) -> None:
    """Move `pipe` to `device`. With `offload`, each model is there only while it runs."""
    try:
        if offload and device != "cpu":
            pipe.enable_model_cpu_offload(device=device)
        else:
            pipe.to(device)
    except torch.OutOfMemoryError as error:
        raise LayoutError(f"the model does not fit on {device}: use --offload") from error
    except (RuntimeError, AssertionError) as error:
        raise LayoutError(f"the device {device!r} is not available here: try cpu") from error
