"""Percentile, velocity, target height, Roche-Wainer-Thissen, and inputs that cannot be true."""

import csv
import re
from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from pydicom import Dataset
from support.clinical import estimated

from boneage.clinical import units, wording
from boneage.clinical.age import Age
from boneage.clinical.anatomy import REPORTED_REGIONS
from boneage.clinical.assessment import Assessment, Region
from boneage.clinical.follow_up import Visit
from boneage.clinical.height_for_age import heights_at
from boneage.clinical.plausibility import why_implausible_inputs
from boneage.clinical.stature import AdultHeight, roche_wainer_thissen
from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.imaging.subject import subject_of
from boneage.training.report_labels import bone_age_in

STUDY = date(2026, 6, 1)
BOY = Subject("M", None, STUDY, 153, None, 41, 165, 178, typed_age_months=180)
WHO = ReportStyle("who")


def rows_of(data, name):
    with (data.parent / "reference" / f"{name}.csv").open() as file:
        return [list(row.values()) for row in csv.DictReader(file)]


def methods(result):
    return [each.method for each in result.adult_heights]


def test_our_tables_are_the_published_ones(data):
    for sex, months, _, _, median, spread in rows_of(data, "who_stature_lms"):
        short = float(median) * (1 - 2 * float(spread))
        assert heights_at("who", sex, int(months)).z_score(short) == pytest.approx(-2, abs=0.001)
    for sex, months, *row in rows_of(data, "roche_wainer_thissen"):
        inputs = (101.25 if int(months) >= 24 else 100, 20, 170, 5, 1)
        expected = sum(float(factor) * each for factor, each in zip(row, inputs, strict=True))
        found = roche_wainer_thissen(100, 20, 170, sex, Age.of_months(int(months)), 60)
        assert found.adult_cm == pytest.approx(expected, abs=0.051)


def test_a_delayed_boy_past_bayley_and_pinneaus_table_has_the_other_prediction():
    result = estimated(BOY, 162)
    expected = 0.717 * 154.25 - 0.081 * 41 + 0.342 * 171.5 - 2.962 * 13.5 + 46.403
    assert result.adult_heights == [
        AdultHeight("roche-wainer-thissen", round(expected, 1), None, "within")
    ]
    assert result.predicted_adult_height_cm is None
    assert (result.target_height_cm, result.target_height_range_cm) == (178, (169.5, 186.5))
    assert "172 cm, within the target range (Roche-Wainer-Thissen)" in result.impression


def test_each_method_is_placed_against_the_target_and_an_advanced_hand_has_a_caution():
    girl = Subject("F", None, STUDY, 134, None, 32, 163, 180, typed_age_months=86)
    result = estimated(girl, 130)
    assert result.target_height_cm == 165
    assert [each.against_target for each in result.adult_heights] == ["below", "within"]
    assert result.adult_heights[0].cm == result.predicted_adult_height_cm
    assert "may be too high" in result.impression


@pytest.mark.parametrize(
    ("changes", "months", "reason"),
    [
        ({"typed_age_months": 192.1}, 150, "covers ages in the range 1 to 16 years"),
        ({"sex": "F", "typed_age_months": 168.1}, 150, "1 to 14 years"),
        ({"typed_age_months": None, "stated_age": Age.of_years(14)}, 150, "to the month"),
        ({"weight_kg": None}, 150, "needs the weight"),
        ({"father_cm": None}, 150, "needs both parents' heights"),
        ({}, 210, "still growing"),
        ({"height_cm": 195, "weight_kg": 90, "father_cm": 150}, 200, "less than the present"),
    ],
)
def test_where_roche_wainer_thissen_does_not_apply_the_impression_says_why(changes, months, reason):
    result = estimated(replace(BOY, **changes), months)
    assert "roche-wainer-thissen" not in methods(result)
    assert reason in result.impression


