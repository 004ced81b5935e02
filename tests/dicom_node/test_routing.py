import pytest
from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage, SecondaryCaptureImageStorage
from support.images import hand, hand_pixels

from boneage.dicom_node.routing import why_ignored


def header(**changes):
    return hand(hand_pixels(16), **{"StudyDescription": "XR upper limb", **changes})


def coded(meaning):
    item = Dataset()
    item.CodeMeaning = meaning
    return [item]


@pytest.mark.parametrize(
    "changes",
    [
        *(
            {"BodyPartExamined": part}
            for part in ("HAND", "WRIST", "EXTREMITY", "", ..., "Left hand")
        ),
        *(
            {"BodyPartExamined": "FOREARM", "StudyDescription": words}
            for words in ("XR BONE AGE", "Bone-age L", "boneage", "XR_SKELETAL_AGE", "Knochenalter")
        ),
        {"BodyPartExamined": "ARM", "ProcedureCodeSequence": coded("Bone age studies")},
        {"SOPClassUID": SecondaryCaptureImageStorage, "Modality": "OT"},
        {"ImageType": ["DERIVED", "PRIMARY"]},
        {"ViewPosition": ..., "SeriesDescription": "Hand PA and lateral"},
        {"ViewPosition": ..., "SeriesDescription": "Hand PA/Obl"},
        {"ViewPosition": ..., "SeriesDescription": "Hand PA Obl Lat"},
        {"BodyPartExamined": "HANDWRIST"},
        {"BodyPartExamined": "UP_EXM"},
        {"ViewPosition": ..., "SeriesDescription": "Hands bilateral"},
        {"PatientBirthDate": "20040701"},
        {"PatientBirthDate": "19000101", "PatientAge": "126Y"},
        {"PatientBirthDate": "19700101", "PatientAge": "056Y"},
        {"PatientBirthDate": "", "PatientAge": "021Y"},
        {"PatientBirthDate": "", "PatientAge": "030M"},
        {"PatientSex": ""},
    ],
    ids=lambda changes: str(changes)[:70],
)
def test_what_may_be_a_childs_hand_is_taken(changes):
    assert why_ignored(header(**changes)) is None


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"Modality": "CT"}, "not a radiograph"),
        ({"SOPClassUID": ComprehensiveSRStorage}, "not a radiograph"),
        ({"BodyPartExamined": "CHEST"}, "another body part"),
        ({"BodyPartExamined": "FOOT", "StudyDescription": "Bone agenesis"}, "another body part"),
        ({"BodyPartExamined": "LOWER EXTREMITY"}, "another body part"),
        ({"SeriesDescription": "Hand oblique"}, "lateral or oblique"),
        ({"SeriesDescription": "Hand PA Obl."}, "lateral or oblique"),
        ({"ViewPosition": "LL"}, "lateral or oblique"),
        ({"ViewPosition": "OBLIQUE", "StudyDescription": "Bone age"}, "lateral or oblique"),
        ({"ViewPosition": "PA OBL"}, "lateral or oblique"),
        ({"ViewPosition": "", "ViewCodeSequence": coded("lateral")}, "lateral or oblique"),
        ({"ViewPosition": ..., "SeriesDescription": "Hand LAT"}, "lateral or oblique"),
        ({"PatientBirthDate": "20040501"}, "over 21"),
        ({"PatientBirthDate": ..., "PatientAge": "045Y"}, "over 21"),
    ],
    ids=lambda each: str(each)[:50],
)
def test_what_the_header_rules_out_is_ignored(changes, reason):
    assert reason in why_ignored(header(**changes))


def test_a_site_can_take_bone_age_studies_only():
    assert "does not name bone age" in why_ignored(header(), bone_age_studies_only=True)
    assert why_ignored(header(StudyDescription="Bone age"), bone_age_studies_only=True) is None
