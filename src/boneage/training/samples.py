"""A stage's samples, from examples in an order that is shuffled anew for each epoch."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
from monai.transforms.transform import Transform

from boneage.errors import InputError, NotAssessableError
from boneage.models.geometry import Array
from boneage.models.recipe import Example, Stage

_MOST_TRIES = 200


class StageSamples(Transform):
    """From a sample's number in the run to that sample.

    Nothing else decides it, so a resumed run sees what an unbroken one would.
    """

    def __init__(self, stage: Stage, examples: Sequence[Example], seed: int, rank: int = 0) -> None:
        self._stage, self._examples, self._seed, self._rank = stage, examples, seed, rank

    def __call__(self, number: int) -> dict[str, Array]:
        """A hand that this stage cannot use gives its place to another."""
        epoch, position = divmod(number, len(self._examples))
        index = _order(self._seed, epoch, len(self._examples))[position]
        rng = np.random.default_rng([self._seed, number, self._rank])
        for _ in range(_MOST_TRIES):
            example = self._examples[index]
            with suppress(NotAssessableError):
                label = {"months": np.array(example.months, np.float32), "index": np.array(index)}
                return self._stage.sample(example, rng) | label
            index = rng.integers(len(self._examples))
        raise InputError(f"too few of the hands can train the network {self._stage.network}")


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> Array:
    return np.random.default_rng([seed, epoch]).permutation(count)
