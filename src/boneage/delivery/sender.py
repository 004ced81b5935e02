"""The Storage SCU: send files on one association, and say what became of each."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import pydicom
from pydicom import Dataset
from pydicom.charset import convert_encodings, custom_encoders
from pynetdicom.association import Association
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from boneage.dicom_node.peer import Peer, PeerError, require
from boneage.errors import InputError
from boneage.imaging.reading import read_dicom

_TEXT_VRS = ("PN", "LO", "SH", "ST", "LT", "UT", "UC")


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
    def of(cls, error: PeerError) -> "Receipt":
        return cls("refused" if error.permanent else "later", str(error))


Send = Callable[[Sequence[Payload]], Generator[Receipt]]


def receipt_of(store: Callable[[Payload], None], payload: Payload) -> Receipt:
    try:
        store(payload)
    except PeerError as error:
        return Receipt.of(error)
    return Receipt("sent")


@dataclass(frozen=True)
class Sender:
    peer: Peer
    character_set: str | None = None

    def send(self, payloads: Sequence[Payload]) -> Generator[Receipt]:
        """A receipt for each payload, in order. A payload goes only as its receipt is asked for."""
        try:
            with self.peer.link(list({payload.sop_class_uid for payload in payloads})) as link:
                for payload in payloads:
                    yield receipt_of(partial(self._store, link), payload)
        except PeerError as error:
            yield from [Receipt.of(error)] * len(payloads)

    def _store(self, link: Association, payload: Payload) -> None:
        dataset = payload.read()
        if self.character_set:
            _recode(dataset, self.character_set)
        require(link, payload.sop_class_uid)
        try:
            status = link.send_c_store(dataset).get("Status")
        except RuntimeError:  # pynetdicom's word for an association that has just ended.
            status = None
        if status is None:
            raise PeerError("no answer to C-STORE")
        if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
            # Out of resources, processing failure and resource limitation (PS3.4 B.2.3, PS3.7 C).
            passing = status >> 8 == 0xA7 or status in (0x0110, 0x0213)
            # The peer's own comment is left out, since it may name the patient.
            raise PeerError(f"C-STORE status 0x{status:04X}", permanent=not passing)


def _recode(dataset: Dataset, character_set: str) -> None:
    """Stay in UTF-8 if the set lacks a character: a changed name could misfile the result."""
    terms = character_set.split("\\")
    encodings = convert_encodings(terms)
    texts = (str(element.value) for element in dataset.iterall() if element.VR in _TEXT_VRS)
    foreign = {character for text in texts for character in text if not character.isascii()}
    if all(any(_holds(encoding, each) for encoding in encodings) for each in foreign):
        dataset.decode()
        dataset.SpecificCharacterSet = terms


def _holds(encoding: str, character: str) -> bool:
    # pydicom reads the default repertoire as Latin-1, but it is ASCII.
    if encoding == pydicom.charset.default_encoding:
        return False
    try:
        if encoding in custom_encoders:
            custom_encoders[encoding](character)
        else:
            character.encode(encoding)
    except UnicodeError:
        return False
    return True
