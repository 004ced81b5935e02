import pytest
from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage, SecondaryCaptureImageStorage
from support.images import hand, hand_pixels

from boneage.dicom_node.routing import Routing, is_relabelled, why_ignored
from boneage.settings import Settings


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
        {"ViewPosition": ..., "SeriesDescription": "Hand d.p. und schraeg"},
        {"ViewPosition": ..., "SeriesDescription": "Mano frente y perfil"},
        {"ViewPosition": ..., "ProtocolName": "Reka dziecko 5-10 lat"},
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
        ({"SeriesDescription": "Hand PA oblique left"}, "lateral or oblique"),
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


NARROW = Routing(bone_age_studies_only=True)


@pytest.mark.parametrize("keyword", ["StudyDescription", "ProtocolName"])
@pytest.mark.parametrize(
    "words",
    [
        "Bone Age",
        "Skelettålder vänster hand",
        "SKELETTALDER",
        "RTG wiek kostny",
        "Ocena wieku kostnego",
        "Âge osseux",
        "Età ossea",
        "KEMİK YAŞI",
        "Костный возраст",
        "左手骨龄片",
        "골연령 검사",
    ],
)
def test_a_site_can_take_bone_age_studies_only(keyword, words):
    assert "does not name bone age" in why_ignored(header(), NARROW)
    named = header(SpecificCharacterSet="ISO_IR 192", **{keyword: words})
    assert why_ignored(named, NARROW) is None


@pytest.mark.parametrize("keyword", ["SeriesDescription", "ProtocolName"])
@pytest.mark.parametrize(
    "words", ["Mano oblicua", "Hand schraeg", "Hand schräg", "Hand seitl.", "Main profil", "skośne"]
)
def test_a_side_view_is_known_in_other_languages(keyword, words):
    image = header(SpecificCharacterSet="ISO_IR 192", ViewPosition=..., **{keyword: words})
    assert "lateral or oblique" in why_ignored(image)
    assert is_relabelled(image)


def test_a_protocol_names_the_view_only_if_nothing_else_does():
    protocol = {"ProtocolName": "Hand oblique"}
    assert why_ignored(header(ViewPosition="PA", **protocol)) is None
    assert why_ignored(header(ViewPosition="", SeriesDescription="Hand PA", **protocol)) is None
    assert why_ignored(header(ViewPosition="", ProtocolName="Hand PA + oblique")) is None


def test_a_site_adds_its_own_terms_and_codes():
    site = Settings(
        bone_age_studies_only=True,
        bone_age_terms="BA (left), växt",
        bone_age_codes=["XHandBA"],
        side_view_terms=["Zither"],
    )
    routing, code = Routing.of(site), coded("Hand")
    code[0].CodeValue = "XHANDBA"
    request = Dataset()
    request.ScheduledProtocolCodeSequence = code
    for changes in (
        {"StudyDescription": "XR_BA_LEFT"},
        {"ProtocolName": "VAXT"},
        {"ProcedureCodeSequence": code},
        {"RequestAttributesSequence": [request]},
    ):
        assert why_ignored(header(**changes), routing) is None
        assert why_ignored(header(**changes), NARROW)
    assert why_ignored(header(StudyDescription="Tuba left"), routing)
    zither = header(ProtocolName="Bone age", SeriesDescription="Hand zither")
    assert "lateral or oblique" in why_ignored(zither, routing)


def test_only_a_view_or_a_body_part_counts_as_relabelled():
    assert is_relabelled(header(BodyPartExamined="FOOT"))
    assert not is_relabelled(header(PatientBirthDate="19990101"))
    assert not is_relabelled(header(BodyPartExamined="FOREARM", StudyDescription="Bone age"))
