"""Our own method: an upright tile of each bone, read alone and then together."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from boneage.clinical.anatomy import REGIONS
from boneage.clinical.subject import Sex
from boneage.models.alignment import TILE_REGIONS, AlignedHand, tile_views
from boneage.models.geometry import Array
from boneage.models.method import (
    Jitter,
    Method,
    Pixels,
    Prediction,
    Weights,
    identity,
    is_male,
    moments,
    pictures,
    softmax,
)
from boneage.models.methods.default.retired import WIDE_TILES, wide_views, with_median

BIN_MONTHS = 3
BINS = 240 // BIN_MONTHS + 1


class Default(Method):
    RETIRED: ClassVar[frozenset[str]] = frozenset({"wide_tiles", "median"})

    tile_pixels: Pixels = 64
    wide_tiles: bool = False
    median: bool = False

    @property
    def tile_count(self) -> int:
        return len(TILE_REGIONS) + len(WIDE_TILES) * self.wide_tiles

    def inputs(
        self, hand: AlignedHand, sex: Sex, jitter: Jitter, places: Sequence[int] | None = None
    ) -> dict[str, Array]:
        views = tile_views(hand.points)
        if self.wide_tiles:
            views += wide_views(hand.points)
        places = places or range(self.tile_count)
        return {
            "tiles": pictures(hand, [views[place] for place in places], self.tile_pixels, jitter),
            "places": np.array(places, np.int64),
            "male": is_male(sex),
        }

    def read(self, weights: Weights, hand: AlignedHand, sex: Sex) -> Prediction:
        logits = weights.run("age", self.inputs(hand, sex, identity))
        by_tile, _ = moments(softmax(logits["each_tile"][: len(TILE_REGIONS)]), BIN_MONTHS)
        by_region = np.bincount(TILE_REGIONS, by_tile) / np.bincount(TILE_REGIONS)
        ages = dict(zip(REGIONS, by_region.tolist(), strict=True))
        prediction = Prediction.of(softmax(logits["hand"]), BIN_MONTHS, region_months=ages)
        return with_median(prediction) if self.median else prediction
