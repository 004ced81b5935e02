"""Each of the four networks learns the yearly class on its own."""

import numpy as np
from torch import Tensor, nn

from boneage.models.geometry import Array
from boneage.models.methods.four_region.method import FourRegion, year_of
from boneage.models.recipe import Batch, Example, Recipe, Stage, inputs_of
from boneage.models.schedule import Schedule

_PAPER = Schedule(
    epochs=900, batch=300, rate=0.01, optimiser="sgd", weight_decay=1e-4, drop=(0.86, 50)
)
_COMPACT = Schedule(epochs=4, batch=32, rate=2e-3, weight_decay=0.03)


def stages(method: FourRegion, paper: bool, count: int) -> list[Stage]:
    def sample(example: Example, rng: np.random.Generator) -> dict[str, Array]:
        return inputs_of(method)(example, rng) | {"year": np.array(year_of(example.months))}

    return [Stage("age", sample, _loss, _PAPER if paper else _COMPACT)]


def _loss(network: nn.Module, batch: Batch) -> Tensor:
    logits = network(batch["regions"], batch["male"]).logits
    return nn.functional.cross_entropy(logits.mT, batch["year"][:, None].expand(logits.shape[:2]))


RECIPE = Recipe(stages)
