"""The aligned hands of a manifest, kept on disk so that a resumed run need not find them again."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from monai.data.dataset import PersistentDataset
from monai.transforms.transform import Transform
from rich.markup import escape
from rich.progress import Progress

from boneage.clinical.subject import Sex
from boneage.errors import InputError, NotAssessableError
from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_file
from boneage.models.alignment import AlignedHand
from boneage.models.choice import cores
from boneage.models.method import Method, Prediction, Weights
from boneage.models.preprocessing import Preprocessor
from boneage.models.recipe import Example
from boneage.training.manifest import Case


class _FindHand(Transform):
    """From an image's path to its aligned hand, or to the reason why it has none."""

    def __init__(self, preprocess: Preprocessor) -> None:
        self._preprocess = preprocess

    def __call__(self, path: str) -> dict[str, Any]:
        try:
            _, prepared = self._preprocess(renderings(read_file(Path(path))))
        except (InputError, NotAssessableError) as failure:
            return {"reason": str(failure)}
        return {"pixels": prepared.aligned.pixels, "points": prepared.aligned.points}


def load_examples(
    cases: Sequence[Case], preprocess: Preprocessor, cache: Path, progress: Progress
) -> list[Example]:
    """The cases that hold a usable hand. `cache` must be named for all that it depends on."""
    dataset = PersistentDataset([str(case.image) for case in cases], _FindHand(preprocess), cache)
    examples = []
    with ThreadPoolExecutor(cores()) as pool:
        found = pool.map(lambda at: dataset[at], range(len(cases)))
        tracked = progress.track(found, len(cases), description="Finding hands")
        for case, each in zip(cases, tracked, strict=True):
            if "reason" in each:
                progress.log(escape(f"{case.id}: {each['reason']}"))
                continue
            hand = AlignedHand(np.asarray(each["pixels"]), np.asarray(each["points"]))
            examples.append(Example(hand, case.sex, case.months))
    return examples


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
