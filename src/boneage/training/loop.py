"""The one training loop: seeded, resumable, on a CPU or a GPU."""

import json
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.utils.misc import set_determinism
from rich.progress import Progress
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from boneage.clinical.errors import InputError
from boneage.models.geometry import Array

_CHECKPOINT_SECONDS = 60
_REVIEW_SECONDS = 1200
_WARM_UP_STEPS = 150
_DECAY_SHARE = 0.5


@dataclass(frozen=True)
class Plan:
    """One run. `identity` names its data and settings; a checkpoint of another run is refused."""

    identity: str
    steps: int
    learning_rate: float
    weight_decay: float
    seed: int
    device: str
    checkpoint: Path

    def rate(self, step: int) -> float:
        """Rise, hold, then fall to zero. Until the fall, a run can resume as a longer one."""
        rising = (step + 1) / min(_WARM_UP_STEPS, 0.2 * self.steps)
        falling = (self.steps - step) / (_DECAY_SHARE * self.steps)
        return self.learning_rate * min(1.0, rising, falling)


def fit(
    build: Callable[[], nn.Module],
    batch: Callable[[int, np.random.Generator], dict[str, Array]],
    loss: Callable[[nn.Module, dict[str, Tensor]], Tensor],
    plan: Plan,
    progress: Progress,
    review: Callable[[nn.Module], str] | None = None,
) -> nn.Module:
    """Train a network and return the moving average of its weights, on the CPU.

    Each step draws from its own generator, so a resumed run equals one that never stopped.
    Now and then `review` is asked for a line about the averaged network.
    """
    set_determinism(plan.seed)
    device = torch.device(plan.device)
    network = build().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    average = {name: value.clone() for name, value in network.state_dict().items()}
    optimiser = _optimiser(network, plan)
    first = _resume(plan, network, average, optimiser) if plan.checkpoint.exists() else 0
    task = progress.add_task("Training", total=plan.steps, completed=first)
    losses, saved, reviewed = [], time.monotonic(), time.monotonic()
    for step in range(first, plan.steps):
        arrays = batch(step, np.random.default_rng([plan.seed, step]))
        tensors = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        for group in optimiser.param_groups:
            group["lr"] = plan.rate(step)
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            value = loss(network, tensors)
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0, error_if_nonfinite=True, foreach=True)
        optimiser.step()
        _update_average(average, network, step)
        losses.append(value.item())
        progress.advance(task)
        if time.monotonic() - saved > _CHECKPOINT_SECONDS or step + 1 == plan.steps:
            _save(plan, step + 1, network, average, optimiser)
            progress.log(f"step {step + 1} of {plan.steps}: loss {np.mean(losses):.3f}")
            losses, saved = [], time.monotonic()
        if review and time.monotonic() - reviewed > _REVIEW_SECONDS:
            progress.log(review(_averaged(network, average)))
            reviewed = time.monotonic()
    return _averaged(network, average).cpu()


def _averaged(network: nn.Module, average: dict[str, Tensor]) -> nn.Module:
    copy = deepcopy(network).eval()
    copy.load_state_dict(average)
    return copy


def _has_bfloat16(device: torch.device) -> bool:
    """Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def _optimiser(network: nn.Module, plan: Plan) -> torch.optim.Optimizer:
    weights = [each for each in network.parameters() if each.ndim > 1]
    others = [each for each in network.parameters() if each.ndim <= 1]
    groups: list[dict[str, Any]] = [{"params": weights}, {"params": others, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, weight_decay=plan.weight_decay, fused=True)


def _update_average(average: dict[str, Tensor], network: nn.Module, step: int) -> None:
    current = {
        name: each for name, each in network.state_dict().items() if each.is_floating_point()
    }
    update = get_ema_multi_avg_fn(min(0.998, step / (step + 20)))
    update([average[name] for name in current], list(current.values()), None)


def _save(
    plan: Plan,
    step: int,
    network: nn.Module,
    average: dict[str, Tensor],
    optimiser: torch.optim.Optimizer,
) -> None:
    parts = {"network": network.state_dict(), "average": average, **optimiser.state_dict()["state"]}
    tensors = {
        f"{part}/{name}": value.contiguous()
        for part, values in parts.items()
        for name, value in values.items()
    }
    partial = plan.checkpoint.with_suffix(".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, partial, {"step": json.dumps(step), "identity": plan.identity})
    partial.replace(plan.checkpoint)


def _resume(
    plan: Plan, network: nn.Module, average: dict[str, Tensor], optimiser: torch.optim.Optimizer
) -> int:
    with safe_open(plan.checkpoint, "pt") as file:
        notes = file.metadata()
    if notes["identity"] != plan.identity:
        raise InputError(
            f"{plan.checkpoint} belongs to a run with other data or settings; "
            "choose another --out, or delete that file to start again"
        )
    parts: dict[str, dict[str, Tensor]] = {}
    for key, value in load_file(plan.checkpoint).items():
        part, name = key.split("/")
        parts.setdefault(part, {})[name] = value
    network.load_state_dict(parts.pop("network"))
    for name, value in parts.pop("average").items():
        average[name].copy_(value)
    # The fused optimiser pairs elements by their place in memory, so the layouts must agree.
    parameters = [each for group in optimiser.param_groups for each in group["params"]]
    state = {
        int(index): {
            name: torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
            for name, value in values.items()
        }
        for index, values in parts.items()
    }
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return int(notes["step"])
