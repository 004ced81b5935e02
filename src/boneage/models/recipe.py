"""How a method is trained: in stages, each of which trains one of its networks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor, nn

from boneage.clinical.subject import Sex
from boneage.models.alignment import AlignedHand
from boneage.models.augment import augmented, random_jitter
from boneage.models.geometry import Array
from boneage.models.losses import age_loss
from boneage.models.method import Method, Weights
from boneage.models.schedule import Schedule


@dataclass(frozen=True)
class Example:
    hand: AlignedHand
    sex: Sex
    months: float


Batch = dict[str, Tensor]
Loss = Callable[[nn.Module, Batch], Tensor]
Sample = Callable[[Example, np.random.Generator], dict[str, Array]]


@dataclass(frozen=True)
class Stage:
    """To each sample the loop adds `months`, the example's `index`, and the run's `progress`.

    `memory` is whatever the loss carries from step to step. It goes into each checkpoint.
    A stage with `accepts` is shown only such examples, and has no memory.
    """

    network: str
    sample: Sample
    loss: Loss
    schedule: Schedule
    memory: Mapping[str, Tensor] = field(default_factory=dict)
    accepts: Callable[[Example], bool] | None = None


@dataclass(frozen=True)
class Recipe:
    """`stages` takes the method, whether the preset is `paper`, and the number of examples.

    `finish` fits whatever the method needs beside its networks. `check` refuses examples that
    would leave a part of fresh networks untrained.
    """

    stages: Callable[[Any, bool, int], Iterable[Stage]]
    finish: Callable[[Any, Weights, Sequence[Example]], dict[str, Array]] | None = None
    check: Callable[[Sequence[Example]], None] | None = None


def inputs_of(method: Method) -> Sample:
    return lambda example, rng: method.inputs(
        augmented(example.hand, rng), example.sex, random_jitter(rng)
    )


def default_stages(method: Method, paper: bool, count: int) -> list[Stage]:
    """For a network whose first output is logits over evenly spaced ages from 0 to 240 months."""

    def loss(network: nn.Module, batch: Batch) -> Tensor:
        return age_loss(forward(network, batch)[0], batch["months"])

    return [Stage("age", inputs_of(method), loss, Schedule(epochs=10))]


def forward(network: nn.Module, batch: Batch) -> Any:
    """The network's outputs for a batch that holds its inputs, and what the loop adds."""
    added = ("months", "index", "progress")
    return network(**{name: each for name, each in batch.items() if name not in added})
