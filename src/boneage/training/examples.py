"""The aligned hands of a manifest, kept on disk so that a resumed run need not find them again."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rich.progress import Progress
from safetensors.numpy import load_file, save_file

from boneage.clinical.subject import Sex
from boneage.errors import InputError, NotAssessableError
from boneage.models.alignment import AlignedHand
from boneage.models.engine import Network
from boneage.models.method import Method, Prediction, Weights
from boneage.models.preprocessing import prepare
from boneage.models.recipe import Example
from boneage.training.cases import each_case
from boneage.training.manifest import Case


def load_examples(
    cases: Sequence[Case],
    locator: Network,
    hand_pixels: int,
    cache: Path,
    progress: Progress,
) -> list[Example]:
    """The cases that hold a usable hand. `cache` must be named for all that it depends on."""
    if not cache.exists():
        hands = each_case(
            lambda _, images: prepare(images, locator, hand_pixels)[1].aligned,
            cases,
            "Finding hands",
            progress,
        )
        arrays = {
            f"{number}/{part}": getattr(hand, part)
            for number, hand in enumerate(hands)
            if isinstance(hand, AlignedHand)
            for part in ("pixels", "points")
        }
        cache.parent.mkdir(parents=True, exist_ok=True)
        save_file(arrays, cache.with_suffix(".partial"))
        cache.with_suffix(".partial").replace(cache)
    arrays = load_file(cache)
    return [
        Example(AlignedHand(arrays[f"{at}/pixels"], arrays[f"{at}/points"]), case.sex, case.months)
        for at, case in enumerate(cases)
        if f"{at}/pixels" in arrays
    ]


def predictions_of(
    method: Method, weights: Weights, examples: Sequence[Example]
) -> list[tuple[Prediction, Sex, float]]:
    """The prediction, sex and label of each hand that the method can read."""
    predictions = []
    for each in examples:
        with suppress(NotAssessableError):
            predictions.append((method.read(weights, each.hand, each.sex), each.sex, each.months))
    if not predictions:
        raise InputError("the method could read none of the validation hands")
    return predictions
