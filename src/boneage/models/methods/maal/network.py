"""One backbone over the raw picture, the hand that its class map finds, and that hand's parts.

A box is `(x0, y0, x1, y1)`, in shares of a picture's width and height.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from boneage.models.methods.maal.method import CLASSES, Maal
from boneage.models.networks.trunk import Trunk

THRESHOLD = 0.6
_STRETCH = 3.0
_MOST_OVERLAP = 0.25
_SCALES = tuple(side / 576 for side in (128, 160, 224, 288, 384))
_RATIOS = (2 / 3, 1, 3 / 2)
_WIDTH, _KNOTS = 256, 41


class Attention(NamedTuple):
    raw: Tensor  # Logits over the months 0 to 240.
    raw_map: Tensor
    hand: Tensor
    heat: Tensor  # Over the crop.
    crop: Tensor
    parts: Tensor


class MaalNetwork(nn.Module):
    basis: Tensor

    def __init__(self, method: Maal, *, pretrained: bool) -> None:
        super().__init__()
        self.method = method
        self.trunk = Trunk(method.backbone, pretrained=pretrained, stride=method.stride)
        self.mix = nn.Conv2d(self.trunk.channels, _WIDTH, 1)
        self.sex = nn.Embedding(2, _WIDTH)
        self.register_buffer(
            "basis", _smooth_basis() if method.smooth_classes else torch.eye(CLASSES)
        )
        self.head = nn.Conv2d(_WIDTH, len(self.basis), 1)

    def forward(self, picture: Tensor, male: Tensor) -> Attention:
        method = self.method
        with self._as_served():
            raw, raw_map = self.branch(nn.functional.avg_pool2d(picture, method.raw_shrink), male)
        finer = nn.functional.interpolate(
            raw_map.detach()[:, None], scale_factor=method.map_zoom, mode="bilinear"
        )
        crop = thresholded_box(finer[:, 0], method.least_crop)
        hand, heat = self.branch(cut(picture, crop[:, None], method.crop_pixels), male)
        heat = heat.detach()
        with torch.autocast(picture.device.type, enabled=False):
            anchors = anchor_boxes(heat.shape[-1]).to(heat.device)
            best = suppress(anchors, anchor_scores(stretched(heat), anchors), method.parts)
        origin, extent = crop[:, None, :2], crop[:, None, 2:] - crop[:, None, :2]
        parts = origin.repeat(1, 1, 2) + best * extent.repeat(1, 1, 2)
        return Attention(raw, raw_map, hand, heat, crop, parts)

    def read_parts(self, picture: Tensor, male: Tensor, parts: Tensor) -> Tensor:
        """The third branch, which only training needs."""
        pictures = cut(picture, parts, self.method.part_pixels)
        with self._as_served():
            logits, _ = self.branch(pictures, male.repeat_interleave(parts.shape[1]))
        return logits.reshape(*parts.shape[:2], -1)

    def branch(self, pictures: Tensor, male: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, and the map of the likeliest class from 0 to 1 (equations 2 to 4)."""
        features = self.mix(self.trunk(pictures)[-1]) + self.sex(male)[..., None, None]
        with torch.autocast(pictures.device.type, enabled=False):
            maps = self.head(features.float().relu())
            logits = maps.mean((2, 3)) @ self.basis
            weights = self.basis.T[logits.argmax(-1)]
            return logits, unit_range((maps * weights[..., None, None]).sum(1))

    @contextmanager
    def _as_served(self) -> Iterator[None]:
        """Only the hand branch sets the batch statistics, since its answer is the one reported."""
        self.trunk.eval()
        yield
        self.trunk.train(self.training)


def _smooth_basis() -> Tensor:
    distances = torch.linspace(0, 240, _KNOTS)[:, None] - torch.arange(CLASSES)
    return 4 * (-0.5 * (distances / (240 / (_KNOTS - 1))) ** 2).softmax(0)


