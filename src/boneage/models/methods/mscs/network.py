"""Residual branches for 11 regions, concatenated, and an output layer for each step and sex."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from monai.networks.blocks.convolutions import ResidualUnit
from torch import Tensor, nn

from boneage.models.methods.mscs.method import SMALL_REGIONS, Mscs
from boneage.models.networks.trunk import Trunk

_MOST_CLASSES = 3
_REGION_WIDTH, _JOINT_WIDTH = 64, 256


class Steps(NamedTuple):
    steps: Tensor  # Three logits for each step, of which it uses as many as it needs.


class _OwnBranches(nn.Module):
    """Table 3."""

    width = 256 * len(SMALL_REGIONS) + 512

    def __init__(self) -> None:
        super().__init__()
        self.small = nn.ModuleList(_branch(128, 256, 256) for _ in SMALL_REGIONS)
        self.carpals = _branch(128, 256, 256, 512, 512)

    def forward(self, small: Tensor, carpals: Tensor, male: Tensor) -> Tensor:
        each = [branch(small[:, [at]]) for at, branch in enumerate(self.small)]
        return torch.cat([*each, self.carpals(carpals)], 1)


def _branch(*widths: int) -> nn.Module:
    layers: list[nn.Module] = []
    for pair in pairwise((1, *widths)):
        layers += [ResidualUnit(2, *pair, act="relu", norm=None), nn.MaxPool2d(2)]
    return nn.Sequential(*layers[:-1], nn.AdaptiveAvgPool2d(1), nn.Flatten())


class _SharedBranches(nn.Module):
    width = _JOINT_WIDTH

    def __init__(self, backbone: str, *, pretrained: bool) -> None:
        super().__init__()
        self.trunk = Trunk(backbone, pretrained=pretrained)
        count = len(SMALL_REGIONS) + 1
        self.own = nn.ModuleList(
            nn.Linear(self.trunk.channels, _REGION_WIDTH) for _ in range(count)
        )
        self.join = nn.Sequential(nn.Dropout(0.1), nn.Linear(count * _REGION_WIDTH, _JOINT_WIDTH))
        self.sex = nn.Embedding(2, _JOINT_WIDTH)

    def forward(self, small: Tensor, carpals: Tensor, male: Tensor) -> Tensor:
        # As one batch of like tiles, so that all share their batch statistics.
        side = small.shape[-1]
        quarters = carpals.unfold(2, side, carpals.shape[-1] - side or 1)
        quarters = quarters.unfold(3, side, carpals.shape[-1] - side or 1).flatten(1, 3)
        tiles = torch.cat([small, quarters], 1)
        features = self.trunk(tiles.flatten(0, 1)[:, None])[-1].mean((2, 3))
        features = features.unflatten(0, tiles.shape[:2])
        count = small.shape[1]
        regions = [*features[:, :count].unbind(1), features[:, count:].mean(1)]
        own = [layer(each).relu() for layer, each in zip(self.own, regions, strict=True)]
        return nn.functional.gelu(self.join(torch.cat(own, 1)) + 0.3 * self.sex(male))


class StagedNetwork(nn.Module):
    def __init__(self, backbone: str, steps: Sequence[str], *, pretrained: bool) -> None:
        super().__init__()
        own = backbone == "residual"
        self.branches = _OwnBranches() if own else _SharedBranches(backbone, pretrained=pretrained)
        self.head = nn.Linear(self.branches.width, 2 * len(steps) * _MOST_CLASSES)

    def forward(self, small: Tensor, carpals: Tensor, male: Tensor) -> Steps:
        features = self.branches(small, carpals, male)
        with torch.autocast(small.device.type, enabled=False):
            girls, boys = self.head(features.float()).unflatten(1, (2, -1, _MOST_CLASSES)).unbind(1)
        return Steps(torch.where(male[:, None, None] == 1, boys, girls))


def build(method: Mscs, name: str, *, pretrained: bool) -> nn.Module:
    return StagedNetwork(method.backbone, method.steps_of(name), pretrained=pretrained)
