"""The registry of formats, and the one place that chooses among them.

A format's module is imported only when it is first written, so this is light to import.
"""

from collections.abc import Collection
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from boneage.settings.address import protocol_of

if TYPE_CHECKING:
    from boneage.reports.content import Document, ReportContent
    from boneage.settings import Settings


@dataclass(frozen=True)
class Format:
    """`writer` is a function in this package, from a `ReportContent` and `Formats` to a `Document`.

    A format with a `protocol` goes to such destinations, and needs a DICOM image for its patient.
    One with an `extra` is written if `extra_outputs` has that word, or for its destination.
    """

    writer: str
    file_name: str
    media_type: str
    protocol: str | None = None
    extra: str | None = None
    # It takes a report back, from a destination of its protocol.
    notice: bool = False


_DICOM, _FHIR, _HL7 = "application/dicom", "application/fhir+json", "x-application/hl7-v2+er7"
# In the order in which they are sent.
FORMATS = {
    "sr": Format("structured_report:write", "sr.dcm", _DICOM, "dicom"),
    "overlay": Format("secondary_capture:write", "overlay.dcm", _DICOM, "dicom"),
    "pdf": Format("encapsulated_pdf:write", "pdf.dcm", _DICOM, "dicom", "pdf"),
    "fhir": Format("fhir:write", "fhir.json", _FHIR, "fhir", "fhir"),
    "hl7": Format("hl7:write", "result.hl7", _HL7, "mllp", "hl7"),
    "png": Format("overlay:write", "overlay.png", "image/png"),
    "page": Format("pdf:write", "report.pdf", "application/pdf", extra="pdf"),
    "rejection_note": Format("rejection_note:write", "kos.dcm", _DICOM, "dicom", notice=True),
    "fhir_withdrawal": Format("fhir:write", "fhir.json", _FHIR, "fhir", notice=True),
    "hl7_withdrawal": Format("hl7:write", "result.hl7", _HL7, "mllp", notice=True),
}
NOTICES = {each.protocol: name for name, each in FORMATS.items() if each.notice}
_REPORTS = {name: each for name, each in FORMATS.items() if not each.notice}


@dataclass(frozen=True)
class Formats:
    """A site's choices. `three_d` picks the Comprehensive 3D SR class."""

    extras: tuple[str, ...] = ()
    three_d: bool = False
    # MSH-3 to MSH-6.
    hl7_parties: tuple[str, str, str, str] = ("BONEAGE", "", "", "")
    fhir_patient_system: str | None = None
    fhir_patient_systems: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> Formats:
        return cls(
            settings.extra_outputs,
            settings.sr_class == "comprehensive-3d",
            (
                settings.ae_title,
                settings.hl7_sending_facility,
                settings.hl7_receiving_application,
                settings.hl7_receiving_facility,
            ),
            settings.fhir_patient_system,
            tuple(settings.fhir_patient_systems.items()),
        )

    def for_folder(self) -> list[str]:
        return [name for name, each in _REPORTS.items() if each.extra in (None, *self.extras)]

    def for_node(self, destinations: Collection[str] = ()) -> list[str]:
        """What the node keeps of a report that goes to these destinations."""
        usual = [name for name in self.for_folder() if FORMATS[name].protocol]
        unserved = {*map(protocol_of, destinations)} - {FORMATS[name].protocol for name in usual}
        return [
            name for name, each in _REPORTS.items() if name in usual or each.protocol in unserved
        ]

    def write(self, name: str, content: ReportContent) -> Document:
        from boneage.imaging.header import quiet

        with quiet():
            document: Document = resolve_name(f"{__package__}.{FORMATS[name].writer}")(
                content, self
            )
        return document


PLAIN = Formats()


def takes(destination: str, name: str) -> bool:
    return FORMATS[name].protocol == protocol_of(destination)
