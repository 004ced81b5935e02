"""The Storage SCU: send files on one association, and say what became of each."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import pydicom
from pydicom import Dataset, uid
from pydicom.charset import convert_encodings, custom_encoders
from pynetdicom.association import Association
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from boneage.delivery.sender import Payload, Receipt, receipt_of
from boneage.dicom_node.commitment import COMMITMENT_CLASS
from boneage.dicom_node.peer import Peer, PeerError, require
from boneage.dicom_node.protocol import is_transient
from boneage.errors import InputError
from boneage.settings import Settings
from boneage.settings.address import Destination

_TEXT_VRS = ("PN", "LO", "SH", "ST", "LT", "UT", "UC")


@dataclass(frozen=True)
class DimseSender:
    """`remedies` has each class that the site needs, and what to do if it is not accepted."""

    peer: Peer
    character_set: str | None = None
    commits: bool = False
    remedies: Mapping[uid.UID, str] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Settings, address: Destination) -> Self:
        commits = address.title in settings.storage_commitment
        character_set = settings.character_sets.get(address.title)
        return cls(Peer.of(settings, address), character_set, commits, _remedies(settings, commits))

    def send(self, payloads: Sequence[Payload]) -> Generator[Receipt]:
        try:
            with self.peer.link(list({payload.sop_class_uid for payload in payloads})) as link:
                for payload in payloads:
                    yield receipt_of(partial(self._store, link), payload)
        except PeerError as error:
            yield from [Receipt.of(error)] * len(payloads)

    def check(self) -> str:
        """A PACS that takes the classes may still refuse our title's objects."""
        remedy = f"have the PACS allow the title {self.peer.calling_title}, and check its own title"
        try:
            with self.peer.link(list(self.remedies)) as link:
                for sop_class in self.remedies:
                    remedy = self.remedies[sop_class]
                    require(link, sop_class)
        except PeerError as error:
            if not error.permanent:
                remedy = "check the host, port and firewall"
                remedy += ", and both certificates" if self.peer.tls else ""
            raise InputError(f"{error}; {remedy}") from error
        return f"accepts {', '.join(sop_class.name for sop_class in self.remedies)}"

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
            # The peer's own comment is left out, since it may name the patient.
            raise PeerError(f"C-STORE status 0x{status:04X}", permanent=not is_transient(status))


def _remedies(settings: Settings, commits: bool) -> dict[uid.UID, str]:
    three_d = settings.sr_class == "comprehensive-3d"
    report = uid.Comprehensive3DSRStorage if three_d else uid.ComprehensiveSRStorage
    remedies = {
        report: "enable that class in the PACS, or try the other sr_class",
        uid.SecondaryCaptureImageStorage: "enable that class in the PACS",
    }
    if "pdf" in settings.extra_outputs:
        remedies[uid.EncapsulatedPDFStorage] = "enable that class, or take pdf off extra_outputs"
    if commits:
        remedies[uid.UID(COMMITMENT_CLASS)] = "enable it, or take the PACS off storage_commitment"
    return remedies


def _recode(dataset: Dataset, character_set: str) -> None:
    """Stay in UTF-8 if the set lacks a character: a changed name could misfile the result."""
    # An object that states no set carries its source's bytes, whose meaning nobody has told us.
    if not dataset.get("SpecificCharacterSet"):
        return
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
