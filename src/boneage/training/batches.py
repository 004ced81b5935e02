"""Draw examples into a stage's batches, in an order that is shuffled anew for each pass."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from boneage.errors import InputError, NotAssessableError
from boneage.models.geometry import Array
from boneage.models.recipe import Example, Stage

_MOST_TRIES = 200


@dataclass(frozen=True)
class Batches:
    stage: Stage
    examples: Sequence[Example]
    seed: int
    steps: int

    def __call__(self, step: int, rng: np.random.Generator) -> dict[str, Array]:
        count = len(self.examples)
        size = min(self.stage.schedule.batch, max(count, 2))
        epochs, positions = np.divmod(step * size + np.arange(size), count)
        orders = {
            epoch: np.random.default_rng([self.seed, epoch, 1]).permutation(count)
            for epoch in set(epochs)
        }
        samples = [
            self._sample(orders[epoch][at], rng)
            for epoch, at in zip(epochs, positions, strict=True)
        ]
        batch = {name: np.stack([each[name] for each in samples]) for name in samples[0]}
        return batch | {"progress": np.array(step / self.steps, np.float32)}

    def _sample(self, index: int, rng: np.random.Generator) -> dict[str, Array]:
        """A hand that this stage cannot use gives its place to another."""
        for _ in range(_MOST_TRIES):
            example = self.examples[index]
            with suppress(NotAssessableError):
                label = {"months": np.array(example.months, np.float32), "index": np.array(index)}
                return self.stage.sample(example, rng) | label
            index = int(rng.integers(len(self.examples)))
        raise InputError(f"too few of the hands can train the network {self.stage.network}")
