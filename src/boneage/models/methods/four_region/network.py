"""One network for each of four regions, each giving logits over 19 years."""

from typing import NamedTuple

import torch
import torchvision
from monai.networks.blocks.convolutions import Convolution
from torch import Tensor, nn

from boneage.models.methods.four_region.method import NAMES, YEARS, FourRegion

_WIDTH = 128


class Years(NamedTuple):
    logits: Tensor


def _plain() -> nn.Module:
    """Table 1, up to its first dense layer."""

    def layer(inputs: int) -> list[nn.Module]:
        # Rectifying after the pool gives the same values for a quarter of the work.
        return [nn.Conv2d(inputs, 64, 3, padding=2), nn.MaxPool2d(2), nn.ReLU()]

    first = Convolution(2, 1, 32, act="relu", norm=("batch", {"eps": 1.001e-5}))
    return nn.Sequential(
        first, *layer(32), *layer(64), *layer(64), nn.Flatten(), nn.Linear(64 * 9 * 9, _WIDTH)
    )


class _Torchvision(nn.Module):
    """AlexNet or GoogLeNet, with its classes as features."""

    def __init__(self, backbone: str, *, pretrained: bool) -> None:
        super().__init__()
        options: dict[str, object] = {"weights": "DEFAULT" if pretrained else None}
        if backbone == "googlenet":
            # torchvision's defaults for these depend on whether there are weights.
            options |= {"aux_logits": False, "init_weights": False, "transform_input": False}
        self.network = torchvision.models.get_model(backbone, **options)
        self.narrow = nn.Linear(1000, _WIDTH)

    def forward(self, pictures: Tensor) -> Tensor:
        features: Tensor = self.narrow(self.network(pictures.expand(-1, 3, -1, -1)))
        return features


class _Region(nn.Module):
    def __init__(self, backbone: str, *, pretrained: bool) -> None:
        super().__init__()
        self.body = (
            _plain() if backbone == "plain" else _Torchvision(backbone, pretrained=pretrained)
        )
        self.sex = nn.Embedding(2, _WIDTH)
        self.head = nn.Linear(_WIDTH, YEARS)

    def forward(self, pictures: Tensor, male: Tensor) -> Tensor:
        logits: Tensor = self.head((self.body(pictures) + self.sex(male)).relu())
        return logits


class FourNetworks(nn.Module):
    def __init__(self, backbone: str, *, pretrained: bool) -> None:
        super().__init__()
        self.each = nn.ModuleList(_Region(backbone, pretrained=pretrained) for _ in NAMES)

    def forward(self, regions: Tensor, male: Tensor) -> Years:
        logits = [network(regions[:, at : at + 1], male) for at, network in enumerate(self.each)]
        return Years(torch.stack(logits, 1).float())


def build(method: FourRegion, name: str, *, pretrained: bool) -> nn.Module:
    return FourNetworks(method.backbone, pretrained=pretrained)
