"""Images and outputs on disk.

A file is written and synced in `incoming`, and gets its name in the transaction that adds its row.
Writers take turns, so whoever holds the turn knows that a named file without a row is an orphan.
"""

import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from pydicom.uid import EncapsulatedPDFStorage
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from boneage.imaging.reading import read_dicom
from boneage.reports.formats import FORMATS
from boneage.store.database import Store
from boneage.store.tables import Image, Output

INCOMING = "incoming"
_KINDS = ("images", "results")
_OUR_NAME = re.compile(r"[0-9a-f]{32}\.\w+")
_AT_A_TIME = 500


class Staging:
    """Files that wait for their rows. Those that have none by the end are removed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._staged: dict[str, Path] = {}

    def add(self, kind: str, content: bytes | Path, suffix: str = ".dcm") -> str:
        """Gives the name that the file will have, which no sender has had a say in."""
        name = uuid.uuid4().hex
        file = f"{kind}/{name[:2]}/{name}{suffix}"
        if isinstance(content, Path):
            self._staged[file] = content
            content.chmod(0o600)
            _sync(content)
        else:
            self._staged[file] = self._store.path(INCOMING) / name
            write_synced(self._staged[file], content)
        return file

    def place(self, session: Session) -> None:
        """The last step of the transaction that names them."""
        session.flush()
        paths = [self._store.path(file) for file in self._staged]
        for staged, path in zip(self._staged.values(), paths, strict=True):
            _make_folder(path.parent.parent)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            shutil.move(staged, path)
        # Only now, since on a disk with a journal the first sync then does the work of all.
        for path in paths:
            # If the folder is on another disk, the move was a copy.
            _sync(path)
        for folder in {each for path in paths for each in path.parents[:2]}:
            sync_folder(folder)

    def clear(self, *, failed: bool) -> None:
        for staged in self._staged.values():
            staged.unlink(missing_ok=True)
        placed = [file for file in self._staged if failed and self._store.path(file).exists()]
        # A commit that seemed to fail may have gone through, so the database must be asked.
        with suppress(DBAPIError):
            remove_orphans(self._store, placed)


@contextmanager
def staging(store: Store) -> Iterator[Staging]:
    files, failed = Staging(store), True
    try:
        yield files
        failed = False
    finally:
        files.clear(failed=failed)


def output_content(store: Store, output: Output) -> tuple[bytes, str]:
    """With its media type. The PDF comes out of its DICOM wrapper."""
    path = store.path(str(output.file))
    if output.sop_class_uid != EncapsulatedPDFStorage:
        return path.read_bytes(), FORMATS[output.kind].media_type
    wrapper = read_dicom(path)
    return wrapper.EncapsulatedDocument[: wrapper.EncapsulatedDocumentLength], "application/pdf"


def write_synced(path: Path, content: bytes) -> None:
    _make_folder(path.parent)
    with open(path, "wb", opener=lambda at, flags: os.open(at, flags, 0o600)) as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def remove_orphans(store: Store, files: Sequence[str]) -> int:
    """Those of the files that no row names. Gives their number."""
    if not files:
        return 0
    with store.reading() as session:
        suspects = _unnamed(session, files)
    if not suspects:
        return 0
    with store.writing() as session:
        orphans = _unnamed(session, suspects)
        for file in orphans:
            store.path(file).unlink(missing_ok=True)
    return len(orphans)


def stored_files(store: Store) -> Iterator[list[str]]:
    """Every file that has a name of our kind, some at a time."""
    files = (
        f"{kind}/{folder.name}/{path.name}"
        for kind in _KINDS
        for folder in store.path(kind).glob("??/")
        for path in folder.iterdir()
        if _OUR_NAME.fullmatch(path.name)
    )
    while some := list(islice(files, _AT_A_TIME)):
        yield some


def remove_abandoned(store: Store, seconds: float) -> int:
    """What has lain in `incoming` for so long. If its writer still lives, it will start again."""
    count = 0
    for path in store.path(INCOMING).glob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and path.stat().st_mtime < time.time() - seconds:
                path.unlink()
                count += 1
    return count


def _unnamed(session: Session, files: Iterable[str]) -> list[str]:
    wanted = set(files)
    images = select(Image.file).where(Image.file.in_(wanted))
    outputs = select(Output.file).where(Output.file.in_(wanted))
    return sorted(wanted.difference(session.scalars(images.union_all(outputs))))


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def _sync(file: Path) -> None:
    with file.open("r+b") as stream:
        os.fsync(stream.fileno())


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
