"""Write an object to disk as it arrives, so that many at once take no memory."""

import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


class Spool:
    """Past the limit, or once a write fails, the file is removed and `fault` says why."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.path = folder / uuid.uuid4().hex
        self.fault: str | None = None
        self._limit = limit
        self._size = 0
        self._file: BinaryIO | None = None
        try:
            self._file = open(self.path, "xb", opener=_for_owner_only)  # noqa: SIM115
        except OSError as error:
            self._fail(error)

    def write(self, data: bytes | memoryview) -> None:
        if self._file is None:
            return
        self._size += len(data)
        if self._size > self._limit:
            self.fault = f"the object is over the limit of {self._limit // 2**20} MiB"
            self.discard()
            return
        try:
            self._file.write(data)
        except OSError as error:
            self._fail(error)

    def close(self) -> None:
        """Before the file is moved or removed, which Windows forbids while it is open."""
        file, self._file = self._file, None
        try:
            if file:
                file.close()
        except OSError as error:
            self._fail(error)

    def discard(self) -> None:
        """Remove the file, unless it has been moved."""
        self.close()
        with suppress(OSError):
            self.path.unlink()

    def _fail(self, error: OSError) -> None:
        self.fault = f"the image could not be kept ({error.strerror})"
        self.discard()


def _for_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
