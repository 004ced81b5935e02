"""`boneage.assess` and `boneage.assess_many`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from boneage.api.arguments import choice_of, is_gap, path_of, style_of, subject_of, wrong_type
from boneage.api.result import Result, failure, result_of
from boneage.api.sources import Source, source_of
from boneage.api.work import Request
from boneage.api.workers import process_count
from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.models.choice import cores

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image
    from pydicom import Dataset

    from boneage.imaging.radiograph import Array

type AnyImage = str | os.PathLike[str] | bytes | IO[bytes] | Array | Image | Dataset
type Day = date | np.datetime64 | str | None


def assess(
    source: AnyImage,
    *,
    sex: str | None = None,
    birth_date: Day = None,
    study_date: Day = None,
    age_months: float | None = None,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    mother_cm: float | None = None,
    father_cm: float | None = None,
    height_reference: str = "cdc",
    height_units: str = "cm",
    impression_template: str | os.PathLike[str] | None = None,
    method: str | None = None,
    model: str | os.PathLike[str] | None = None,
    device: str = "cpu",
) -> Result:
    """Assess a path, a file's bytes, an open file, an array, a PIL image or a pydicom dataset.

    Arguments override its header. A file that cannot be read gives a record with the status
    `error`. A bad argument or model raises `InputError`. The work is done in another process, which
    is kept, with its model, for the next call.
    """
    details = {
        "sex": sex,
        "birth_date": birth_date,
        "study_date": study_date,
        "age_months": age_months,
        "height_cm": height_cm,
        "weight_kg": weight_kg,
        "mother_cm": mother_cm,
        "father_cm": father_cm,
    }
    style = style_of(height_reference, height_units, impression_template)
    request = Request(choice_of(method, model, device), subject_of(details), style)
    return result_of(source_of(source), request)


def assess_many(
    sources: Iterable[AnyImage] | str | os.PathLike[str],
    *,
    sex: str | Iterable[str | None] | None = None,
    birth_date: Day | Iterable[Day] = None,
    study_date: Day | Iterable[Day] = None,
    age_months: float | Iterable[float | None] | None = None,
    height_cm: float | Iterable[float | None] | None = None,
    weight_kg: float | Iterable[float | None] | None = None,
    mother_cm: float | Iterable[float | None] | None = None,
    father_cm: float | Iterable[float | None] | None = None,
    height_reference: str = "cdc",
    height_units: str = "cm",
    impression_template: str | os.PathLike[str] | None = None,
    method: str | None = None,
    model: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> list[Result]:
    """Assess several images, or a folder, in parallel. There is one result for each, in order.

    Each of the child's details is one value for all, or a column with one for each image. A bad
    image or a column's bad value gives a record with the status `error`, and the rest go on.
    """
    from boneage.worker.file_pool import in_order

    details = {
        "sex": sex,
        "birth_date": birth_date,
        "study_date": study_date,
        "age_months": age_months,
        "height_cm": height_cm,
        "weight_kg": weight_kg,
        "mother_cm": mother_cm,
        "father_cm": father_cm,
    }
    style = style_of(height_reference, height_units, impression_template)
    choice = choice_of(method, model, device)
    count = process_count() if device == "cpu" else 1
    choice = replace(choice, threads=cores() // count)
    images = _images(sources)

    def run(job: tuple[Source, Subject] | Result) -> Result:
        return job if isinstance(job, Result) else result_of(job[0], Request(choice, job[1], style))

    pool = ThreadPoolExecutor(count)
    try:
        results = in_order(pool, run, _jobs(images, details), ahead=2 * count)
        total = len(images) if isinstance(images, Sized) else None
        return list(_with_bar(results, total) if progress else results)
    finally:
        pool.shutdown(cancel_futures=True)


def _images(sources: Any) -> Iterable[Any]:
    from pydicom import Dataset

    from boneage.imaging.folders import files_at

    if isinstance(sources, str | os.PathLike):
        return files_at(Path(path_of("sources", sources)))
    # Each of these can be iterated over, but not for images.
    is_single = isinstance(sources, bytes | Mapping | Dataset) or hasattr(sources, "read")
    shape = getattr(sources, "shape", ())
    is_one_array = len(shape) == 2 or shape[2:] in ((3,), (4,))
    if is_single or is_one_array or not isinstance(sources, Iterable):
        raise wrong_type("sources", sources, "a folder, or a list or column of images")
    return sources


def _jobs(
    images: Iterable[Any], details: Mapping[str, Any]
) -> Iterator[tuple[Source, Subject] | Result]:
    """Each image is copied before the next is asked for, which may close or overwrite it."""
    columns = {name: list(each) for name, each in details.items() if _is_column(each)}
    subject_of({**details, **dict.fromkeys(columns)})
    if isinstance(images, Sized):
        _check_lengths(columns, len(images))
    count = 0
    for count, image in enumerate(images, 1):
        if any(len(column) < count for column in columns.values()):
            _check_lengths(columns, count)
        cells = {name: column[count - 1] for name, column in columns.items()}
        own = {name: None if is_gap(cell) else cell for name, cell in cells.items()}
        try:
            yield source_of(image), subject_of({**details, **own})
        except InputError as fault:
            name = os.fsdecode(image) if isinstance(image, str | os.PathLike) else None
            yield failure(str(fault), name)
    _check_lengths(columns, count)


def _is_column(detail: object) -> bool:
    return isinstance(detail, Iterable) and not isinstance(detail, str | bytes | Mapping | set)


def _check_lengths(columns: Mapping[str, Sized], count: int) -> None:
    for name, column in columns.items():
        if len(column) != count:
            raise InputError(f"{name} has {len(column)} values, which is not one for each image")


def _with_bar(results: Iterator[Result], total: int | None) -> Iterable[Result]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    is_seen = console.is_terminal or console.is_jupyter
    return track(results, "Assessing", total, console=console, disable=not is_seen)