def unit_range(maps: Tensor) -> Tensor:
    """Equation 8."""
    low, high = maps.amin((1, 2), keepdim=True), maps.amax((1, 2), keepdim=True)
    return (maps - low) / (high - low + 1e-9)


def stretched(maps: Tensor, eta: float = _STRETCH) -> Tensor:
    """Equation 9."""
    return unit_range((eta * unit_range(maps)).exp())


def thresholded_box(maps: Tensor, least: float) -> Tensor:
    """Round the cells at the threshold or above (equation 7), grown evenly to its least size."""
    mask, cells = (maps >= THRESHOLD).float(), maps.shape[-1]
    filled = torch.stack([mask.amax(1), mask.amax(2)], 1)
    starts = torch.arange(cells, device=maps.device) / cells
    low, high = (starts + 1 - filled).amin(-1), ((starts + 1 / cells) * filled).amax(-1)
    extent = (high - low).clamp(least, 1.0)
    low = torch.minimum(((low + high - extent) / 2).clamp(min=0), 1 - extent)
    return torch.cat([low, low + extent], 1)


def anchor_boxes(cells: int) -> Tensor:
    """Five scales and three ratios round each cell, moved inside the picture."""
    sizes = torch.tensor([(s * r**0.5, s / r**0.5) for s in _SCALES for r in _RATIOS])
    middles = (torch.arange(cells) + 0.5) / cells
    centres = torch.cartesian_prod(middles, middles)[:, None]
    low = torch.minimum((centres - sizes / 2).clamp(min=0), 1 - sizes)
    return torch.cat([low, low + sizes], -1).flatten(0, 1)


def anchor_scores(maps: Tensor, anchors: Tensor) -> Tensor:
    """The mean of each map under each anchor (equation 10)."""
    cover = covered(anchors, maps.shape[-1])
    across, down = (cover / cover.sum(-1, keepdim=True)).unbind(1)
    return ((down @ maps) * across).sum(-1)


def covered(boxes: Tensor, cells: int) -> Tensor:
    """For each box, the share that it covers of each column of cells, and of each row."""
    starts = torch.arange(cells, device=boxes.device) / cells
    ends = torch.minimum(boxes[:, 2:, None], starts + 1 / cells)
    return cells * (ends - torch.maximum(boxes[:, :2, None], starts)).clamp(min=0)


def suppress(anchors: Tensor, scores: Tensor, count: int) -> Tensor:
    """The best anchors that overlap little. torchvision's own takes no batch and no fixed count."""
    areas, kept = _area(anchors[:, :2], anchors[:, 2:]), []
    for _ in range(count):
        best = scores.argmax(-1)
        box = anchors[best][:, None]
        low, high = (
            torch.maximum(box[..., :2], anchors[:, :2]),
            box[..., 2:].minimum(anchors[:, 2:]),
        )
        shared = _area(low, high)
        scores = scores - 2 * (shared > _MOST_OVERLAP * (areas + areas[best][:, None] - shared))
        kept.append(box)
    return torch.cat(kept, 1)


def _area(low: Tensor, high: Tensor) -> Tensor:
    width, height = (high - low).clamp(min=0).unbind(-1)
    return width * height


def cut(pictures: Tensor, boxes: Tensor, size: int) -> Tensor:
    """For each picture, each of its boxes as a picture."""
    steps = (torch.arange(size, device=boxes.device) + 0.5) / size
    lines = 2 * (boxes[..., :2, None] + (boxes[..., 2:] - boxes[..., :2])[..., None] * steps) - 1
    across, down = torch.broadcast_tensors(lines[:, :, 0, None, :], lines[:, :, 1, :, None])
    grid = torch.stack([across, down], -1).flatten(1, 2)
    cuts = nn.functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
    return cuts.reshape(-1, 1, size, size)


def build(method: Maal, name: str, *, pretrained: bool) -> nn.Module:
    return MaalNetwork(method, pretrained=pretrained)
