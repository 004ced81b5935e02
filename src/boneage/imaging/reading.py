"""Open a DICOM file or a picture, on its own or in a zip."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset

from boneage.errors import InputError
from boneage.imaging import zips
from boneage.imaging.limits import check_file_size
from boneage.imaging.parsing import START_BYTES, looks_like_dicom, parse
from boneage.imaging.radiograph import Radiograph
from boneage.paths import file_exists


def read_file(path: Path) -> Dataset | Radiograph:
    with _opened(path) as file:
        return read_stream(file)


def read_stream(file: BinaryIO) -> Dataset | Radiograph:
    """A DICOM dataset, or a picture's greys. The content decides which, never the name."""
    start = _start(file)
    if looks_like_dicom(start):
        return parse(file)
    if start.startswith(zips.SIGNATURES):
        raise InputError("the file is a zip: unpack it, and give the image that it holds")
    # Not at the top, since the receiver reads only DICOM and is to stay small.
    from boneage.imaging.pictures import read_picture

    return read_picture(file)


def read_bytes(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read()


def read_start(path: Path) -> bytes:
    """Enough to tell DICOM by, from a file of any size."""
    with _opened(path, START_BYTES) as file:
        return file.read(START_BYTES)


def read_dicom(content: bytes | Path) -> Dataset:
    """A path is a file of our own. Its pixels are read straight into the dataset."""
    with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
        if not looks_like_dicom(_start(file)):
            raise InputError("the file is not DICOM, which is the only kind accepted here")
        return parse(file)


@contextmanager
def _opened(path: Path, most: int | None = None) -> Iterator[BinaryIO]:
    try:
        if holder := zips.holder_of(path):
            yield zips.read(holder, path, most)
            return
        if most is None:
            _check_single_file(path)
        if not file_exists(path):
            raise InputError("this folder holds no images" if path.is_dir() else "this is no file")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror}") from error


def _check_single_file(path: Path) -> None:
    if zips.is_zip(path):
        count = len(zips.files_in(path))
        advice = "unpack it, and give an image from it" if count else "it is empty"
        raise InputError(f"the file is a zip: {advice}")
    check_file_size(path.stat().st_size)


def _start(file: BinaryIO) -> bytes:
    start = file.read(START_BYTES)
    if not start:
        raise InputError("the file is empty")
    file.seek(0)
    return start
