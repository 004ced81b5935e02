"""The interface behind which each method reads an age from a located hand."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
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
Jitter = Callable[[View], View]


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

    `region_months` holds ages for the locator's own regions.
    """

    months: float
    spread_months: float = 1.0
    region_months: Mapping[str, float] = field(default_factory=dict)
    areas: Sequence[Area] = ()
    heat: Heat | None = None
    predicted_class: int | None = None
    distribution: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, weights: Array, step_months: float, **more: Any) -> Prediction:
        """From a distribution over the ages 0, `step_months`, twice that and so on."""
        months, spread = map(float, moments(weights, step_months))
        distribution = np.arange(len(weights)) * step_months, weights
        return cls(months, spread, distribution=distribution, **more)


@dataclass(frozen=True)
class Weights:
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
    # Switches that a stored bundle may have on, but that training no longer offers.
    RETIRED: ClassVar[frozenset[str]] = frozenset()
    # What a stored bundle was trained with, if its card is older than the setting.
    UNSTATED: ClassVar[Mapping[str, object]] = {}

    # A sharper hand is softened to about this length.
    hand_pixels: Pixels = 215
    backbone: str = "resnet18"

    def network_names(self) -> Sequence[str]:
        return ["age"]

    def build(self, name: str, *, pretrained: bool) -> nn.Module:
        """By the `network` module of the method's folder, which serving on a CPU never imports."""
        folder, _, _ = type(self).__module__.rpartition(".")
        builder = import_module(f"{folder}.network")
        network: nn.Module = builder.build(self, name, pretrained=pretrained)
        return network

    @abstractmethod
    def inputs(self, hand: AlignedHand, sex: Sex, jitter: Jitter) -> dict[str, Array]:
        """What the network `age` is shown of one hand, in training and in serving alike."""

    @abstractmethod
    def read(self, weights: Weights, hand: AlignedHand, sex: Sex) -> Prediction: ...

    def scores(self, outcomes: Sequence[tuple[Prediction, Sex, float]]) -> dict[str, float]:
        """The paper's own measures, from each hand's prediction, sex and label."""
        return {}


def identity(view: View) -> View:
    return view


def pictures(hand: AlignedHand, views: Sequence[View], size: int, jitter: Jitter) -> Array:
    return cut_tiles(hand.pixels, [jitter(view).matrix(size) for view in views], size)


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
