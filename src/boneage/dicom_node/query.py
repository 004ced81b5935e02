"""Find radiographs in a PACS, level by level, and fetch them by C-GET or C-MOVE."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Protocol

from pydicom import Dataset
from pynetdicom.events import Event
from pynetdicom.status import STATUS_PENDING, STATUS_SUCCESS, code_to_category

from boneage.dicom_node.peer import Peer, PeerError, require
from boneage.dicom_node.protocol import IMAGE_CLASSES
from boneage.dicom_node.receiver import NoRoomError
from boneage.dicom_node.routing import DEFAULT_ROUTING, Routing, why_series_ignored
from boneage.errors import InputError
from boneage.imaging.header import text
from boneage.imaging.reading import read_dicom
from boneage.reports.identity import PRODUCT, UTF_8, Reference

# The Study Root model (PS3.4 C.6.2).
FIND, MOVE, GET = (f"1.2.840.10008.5.1.4.1.2.2.{number}" for number in (1, 2, 3))
_STUDY_KEYS = ("StudyInstanceUID", "StudyDescription")
_SERIES_KEYS = (
    "SeriesInstanceUID",
    "SeriesDescription",
    "ProtocolName",
    "Modality",
    "BodyPartExamined",
    "Manufacturer",
)
_IMAGE_KEYS = ("SOPInstanceUID", "SOPClassUID")


class Archive(Protocol):
    def find(self, level: str, keys: Mapping[str, str]) -> list[Dataset]:
        """An empty value asks for the attribute; any other must match."""

    def fetch(self, image: Reference) -> bytes: ...


@dataclass(frozen=True)
class Search:
    since: date | None = None
    until: date | None = None
    accession: str | None = None
    patient_id: str | None = None

    def keys(self) -> dict[str, str]:
        typed = {"AccessionNumber": self.accession or "", "PatientID": self.patient_id or ""}
        if set("".join(typed.values())) & set("*?\\"):
            raise InputError("a PACS would take *, ? and \\ as patterns, and match other patients")
        days = "-".join(f"{day:%Y%m%d}" if day else "" for day in (self.since, self.until))
        return {**typed, "StudyDate": "" if days == "-" else days}


def find_radiographs(
    archive: Archive,
    search: Search,
    routing: Routing = DEFAULT_ROUTING,
) -> Iterator[Reference]:
    """Those that their series does not rule out, so that a year's chest films are not fetched."""
    for study in archive.find("STUDY", dict.fromkeys(_STUDY_KEYS, "") | search.keys()):
        in_study = {"StudyInstanceUID": text(study, "StudyInstanceUID")}
        for series in archive.find("SERIES", dict.fromkeys(_SERIES_KEYS, "") | in_study):
            series.StudyDescription = text(study, "StudyDescription")
            ours = text(series, "Manufacturer") == PRODUCT
            if ours or why_series_ignored(series, routing):
                continue
            in_series = in_study | {"SeriesInstanceUID": text(series, "SeriesInstanceUID")}
            for image in archive.find("IMAGE", dict.fromkeys(_IMAGE_KEYS, "") | in_series):
                if (sop_class := text(image, "SOPClassUID")) in (*IMAGE_CLASSES, ""):
                    study_uid, series_uid = in_series.values()
                    yield Reference(study_uid, series_uid, sop_class, text(image, "SOPInstanceUID"))


class Inbox:
    """Takes the one image that is being fetched. A PACS may route a live study to the same port."""

    def __init__(self) -> None:
        self.wanted: str | None = None
        self.content: bytes | None = None

    def keep(self, content: bytes) -> None:
        if text(read_dicom(content), "SOPInstanceUID") != self.wanted:
            raise NoRoomError("this port now takes only what `reprocess` asked for")
        self.content = content


@dataclass(frozen=True)
class DimseArchive:
    """With `moved`, images come by C-MOVE to our own title, whose receiver fills that inbox."""

    peer: Peer
    moved: Inbox | None = None

    def find(self, level: str, keys: Mapping[str, str]) -> list[Dataset]:
        with self.peer.link([FIND]) as link:
            require(link, FIND)
            answers = list(link.send_c_find(_identifier(level, keys), FIND))
        _check(answers, "C-FIND")
        return [found for _, found in answers if found]

    def fetch(self, image: Reference) -> bytes:
        keys = {
            "StudyInstanceUID": image.study_uid,
            "SeriesInstanceUID": image.series_uid,
            "SOPInstanceUID": image.sop_instance_uid,
        }
        wanted, inbox = _identifier("IMAGE", keys), self.moved or Inbox()
        inbox.wanted, inbox.content = image.sop_instance_uid, None

        def keep(event: Event) -> int:
            inbox.keep(event.encoded_dataset())
            return 0

        model = MOVE if self.moved else GET
        with self.peer.link([model], on_store=None if self.moved else keep) as link:
            require(link, model)
            if self.moved:
                answers = list(link.send_c_move(wanted, self.peer.calling_title, model))
            else:
                answers = list(link.send_c_get(wanted, model))
        _check(answers, "C-MOVE" if self.moved else "C-GET")
        if inbox.content is None:
            raise PeerError("the PACS did not send the image here")
        return inbox.content


def _identifier(level: str, keys: Mapping[str, str]) -> Dataset:
    identifier = Dataset()
    identifier.QueryRetrieveLevel = level
    if not "".join(keys.values()).isascii():
        identifier.SpecificCharacterSet = UTF_8
    for keyword, wanted in keys.items():
        setattr(identifier, keyword, wanted)
    return identifier


def _check(answers: list[tuple[Dataset, Dataset | None]], request: str) -> None:
    """A list that ends in anything but success may be incomplete, and is never passed on."""
    status = answers[-1][0].get("Status") if answers else None
    if status is None or code_to_category(status) == STATUS_PENDING:
        raise PeerError(f"no answer to {request}")
    if code_to_category(status) != STATUS_SUCCESS:
        raise PeerError(f"{request} ended with status 0x{status:04X}")
