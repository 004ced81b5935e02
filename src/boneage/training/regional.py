"""What the default age network is shown and taught."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from boneage.models.alignment import TILE_REGIONS, AlignedHand, cut_tiles, tile_views
from boneage.models.geometry import Array, View
from boneage.models.methods import BIN_MONTHS, BINS
from boneage.models.networks.regional import Ages
from boneage.training.augment import skew, vary_compression, vary_exposure
from boneage.training.examples import Example

HANDS_PER_STEP = 24
# Fewer tiles from more hands: a step sees more labels, and no one bone can be leant on.
TILES_PER_HAND = 8


def draw_batch(
    examples: Sequence[Example], size: int, seed: int, step: int, rng: np.random.Generator
) -> dict[str, Array]:
    """The next hands of an order that is shuffled anew for each pass."""
    epochs, positions = np.divmod(step * HANDS_PER_STEP + np.arange(HANDS_PER_STEP), len(examples))
    orders = {
        epoch: np.random.default_rng([seed, epoch, 1]).permutation(len(examples))
        for epoch in set(epochs)
    }
    chosen = [examples[orders[epoch][at]] for epoch, at in zip(epochs, positions, strict=True)]
    places = np.stack([rng.permutation(len(TILE_REGIONS))[:TILES_PER_HAND] for _ in chosen])
    tiles = [_tiles(each.hand, row, size, rng) for each, row in zip(chosen, places, strict=True)]
    return {
        "tiles": np.stack(tiles),
        "places": places,
        "male": np.array([each.sex == "M" for each in chosen], np.int64),
        "months": np.array([each.months for each in chosen], np.float32),
    }


def regional_loss(network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    ages: Ages = network(batch["tiles"], batch["places"], batch["male"])
    return age_loss(ages.hand, batch["months"]) + age_loss(ages.each_tile, batch["months"][:, None])


def age_loss(logits: Tensor, months: Tensor) -> Tensor:
    """Cross-entropy to a Gaussian round the label, plus the error of the expected age."""
    bins = torch.arange(BINS, device=logits.device) * BIN_MONTHS
    target = (-0.5 * ((bins - months[..., None]) / 4) ** 2).softmax(-1)
    expected = (logits.softmax(-1) * bins).sum(-1)
    error = nn.functional.smooth_l1_loss(expected, months.expand_as(expected), beta=4.0)
    return -(target * logits.log_softmax(-1)).sum(-1).mean() + 0.15 * error


def _tiles(hand: AlignedHand, places: Array, size: int, rng: np.random.Generator) -> Array:
    views, zoom = tile_views(hand.points), rng.normal(0, 0.04)
    matrices = []
    for view in (views[place] for place in places):
        moved = View(
            view.centre + rng.normal(0, 0.05, 2) * view.side,
            view.side * np.exp(zoom + rng.normal(0, 0.04)),
            view.angle + rng.normal(0, 0.12),
            view.mirrored,
        )
        matrices.append(skew(moved.matrix(size), size, 0.02, rng))
    return cut_tiles(vary_exposure(vary_compression(hand.pixels, rng), rng), matrices, size)
