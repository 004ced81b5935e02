"""Write an object to disk as it arrives, so that many at once take no memory."""

import os
import time
import uuid
import weakref
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

_STALE_SECONDS = 86_400


class Spool(BytesIO):
    """It takes the place of pynetdicom's buffer, which must be a BytesIO.

    Past the limit, or once a write fails, the rest is discarded and `fault` says why. The file goes
    with the spool, unless it has been moved.
    """

    def __init__(self, folder: Path, limit: int, start: bytes) -> None:
        super().__init__()
        self.path, self._limit, self._size = folder / uuid.uuid4().hex, limit, 0
        self.fault: str | None = None
        self.discard = weakref.finalize(self, _remove, self.path)
        try:
            self._file = open(self.path, "xb", opener=lambda at, how: os.open(at, how, 0o600))  # noqa: SIM115
            weakref.finalize(self, _close, self._file)
        except OSError as error:
            self._fail(error)
        self.write(start)

    def write(self, data: Any, /) -> int:
        self._size += len(data)
        if self._size > self._limit:
            self.fault = f"the object is over the limit of {self._limit // 2**20} MiB"
        if not self.fault:
            try:
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                self._fail(error)
        return len(data)

    def _fail(self, error: OSError) -> None:
        self.fault = f"the image could not be kept ({error.strerror})"


def clear_spools(folder: Path) -> None:
    """Of what a killed receiver left. Another may be using the folder now."""
    folder.mkdir(mode=0o700, exist_ok=True)
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            if file.stat().st_mtime < time.time() - _STALE_SECONDS:
                file.unlink()


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _close(file: Any) -> None:
    with suppress(OSError):
        file.close()
