"""Train each feature network on its regions' ages, then fit PCA and the regressor to its output."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from torch import Tensor, nn

from boneage.errors import InputError, NotAssessableError
from boneage.models.augment import augmented, random_jitter
from boneage.models.geometry import Array, upright_view
from boneage.models.method import Weights, identity, is_male, pictures
from boneage.models.methods.rbfcl.fitting import fit_components, fit_regressor
from boneage.models.methods.rbfcl.method import (
    DETECTOR,
    DETECTOR_PIXELS,
    Rbfcl,
    boxes_from_landmarks,
    region_views,
)
from boneage.models.methods.rbfcl.network import Detector
from boneage.models.methods.rbfcl.regressors import components
from boneage.models.recipe import Batch, Example, Recipe, Stage, forward
from boneage.models.schedule import Schedule

_DETECTION = Schedule(2, batch=4, rate=5e-3, optimiser="sgd", weight_decay=1e-4, steps=10_000)
_PAPER = Schedule(epochs=50, batch=16, rate=1e-4, optimiser="adamw")
_COMPACT = Schedule(epochs=4, batch=32, rate=2e-3)
_REGIONS_PER_HAND = 2


def stages(method: Rbfcl, paper: bool, count: int) -> Iterator[Stage]:
    def sample(
        places: Sequence[int], example: Example, rng: np.random.Generator
    ) -> dict[str, Array]:
        hand, layers = (
            augmented(example.hand, rng),
            rng.permutation(len(places))[:_REGIONS_PER_HAND],
        )
        views = region_views(hand, boxes_from_landmarks(hand.points))
        chosen = [views[places[layer]] for layer in layers.tolist()]
        return method.inputs(hand, example.sex, random_jitter(rng), chosen) | {"layers": layers}

    if DETECTOR in method.network_names():
        yield Stage(DETECTOR, _boxed, _detection_loss, _DETECTION)
    for name, (_, places) in method.feature_networks().items():
        yield Stage(name, partial(sample, places), _age_loss, _PAPER if paper else _COMPACT)


def finish(method: Rbfcl, weights: Weights, examples: Sequence[Example]) -> dict[str, Array]:
    seen = []
    for at in np.random.default_rng(0).permutation(len(examples))[: method.fitted_hands].tolist():
        with suppress(NotAssessableError):
            each = examples[at]
            seen.append(
                (
                    method.extract_features(weights, each.hand, each.sex)[0],
                    is_male(each.sex),
                    each.months,
                )
            )
    if len(seen) < 2:
        raise InputError("the detector finds the regions in too few hands")
    features, male, months = map(np.array, zip(*seen, strict=True))
    arrays = fit_components(features)
    arrays |= fit_regressor(method.regressor, components(arrays, features, male), months)
    return {name: np.ascontiguousarray(each) for name, each in arrays.items()}


def _boxed(example: Example, rng: np.random.Generator) -> dict[str, Array]:
    hand = augmented(example.hand, rng)
    view = random_jitter(rng)(upright_view(hand.points))
    return {
        "picture": pictures(hand, [view], DETECTOR_PIXELS, identity),
        "boxes": boxes_from_landmarks(hand.points, view).astype(np.float32),
    }


def _detection_loss(network: nn.Module, batch: Batch) -> Tensor:
    assert isinstance(network, Detector)
    return network.loss(batch["picture"], batch["boxes"])


def _age_loss(network: nn.Module, batch: Batch) -> Tensor:
    errors = (forward(network, batch).months - batch["months"][:, None]) / 12
    return nn.functional.smooth_l1_loss(errors, errors.new_zeros(errors.shape), beta=0.5)


RECIPE = Recipe(stages, finish)
