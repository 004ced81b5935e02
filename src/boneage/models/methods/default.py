"""Our own method: an upright tile of each bone, read alone and then together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from boneage.clinical.anatomy import REGIONS
from boneage.clinical.subject import Sex
from boneage.models.alignment import TILE_REGIONS, AlignedHand, tile_views
from boneage.models.geometry import CARPALS, RAYS, Array, View, hand_length, upright_view
from boneage.models.method import (
    Aim,
    Learnt,
    Method,
    Pixels,
    Prediction,
    is_male,
    moments,
    pictures,
    softmax,
    steady,
)

if TYPE_CHECKING:
    from torch import nn

BIN_MONTHS = 3
BINS = 240 // BIN_MONTHS + 1
_WIDE_TILES = 4


class Default(Method):
    tile_pixels: Pixels = 64
    # Four more tiles, of the wrist, palm, thumb and fingers, which show shafts and proportions.
    wide_tiles: bool = False
    # Answer with the distribution's median in place of its mean.
    median: bool = False

    @property
    def tile_count(self) -> int:
        return len(TILE_REGIONS) + _WIDE_TILES * self.wide_tiles

    def build(self, name: str, *, pretrained: bool) -> "nn.Module":
        from boneage.models.networks.default import RegionalNetwork

        return RegionalNetwork(self.backbone, self.tile_count, pretrained=pretrained)

    def inputs(
        self, hand: AlignedHand, sex: Sex, aim: Aim, places: Sequence[int] | None = None
    ) -> dict[str, Array]:
        views, places = _views(hand.points), places or range(self.tile_count)
        return {
            "tiles": pictures(hand, [views[place] for place in places], self.tile_pixels, aim),
            "places": np.array(places, np.int64),
            "male": is_male(sex),
        }

    def read(self, learnt: Learnt, hand: AlignedHand, sex: Sex) -> Prediction:
        logits = learnt.run("age", self.inputs(hand, sex, steady))
        by_tile, _ = moments(softmax(logits["each_tile"][: len(TILE_REGIONS)]), BIN_MONTHS)
        by_region = np.bincount(TILE_REGIONS, by_tile) / np.bincount(TILE_REGIONS)
        ages = dict(zip(REGIONS, by_region.tolist(), strict=True))
        reading = Prediction.of(weights := softmax(logits["hand"]), BIN_MONTHS, region_months=ages)
        if not self.median:
            return reading
        middle = np.interp(0.5, np.cumsum(weights) - weights / 2, np.arange(BINS) * BIN_MONTHS)
        return replace(reading, months=float(middle))


def _views(points: Array) -> list[View]:
    hand, length = upright_view(points), hand_length(points)
    knuckles = [ray[0] for ray in RAYS[1:]]
    groups = ([0, 1, CARPALS], [*knuckles, CARPALS, CARPALS], RAYS[0], RAYS[2] + RAYS[3][1:3])
    return tile_views(points) + [
        View(points[rows].mean(axis=0), side * length, hand.angle, hand.mirrored)
        for rows, side in zip(groups, (0.4, 0.5, 0.45, 0.55), strict=True)
    ]


METHOD = Default
