"""The locator: a heat map for each region, and a verdict on the picture as a whole."""

from typing import NamedTuple

import torch
from monai.networks.blocks.convolutions import Convolution
from torch import Tensor, nn

from boneage.clinical.anatomy import REGIONS
from boneage.models.locator import SIZE
from boneage.models.networks.trunk import CHANNELS, Trunk

STRIDE = 4
_PEAK_RADIUS = 2.5 * STRIDE


class LocatorOutput(NamedTuple):
    points: Tensor  # Pixels of the picture.
    certainty: Tensor  # The share of each heat map that lies at its peak.
    log_sizes: Tensor  # Each box's width and height, in hand lengths.
    visible: Tensor  # A logit for each region.
    verdict: Tensor  # Two logits: this is a hand; its bones are dark.
    log_heat: Tensor


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return Convolution(2, inputs, outputs, stride, kernel, act="relu", norm="batch", bias=False)


class LocatorNetwork(nn.Module):
    cells: Tensor

    def __init__(self, *, pretrained: bool = False) -> None:
        super().__init__()
        fine, middle, coarse = CHANNELS
        self.trunk = Trunk("resnet18", pretrained=pretrained)
        self.context = nn.Sequential(_convolution(coarse, 192, stride=2), _convolution(192, 192))
        self.narrow = nn.ModuleList(
            _convolution(*pair, kernel=1) for pair in ((192, 128), (128, 96), (96, 48))
        )
        self.lateral = nn.ModuleList(
            _convolution(*pair, kernel=1) for pair in ((coarse, 128), (middle, 96), (fine, 48))
        )
        self.merge = nn.ModuleList(_convolution(width, width) for width in (128, 96, 48))
        self.maps = nn.Conv2d(48, 4 * len(REGIONS), 1)
        self.verdict = nn.Linear(2 * 192, 2)
        centres = torch.arange(SIZE // STRIDE) * STRIDE + (STRIDE - 1) / 2
        self.register_buffer("cells", torch.cartesian_prod(centres, centres).flip(1))

    def forward(self, pictures: Tensor) -> LocatorOutput:
        stages = self.trunk(pictures)
        features = context = self.context(stages[-1])
        for narrow, lateral, merge, stage in zip(
            self.narrow, self.lateral, self.merge, reversed(stages), strict=True
        ):
            doubled = nn.functional.interpolate(narrow(features), scale_factor=2.0)
            features = merge(doubled + lateral(stage))
        maps = self.maps(features).float().flatten(2).unflatten(1, (len(REGIONS), 4))
        verdict = self.verdict(torch.cat([context.mean((2, 3)), context.amax((2, 3))], 1))
        with torch.autocast(pictures.device.type, enabled=False):
            log_heat = maps[:, :, 0].log_softmax(-1)
            # Averaging round the peak alone keeps a point from landing between two fingers.
            near = self.squared_distances(self.cells[log_heat.argmax(-1)]) <= _PEAK_RADIUS**2
            peak = log_heat.exp() * near
            certainty = peak.sum(-1)
            weights = peak / certainty[..., None]
            details = (maps[:, :, 1:] * weights.detach()[:, :, None]).sum(-1)
            points = weights @ self.cells
        log_sizes = details[..., :2] - 2
        return LocatorOutput(
            points, certainty, log_sizes, details[..., 2], verdict.float(), log_heat
        )

    def squared_distances(self, points: Tensor) -> Tensor:
        """From each point to every cell of a heat map."""
        across, down = points[..., :1] - self.cells[:, 0], points[..., 1:] - self.cells[:, 1]
        return across * across + down * down
