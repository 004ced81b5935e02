"""What the DICOM files of a site's archive say about themselves."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from boneage.clinical.subject import Sex
from boneage.dicom_node.routing import why_ignored
from boneage.errors import InputError
from boneage.imaging.header import quiet, text
from boneage.imaging.reading import read_file
from boneage.imaging.subject import subject_of
from boneage.imaging.suffixes import PICTURE_SUFFIXES
from boneage.reports.identity import is_ours


@dataclass(frozen=True)
class Header:
    """`patient` leaves out the issuer: two children taken for one are only kept on one side."""

    patient: str = ""
    sex: Sex | None = None
    accession: str = ""
    uid: str = ""
    is_a_hand: bool = False


def header_of(path: Path) -> Header:
    """Empty for a picture, or for a file that cannot be read."""
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        with suppress(InputError), quiet():
            if isinstance(image := read_file(path), Dataset):
                return Header(
                    text(image, "PatientID") or text(image, "PatientName"),
                    subject_of(image).sex,
                    text(image, "AccessionNumber"),
                    text(image, "SOPInstanceUID"),
                    not (is_ours(image) or why_ignored(image)),
                )
    return Header()


def hands_by_accession(folder: Path) -> dict[str, dict[Path, Header]]:
    """The images that the node would take, each once."""
    found: dict[str, dict[Path, Header]] = defaultdict(dict)
    for path in sorted(folder.rglob("*")):
        if (header := header_of(path)).is_a_hand and header.accession:
            study = found[header.accession.casefold()]
            if header not in study.values():
                study[path] = header
    return found
