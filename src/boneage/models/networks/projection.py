"""The projection classifier: a linear head on the frozen ImageNet features of EfficientNet-B0."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from boneage.models.networks.trunk import Trunk
from boneage.models.projection import CLASSES

# The channels at strides 8, 16 and 32.
_CHANNELS = 40 + 112 + 320


class ProjectionOutput(NamedTuple):
    logits: Tensor
    features: Tensor


class ProjectionNetwork(nn.Module):
    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.trunk = Trunk("efficientnet_b0", pretrained=pretrained, stride=32)
        self.standardise = nn.BatchNorm1d(2 * _CHANNELS, affine=False)
        self.head = nn.Linear(2 * _CHANNELS, len(CLASSES))

    def forward(self, pictures: Tensor) -> ProjectionOutput:
        _, *maps = self.trunk(pictures)
        means = [each.mean((2, 3)) for each in maps]
        spreads = [each.std((2, 3)) for each in maps]
        features = torch.cat([*means, *spreads], 1)
        return ProjectionOutput(self.head(self.standardise(features)), features)
