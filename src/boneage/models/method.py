"""The interface behind which each method reads an age from a located hand."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from boneage.clinical.subject import Sex
from boneage.models.alignment import AlignedHand, cut_tiles
from boneage.models.engine import Network
from boneage.models.geometry import Array, View

if TYPE_CHECKING:
    from torch import nn

Pixels = Annotated[int, Field(ge=32, le=2048)]
# Where a view is really cut: as asked when serving, and a little off in training.
Aim = Callable[[View], View]


@dataclass(frozen=True)
class Area:
    """A part of the aligned hand that a method looked at, and the age that it alone shows."""

    name: str
    view: View
    months: float | None = None


@dataclass(frozen=True)
class Heat:
    """From 0 to 1, over a view of the aligned hand."""

    values: Array
    view: View


@dataclass(frozen=True)
class Prediction:
    """Before calibration. `spread_months` is larger where a method is less sure, if it can tell.

    `region_months` holds ages for the locator's own regions, and `verdict` a classifier's choice.
    """

    months: float
    spread_months: float = 1.0
    region_months: Mapping[str, float] = field(default_factory=dict)
    areas: Sequence[Area] = ()
    heat: Heat | None = None
    verdict: int | None = None
    distribution: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, weights: Array, step_months: float, **more: Any) -> "Prediction":
        """From a distribution over the ages 0, `step_months`, twice that and so on."""
        months, spread = map(float, moments(weights, step_months))
        distribution = np.arange(len(weights)) * step_months, weights
        return cls(months, spread, distribution=distribution, **more)


@dataclass(frozen=True)
class Learnt:
    """What training gave a method: its networks by name, and any plain arrays."""

    networks: Mapping[str, Network]
    arrays: Mapping[str, Array] = field(default_factory=dict)

    def run(self, name: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """A network's outputs for one hand."""
        outputs = self.networks[name](**{key: each[None] for key, each in inputs.items()})
        return {key: each[0] for key, each in outputs.items()}


class Method(BaseModel):
    """The fields are its settings. Their defaults are the `compact` preset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    # The settings in which the `paper` preset differs.
    PAPER: ClassVar[Mapping[str, object]] = {}

    # A sharper hand is softened to about this length.
    hand_pixels: Pixels = 215
    backbone: str = "resnet18"

    def network_names(self) -> Sequence[str]:
        return ["age"]

    @abstractmethod
    def build(self, name: str, *, pretrained: bool) -> "nn.Module":
        """Import torch in here, so that a CPU can run the method without it."""

    @abstractmethod
    def inputs(self, hand: AlignedHand, sex: Sex, aim: Aim) -> dict[str, Array]:
        """What the network `age` is shown of one hand, in training and in serving alike."""

    @abstractmethod
    def read(self, learnt: Learnt, hand: AlignedHand, sex: Sex) -> Prediction: ...

    def scores(self, outcomes: Sequence[tuple[Prediction, Sex, float]]) -> dict[str, float]:
        """The paper's own measures, from each hand's reading, sex and label."""
        return {}


def steady(view: View) -> View:
    return view


def pictures(hand: AlignedHand, views: Sequence[View], size: int, aim: Aim) -> Array:
    return cut_tiles(hand.pixels, [aim(view).matrix(size) for view in views], size)


def is_male(sex: Sex) -> Array:
    return np.array(sex == "M", np.int64)


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def moments(weights: Array, step_months: float) -> tuple[Array, Array]:
    """The mean and SD of distributions over the ages 0, `step_months`, twice that and so on."""
    ages = np.arange(weights.shape[-1]) * step_months
    mean = weights @ ages
    return mean, np.sqrt((weights * (ages - mean[..., None]) ** 2).sum(axis=-1))
