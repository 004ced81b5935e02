"""The optimisers that a schedule can name."""

from typing import Any

import torch
from torch import Tensor, nn

from boneage.models.schedule import Schedule
from boneage.training.muon import Muon

# Muon's work grows with the square of a matrix's shorter side.
_MATRIX_SIDES = range(32, 513)


class Optimiser:
    """SGD, AdamW or Muon. Muon takes only large matrices, so beside it AdamW moves the rest."""

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        free = {name: each for name, each in network.named_parameters() if each.requires_grad}
        self._matrices = [
            (free.pop(name), _matrix(each.detach()))
            for name, each in list(free.items())
            if schedule.optimiser == "muon" and _is_hidden_matrix(name, each)
        ]
        groups: list[dict[str, Any]] = [
            {"params": [each for each in free.values() if each.ndim > 1]},
            {"params": [each for each in free.values() if each.ndim <= 1], "weight_decay": 0.0},
        ]
        decay = schedule.weight_decay
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.SGD(groups, momentum=0.9, weight_decay=decay)
            if schedule.optimiser == "sgd"
            else torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        ]
        if views := [view for _, view in self._matrices]:
            self.parts.append(Muon(views, weight_decay=decay))

    def step(self, rate: float) -> None:
        for weight, view in self._matrices:
            view.grad = None if weight.grad is None else _matrix(weight.grad)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = rate
            part.step()


def _is_hidden_matrix(name: str, weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.shape[:2]) in _MATRIX_SIDES and "head" not in name


def _matrix(weight: Tensor) -> Tensor:
    """A view, so that moving it moves the weight. Kernels lie with their channels last."""
    return weight.movedim(1, -1).view(len(weight), -1)
