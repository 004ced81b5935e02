"""The default age network's samples, loss and schedule."""

import numpy as np
from torch import Tensor, nn

from boneage.models.augment import augmented, random_jitter
from boneage.models.geometry import Array
from boneage.models.losses import age_loss
from boneage.models.methods.default.method import Default
from boneage.models.methods.default.network import Ages
from boneage.models.recipe import Batch, Example, Recipe, Stage, forward
from boneage.models.schedule import Schedule

# Fewer tiles from more hands: a step sees more labels, and no one bone can be leant on.
_TILES_PER_HAND = 8


def stages(method: Default, paper: bool, count: int) -> list[Stage]:
    def sample(example: Example, rng: np.random.Generator) -> dict[str, Array]:
        places = rng.permutation(method.tile_count)[:_TILES_PER_HAND].tolist()
        return method.inputs(augmented(example.hand, rng), example.sex, random_jitter(rng), places)

    return [Stage("age", sample, _loss, Schedule(epochs=40))]


def _loss(network: nn.Module, batch: Batch) -> Tensor:
    ages: Ages = forward(network, batch)
    return age_loss(ages.hand, batch["months"]) + age_loss(ages.each_tile, batch["months"][:, None])


RECIPE = Recipe(stages)
