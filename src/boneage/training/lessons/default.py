"""What the default age network is shown and taught."""

import numpy as np
from torch import Tensor, nn

from boneage.models.geometry import Array
from boneage.models.methods.default import Default
from boneage.models.networks.default import Ages
from boneage.training.augment import shaken, varied
from boneage.training.examples import Example
from boneage.training.lesson import Batch, Lesson, Stage, age_loss, shown
from boneage.training.optimisers import Schedule

# Fewer tiles from more hands: a step sees more labels, and no one bone can be leant on.
_TILES_PER_HAND = 8


def stages(method: Default, paper: bool, count: int) -> list[Stage]:
    def sample(example: Example, rng: np.random.Generator) -> dict[str, Array]:
        places = rng.permutation(method.tile_count)[:_TILES_PER_HAND].tolist()
        return method.inputs(varied(example.hand, rng), example.sex, shaken(rng), places)

    return [Stage("age", sample, _loss, Schedule(epochs=40))]


def _loss(network: nn.Module, batch: Batch) -> Tensor:
    ages: Ages = shown(network, batch)
    return age_loss(ages.hand, batch["months"]) + age_loss(ages.each_tile, batch["months"][:, None])


LESSON = Lesson(stages)
