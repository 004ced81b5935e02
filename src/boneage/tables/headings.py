"""What a column holds, and in which unit, from its heading."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

from boneage.clinical.age import DAYS_PER_MONTH
from boneage.clinical.units import CM_PER_INCH, KG_PER_POUND


def _spelt(units: Mapping[str, float]) -> dict[str, float]:
    return {word: factor for words, factor in units.items() for word in words.split()}


_MONTHS = _spelt(
    {
        "months month mo mos mths mth m 月 个月": 1,
        "years year yrs yr y decimalyears 岁": 12,
        "weeks": 7 / DAYS_PER_MONTH,
        "days": 1 / DAYS_PER_MONTH,
    }
)
_CM = _spelt(
    {
        "cm centimetres centimeters": 1,
        "m metres meters": 100,
        "mm": 0.1,
        "in inch inches": CM_PER_INCH,
    }
)
_KG = _spelt({"kg kgs kilograms": 1, "lb lbs pounds": KG_PER_POUND, "g grams": 0.001})
# By field, what each unit is worth in ours, which comes first.
UNITS = {
    "bone_age": _MONTHS,
    "age": _MONTHS,
    "height": _CM,
    "mother": _CM,
    "father": _CM,
    "weight": _KG,
}
# In lower case, without spaces or punctuation. Any in a field's first group outranks the second's.
_HEADINGS = {
    "id": ("id imageid caseid", ""),
    "image": (
        "image",
        "file filename filepath path imagefile imagefilename imagename imagepath dicom dicomfile "
        "xray xrayfile radiograph 文件名",
    ),
    "accession": ("accession accessionnumber 检查号", "accessionno"),
    "patient": ("patient patientid mrn", "subject subjectid childid participant participantid"),
    "sex": ("sex", "gender patientsex patientssex 性别"),
    "male": ("male", ""),
    "report": ("report reporttext 报告", ""),
    "bone_age": ("boneage groundtruthboneage", "skeletalage ba 骨龄"),
    "age": ("age chronologicalage chronologicage patientage ageatexam ageatstudy ca 年龄", ""),
    "birth_date": ("birthdate dateofbirth dob born birthday patientbirthdate 出生日期", ""),
    "study_date": (
        "studydate examdate examinationdate xraydate scandate imagedate acquisitiondate dateofexam "
        "dateofexamination dateofstudy dateofxray dateofscan 检查日期",
        "",
    ),
    "height": ("height ht stature standingheight bodyheight patientheight 身高", ""),
    "weight": ("weight wt bodyweight patientweight 体重", ""),
    "mother": ("mother motherheight mothersheight maternalheight heightofmother", ""),
    "father": ("father fatherheight fathersheight paternalheight heightoffather", ""),
}
FIELDS = tuple(_HEADINGS)
_KNOWN = {
    name + joint + unit: (field, rank, UNITS.get(field, {}).get(unit))
    for field, groups in _HEADINGS.items()
    for rank, names in enumerate(groups)
    for name in names.split()
    for joint, unit in [("", ""), *((j, u) for u in UNITS.get(field, ()) for j in ("", "in"))]
    # Alone, it is more likely her name than her height.
    if name + unit not in ("mother", "father")
}
_BRACKETS = re.compile(r"[(\[][^()\[\]]*[)\]]")


@dataclass(frozen=True)
class Meaning:
    """`factor` turns the heading's unit into ours, if it names one. The lowest rank counts."""

    field: str
    rank: int
    factor: float | None


def meaning_of(heading: str) -> Meaning | None:
    if known := _KNOWN.get(plain(heading)):
        return Meaning(*known)
    # "Sex (M/F)" is the sex, but "Height (SDS)" is no height.
    known = _KNOWN.get(plain(_BRACKETS.sub("", narrow(heading))))
    return Meaning(known[0], 2, None) if known and known[0] not in UNITS else None


def plain(heading: str) -> str:
    return re.sub(r"[\W_\d]", "", narrow(heading).lower())


def narrow(text: str) -> str:
    """A Chinese or Japanese keyboard types full-width digits, letters and points."""
    return unicodedata.normalize("NFKC", text)
