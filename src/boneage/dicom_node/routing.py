"""Decide from its header alone whether an image is meant for us."""

import re

from pydicom import Dataset
from pydicom.uid import UID

from boneage.dicom_node.protocol import IMAGE_CLASSES
from boneage.imaging.header import text, value
from boneage.imaging.subject import subject_of

# OT and SC are what film scanners and importers write.
_MODALITIES = ("CR", "DX", "RG", "OT", "SC", "")
_BODY_PART = re.compile(r"hand|wrist|\bup exm\b|(?<!lower )(?<!lower)extremity|^$")
_BONE_AGE = re.compile(
    r"\b(bone|skeletal) ?(age|maturity|maturation)\b|knochenalter|skelettalter|botleeftijd"
    r"|\b[aâ]ge osseux|\b(edad|idade|et[aà]) [oó]ss?ea|骨龄|骨年齢|골연령"
)
_SIDE_VIEWS = ("LL", "RL", "LLD", "RLD", "LLO", "RLO", "LAO", "RAO", "LPO", "RPO")
_SIDE_WORDS = re.compile(r"\b(lat|lateral|obl|oblique)\b")
_FRONT_WORDS = re.compile(r"\b(pa|ap|dp)\b(?! obl(ique)? ?$)")
_ADULT_YEARS = 22
_LONGEST_LIFE_YEARS = 110


def why_ignored(header: Dataset, *, bone_age_studies_only: bool = False) -> str | None:
    """The reason quotes nothing from the header, so that it is safe to log."""
    if UID(text(header, "SOPClassUID")) not in IMAGE_CLASSES:
        return "it is not a radiograph"
    reason = why_series_ignored(header, bone_age_studies_only=bone_age_studies_only)
    return reason or ("the patient is over 21" if _is_adult(header) else None)


def why_series_ignored(header: Dataset, *, bone_age_studies_only: bool) -> str | None:
    """What can be told from a query's answer, too."""
    if text(header, "Modality").upper() not in _MODALITIES:
        return "it is not a radiograph"
    if not _names_bone_age(header):
        if bone_age_studies_only:
            return "the study's description does not name bone age"
        if not _BODY_PART.search(_words(header, "BodyPartExamined")):
            return "the header names another body part"
    if _is_side_view(header):
        return "it is a lateral or oblique view"
    return None


def _words(header: Dataset, keyword: str) -> str:
    return re.sub(r"[\W_]+", " ", text(header, keyword).lower()).strip()


def _coded_words(header: Dataset, keyword: str) -> list[str]:
    return [_words(item, "CodeMeaning") for item in value(header, keyword) or ()]


def _names_bone_age(header: Dataset) -> bool:
    keywords = ("StudyDescription", "SeriesDescription", "RequestedProcedureDescription")
    described = [_words(header, keyword) for keyword in (*keywords, "BodyPartExamined")]
    return any(map(_BONE_AGE.search, described + _coded_words(header, "ProcedureCodeSequence")))


def _is_side_view(header: Dataset) -> bool:
    stated = " ".join([_words(header, "ViewPosition"), *_coded_words(header, "ViewCodeSequence")])
    if text(header, "ViewPosition").upper() in _SIDE_VIEWS or _SIDE_WORDS.search(stated):
        return True
    # A series called "PA, lateral" or "PA/oblique" may hold either; "PA oblique" is one view.
    series = re.sub(r"[,/+&]", " and ", text(header, "SeriesDescription").lower())
    series = re.sub(r"[\W_]+", " ", series)
    return bool(_SIDE_WORDS.search(series) and not _FRONT_WORDS.search(series))


def _is_adult(header: Dataset) -> bool:
    subject = subject_of(header)
    if subject.age_months is not None:
        return subject.age_months >= 12 * _ADULT_YEARS
    # Beside a placeholder birth date, PatientAge has usually been worked out from it.
    years = re.fullmatch(r"(\d{1,3})Y", text(header, "PatientAge").upper())
    trusted = subject.birth_date is None or subject.study_date is None
    return bool(trusted and years and _ADULT_YEARS <= int(years[1]) <= _LONGEST_LIFE_YEARS)
