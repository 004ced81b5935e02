"""The optimisers that a schedule can name."""

from typing import Any

import torch
from torch import Tensor, nn

from boneage.models.schedule import Schedule
from boneage.training.muon import Muon

# Muon's work grows with the square of a matrix's shorter side.
_MATRIX_SIDES = range(32, 513)


def optimisers_for(network: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    """With a rate of 1, for a scheduler to multiply.

    Muon takes only large matrices, so it comes second to an AdamW that moves the rest.
    """
    free = {name: each for name, each in network.named_parameters() if each.requires_grad}
    for_muon = [name for name, each in free.items() if _is_hidden_matrix(name, each)]
    matrices = [free.pop(name) for name in for_muon] if schedule.optimiser == "muon" else []
    groups: list[dict[str, Any]] = [
        {"params": [each for each in free.values() if each.ndim > 1]},
        {"params": [each for each in free.values() if each.ndim <= 1], "weight_decay": 0.0},
    ]
    decay = schedule.weight_decay
    if schedule.optimiser == "sgd":
        return [torch.optim.SGD(groups, 1.0, momentum=0.9, weight_decay=decay)]
    adamw = torch.optim.AdamW(groups, 1.0, weight_decay=decay, fused=True)
    return [adamw, Muon(matrices, 1.0, decay)] if matrices else [adamw]


def _is_hidden_matrix(name: str, weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.shape[:2]) in _MATRIX_SIDES and "head" not in name
