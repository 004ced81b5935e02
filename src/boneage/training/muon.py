"""Muon (Jordan et al., 2024): Nesterov momentum, whose update is then made nearly orthogonal.

torch's own always works in bfloat16, which most CPUs emulate at a seventh of float32's speed.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
# Five rounds of this odd polynomial bring every singular value to between about 0.7 and 1.2.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
_ROUNDS = 5
# The root mean square of AdamW's usual update, so that one learning rate serves both.
_ADAMW_RMS = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            average = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
            average.lerp_(weight.grad, 1 - _MOMENTUM)
            matrix = _orthogonalised(weight.grad.lerp(average, _MOMENTUM).flatten(1))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            size = group["lr"] * _ADAMW_RMS * max(matrix.shape) ** 0.5
            weight.sub_(matrix.reshape(weight.shape), alpha=size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = _LINEAR * matrix + (_CUBIC * gram + _QUINTIC * gram @ gram) @ matrix
    return matrix
