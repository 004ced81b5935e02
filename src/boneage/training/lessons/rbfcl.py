"""Teach each feature network its regions' ages, then fit PCA and the regressor to the features."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from torch import Tensor, nn

from boneage.errors import InputError, NotAssessableError
from boneage.models.geometry import Array, upright_view
from boneage.models.method import Learnt, is_male, pictures, steady
from boneage.models.methods.rbfcl import (
    DETECTOR,
    DETECTOR_PIXELS,
    Rbfcl,
    boxes_from_landmarks,
    region_views,
)
from boneage.models.networks.rbfcl import Detector
from boneage.models.regressors import components
from boneage.training.augment import shaken, varied
from boneage.training.examples import Example
from boneage.training.lesson import Batch, Lesson, Stage, shown
from boneage.training.optimisers import Schedule
from boneage.training.regressors import fit_components, fit_regressor

_DETECTION = Schedule(2, batch=4, rate=5e-3, optimiser="sgd", weight_decay=1e-4, steps=10_000)
_PAPER = Schedule(epochs=50, batch=16, rate=1e-4, optimiser="adamw")
_COMPACT = Schedule(epochs=2, batch=24, rate=1e-3)
_REGIONS_PER_HAND = 2


def stages(method: Rbfcl, paper: bool, count: int) -> Iterator[Stage]:
    def sample(
        places: Sequence[int], example: Example, rng: np.random.Generator
    ) -> dict[str, Array]:
        hand, layers = varied(example.hand, rng), rng.permutation(len(places))[:_REGIONS_PER_HAND]
        views = region_views(hand, boxes_from_landmarks(hand.points))
        chosen = [views[places[layer]] for layer in layers]
        return method.inputs(hand, example.sex, shaken(rng), chosen) | {"layers": layers}

    if DETECTOR in method.network_names():
        yield Stage(DETECTOR, _boxed, _detection_loss, _DETECTION)
    for name, (_, places) in method.readers().items():
        yield Stage(name, partial(sample, places), _age_loss, _PAPER if paper else _COMPACT)


def finish(method: Rbfcl, learnt: Learnt, examples: Sequence[Example]) -> dict[str, Array]:
    seen = []
    for at in np.random.default_rng(0).permutation(len(examples))[: method.fitted_hands]:
        with suppress(NotAssessableError):
            each = examples[at]
            seen.append(
                (method.see(learnt, each.hand, each.sex)[0], is_male(each.sex), each.months)
            )
    if len(seen) < 2:
        raise InputError("the detector finds the regions in too few hands")
    features, male, months = map(np.array, zip(*seen, strict=True))
    arrays = fit_components(features)
    arrays |= fit_regressor(method.regressor, components(arrays, features, male), months)
    return {name: np.ascontiguousarray(each) for name, each in arrays.items()}


def _boxed(example: Example, rng: np.random.Generator) -> dict[str, Array]:
    hand = varied(example.hand, rng)
    view = shaken(rng)(upright_view(hand.points))
    return {
        "picture": pictures(hand, [view], DETECTOR_PIXELS, steady),
        "boxes": boxes_from_landmarks(hand.points, view).astype(np.float32),
    }


def _detection_loss(network: nn.Module, batch: Batch) -> Tensor:
    assert isinstance(network, Detector)
    return network.loss(batch["picture"], batch["boxes"])


def _age_loss(network: nn.Module, batch: Batch) -> Tensor:
    errors = (shown(network, batch).months - batch["months"][:, None]) / 12
    return nn.functional.smooth_l1_loss(errors, errors.new_zeros(errors.shape), beta=0.5)


LESSON = Lesson(stages, finish)
