"""The interface behind which each method reads an age from a located hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from boneage.clinical.anatomy import REGIONS
from boneage.clinical.errors import InputError
from boneage.clinical.subject import Sex
from boneage.models.alignment import TILE_REGIONS, AlignedHand, cut_tiles, tile_views
from boneage.models.bundle import Preprocessing
from boneage.models.choice import DEFAULT_METHOD
from boneage.models.engine import Network
from boneage.models.geometry import Array

BIN_MONTHS = 3
BINS = 240 // BIN_MONTHS + 1


@dataclass(frozen=True)
class Reading:
    """Before calibration. `spread_months` is larger where the network is less sure."""

    months: float
    spread_months: float
    region_months: Mapping[str, float]


class Method(Protocol):
    def __call__(
        self, network: Network, settings: Preprocessing, hand: AlignedHand, sex: Sex
    ) -> Reading: ...


def read_regions(network: Network, settings: Preprocessing, hand: AlignedHand, sex: Sex) -> Reading:
    """The default method: an upright tile of each bone, read alone and then together."""
    size = settings.tile_pixels
    tiles = cut_tiles(hand.pixels, [view.matrix(size) for view in tile_views(hand.points)], size)
    logits = network(
        tiles=tiles[None],
        places=np.arange(len(TILE_REGIONS), dtype=np.int64)[None],
        male=np.array([sex == "M"], np.int64),
    )
    months, spread = _moments(logits["hand"][0])
    by_tile, _ = _moments(logits["each_tile"][0])
    by_region = np.bincount(TILE_REGIONS, by_tile) / np.bincount(TILE_REGIONS)
    return Reading(
        float(months), float(spread), dict(zip(REGIONS, by_region.tolist(), strict=True))
    )


def _moments(logits: Array) -> tuple[Array, Array]:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    ages = np.arange(BINS) * BIN_MONTHS
    mean = weights @ ages
    return mean, np.sqrt((weights * (ages - mean[..., None]) ** 2).sum(axis=-1))


_METHODS: dict[str, Method] = {DEFAULT_METHOD: read_regions}


def method_named(name: str) -> Method:
    if name not in _METHODS:
        raise InputError(f"there is no method {name!r}; choose from: {', '.join(_METHODS)}")
    return _METHODS[name]
