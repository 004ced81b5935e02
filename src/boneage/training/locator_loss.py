"""The locator's loss."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as logistic_loss

from boneage.models.locator import SIZE
from boneage.models.networks.locator import STRIDE, LocatorNetwork, LocatorOutput


def locator_loss(network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    assert isinstance(network, LocatorNetwork)
    seen: LocatorOutput = network(batch["picture"])
    is_hand = batch["verdict"][:, 0] > 0
    inside = ((batch["points"] >= 0) & (batch["points"] < SIZE)).all(-1)
    points = batch["points"].nan_to_num()
    target = (network.squared_distances(points) / (-2 * (0.7 * STRIDE) ** 2)).softmax(-1)
    heat = -(target * seen.log_heat).sum(-1)
    # With no hand the maps should be flat, so that certainty is a second witness.
    flatness = -seen.log_heat.mean(-1)
    distance = (seen.points - points).abs().sum(-1).clamp(max=3 * STRIDE) / STRIDE
    size = (seen.log_sizes - batch["log_sizes"].nan_to_num()).abs().sum(-1)
    visible = logistic_loss(seen.visible, batch["visible"], reduction="none")
    verdict = logistic_loss(seen.verdict, batch["verdict"], reduction="none")
    return (
        _mean(heat + 0.5 * distance + visible, inside)
        + 0.1 * _mean(flatness.mean(-1), ~is_hand)
        + _mean(size, inside & batch["log_sizes"].isfinite().all(-1))
        + verdict[:, 0].mean()
        + 0.5 * _mean(verdict[:, 1], is_hand)
    )


def _mean(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / torch.clamp(chosen.sum(), min=1)
