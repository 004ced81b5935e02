"""MAAL-Net's loss: a Gaussian round each label, the error in months, and temporal ensembling.

The compact preset also draws the class map toward the locator's box, which it does not find alone.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from boneage.models.augment import augmented, log_uniform, random_jitter
from boneage.models.geometry import Array, View
from boneage.models.losses import expected_age, label_distribution
from boneage.models.methods.maal.method import CLASSES, Maal, located_box, raw_view
from boneage.models.methods.maal.network import Attention, MaalNetwork, covered
from boneage.models.recipe import Batch, Example, Recipe, Stage
from boneage.models.schedule import Schedule

SIGMA = 3
_MOMENTUM = 0.6
_MOST_WEIGHT = 1.0
_MAP_WEIGHT = 30
_WIDEST_VIEW = 1.3
_PAPER = Schedule(epochs=90, batch=32, optimiser="sgd", weight_decay=1e-4, drop=(0.1, 30))
_COMPACT = Schedule(epochs=4, batch=16, rate=3e-3, weight_decay=0.05)


class TemporalEnsemble:
    """For each example, a moving average of past predictions (equations 17 and 18)."""

    def __init__(self, *shape: int, momentum: float = _MOMENTUM) -> None:
        self.momentum = momentum
        self.sums, self.visits = torch.zeros(shape), torch.zeros(shape[0])

    def exchange(self, index: Tensor, predictions: Tensor) -> Tensor:
        """Take in predictions, and return the former ones' average: zero for a first visit."""
        at = index.cpu()
        weight = (1 - self.momentum ** self.visits[at]).clamp(min=1e-9)
        targets = self.sums[at] / weight.reshape(-1, *[1] * (self.sums.ndim - 1))
        self.sums[at] = torch.lerp(predictions.detach().cpu(), self.sums[at], self.momentum)
        self.visits[at] += 1
        return targets.to(predictions.device)


def ramp(progress: float) -> float:
    """Equation 19."""
    return _MOST_WEIGHT * math.exp(-5 * (1 - progress) ** 2)


def divergence(targets: Tensor, logits: Tensor) -> Tensor:
    """Equations 14 and 16, without their stray minus sign."""
    return (torch.xlogy(targets, targets) - targets * logits.log_softmax(-1)).sum(-1).mean()


def loosened(view: View, rng: np.random.Generator) -> View:
    """Wider, with the hand anywhere in it, so that the class map has something to find."""
    zoom = log_uniform(rng, 1, _WIDEST_VIEW)
    shift = rng.uniform(-0.5, 0.5, 2) * (zoom - 1) * view.side * (view.aspect, 1)
    return replace(view, centre=view.centre + view.axes @ shift, side=zoom * view.side)


def map_error(maps: Tensor, boxes: Tensor) -> Tensor:
    across, down = covered(boxes, maps.shape[-1]).unbind(1)
    return nn.functional.mse_loss(maps, down[:, :, None] * across[:, None, :])


def stages(method: Maal, paper: bool, count: int) -> list[Stage]:
    ensemble = TemporalEnsemble(count, 2, CLASSES)
    # The paper gives its terms no weights. In months, the error would drown the others.
    error_weight = 1 / 6

    def sample(example: Example, rng: np.random.Generator) -> dict[str, Array]:
        hand = augmented(example.hand, rng)
        view = random_jitter(rng)(raw_view(hand))
        view = view if paper else loosened(view, rng)
        return method.inputs(hand, example.sex, lambda _: view) | {"box": located_box(hand, view)}

    def labelled(logits: Tensor, months: Tensor) -> Tensor:
        error = (expected_age(logits) - months).abs().mean()
        return divergence(label_distribution(months, CLASSES, SIGMA), logits) + error_weight * error

    def loss(network: nn.Module, batch: Batch) -> Tensor:
        assert isinstance(network, MaalNetwork)
        seen: Attention = network(batch["picture"], batch["male"])
        parts = network.read_parts(batch["picture"], batch["male"], seen.parts)
        both, months = torch.stack([seen.raw, seen.hand], 1), batch["months"][:, None]
        past = divergence(ensemble.exchange(batch["index"], both.softmax(-1)), both)
        # Each term is a mean over its branches, and equation 20 is a sum.
        two = labelled(both, months) + ramp(float(batch["progress"])) * past
        finding = 0 if paper else _MAP_WEIGHT * map_error(seen.raw_map, batch["box"])
        return 2 * two + labelled(parts, months) + finding

    memory = {"sums": ensemble.sums, "visits": ensemble.visits}
    return [Stage("age", sample, loss, _PAPER if paper else _COMPACT, memory)]


RECIPE = Recipe(stages)
