"""The U-Net with its regularised softmax, and the network that joins 13 bones with the whole."""

from itertools import pairwise
from typing import NamedTuple, Self

import torch
from monai.networks.nets.basic_unet import Down, TwoConv, UpCat
from torch import Tensor, nn

from boneage.models.methods.unet_transformer.method import BONES, UnetTransformer
from boneage.models.networks.encoder import EncoderBlock
from boneage.models.networks.trunk import Trunk

_LEVELS = 5
_MIDDLE_MONTHS, _SCALE_MONTHS = 120, 48


class Masks(NamedTuple):
    masks: Tensor  # One for each bone, then one for the rest.


class Age(NamedTuple):
    months: Tensor


def regularised_softmax(logits: Tensor, weight: float = 0.5, rounds: int = 2) -> Tensor:
    """The softmax that also pays `weight` times its total variation, by steps on the dual.

    The plain softmax minimises <A, log A - logits>. With the penalty, A is the softmax of
    logits - weight * div(flow), where the flow is no longer than 1 and runs against A's gradient.
    """
    pad, masks = nn.functional.pad, logits.softmax(1)
    across = down = torch.zeros_like(logits)
    for _ in range(rounds):
        across = across - pad(masks[..., 1:] - masks[..., :-1], (0, 1)) / (2 * weight)
        down = down - pad(masks[..., 1:, :] - masks[..., :-1, :], (0, 0, 0, 1)) / (2 * weight)
        shrink = (across * across + down * down).clamp(min=1).rsqrt()
        across, down = across * shrink, down * shrink
        inflow = pad(across[..., :-1], (1, 0)) + pad(down[..., :-1, :], (0, 0, 1, 0))
        masks = (logits - weight * (across + down - inflow)).softmax(1)
    return masks


class RegularisedUnet(nn.Module):
    """MONAI's BasicUNet has four levels and the paper five, so this is built of its blocks."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width * min(2**level, width // 2) for level in range(_LEVELS + 1)]
        style = ("relu", "batch", False)
        self.first = TwoConv(2, 1, width, *style)
        self.down = nn.ModuleList(Down(2, a, b, *style) for a, b in pairwise(widths))
        self.up = nn.ModuleList(
            UpCat(2, deep, shallow, shallow, *style, is_pad=False)
            for deep, shallow in pairwise(reversed(widths))
        )
        self.head = nn.Conv2d(width, len(BONES) + 1, 1)

    def forward(self, picture: Tensor) -> Masks:
        skips = [self.first(picture)]
        for down in self.down:
            skips.append(down(skips[-1]))
        features = skips.pop()
        for up in self.up:
            features = up(features, skips.pop())
        return Masks(regularised_softmax(self.head(features).float().contiguous()))


class FusionNetwork(nn.Module):
    def __init__(self, backbone: str, stride: int, *, pretrained: bool) -> None:
        super().__init__()
        self.frozen = (
            Trunk("resnet18", pretrained=pretrained, stride=8).requires_grad_(False).eval()
        )
        self.standardise = nn.BatchNorm1d(len(BONES) * self.frozen.channels, affine=False)
        self.encoder = EncoderBlock(self.frozen.channels)
        self.trunk = Trunk(backbone, pretrained=pretrained, stride=stride)
        width = self.standardise.num_features + self.trunk.channels
        self.sex = nn.Embedding(2, width)
        nn.init.normal_(self.sex.weight, std=0.3)
        self.hidden = nn.Sequential(nn.Linear(width, 256), nn.GELU())
        self.head = nn.Linear(256, 1)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.frozen.eval()
        return self

    def forward(self, bones: Tensor, whole: Tensor, male: Tensor) -> Age:
        return self.join(bones, self.read_whole(whole), male)

    def read_whole(self, whole: Tensor) -> Tensor:
        features: Tensor = self.trunk(whole)[-1].mean((2, 3))
        return features

    def join(self, bones: Tensor, whole_features: Tensor, male: Tensor) -> Age:
        each = self.frozen(bones.flatten(0, 1)[:, None])[-1].mean((2, 3)).float()
        tokens = self.standardise(each.reshape(len(bones), -1)).unflatten(1, (len(BONES), -1))
        # The 13 bones would otherwise outweigh the whole hand, by their number alone.
        local = self.encoder(tokens).flatten(1) / len(BONES) ** 0.5
        joint = torch.cat([local, whole_features], 1) + self.sex(male)
        hidden = self.hidden(joint)
        with torch.autocast(bones.device.type, enabled=False):
            return Age(_MIDDLE_MONTHS + _SCALE_MONTHS * self.head(hidden.float())[:, 0])


def build(method: UnetTransformer, name: str, *, pretrained: bool) -> nn.Module:
    if name == "unet":
        return RegularisedUnet(method.unet_width)
    return FusionNetwork(method.backbone, method.stride, pretrained=pretrained)