@pytest.mark.parametrize(
    ("changes", "cause", "left"),
    [
        ({"weight_kg": 90}, "weight of 90 kg .*pounds", ["bayley-pinneau"]),
        ({"weight_kg": 41_000}, "weight .*grams", ["bayley-pinneau"]),
        ({"mother_cm": 1.65}, "mother's height .*metres", ["bayley-pinneau"]),
        ({"father_cm": 70}, "father's height .*inches", ["bayley-pinneau"]),
        ({"father_cm": 5.9}, "father's height .*feet", ["bayley-pinneau"]),
        ({"height_cm": 1.53}, "height .*in metres", []),
        ({"height_cm": 60}, "height .*inches", []),
        ({"height_cm": 1530}, "height .*millimetres", []),
        ({"height_cm": 15_300}, "height .*PatientSize", []),
    ],
)
def test_a_wrong_unit_is_named_and_nothing_is_worked_out_from_it(changes, cause, left):
    subject = replace(BOY, **changes)
    result, why = estimated(subject, 150), why_implausible_inputs(subject)
    assert re.search(cause, why)
    assert why[1:] in result.impression
    assert methods(result) == left
    assert (result.target_height_cm is None) == bool({"mother_cm", "father_cm"} & set(changes))
    assert (result.visit.height_cm is None) == ("height_cm" in changes)


@given(st.sampled_from("MF"), st.floats(0, 216), st.floats(-3, 3), st.floats(0, 1))
def test_an_ordinary_child_passes_in_kilograms_and_never_in_pounds(sex, age, z_score, build):
    height = heights_at("who", sex, age).cm(z_score)
    kg = (14.5 + max(0, age - 96) / 30 + 10 * build) * (height / 100) ** 2
    child = Subject(sex, height_cm=height, weight_kg=kg, typed_age_months=age)
    assert why_implausible_inputs(child) is None
    assert "pounds" in why_implausible_inputs(replace(child, weight_kg=kg / units.KG_PER_POUND))


@pytest.mark.parametrize(
    ("style", "age", "height", "reference", "percentile"),
    [
        (WHO, 0, 49.9, "who", 50.3),
        (ReportStyle(), 23, 86.9, "who", 49.5),
        (WHO, 23.9, 87.7, "who", 49.5),
        (WHO, 60, 110, "who", 50.3),
        (ReportStyle(), 24, 86.5, "cdc", 50.5),
        (WHO, 228.1, 170, "who", None),
    ],
)
def test_the_percentile_is_by_the_sites_chart_and_by_whos_for_an_infant(
    style, age, height, reference, percentile
):
    result = estimated(Subject("M", height_cm=height, typed_age_months=age), age, style=style)
    assert (result.height_reference, result.height_percentile) == (reference, percentile)


@pytest.mark.parametrize(
    ("earlier", "velocity", "note"),
    [
        ({"2024-06-01": 140, "2025-06-01": 147}, 6.0, "6.0 cm per year since 2025-06-01"),
        ({"2024-06-01": 140, "2025-06-01": None, "2026-05-01": 152}, 6.5, "since 2024-06-01"),
        ({"2025-06-01": 153}, None, "may have been copied"),
        ({"2025-06-01": 155}, None, "is less than on 2025-06-01"),
        ({"2025-06-01": 120}, None, "faster"),
    ],
)
def test_velocity_is_from_the_latest_height_that_is_far_enough_back(earlier, velocity, note):
    priors = [Visit(day, 168, 145, "v1", False, cm) for day, cm in earlier.items()]
    result = estimated(BOY, 150, priors=priors)
    assert result.height_velocity_cm_per_year == velocity
    assert note in result.impression


@pytest.mark.parametrize(
    ("cm", "digits", "words"),
    [
        (152.4, 1, "5 ft 0 in"),
        (182.8, 1, "6 ft 0 in"),
        (171.2, 1, "5 ft 7.4 in"),
        (182, 0, "6 ft 0 in"),
    ],
)
def test_feet_and_inches_carry_over(cm, digits, words):
    assert units.length(cm, "feet-inches", digits) == words


@given(st.floats(150, 200))
def test_a_printed_prediction_bears_out_its_place_against_the_target(father):
    result = estimated(replace(BOY, father_cm=round(father, 1)), 150)
    low, high = result.target_height_range_cm
    for each in result.adult_heights:
        shown = float(wording.adult_height(result, each).removesuffix(" cm"))
        assert each.against_target == (
            "below" if shown < low else "above" if shown > high else "within"
        )


