"""Wrap a picture as a computed radiograph of a made-up patient."""

from datetime import date
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ComputedRadiographyImageStorage, ExplicitVRLittleEndian

from boneage.clinical.subject import Subject
from boneage.imaging.radiograph import Array
from boneage.reports.identity import new_uid

# The mean of many training hands, made by `boneage average-hand`. It shows no one child.
SYNTHETIC_HAND = Path(__file__).with_name("synthetic-hand.png")
SYNTHETIC_SUBJECT = Subject("M", date(2016, 3, 14), date(2026, 6, 1))


def radiograph(pixels: Array, subject: Subject) -> Dataset:
    """Twelve bits, as most CR equipment writes."""
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    stored = np.round(pixels * (4095 / max(float(pixels.max()), 1))).astype(np.uint16)
    image.set_pixel_data(stored, "MONOCHROME2", 12, generate_instance_uid=False)
    image.SOPClassUID = ComputedRadiographyImageStorage
    image.SOPInstanceUID = new_uid()
    image.StudyInstanceUID = new_uid()
    image.SeriesInstanceUID = new_uid()
    image.Modality = "CR"
    image.BodyPartExamined = "HAND"
    image.ViewPosition = "PA"
    image.StudyDescription = "Bone age demonstration"
    image.PatientName = "DEMO^HAND"
    image.PatientID = "DEMO"
    write_subject(image, subject)
    return image


def write_subject(image: Dataset, subject: Subject) -> None:
    """What the subject leaves unknown stays as it is."""
    days = {"PatientBirthDate": subject.birth_date, "StudyDate": subject.study_date}
    for keyword, day in days.items():
        if day:
            setattr(image, keyword, day.isoformat().replace("-", ""))
    if subject.sex:
        image.PatientSex = subject.sex
