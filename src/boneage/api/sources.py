"""Whatever a caller gives as an image, in a form that can go to a worker process."""

import io
import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boneage.api.arguments import path_of, wrong_type
from boneage.errors import InputError
from boneage.imaging.limits import MAX_FILE_BYTES, MAX_PIXELS, check_file_size, why_too_large

if TYPE_CHECKING:
    from pydicom import Dataset

    from boneage.imaging.radiograph import Radiograph

_KINDS = "a path, bytes, an open file, an array, a PIL image or a pydicom Dataset"


@dataclass(frozen=True)
class Source:
    """A path, a file's bytes, or an image that was pickled here. `name` is for the record."""

    content: Path | bytes
    name: str | None = None
    is_pickled: bool = False

    def read(self) -> Dataset | Radiograph:
        """In a worker process, since a decoder may crash."""
        from pydicom import Dataset

        from boneage.imaging.folders import files_at
        from boneage.imaging.pictures import radiograph_of
        from boneage.imaging.reading import read_file, read_stream
        from boneage.worker.memory_cap import memory_cap

        if isinstance(self.content, Path):
            files = files_at(self.content)
            if len(files) > 1:
                raise InputError(f"this holds {len(files)} files; give one, or use `assess_many`")
            with memory_cap():
                return read_file(files[0])
        if self.is_pickled:
            image = pickle.loads(self.content)
            return image if isinstance(image, Dataset) else radiograph_of(image)
        check_file_size(len(self.content))
        with memory_cap():
            return read_stream(io.BytesIO(self.content))


def source_of(given: Any) -> Source:
    if isinstance(given, str | os.PathLike):
        name = path_of("source", given)
        return Source(Path(name).absolute(), name)
    if isinstance(given, bytes | bytearray | memoryview):
        return Source(bytes(given))
    if hasattr(given, "read"):
        return _of_file(given)
    return Source(_pickled(given), is_pickled=True)


def _of_file(file: Any) -> Source:
    """From its start, as one that was just written or read stands at its end."""
    if isinstance(file, io.TextIOBase):
        raise InputError('source is open as text; open it with "rb"')
    try:
        if isinstance(file, io.IOBase) and file.seekable():
            file.seek(0)
        content = file.read(MAX_FILE_BYTES + 1)
    except OSError, ValueError:
        raise InputError("source is a file that is closed, or cannot be read") from None
    name = getattr(file, "name", None)
    return Source(content, name if isinstance(name, str) else None)


def _pickled(given: Any) -> bytes:
    import numpy as np
    from PIL import Image
    from pydicom import Dataset

    from boneage.imaging.header import MALFORMED

    if isinstance(given, Dataset):
        return _pickled_dataset(given)
    if isinstance(given, Image.Image):
        _check_size(*given.size)
        try:
            return pickle.dumps(given.copy())
        except (*MALFORMED, AssertionError, SyntaxError):
            raise InputError("source is a picture that is closed or damaged") from None
    if not hasattr(given, "__array__"):
        raise wrong_type("source", given, _KINDS)
    array = np.squeeze(np.asarray(given))
    is_colour = array.ndim == 3 and array.shape[2] in (3, 4)
    if not (array.ndim == 2 or is_colour) or not array.size or array.dtype.kind not in "uif":
        raise InputError(
            "source must be an array of numbers, rows x columns with or without x 3 or 4 colours, "
            f"not {array.dtype} in the shape {np.shape(given)}"
        )
    _check_size(array.shape[1], array.shape[0])
    return pickle.dumps(array)


def _pickled_dataset(dataset: Dataset) -> bytes:
    """Its elements alone, without the file that it came from or any pixels already decoded."""
    from pydicom import FileMetaDataset

    from boneage.imaging.header import MALFORMED

    try:
        elements = dataset[:]
        elements.file_meta = getattr(dataset, "file_meta", FileMetaDataset())
        return pickle.dumps(elements)
    except (*MALFORMED, pickle.PicklingError):
        raise InputError("source has an element that is not in memory; give its path") from None


def _check_size(columns: int, rows: int) -> None:
    if reason := why_too_large(columns, rows, MAX_PIXELS):
        raise InputError(reason)
