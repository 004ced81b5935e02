"""Which objects a result is written as, and which of them a destination takes."""

from dataclasses import dataclass

from boneage.dicom_node.address import FHIR_PREFIX

FHIR = "fhir"


@dataclass(frozen=True)
class Formats:
    """Beside the SR and the overlay. `three_d` picks the Comprehensive 3D SR class."""

    three_d: bool = False
    pdf: bool = False
    fhir: bool = False


PLAIN = Formats()


def takes(destination: str, kind: str) -> bool:
    return destination.startswith(FHIR_PREFIX) == (kind == FHIR)
