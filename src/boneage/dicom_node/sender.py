"""The Storage SCU: send files on one association, and say what became of each."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pydicom
from pydicom import Dataset
from pydicom.charset import convert_encodings, custom_encoders
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from boneage.dicom_node import protocol
from boneage.dicom_node.address import Destination

_TEXT_VRS = ("PN", "LO", "SH", "ST", "LT", "UT", "UC")


@dataclass(frozen=True)
class Parcel:
    path: Path
    sop_class_uid: str


@dataclass(frozen=True)
class Receipt:
    """`later` is worth another try; `refused` will not change until someone acts."""

    verdict: Literal["sent", "later", "refused"]
    cause: str | None = None


@dataclass(frozen=True)
class Sender:
    calling_title: str
    destination: Destination
    timeout_seconds: float
    character_set: str | None = None

    def send(self, parcels: Sequence[Parcel]) -> Generator[Receipt]:
        """One receipt for each parcel, in order, as soon as it is known."""
        entity = AE(self.calling_title)
        protocol.set_timeouts(entity, self.timeout_seconds)
        for sop_class in dict.fromkeys(parcel.sop_class_uid for parcel in parcels):
            entity.add_requested_context(sop_class, list(protocol.UNCOMPRESSED))
        handlers = [
            (evt.EVT_CONN_OPEN, protocol.send_promptly),
            (evt.EVT_DATA_SENT, protocol.acknowledge_promptly),
        ]
        to = self.destination
        try:
            link = entity.associate(to.host, to.port, ae_title=to.title, evt_handlers=handlers)  # type: ignore[arg-type]
        except OSError as error:
            yield from [Receipt("later", f"no connection: {error.strerror}")] * len(parcels)
            return
        try:
            for parcel in parcels:
                yield self._store(link, parcel)
        finally:
            link.release()

    def _store(self, link: Association, parcel: Parcel) -> Receipt:
        if any(each.abstract_syntax == parcel.sop_class_uid for each in link.rejected_contexts):
            name = pydicom.uid.UID(parcel.sop_class_uid).name
            return Receipt("refused", f"the destination does not accept {name}")
        if link.is_rejected and (answer := link.acceptor.primitive):
            verdict: Literal["later", "refused"] = "refused" if answer.result == 1 else "later"
            return Receipt(verdict, f"association rejected: {answer.reason_str}")
        try:
            dataset = pydicom.dcmread(parcel.path)
        except OSError as error:
            return Receipt("refused", f"the stored result cannot be read: {error.strerror}")
        if self.character_set:
            _recode(dataset, self.character_set)
        try:
            return _receipt(link.send_c_store(dataset))
        except RuntimeError:  # pynetdicom's word for an association that is not established.
            return Receipt("later", "no connection, or it was aborted")


def _receipt(response: Dataset) -> Receipt:
    """The peer's own comment is left out, since it may name the patient."""
    if "Status" not in response:
        return Receipt("later", "no answer to C-STORE")
    status = response.Status
    if code_to_category(status) in (STATUS_SUCCESS, STATUS_WARNING):
        return Receipt("sent")
    # Out of resources, processing failure and resource limitation (PS3.4 B.2.3, PS3.7 C).
    passing = status >> 8 == 0xA7 or status in (0x0110, 0x0213)
    return Receipt("later" if passing else "refused", f"C-STORE status 0x{status:04X}")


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
