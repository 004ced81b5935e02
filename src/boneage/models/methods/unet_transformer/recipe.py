"""First the U-Net, on squares round the locator's landmarks; then the age, by its squared error.

The frozen features of a bone follow the image's grain and sharpness. So the compact preset reads
the bones under two exposures, and draws the two answers together.
"""

from dataclasses import replace

import numpy as np
from monai.losses.dice import DiceLoss
from torch import Tensor, nn

from boneage.models.augment import augmented, random_jitter
from boneage.models.geometry import Array, hand_length, invert, transform, upright_view
from boneage.models.method import identity, pictures
from boneage.models.methods.unet_transformer.method import (
    BONE_ROWS,
    SIDES,
    UnetTransformer,
    equalised,
)
from boneage.models.methods.unet_transformer.network import FusionNetwork
from boneage.models.recipe import Batch, Example, Recipe, Stage, forward, inputs_of
from boneage.models.schedule import Schedule

_ADAM = Schedule(epochs=200, batch=16, rate=1e-4, optimiser="adamw", weight_decay=0, drop=(1, 1))
# The paper's 400 epochs are over 307 hands.
_PAPER = (replace(_ADAM, epochs=400, batch=4, steps=30_700), _ADAM)
_COMPACT = (
    Schedule(epochs=2, batch=8, rate=6e-3, weight_decay=0.01, steps=2000),
    Schedule(epochs=4, batch=16, rate=2e-3, weight_decay=0.05),
)
_AGREEMENT_WEIGHT = 2


def square_masks(centres: Array, sides: Array, size: int) -> Array:
    """The share of each pixel that each square covers, and last what is left of it."""
    distances = np.abs(np.arange(size) - centres[..., None])
    across, down = np.clip(sides[:, None, None] / 2 + 0.5 - distances, 0, 1).swapaxes(0, 1)
    masks = (down[:, :, None] * across[:, None, :]).astype(np.float32)
    masks /= np.maximum(masks.sum(axis=0), 1)
    return np.concatenate([masks, 1 - masks.sum(axis=0, keepdims=True)])


def stages(method: UnetTransformer, paper: bool, count: int) -> list[Stage]:
    def sample(example: Example, rng: np.random.Generator) -> dict[str, Array]:
        hand, size = equalised(augmented(example.hand, rng)), method.unet_pixels
        view = random_jitter(rng)(upright_view(hand.points))
        centres = transform(invert(view.matrix(size)), hand.points[BONE_ROWS])
        sides = SIDES * hand_length(hand.points) * size / view.side
        picture = pictures(hand, [view], size, identity)
        return {"picture": picture, "masks": square_masks(centres, sides, size)}

    once = inputs_of(method)

    def twice(example: Example, rng: np.random.Generator) -> dict[str, Array]:
        return once(example, rng) | {"bones_again": once(example, rng)["bones"]}

    unet, age = _PAPER if paper else _COMPACT
    return [
        Stage("unet", sample, _mask_loss, unet),
        Stage("age", once, _age_loss, age) if paper else Stage("age", twice, _paired_loss, age),
    ]


def _mask_loss(network: nn.Module, batch: Batch) -> Tensor:
    masks = network(batch["picture"]).masks
    dice: Tensor = DiceLoss(squared_pred=True)(masks, batch["masks"])
    return nn.functional.mse_loss(masks, batch["masks"]) + dice


def _age_loss(network: nn.Module, batch: Batch) -> Tensor:
    return _squared_years(forward(network, batch).months - batch["months"])


def _paired_loss(network: nn.Module, batch: Batch) -> Tensor:
    assert isinstance(network, FusionNetwork)
    whole = network.read_whole(batch["whole"])
    one, other = (
        network.join(batch[name], whole, batch["male"]).months for name in ("bones", "bones_again")
    )
    error = _squared_years((one + other) / 2 - batch["months"])
    return error + _AGREEMENT_WEIGHT * _squared_years(one - other)


def _squared_years(months: Tensor) -> Tensor:
    return (months / 12).square().mean()


RECIPE = Recipe(stages)
