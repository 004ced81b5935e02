"""The Python interface."""

import atexit
import os
import pickle
import queue
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import cache, partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from boneage.clinical.assessment import Assessment
from boneage.clinical.interpretation import unreadable
from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Subject
from boneage.errors import InputError, explain
from boneage.models.choice import ModelChoice, cores
from boneage.settings.logs import Logging
from boneage.settings.report import ReportSettings
from boneage.worker import process_tuning
from boneage.worker.memory_cap import memory_cap
from boneage.worker.process import CrashError, WorkerProcess

if TYPE_CHECKING:
    from pydicom import Dataset

_SECONDS_PER_CALL = 300
_MOST_PROCESSES = 4


def assess(
    source: "str | os.PathLike[str] | Dataset",
    *,
    sex: str | None = None,
    birth_date: date | str | None = None,
    study_date: date | str | None = None,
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
) -> Assessment:
    """Assess a DICOM file, a picture, a disc or zip of one image, or a pydicom dataset.

    Arguments override its header. A file that cannot be read gives a record with the status
    `error`. A bad argument or model raises `InputError`. The work is done in another process, which
    is kept, with its model, for the next call.
    """
    _check_type("sex", sex, (str,), "text")
    _check_type("birth_date", birth_date, (date, str), "a date or text")
    _check_type("study_date", study_date, (date, str), "a date or text")
    numbers = {
        "age_months": age_months,
        "height_cm": height_cm,
        "weight_kg": weight_kg,
        "mother_cm": mother_cm,
        "father_cm": father_cm,
    }
    for name, number in numbers.items():
        _check_type(name, number, (Real, Decimal, str), "a number")
    _check_type("method", method, (str,), "text")
    _check_type("model", model, (str, os.PathLike), "a path")
    if not isinstance(device, str):
        raise _wrong_type("device", device, "text")
    given = Subject.parse(sex, birth_date, study_date, **numbers)
    style = _style(height_reference, height_units, impression_template)
    folder = Path(_path("model", model)).absolute() if model else None
    choice = ModelChoice(method, folder, device)
    if not isinstance(source, str | os.PathLike):
        return _in_worker(partial(_assess_dataset, _pickled(source), choice, given, style))
    name = _path("source", source)
    result = _in_worker(partial(_assess_path, Path(name).absolute(), choice, given, style))
    return replace(result, source=name)


def _style(reference: str, units: str, template: str | os.PathLike[str] | None) -> ReportStyle:
    _check_type("height_reference", reference, (str,), "text")
    _check_type("height_units", units, (str,), "text")
    _check_type("impression_template", template, (str, os.PathLike), "a path")
    path = None if template is None else _path("impression_template", template)
    chosen = {"height_reference": reference, "height_units": units, "impression_template": path}
    try:
        return ReportStyle.of(ReportSettings.model_validate(chosen))
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _check_type(name: str, argument: object, types: tuple[type, ...], wanted: str) -> None:
    if isinstance(argument, bool) or not (argument is None or isinstance(argument, types)):
        raise _wrong_type(name, argument, wanted)


def _wrong_type(name: str, argument: object, wanted: str) -> InputError:
    return InputError(f"{name} must be {wanted}, not {type(argument).__name__}")


def _path(name: str, argument: str | os.PathLike[str]) -> str:
    path = os.fsdecode(argument)
    if not path or "\0" in path:
        raise InputError(f"{name} is no path: it is empty, or holds a null character")
    return path


def _pickled(source: object) -> bytes:
    """Its elements alone, without the file that it came from or any pixels already decoded."""
    from pydicom import Dataset, FileMetaDataset

    from boneage.imaging.header import MALFORMED

    if not isinstance(source, Dataset):
        raise _wrong_type("source", source, "a path or a pydicom Dataset")
    try:
        elements = source[:]
        elements.file_meta = getattr(source, "file_meta", FileMetaDataset())
        return pickle.dumps(elements)
    except (*MALFORMED, pickle.PicklingError):
        raise InputError("source has an element that is not in memory; give its path") from None


def _in_worker(work: partial[Assessment]) -> Assessment:
    idle = _workers(os.getpid())
    worker = idle.get()
    try:
        return worker.call(work, _SECONDS_PER_CALL)
    except CrashError as error:
        return unreadable(str(error))
    finally:
        idle.put(worker)


@cache
def _workers(_process_id: int) -> "queue.LifoQueue[WorkerProcess]":
    """Each starts when a thread first needs it. A forked process gets workers of its own."""
    idle: queue.LifoQueue[WorkerProcess] = queue.LifoQueue()
    for _ in range(min(cores(), _MOST_PROCESSES)):
        worker = WorkerProcess(_warm_up)
        atexit.register(worker.close)
        idle.put(worker)
    return idle


def _warm_up() -> None:
    Logging().start()
    process_tuning.reuse_memory()


def _assess_dataset(
    pickled: bytes, choice: ModelChoice, given: Subject, style: ReportStyle
) -> Assessment:
    from boneage.models.model import load_model
    from boneage.pipeline import assess_image

    return assess_image(pickle.loads(pickled), load_model(choice), given, style).assessment


def _assess_path(path: Path, choice: ModelChoice, given: Subject, style: ReportStyle) -> Assessment:
    from boneage.imaging.folders import files_at
    from boneage.imaging.reading import read_file
    from boneage.models.model import load_model
    from boneage.pipeline import assess_image

    model = load_model(choice)
    files = files_at(path)
    if len(files) > 1:
        return unreadable(f"this holds {len(files)} files; give one, or use `boneage assess`")
    try:
        with memory_cap():
            source = read_file(files[0])
    except InputError as error:
        return unreadable(str(error))
    return assess_image(source, model, given, style).assessment
