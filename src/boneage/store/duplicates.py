"""When two jobs with one SOP Instance UID are about the same patient, or the same image."""

import zlib

from pydicom import Dataset

from boneage.dicom_node.protocol import UNCOMPRESSED
from boneage.imaging.header import text, value
from boneage.store.tables import Job


def pixel_print(image: Dataset) -> str:
    """The size, the encoding and a checksum, all without decoding."""
    syntax = image.file_meta.TransferSyntaxUID
    size = f"{text(image, 'Columns')}x{text(image, 'Rows')}".encode()
    pixels = value(image, "PixelData")
    checksum = zlib.crc32(pixels if isinstance(pixels, bytes) else b"")
    encoding = 0 if syntax in UNCOMPRESSED else zlib.crc32(str(syntax).encode())
    return f"{zlib.crc32(size):x} {encoding:x} {checksum:x}"


def same_patient(one: Job, other: Job) -> bool:
    """By ID and issuer, or by name where there is no ID."""
    same_study = one.study_uid == other.study_uid
    if not (one.patient_id or other.patient_id):
        return one.patient_name == other.patient_name and (same_study or bool(one.patient_name))
    # A PACS often adds the issuer that the modality left out.
    issuer_added = same_study and not (one.issuer and other.issuer)
    return one.patient_id == other.patient_id and (one.issuer == other.issuer or issuer_added)


def same_details(one: Job, other: Job, *, but_for_sex: bool = False) -> bool:
    """Whether the headers would give the same result, in the same place."""
    names = ["birth_date", "study_date", "study_uid"] + ["sex"] * (not but_for_sex)
    return same_patient(one, other) and all(getattr(one, n) == getattr(other, n) for n in names)


def same_image(one: Job, other: Job) -> bool:
    """Faulty equipment reuses UIDs. Recompressed pixels cannot be compared, so count as equal."""
    size, encoding, checksum = map(str.__eq__, one.pixel_print.split(), other.pixel_print.split())
    return same_details(one, other) or (size and (checksum or not encoding))
