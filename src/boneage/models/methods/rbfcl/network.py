"""A feature layer for each region on one backbone, and the Faster R-CNN that finds the regions."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models.detection import fasterrcnn_resnet50_fpn

from boneage.models.methods.rbfcl.method import DETECTOR, DETECTOR_PIXELS, NAMES, Rbfcl
from boneage.models.networks.trunk import Trunk

_MIDDLE_MONTHS, _SCALE_MONTHS = 120, 48
_WIDTH = 128


class Features(NamedTuple):
    features: Tensor
    months: Tensor  # From each region alone, which is how the features are trained.


class Boxes(NamedTuple):
    boxes: Tensor  # The likeliest for each region, in shares of the picture. Zeros if none.


class FeatureNetwork(nn.Module):
    def __init__(self, backbone: str, stride: int, layers: int, width: int, pretrained: bool):
        super().__init__()
        self.trunk = Trunk(backbone, pretrained=pretrained, stride=stride)
        self.layers, self.width = nn.Linear(self.trunk.channels, layers * width), width
        self.hidden = nn.Linear(width, _WIDTH)
        self.sex = nn.Embedding(2, _WIDTH)
        nn.init.normal_(self.sex.weight, std=0.3)
        self.head = nn.Linear(_WIDTH, 1)

    def forward(self, regions: Tensor, layers: Tensor, male: Tensor) -> Features:
        """`layers` says which feature layer each of a hand's regions takes."""
        pooled = self.trunk(regions.flatten(0, 1)[:, None])[-1].mean((2, 3))
        with torch.autocast(regions.device.type, enabled=False):
            every = self.layers(pooled.float()).reshape(*layers.shape, -1, self.width)
            own = every.gather(2, layers[..., None, None].expand(-1, -1, 1, self.width))[:, :, 0]
            features = nn.functional.gelu(own)
            hidden = nn.functional.gelu(self.hidden(features) + self.sex(male)[:, None])
            return Features(features, _MIDDLE_MONTHS + _SCALE_MONTHS * self.head(hidden)[..., 0])


class Detector(nn.Module):
    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.network = fasterrcnn_resnet50_fpn(
            weights_backbone=None,
            num_classes=len(NAMES) + 1,
            min_size=DETECTOR_PIXELS,
            image_mean=[0],
            image_std=[1],
            box_score_thresh=0,
        )
        # The two ResNets name their layers alike, and this one takes a single channel.
        trunk = Trunk("resnet50", pretrained=pretrained, stride=32)
        self.network.backbone.body.conv1 = trunk["conv1"]
        self.network.backbone.body.load_state_dict(trunk.state_dict())

    def forward(self, picture: Tensor) -> Boxes:
        boxes = torch.zeros(len(picture), len(NAMES), 4)
        for at, found in enumerate(self.network(list(picture))):
            for rank in found["scores"].argsort():
                boxes[at, found["labels"][rank] - 1] = found["boxes"][rank] / DETECTOR_PIXELS
        return Boxes(boxes)

    def loss(self, picture: Tensor, boxes: Tensor) -> Tensor:
        labels = torch.arange(1, len(NAMES) + 1, device=boxes.device)
        targets = [{"boxes": each * DETECTOR_PIXELS, "labels": labels} for each in boxes]
        return torch.stack([*self.network(list(picture), targets).values()]).sum()


def build(method: Rbfcl, name: str, *, pretrained: bool) -> nn.Module:
    if name == DETECTOR:
        return Detector(pretrained=pretrained)
    backbone, places = method.feature_networks()[name]
    return FeatureNetwork(backbone, method.stride, len(places), method.features, pretrained)
