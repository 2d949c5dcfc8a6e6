"""Run the training loop that all networks share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from layoutgen.runtime.parallel import count_usable_cores
from layoutgen.runtime.storage import write_atomically

CHECKPOINT_INTERVAL = 1000  # steps
WARMUP_FRACTION = 0.04
MAX_GRADIENT_NORM = 2.0

type Batch = dict[str, torch.Tensor]


class _BatchDataset(Dataset[Batch]):
    def __init__(self, build_batch: Callable[[int], Batch]) -> None:
        self.build_batch = build_batch

    def __getitem__(self, step: int) -> Batch:
        return self.build_batch(step)


def use_half_precision(device: torch.device) -> torch.autocast:
    """Enable bfloat16 where the hardware has it. Anywhere else it is many times slower."""
    is_native = device.type == "cuda" and torch.cuda.is_bf16_supported()
    is_native |= device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)


def train_model(
    loss_module: nn.Module,
    optimizer: torch.optim.Optimizer,
    build_batch: Callable[[int], Batch],
    steps: int,
    *,
    anneal: bool = True,
    checkpoint: Path | None = None,
    validate: Callable[[], float] | None = None,
    prefetch: bool = False,
) -> None:
    """Minimize `loss_module(batch)`. A run that resumes from `checkpoint` ends as if never stopped.

    With `prefetch`, worker processes feed a GPU, so `build_batch` must depend only on its argument.
    """
    accelerator = Accelerator()
    learning_rates = [group["lr"] for group in optimizer.param_groups]
    loss_module.to(accelerator.device)
    start = 0
    if checkpoint and checkpoint.exists():
        state = torch.load(checkpoint, accelerator.device)
        loss_module.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        start = state["step"]
    prepared, optimizer = accelerator.prepare(loss_module, optimizer)
    seeds = range(
        accelerator.process_index, steps * accelerator.num_processes, accelerator.num_processes
    )
    batches: Any = map(build_batch, seeds[start:])
    if prefetch and accelerator.device.type == "cuda" and count_usable_cores() > 1:
        loader = DataLoader(
            _BatchDataset(build_batch),
            batch_size=None,
            sampler=seeds[start:],
            num_workers=count_usable_cores() - 1,
            multiprocessing_context="fork",
        )
        batches = iter(loader)
    is_silent = not (checkpoint and accelerator.is_main_process)
    for step in (
        progress := tqdm(range(start, steps), "training", mininterval=10, disable=is_silent)
    ):
        torch.manual_seed(seeds[step])
        factor = min((step + 1) / (WARMUP_FRACTION * steps), 1 - step / steps) if anneal else 1
        for group, learning_rate in zip(optimizer.param_groups, learning_rates, strict=True):
            group["lr"] = learning_rate * factor
        accelerator.backward(prepared.train()(move_batch(next(batches), accelerator.device)))
        accelerator.clip_grad_norm_(loss_module.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        if checkpoint and (step + 1) % CHECKPOINT_INTERVAL == 0 and accelerator.is_main_process:
            state = {"model": loss_module.state_dict(), "optimizer": optimizer.state_dict()}
            with write_atomically(checkpoint) as temporary_path:
                torch.save(state | {"step": step + 1}, temporary_path)
            if validate:
                loss_module.eval()
                progress.set_postfix(validation=f"{validate():.3f}")
    loss_module.eval().cpu()


def move_batch(batch: Batch, device: torch.device) -> Batch:
    return {name: value.to(device, non_blocking=True) for name, value in batch.items()}
