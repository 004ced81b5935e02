"""MSCS-CNN's losses: a cross-stage hinge for each classifier, and an error for each regressor."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from boneage.errors import InputError
from boneage.models.geometry import Array
from boneage.models.methods.mscs.method import FINE, STAGES, STEPS, Mscs, stage_of, stage_scale
from boneage.models.recipe import Batch, Example, Recipe, Stage, inputs_of
from boneage.models.schedule import Schedule

_PAPER = Schedule(epochs=100, batch=16, rate=1e-4, optimiser="adamw")
_COMPACT = Schedule(epochs=4, batch=24, rate=1.5e-3)


def hinge(confidence: Tensor, right: Tensor) -> Tensor:
    """Equations 5 to 7. `right` is 1 for every class that spans the example's stage."""
    positive, negative = (right * confidence).sum(-1), ((1 - right) * confidence).sum(-1)
    return (negative - positive + 1).clamp(min=0)


def stages(method: Mscs, paper: bool, count: int) -> list[Stage]:
    def sample(steps: list[str], example: Example, rng: np.random.Generator) -> dict[str, Array]:
        stage = stage_of(example.months, example.sex)
        scales = np.array([stage_scale(step, example.sex) for step in steps], np.float32)
        labels = {"stage": np.array(STAGES.index(stage)), "scales": scales}
        return inputs_of(method)(example, rng) | labels

    def accepts(steps: list[str], example: Example) -> bool:
        return stage_of(example.months, example.sex) in "".join(steps)

    schedule = _PAPER if paper else _COMPACT
    return [
        Stage(
            name,
            partial(sample, steps),
            partial(_loss, steps),
            schedule,
            {},
            partial(accepts, steps),
        )
        for name in method.network_names()
        if (steps := method.steps_of(name))
    ]


def check(examples: Sequence[Example]) -> None:
    seen = {(each.sex, stage_of(each.months, each.sex)) for each in examples}
    for sex, fine in product(sorted({sex for sex, _ in seen}), FINE):
        if not any((sex, stage) in seen for stage in fine):
            base, scale = stage_scale(fine, sex)
            raise InputError(
                f"mscs has a regressor for sex {sex} from {base} to {base + scale} months, and no "
                "hand to train it; add some, or use --start shipped"
            )


def _loss(steps: list[str], network: nn.Module, batch: Batch) -> Tensor:
    """Each step learns only from the stages that it is named for."""

    def spanned(stages: str) -> Tensor:
        table = torch.tensor([each in stages for each in STAGES], device=batch["stage"].device)
        return table[batch["stage"]].float()

    outputs = network(batch["small"], batch["carpals"], batch["male"]).steps.unbind(1)
    losses = []
    for step, logits, scales in zip(steps, outputs, batch["scales"].unbind(1), strict=True):
        if classes := STEPS[step]:
            right = torch.stack([*map(spanned, classes)], 1)
            each = hinge(logits[:, : len(classes)].softmax(-1), right)
        else:
            months = scales[:, 0] + scales[:, 1] * logits[:, 0].sigmoid()
            each = (months - batch["months"]).abs() / 12
        losses.append((each * spanned(step)).mean())
    return torch.stack(losses).sum()


RECIPE = Recipe(stages, check=check)
