"""Every format gives the same conclusion, with figures that bear it out, and legible names."""

import json
from dataclasses import replace

import numpy as np
import pytest
from fhir.resources.R4B.bundle import Bundle
from hypothesis import given, settings
from hypothesis import strategies as st
from support.images import hand, reread
from support.reports import assert_valid, content_about, dataset_of, items, number, page_of, text_of

from boneage.clinical.assessment import Review
from boneage.clinical.follow_up import Visit
from boneage.reports.formats import PLAIN
from boneage.reports.overlay import draw_overlay

PIXELS = np.arange(64, dtype=np.uint8).reshape(8, 8)


def about(months=125, review=None, priors=(), **header):
    return content_about(reread(hand(PIXELS, **header)), months, review, priors)


def observation_in(content):
    bundle = json.loads(PLAIN.write("fhir", content).content)
    Bundle.model_validate(bundle)
    return bundle["entry"][0]["resource"]


@settings(max_examples=20)
@given(st.sampled_from([102.9, 142.3]), st.integers(-2, 2), st.integers(10, 18))
def test_the_numbers_in_the_sr_and_fhir_bear_out_their_codes(limit, tenths, day):
    content = about(limit + tenths / 10, PatientBirthDate=f"201603{day}")
    sr, observation = dataset_of(content, "sr"), observation_in(content)
    months, low, high = (number(sr, code) for code in ("85151-9", "385524004", "371933006"))
    side = "L" if months < low else "H" if months > high else "N"
    meaning = {"L": "Abnormally Low", "N": "Normal", "H": "Abnormally High"}[side]
    assert items(sr, "121402")[0].ConceptCodeSequence[0].CodeMeaning == meaning
    assert (abs(number(sr, "121416")) <= 2) == (side == "N")
    (limits,) = observation["referenceRange"]
    assert (limits["low"]["value"], limits["high"]["value"]) == (low, high)
    assert observation["interpretation"][0]["coding"][0]["code"] == side


def test_a_delay_past_the_tables_end_has_a_lower_limit_and_no_z_score(tmp_path):
    content = about(124, PatientSex="F", PatientBirthDate="20100401")
    sr, observation = dataset_of(content, "sr"), observation_in(content)
    assert items(sr, "121402")[0].ConceptCodeSequence[0].CodeMeaning == "Abnormally Low"
    assert number(sr, "385524004") == observation["referenceRange"][0]["low"]["value"] == 177.4
    assert items(sr, "121416") == items(sr, "371933006") == []
    assert observation["interpretation"][0]["coding"][0]["code"] == "L"
    assert_valid(sr, tmp_path)


def test_an_age_in_whole_years_is_given_in_years():
    content = about(PatientBirthDate="", PatientAge="010Y")
    (age,) = items(dataset_of(content, "sr"), "121033")[0].MeasuredValueSequence
    assert (age.NumericValue, age.MeasurementUnitsCodeSequence[0].CodeValue) == (10, "a")
    quantity = observation_in(content)["component"][0]["valueQuantity"]
    assert (quantity["value"], quantity["code"]) == (10, "a")


def test_an_impossible_change_is_a_doubt_in_every_format(tmp_path):
    content = about(priors=[Visit("2025-12-01", 116.6, 67, "v1", False)])
    sr, page = dataset_of(content, "sr"), text_of(dataset_of(content, "pdf"))
    assert items(sr, "MATURATIONRATE") == []
    assert "in doubt" in items(items(sr, "PRIORAGE")[0], "121106")[0].TextValue
    assert "in doubt" in observation_in(content)["note"][0]["text"]
    assert "in doubt" in page
    assert "years per year" not in page
    assert_valid(sr, tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "<b>A&amp;B</b> <br/> <img>",
        "Dvořák",
        "Nguyễn",
        "Łukasz Şen Ștefan",
        "Иванов Παπαδόπουλος",
        "山田 やまだ",
        "测试儿童 陳",
        "홍길동",
        "Đặng陈",
        "W" * 64,
    ],
)
def test_a_name_is_text_in_embedded_fonts_on_one_page(name):
    pdf = dataset_of(about(SpecificCharacterSet="ISO_IR 192", PatientName=name), "pdf")
    assert name.replace(" ", "") in text_of(pdf).replace(" ", "")
    fonts = [font.get_object() for font in page_of(pdf)["/Resources"]["/Font"].values()]
    assert all("/FontFile2" in font.get("/FontDescriptor", {}) for font in fonts), fonts


def test_an_accent_that_is_written_apart_joins_its_letter_and_an_unknown_letter_shows_as_such():
    content = about(SpecificCharacterSet="ISO_IR 192", PatientName="Nguye\u0302\u0303n^\u0e01")
    assert "Nguyễn, \ufffd" in text_of(dataset_of(content, "pdf"))


def test_the_overlay_draws_the_verifiers_own_letters():
    content = about(review=Review("A", "20270102101500+0100", 125, "M"))

    def footer(name):
        signed = replace(content, assessment=replace(content.assessment, verified_by=name))
        return draw_overlay(signed).crop((660, 780, 1200, 840)).tobytes()

    names = ("Dvořák", "Dvorak", "Dvoňák", "山田", "山本", "\u0e01")
    assert len(set(map(footer, names))) == len(names)
    assert footer("\u0e01") == footer("\u0e02")


@pytest.mark.parametrize("months", [125, 130, None])
def test_a_radiologists_comment_is_in_every_format(months, tmp_path):
    review = Review("A^B", "20270102101500+0100", months, "M", comment="short\0 4th\nmetacarpal.")
    content = about(review=review)
    sr, result = dataset_of(content, "sr"), content.assessment
    assert (result.status, result.verified_by) == ("assessed" if months else "rejected", "A^B")
    assert len(items(sr, "85151-9")) == (months is not None)
    assert sr.VerificationFlag == "VERIFIED"
    for text in (
        items(sr, "121073")[0].TextValue,
        text_of(dataset_of(content, "pdf")),
        PLAIN.write("fhir", content).content.decode(),
    ):
        assert "Short 4th metacarpal." in text
        assert "metacarpal.." not in text
    assert_valid(sr, tmp_path)
