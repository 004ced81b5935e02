"""Keep each child wholly in training or wholly in validation."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from boneage.errors import InputError
from boneage.training.manifest import Case

_MOST_HELD_OUT = 800


def split_by_patient(
    cases: Sequence[Case], held_out: Sequence[Case] | None, seed: int
) -> tuple[Sequence[Case], Sequence[Case]]:
    """Without a validation manifest, about a tenth of the cases stands in for one."""
    if held_out is not None:
        _check_apart(cases, held_out)
        return cases, held_out
    by_patient: dict[object, list[Case]] = defaultdict(list)
    for case in cases:
        by_patient[case.patient or case.image].append(case)
    if len(by_patient) < 2:
        raise InputError("training needs at least two patients, since some are held out")
    groups, wanted = list(by_patient.values()), min(math.ceil(len(cases) / 10), _MOST_HELD_OUT)
    first, *others = np.random.default_rng(seed).permutation(len(groups))
    kept: list[Case] = list(groups[first])
    held: list[Case] = []
    for at in others:
        (held if len(held) < wanted else kept).extend(groups[at])
    return kept, held


def _check_apart(cases: Sequence[Case], held_out: Sequence[Case]) -> None:
    images, patients = {each.image.resolve() for each in cases}, {each.patient for each in cases}
    for case in held_out:
        if case.image.resolve() in images:
            raise InputError(f"{case.image} is listed for both training and validation")
        if case.patient and case.patient in patients:
            raise InputError(
                f"the patient of {case.image} is in both training and validation; "
                "if its ID is no real one, give each child's in a `patient` column"
            )
