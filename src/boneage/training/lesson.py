"""What it takes to teach a method: stages, each of which trains one of its networks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boneage.models.geometry import Array
from boneage.models.method import Learnt, Method
from boneage.training.augment import shaken, varied
from boneage.training.examples import Example
from boneage.training.optimisers import Schedule

Batch = dict[str, Tensor]
Loss = Callable[[nn.Module, Batch], Tensor]
Sample = Callable[[Example, np.random.Generator], dict[str, Array]]


@dataclass(frozen=True)
class Stage:
    """To each sample the loop adds `months`, the example's `index`, and the run's `progress`.

    `memory` is whatever the loss carries from step to step. It goes into each checkpoint.
    A stage with `suits` is shown only such examples, and has no memory.
    """

    network: str
    sample: Sample
    loss: Loss
    schedule: Schedule
    memory: Mapping[str, Tensor] = field(default_factory=dict)
    suits: Callable[[Example], bool] | None = None


@dataclass(frozen=True)
class Lesson:
    """`stages` takes the method, whether the preset is `paper`, and the number of examples.

    `finish` fits whatever the method needs beside its networks. `check` refuses examples that
    would leave a part of fresh networks untrained.
    """

    stages: Callable[[Any, bool, int], Iterable[Stage]]
    finish: Callable[[Any, Learnt, Sequence[Example]], dict[str, Array]] | None = None
    check: Callable[[Sequence[Example]], None] | None = None


def inputs_of(method: Method) -> Sample:
    return lambda example, rng: method.inputs(varied(example.hand, rng), example.sex, shaken(rng))


def plain_lesson(method: Method, paper: bool, count: int) -> list[Stage]:
    """For a network whose first output is logits over evenly spaced ages from 0 to 240 months."""

    def loss(network: nn.Module, batch: Batch) -> Tensor:
        return age_loss(shown(network, batch)[0], batch["months"])

    return [Stage("age", inputs_of(method), loss, Schedule(epochs=10))]


def shown(network: nn.Module, batch: Batch) -> Any:
    """The network's outputs for a batch that holds its inputs, and what the loop adds."""
    added = ("months", "index", "progress")
    return network(**{name: each for name, each in batch.items() if name not in added})


def label_distribution(months: Tensor, classes: int, sigma: float) -> Tensor:
    """A Gaussian round each label, over classes that span 0 to 240 months."""
    ages = torch.linspace(0, 240, classes, device=months.device)
    return (-0.5 * ((ages - months[..., None]) / sigma) ** 2).softmax(-1)


def expected_age(logits: Tensor) -> Tensor:
    ages = torch.linspace(0, 240, logits.shape[-1], device=logits.device)
    return (logits.float().softmax(-1) * ages).sum(-1)


def age_loss(logits: Tensor, months: Tensor) -> Tensor:
    """Cross-entropy to a Gaussian round the label, plus the error of the expected age."""
    target, expected = label_distribution(months, logits.shape[-1], 4), expected_age(logits)
    error = nn.functional.smooth_l1_loss(expected, months.expand_as(expected), beta=4.0)
    return -(target * logits.float().log_softmax(-1)).sum(-1).mean() + 0.15 * error
