"""The complete report: height and follow-up in the SR, the PDF, and FHIR."""

import json
from dataclasses import replace

import highdicom
import pytest
from fhir.resources.R4B.bundle import Bundle
from pypdf import PdfReader
from support.images import hand, no_hand, reread, saved
from support.reports import assert_valid, dataset_of, identity, impression, items, number, text_of
from support.servers import records, run

import boneage
from boneage.clinical.assessment import Estimate, Review
from boneage.clinical.follow_up import Visit
from boneage.clinical.interpretation import assessment_of
from boneage.imaging.pixels import renderings
from boneage.imaging.subject import subject_of
from boneage.pipeline import predict
from boneage.reports.content import ReportContent
from boneage.reports.formats import PLAIN

PRIOR = Visit("2025-06-01", 110.6, 110, "older", False)
REVIEW = Review("Müller^Zoë", "20270102101500+0100", 132, "M", 141)
SHOWN = Estimate(125, (115, 135), (), False)
CASES = {
    "plain": ({}, None, []),
    "growing": ({"PatientSize": 1.4}, None, [PRIOR]),
    "corrected": ({"InstitutionName": "Ward\\7"}, REVIEW, [PRIOR]),
    "no sex": (
        {"PatientSex": "", "PatientID": "", "AccessionNumber": "", "StudyDate": ""},
        None,
        [],
    ),
    "no hand": ({"pixels": no_hand()}, None, []),
    "read by eye": ({"pixels": no_hand()}, REVIEW, []),
    "undecodable": ({"PixelData": bytes(10)}, None, []),
}


def issued(model, header, review=None, priors=()):
    source = reread(hand(**header))
    subject = subject_of(source)
    found, radiograph = predict(model, renderings(source), subject.sex)
    if review and found.estimates:
        found = replace(found, estimates={"M": SHOWN}, model_version="seen")
    result = assessment_of(found, subject, review, priors)
    content = ReportContent(result, subject, source, radiograph, found.geometry, review)
    objects = {name: dataset_of(content, name) for name in ("sr", "overlay", "pdf")}
    bundle = json.loads(PLAIN.write("fhir", content).content)
    return result, objects | {"source": source, "fhir": bundle}


@pytest.mark.parametrize("case", CASES)
def test_every_format_is_valid_and_says_the_same(model, tmp_path, case):
    result, found = issued(model, *CASES[case])
    for kind in ("sr", "overlay", "pdf"):
        assert_valid(found[kind], tmp_path)
        assert identity(found[kind]) == identity(found["source"])
    assert highdicom.sr.srread(saved(found["sr"], tmp_path / "sr")).content.get_observer_contexts()
    assert " ".join(impression(found["sr"]).split()) in text_of(found["pdf"])
    observation, report = (each.resource for each in Bundle.model_validate(found["fhir"]).entry)
    assert report.conclusion.startswith(impression(found["sr"]))
    assert report.result[0].reference == f"Observation/{observation.id}"
    assert report.status == observation.status == ("final" if result.verified_by else "preliminary")
    assert (
        observation.valueQuantity and float(observation.valueQuantity.value)
    ) == result.bone_age_months
    assert (observation.dataAbsentReason is None) == (result.status == "assessed")
    assert len(items(found["sr"], "85151-9")) == (result.status == "assessed")


def test_the_sr_holds_height_and_follow_up_as_numbers(model):
    result, found = issued(model, *CASES["growing"])
    sr = found["sr"]
    assert (number(sr, "8302-2"), number(sr, "PRIORAGE")) == (140, 110)
    assert number(sr, "ADULTHEIGHT") == result.predicted_adult_height_cm > 160
    assert (
        number(sr, "ADULTHEIGHTLO"),
        number(sr, "ADULTHEIGHTHI"),
    ) == result.adult_height_range_cm
    assert number(sr, "MATURATIONRATE") == pytest.approx(
        (result.bone_age_months - 110) / 12, abs=0.01
    )
    assert number(sr, "GPSTANDARD") == result.nearest_standard.months
    assert found["overlay"].Columns > 1200


def test_a_corrected_sr_is_verified_and_keeps_the_models_number_apart(model):
    _, found = issued(model, *CASES["corrected"])
    sr, (verifier,) = found["sr"], found["sr"].VerifyingObserverSequence
    assert (sr.VerificationFlag, sr.PreliminaryFlag) == ("VERIFIED", "FINAL")
    assert (verifier.VerifyingObserverName, verifier.VerificationDateTime) == (
        "Müller^Zoë",
        REVIEW.at,
    )
    assert number(sr, "85151-9") == 132
    assert number(sr, "MODELAGE") == 125
    assert items(sr, "111003")[0].TextValue == "seen"
    assert items(items(sr, "85151-9")[0], "111001") == items(sr, "INTERVAL90LO") == []


@pytest.mark.parametrize(
    ("size", "height"), [(1.4, 140), ("1.405", 140.5), (0, None), (None, None), (140, 14000)]
)
def test_the_headers_height_is_in_metres_and_is_never_guessed(size, height):
    result = boneage.assess(hand(PatientSize=size))
    assert result.height_cm == height
    assert (result.predicted_adult_height_cm is not None) == (height in (140, 140.5))
    assert ("not plausible" in str(result.no_adult_height_reason)) == (size == 140)


def test_assess_takes_a_height_and_writes_the_further_outputs(tmp_path):
    image = saved(hand(PatientSize=1.2), tmp_path / "hand.dcm")
    words = (
        "--height-cm",
        "141,5",
        "--also",
        "PDF,fhir",
        "--out",
        tmp_path / "out",
        "--json",
        "--birth-date",
        "2015-01-01",
    )
    (record,) = records(run("assess", image, *words))
    assert record["height_cm"] == 141.5
    assert record["predicted_adult_height_cm"] > 160
    assert "Born 2015-01-01" in PdfReader(tmp_path / "out/hand-report.pdf").pages[0].extract_text()
    ends = {file.name.removeprefix("hand-") for file in (tmp_path / "out").iterdir()}
    assert ends == {"overlay.png", "overlay.dcm", "sr.dcm", "pdf.dcm", "report.pdf", "fhir.json"}