@pytest.mark.parametrize(
    ("sex", "months", "unnamed"),
    [("M", 12, 13), ("M", 30, 12), ("F", 30, 1), ("M", 80, 1), ("F", 80, 0)],
)
def test_a_bone_has_no_age_before_its_epiphysis(sex, months, unnamed):
    regions = tuple(Region(name, (0, 0, 1, 1), 25) for name in REPORTED_REGIONS)
    result = estimated(Subject(sex), months, regions=regions)
    names = [each.name for each in result.regions if each.bone_age_months is None]
    assert (len(names), "ulna" in names, result.carpal_age_months) == (unnamed, unnamed > 0, 25)


@given(
    st.integers(0, 228), st.floats(0, 240), st.floats(-5, 5), st.sampled_from(["cm", "feet-inches"])
)
def test_the_bone_age_can_be_read_back_from_any_impression(months, age, z_score, chosen):
    height = round(heights_at("cdc", "M", age).cm(z_score), 1)
    weight = round(17 * (height / 100) ** 2, 1)
    child = replace(BOY, typed_age_months=age, height_cm=height, weight_kg=weight, side="left")
    prior = Visit("2025-06-01", max(0, age - 12), max(0, months - 14), "v0", False, height - 5)
    ages = {"carpals": months + 7, "metacarpal_3": age}
    regions = tuple(Region(name, (0, 0, 1, 1), each) for name, each in ages.items())
    result = estimated(child, months, 10, [prior], regions, ReportStyle(height_units=chosen))
    assert bone_age_in(result.impression) == months
    assert result.bone_age_minus_age_months == pytest.approx(months - age, abs=0.051)
    assert "left hand" in result.impression


def test_a_typed_age_outranks_a_header_and_may_not_contradict_typed_dates():
    header = Subject("M", date(2016, 6, 1), STUDY, stated_age=Age.of_years(10))
    result = estimated(header.overridden_by(Subject.parse(None, None, None, age_months="0")), 6)
    assert result.chronological_age_months == 0
    assert "dates contradict it" in result.impression
    assert Subject.parse("M", "2016-06-01", STUDY, age_months="120,4").age_months == 120.4
    with pytest.raises(InputError, match="contradicts"):
        Subject.parse("M", "2016-06-01", STUDY, age_months=10)


def coded_height(loinc, number, unit):
    item, name, units_code = Dataset(), Dataset(), Dataset()
    name.CodeValue, units_code.CodeValue = loinc, unit
    item.ConceptNameCodeSequence, item.MeasurementUnitsCodeSequence = [name], [units_code]
    item.NumericValue = number
    return item


def test_a_header_gives_the_weight_the_side_and_coded_heights_of_the_parents():
    header, request, protocol = Dataset(), Dataset(), Dataset()
    header.PatientWeight, header.ImageLaterality = "41.5", "R"
    header.AcquisitionContextSequence = [Dataset(), coded_height("83846-6", "1.65", "m")]
    protocol.ProtocolContextSequence = [coded_height("83845-8", "70", "[in_i]")]
    request.ScheduledProtocolCodeSequence = [protocol]
    header.RequestAttributesSequence = [request]
    assert subject_of(header) == Subject(
        weight_kg=41.5, mother_cm=165, father_cm=177.8, side="right"
    )
    header = Dataset()
    header.PatientWeight = "0"
    assert subject_of(header) == Subject()


def test_a_record_with_only_the_released_keys_still_shows_its_prediction():
    stored = {
        "source": None,
        "status": "assessed",
        "sex": "M",
        "bone_age_months": 159,
        "chronological_age_months": 156,
        "height_cm": 152.4,
        "height_z_score": -0.47,
        "predicted_adult_height_cm": 171.2,
        "adult_height_range_cm": [165, 177],
    }
    assert wording.height_facts(TypeAdapter(Assessment).validate_python(stored)) == {
        "Height": "152.4 cm",
        "Height z-score": "-0.47",
        "Predicted adult (Bayley-Pinneau)": "171 cm",
        "Its range": "165 to 177 cm",
    }
