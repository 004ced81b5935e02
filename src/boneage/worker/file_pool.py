"""Assess files and folders on every core, where no one file can stop the rest."""

import itertools
import os
import queue
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from boneage.clinical.assessment import Assessment
from boneage.clinical.interpretation import unreadable
from boneage.clinical.style import DEFAULT, ReportStyle
from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.imaging.suffixes import without_suffix
from boneage.models.choice import ModelChoice, cores
from boneage.reports.formats import FORMATS, PLAIN, Formats
from boneage.settings.logs import Logging
from boneage.worker import process_tuning
from boneage.worker.memory_cap import memory_cap
from boneage.worker.process import CrashError, WorkerProcess

if TYPE_CHECKING:
    from boneage.reports.content import ReportContent


_SECONDS_PER_FILE = 300
_MOST_PROCESSES = 8
# Starting a process costs about as much as this many images.
_FILES_PER_PROCESS = 8
_MOST_AHEAD = 64
_OTHER_SEX = "the table's sex is used, although the image's header gives the other"


@dataclass(frozen=True)
class Found:
    """`stem` begins the names of the file's outputs. `given` is what a table says of the child."""

    path: Path
    stem: str
    given: Subject | None = None


@dataclass(frozen=True)
class Outcome:
    """A record, and whose image the header says that it is."""

    assessment: Assessment
    patient_id: str = ""
    accession: str = ""


def find_files(paths: Iterable[Path], *, but: Path | None = None) -> list[Found]:
    """The files in folders, discs and zips too. `read_file` and `read_bytes` take each path."""
    from boneage.imaging.folders import files_at

    return [Found(file, stem_of(file, path)) for path in paths for file in files_at(path, but)]


def stem_of(file: Path, given: Path) -> str:
    """From the file's place below the folder or zip that was given, or else from its name."""
    relative = file.relative_to(given if given in file.parents else given.parent)
    return os.fsencode(without_suffix("_".join(relative.parts)))[-200:].decode(errors="ignore")


@dataclass(frozen=True)
class FileWork:
    model: ModelChoice
    given: Subject
    out: Path | None = None
    formats: Formats = PLAIN
    style: ReportStyle = DEFAULT

    def run(self, files: Sequence[Found]) -> Iterator[Assessment]:
        """One record for each file, in order."""
        return (outcome.assessment for outcome in self.outcomes(files))

    def outcomes(self, files: Sequence[Found]) -> Generator[Outcome]:
        count = min(cores(), _MOST_PROCESSES, 1 + len(files) // _FILES_PER_PROCESS)
        count = count if self.model.device == "cpu" else 1
        work = replace(self, model=replace(self.model, threads=cores() // count))
        children = [WorkerProcess(work._warm_up) for _ in range(count)]
        idle: queue.SimpleQueue[WorkerProcess] = queue.SimpleQueue()

        def attempt(file: Found) -> Outcome:
            child = idle.get()
            try:
                outcome = child.call(partial(work._assess, file), _SECONDS_PER_FILE)
            except (CrashError, InputError) as error:
                outcome = Outcome(unreadable(str(error)))
            finally:
                idle.put(child)
            return replace(outcome, assessment=replace(outcome.assessment, source=str(file.path)))

        pool = ThreadPoolExecutor(count)
        try:
            # A model that cannot be loaded is one error, not one for each file.
            list(pool.map(WorkerProcess.start, children))
            for child in children:
                idle.put(child)
            yield from in_order(pool, attempt, files)
        finally:
            pool.shutdown(cancel_futures=True)
            for child in children:
                child.close()

    def _warm_up(self) -> None:
        Logging().start()
        process_tuning.reuse_memory()
        with process_tuning.starting():
            import cv2

            from boneage.models.model import load_model

            cv2.setNumThreads(self.model.threads)
            load_model(self.model)

    def _assess(self, file: Found) -> Outcome:
        from boneage.imaging.header import quiet, text
        from boneage.imaging.reading import read_file
        from boneage.imaging.subject import subject_of
        from boneage.models.model import load_model
        from boneage.pipeline import assess_image

        with memory_cap():
            source = read_file(file.path)
        given = self.given.overridden_by(file.given) if file.given else self.given
        content = assess_image(source, load_model(self.model), given, self.style)
        result = self._write(content, self.out, file) if self.out else content.assessment
        if content.header is None:
            return Outcome(result)
        with quiet():
            if file.given and {file.given.sex, subject_of(content.header).sex} == {"M", "F"}:
                result = result.warned(_OTHER_SEX)
            names = (text(content.header, each) for each in ("PatientID", "AccessionNumber"))
            return Outcome(result, *names)

    def _write(self, content: ReportContent, out: Path, file: Found) -> Assessment:
        from boneage.imaging.header import why_unfileable

        stem = reserve(out, file.stem)
        names = self.formats.for_folder()
        result = content.assessment
        fault = None if content.header is None else why_unfileable(content.header)
        if fault:
            result = result.warned(f"no DICOM objects were written, because {fault}")
        elif content.header is None and "fhir" in names:
            result = result.warned("no FHIR was written, since a picture has no patient")
        if fault or content.header is None:
            names = [name for name in names if not FORMATS[name].protocol]
        for name in names:
            document = self.formats.write(name, content)
            Path(f"{stem}-{FORMATS[name].file_name}").write_bytes(document.content)
        return result


def in_order[T, U](
    pool: ThreadPoolExecutor, work: Callable[[T], U], items: Iterable[T], ahead: int = _MOST_AHEAD
) -> Iterator[U]:
    """As `pool.map`, which would take in every item at once, however many there are."""
    waiting: deque[Future[U]] = deque()
    for item in items:
        waiting.append(pool.submit(work, item))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def reserve(folder: Path, stem: str) -> Path:
    """A stem that is not yet taken: a file of the same name may be another child's."""
    for number in itertools.count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        if not any((folder / f"{name}-{each.file_name}").exists() for each in FORMATS.values()):
            try:
                (folder / f"{name}-overlay.png").touch(exist_ok=False)
            except FileExistsError:
                continue
            break
    return folder / name
