"""The one training loop: seeded, resumable, on a CPU, a GPU or several."""

import json
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from monai.utils.misc import set_determinism
from rich.progress import Progress
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from boneage.errors import InputError
from boneage.models.geometry import Array
from boneage.models.recipe import Batch, Loss
from boneage.models.schedule import Schedule
from boneage.training.distributed import Process
from boneage.training.optimisers import Optimiser

_CHECKPOINT_SECONDS = 60
_VALIDATION_SECONDS = 1200
Parts = dict[str, Mapping[str, Tensor]]


@dataclass(frozen=True)
class Run:
    """One run. `identity` names its data and settings; a checkpoint of another run is refused."""

    identity: str
    steps: int
    schedule: Schedule
    seed: int
    process: Process
    checkpoint: Path
    memory: Mapping[str, Tensor] = field(default_factory=dict)


class _WithLoss(nn.Module):
    """A network with its loss, which may call it several times, as one distributed step."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(self.network, batch)


def fit(
    build: Callable[[], nn.Module],
    batch: Callable[[int, np.random.Generator], dict[str, Array]],
    loss: Loss,
    run: Run,
    progress: Progress,
    validate: Callable[[nn.Module], str] | None = None,
) -> nn.Module:
    """Train a network and return the moving average of its weights, on the CPU.

    Each step draws from its own generator, so a resumed run equals one that never stopped.
    Now and then `validate` is asked for a line about the averaged network.
    """
    set_determinism(run.seed)
    process, device = run.process, torch.device(run.process.device)
    network = build().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    average = {name: value.clone() for name, value in network.state_dict().items()}
    optimiser = Optimiser(network, run.schedule)
    kept: Parts = {"network": network.state_dict(), "average": average, "memory": run.memory}
    first = _resume(run, kept, optimiser) if run.checkpoint.exists() else 0
    with_loss: nn.Module = _WithLoss(network, loss)
    if process.world_size > 1:
        with_loss = DistributedDataParallel(with_loss, find_unused_parameters=True)

    def draw(step: int) -> dict[str, Array]:
        return batch(step, np.random.default_rng([run.seed, step, process.rank]))

    task = progress.add_task("Training", total=run.steps, completed=first)
    losses, saved, validated = [], time.monotonic(), time.monotonic()
    with ThreadPoolExecutor(1) as ahead:
        coming = ahead.submit(draw, first)
        for step in range(first, run.steps):
            arrays, coming = coming.result(), ahead.submit(draw, step + 1)
            torch.manual_seed(run.seed + step)
            with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
                value = with_loss(
                    {key: torch.from_numpy(v).to(device) for key, v in arrays.items()}
                )
            network.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 5, error_if_nonfinite=True, foreach=True)
            optimiser.step(run.schedule.rate_at(step, run.steps))
            _update_average(average, network, step)
            losses.append(value.item())
            progress.advance(task)
            if not process.is_main:
                continue
            if time.monotonic() - saved > _CHECKPOINT_SECONDS or step + 1 == run.steps:
                _save(run, step + 1, kept, optimiser)
                progress.log(f"step {step + 1} of {run.steps}: loss {np.mean(losses):.3f}")
                losses, saved = [], time.monotonic()
            if validate and time.monotonic() - validated > _VALIDATION_SECONDS:
                progress.log(validate(_averaged(network, average)))
                validated = time.monotonic()
    progress.remove_task(task)
    return _averaged(network, average).cpu()


def _averaged(network: nn.Module, average: dict[str, Tensor]) -> nn.Module:
    network.zero_grad()
    copy = deepcopy(network).eval()
    copy.load_state_dict(average)
    return copy


def _has_bfloat16(device: torch.device) -> bool:
    """Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _update_average(average: dict[str, Tensor], network: nn.Module, step: int) -> None:
    current = {
        name: each for name, each in network.state_dict().items() if each.is_floating_point()
    }
    update = get_ema_multi_avg_fn(min(0.998, step / (step + 20)))
    update([average[name] for name in current], list(current.values()), None)


def _save(run: Run, step: int, kept: Parts, optimiser: Optimiser) -> None:
    parts = kept | {
        f"{number}:{index}": values
        for number, part in enumerate(optimiser.parts)
        for index, values in part.state_dict()["state"].items()
    }
    tensors = {
        f"{part}/{name}": value.contiguous()
        for part, values in parts.items()
        for name, value in values.items()
    }
    partial = run.checkpoint.with_suffix(".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, partial, {"step": json.dumps(step), "identity": run.identity})
    partial.replace(run.checkpoint)


def _resume(run: Run, kept: Parts, optimiser: Optimiser) -> int:
    with safe_open(run.checkpoint, "pt") as file:
        notes = file.metadata()
    if notes["identity"] != run.identity:
        raise InputError(
            f"{run.checkpoint} belongs to a run with other data or settings; "
            "choose another --out, or delete that file to start again"
        )
    for key, value in load_file(run.checkpoint).items():
        part, name = key.split("/")
        if part in kept:
            kept[part][name].copy_(value)
            continue
        number, index = map(int, part.split(":"))
        owner = optimiser.parts[number]
        weight = [each for group in owner.param_groups for each in group["params"]][index]
        # The fused optimiser pairs elements by their place in memory, so the layouts must agree.
        like = torch.empty_like(weight) if value.ndim else value.to(weight.device)
        owner.state[weight][name] = like.copy_(value)
    return int(notes["step"])
