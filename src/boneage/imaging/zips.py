"""The files in a zip. Each has a path below the zip's own, as if that were a folder."""

import re
import shutil
import zipfile
from functools import lru_cache
from io import BytesIO, FileIO
from pathlib import Path
from typing import IO

from boneage.errors import InputError
from boneage.imaging.header import MALFORMED
from boneage.imaging.limits import check_file_size

SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_MOST_FILES = 20_000
_MOST_UNPACKED_BYTES = 32 * 2**30
_MOST_INDEX_BYTES = 8 * 2**20
_TOO_MANY = f"the zip is over the limit of {_MOST_FILES:,} files"
_DAMAGED = "the zip is truncated or damaged"
_FAULTS = (zipfile.BadZipFile, *MALFORMED)
# Office documents and Java programs are zips too.
_DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype", "META-INF/MANIFEST.MF"}
_ENCRYPTED = 0x1


def is_zip(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(132)
    except OSError:
        return False
    return start.startswith(SIGNATURES) and start[128:] != b"DICM"


def holder_of(path: Path) -> Path | None:
    """The zip that a path leads into."""
    return None if path.exists() else next(filter(is_zip, path.parents), None)


def files_in(path: Path) -> list[Path]:
    return [path / name for name in sorted(_opened(path).entries)]


def read(holder: Path, path: Path, most: int | None = None) -> BytesIO:
    """All of a file, or its start. Nothing is written to disk."""
    archive = _opened(holder)
    entry = archive.entries.get(path.relative_to(holder))
    if entry is None:
        raise InputError("the zip holds no such file")
    content = BytesIO()
    try:
        with archive.open(entry) as file:
            if most is not None:
                return BytesIO(file.read(most))
            check_file_size(entry.file_size, "unpacks to")
            # In pieces: asked for all of it, zipfile inflates past the size that the entry states.
            shutil.copyfileobj(file, content)
    except _FAULTS:
        raise InputError(_DAMAGED) from None
    content.seek(0)
    return content


class _BoundedFile(FileIO):
    """zipfile reads the index in one piece, and makes objects of ten times its size from it."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _MOST_INDEX_BYTES:
            raise InputError(_TOO_MANY)
        return super().read(size)


class _Zip:
    def __init__(self, path: Path) -> None:
        self._file = _BoundedFile(path)
        self._archive = zipfile.ZipFile(self._file)
        files = [entry for entry in self._archive.infolist() if not _is_folder(entry)]
        self.entries = {_name(entry): entry for entry in files}
        if len(files) > _MOST_FILES:
            raise InputError(_TOO_MANY)
        if sum(entry.file_size for entry in files) > _MOST_UNPACKED_BYTES:
            limit = _MOST_UNPACKED_BYTES // 2**30
            raise InputError(f"the zip unpacks to over the limit of {limit} GiB")
        if len(self.entries) < len(files):
            raise InputError("the zip holds two files of one name; unpack it first")
        if any(entry.filename in _DOCUMENT_PARTS for entry in files):
            raise InputError("the file is a document or a program: give a DICOM image or a picture")
        if any(entry.flag_bits & _ENCRYPTED for entry in files):
            raise InputError("the zip has a password; unpack it first")
        # zipfile unpacks the other methods without any limit.
        if {entry.compress_type for entry in files} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise InputError("the zip is compressed by other than Deflate; unpack it first")

    def open(self, entry: zipfile.ZipInfo) -> IO[bytes]:
        return self._archive.open(entry)

    def __del__(self) -> None:
        self._file.close()


def _opened(path: Path) -> _Zip:
    try:
        status = path.stat()
        return _last_opened(path.absolute(), status.st_mtime_ns, status.st_size)
    except _FAULTS:
        raise InputError(_DAMAGED) from None


@lru_cache(maxsize=1)
def _last_opened(path: Path, _modified: int, _size: int) -> _Zip:
    """Reading the index anew for each file would take time by the square of their number."""
    return _Zip(path)


def _is_folder(entry: zipfile.ZipInfo) -> bool:
    return entry.filename.endswith(("/", "\\"))


def _name(entry: zipfile.ZipInfo) -> Path:
    """Always below the zip. Some programs on Windows write backslashes."""
    parts = re.split(r"[/\\:]", entry.filename)
    return Path(*[part for part in parts if part.strip(".")] or ["unnamed"])
