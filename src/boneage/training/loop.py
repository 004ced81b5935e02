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
from boneage.training.lesson import Batch, Loss
from boneage.training.optimisers import Optimiser, Schedule
from boneage.training.team import Team

_CHECKPOINT_SECONDS = 60
_REVIEW_SECONDS = 1200
Parts = dict[str, Mapping[str, Tensor]]


@dataclass(frozen=True)
class Plan:
    """One run. `identity` names its data and settings; a checkpoint of another run is refused."""

    identity: str
    steps: int
    schedule: Schedule
    seed: int
    team: Team
    checkpoint: Path
    memory: Mapping[str, Tensor] = field(default_factory=dict)


class _Marked(nn.Module):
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
    plan: Plan,
    progress: Progress,
    review: Callable[[nn.Module], str] | None = None,
) -> nn.Module:
    """Train a network and return the moving average of its weights, on the CPU.

    Each step draws from its own generator, so a resumed run equals one that never stopped.
    Now and then `review` is asked for a line about the averaged network.
    """
    set_determinism(plan.seed)
    team, device = plan.team, torch.device(plan.team.device)
    network = build().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    average = {name: value.clone() for name, value in network.state_dict().items()}
    optimiser = Optimiser(network, plan.schedule)
    kept: Parts = {"network": network.state_dict(), "average": average, "memory": plan.memory}
    first = _resume(plan, kept, optimiser) if plan.checkpoint.exists() else 0
    marked: nn.Module = _Marked(network, loss)
    if team.size > 1:
        marked = DistributedDataParallel(marked, find_unused_parameters=True)

    def draw(step: int) -> dict[str, Array]:
        return batch(step, np.random.default_rng([plan.seed, step, team.rank]))

    task = progress.add_task("Training", total=plan.steps, completed=first)
    losses, saved, reviewed = [], time.monotonic(), time.monotonic()
    with ThreadPoolExecutor(1) as ahead:
        coming = ahead.submit(draw, first)
        for step in range(first, plan.steps):
            arrays, coming = coming.result(), ahead.submit(draw, step + 1)
            torch.manual_seed(plan.seed + step)
            with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
                value = marked({key: torch.from_numpy(v).to(device) for key, v in arrays.items()})
            network.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 5, error_if_nonfinite=True, foreach=True)
            optimiser.step(plan.schedule.rate_at(step, plan.steps))
            _update_average(average, network, step)
            losses.append(value.item())
            progress.advance(task)
            if not team.leads:
                continue
            if time.monotonic() - saved > _CHECKPOINT_SECONDS or step + 1 == plan.steps:
                _save(plan, step + 1, kept, optimiser)
                progress.log(f"step {step + 1} of {plan.steps}: loss {np.mean(losses):.3f}")
                losses, saved = [], time.monotonic()
            if review and time.monotonic() - reviewed > _REVIEW_SECONDS:
                progress.log(review(_averaged(network, average)))
                reviewed = time.monotonic()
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
    return bool(torch.cpu._is_avx512_bf16_supported())


def _update_average(average: dict[str, Tensor], network: nn.Module, step: int) -> None:
    current = {
        name: each for name, each in network.state_dict().items() if each.is_floating_point()
    }
    update = get_ema_multi_avg_fn(min(0.998, step / (step + 20)))
    update([average[name] for name in current], list(current.values()), None)


def _save(plan: Plan, step: int, kept: Parts, optimiser: Optimiser) -> None:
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
    partial = plan.checkpoint.with_suffix(".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, partial, {"step": json.dumps(step), "identity": plan.identity})
    partial.replace(plan.checkpoint)


def _resume(plan: Plan, kept: Parts, optimiser: Optimiser) -> int:
    with safe_open(plan.checkpoint, "pt") as file:
        notes = file.metadata()
    if notes["identity"] != plan.identity:
        raise InputError(
            f"{plan.checkpoint} belongs to a run with other data or settings; "
            "choose another --out, or delete that file to start again"
        )
    for key, value in load_file(plan.checkpoint).items():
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
