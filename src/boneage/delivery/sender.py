"""What every protocol's sender takes and gives."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from pydicom import Dataset

from boneage.dicom_node.peer import PeerError
from boneage.errors import InputError
from boneage.imaging.reading import read_dicom


@dataclass(frozen=True)
class Payload:
    path: Path
    sop_class_uid: str

    def content(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError as error:
            gone = isinstance(error, FileNotFoundError)
            cause = f"the stored result cannot be read: {error.strerror}"
            raise PeerError(cause, permanent=gone) from error

    def read(self) -> Dataset:
        try:
            return read_dicom(self.content())
        except InputError as error:
            raise PeerError(f"the stored result cannot be read: {error}", permanent=True) from error


@dataclass(frozen=True)
class Receipt:
    """`later` is worth another try; `refused` will not change until someone acts."""

    verdict: Literal["sent", "later", "refused"]
    cause: str | None = None

    @classmethod
    def of(cls, error: PeerError) -> Receipt:
        return cls("refused" if error.permanent else "later", str(error))


Send = Callable[[Sequence[Payload]], Generator[Receipt]]


class Sender(Protocol):
    def send(self, payloads: Sequence[Payload]) -> Generator[Receipt]:
        """A receipt for each payload, in order. A payload goes only as its receipt is asked for."""

    def check(self) -> str:
        """What the destination answers, with nothing stored. An InputError says how to mend it."""


def receipt_of(store: Callable[[Payload], None], payload: Payload) -> Receipt:
    try:
        store(payload)
    except PeerError as error:
        return Receipt.of(error)
    return Receipt("sent")
