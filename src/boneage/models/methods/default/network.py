"""The default age network: one trunk reads each tile, and a transformer weighs them together."""

from typing import NamedTuple

import torch
from monai.networks.blocks.mlp import MLPBlock
from torch import Tensor, nn

from boneage.models.methods.default.method import BINS, Default
from boneage.models.networks.encoder import EncoderBlock
from boneage.models.networks.trunk import Trunk

_WIDTH = 192


class Ages(NamedTuple):
    """Logits over the ages 0, 3, ... 240 months."""

    hand: Tensor
    each_tile: Tensor  # From that tile's pixels and the sex alone.


class RegionalNetwork(nn.Module):
    def __init__(self, backbone: str, tiles: int, *, pretrained: bool) -> None:
        super().__init__()
        self.trunk = Trunk(backbone, pretrained=pretrained)
        self.project = nn.Sequential(nn.Linear(self.trunk.channels, _WIDTH), nn.LayerNorm(_WIDTH))
        self.identity = nn.Embedding(2 * tiles, _WIDTH)
        self.sex = nn.Embedding(2, _WIDTH)
        nn.init.normal_(self.identity.weight, std=0.3)
        nn.init.normal_(self.sex.weight, std=0.5)
        self.read = nn.Sequential(nn.LayerNorm(_WIDTH), MLPBlock(_WIDTH, 2 * _WIDTH))
        self.tile_head = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, BINS))
        self.fuse = nn.Sequential(EncoderBlock(_WIDTH), EncoderBlock(_WIDTH))
        self.hand_head = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, BINS))

    def forward(self, tiles: Tensor, places: Tensor, male: Tensor) -> Ages:
        """`tiles` is hands x tiles x height x width; `places` says which tile each one is."""
        features = self.trunk(tiles.flatten(0, 1)[:, None])[-1].mean((2, 3))
        tokens = self.project(features).unflatten(0, tiles.shape[:2])
        tokens = tokens + self.identity(2 * places + male[:, None]) + self.sex(male)[:, None]
        tokens = tokens + self.read(tokens)
        with torch.autocast(tiles.device.type, enabled=False):
            return Ages(self.hand_head(self.fuse(tokens).mean(1)), self.tile_head(tokens))


def build(method: Default, name: str, *, pretrained: bool) -> nn.Module:
    return RegionalNetwork(method.backbone, method.tile_count, pretrained=pretrained)
