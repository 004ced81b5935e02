import csv
from dataclasses import replace
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.clinical import estimated, verified

from boneage.clinical import wording
from boneage.clinical.age import Age
from boneage.clinical.assessment import Estimate, Review
from boneage.clinical.follow_up import Visit
from boneage.clinical.height_for_age import heights_at
from boneage.clinical.impression import impression
from boneage.clinical.interpretation import interpret, verify
from boneage.clinical.standards import STANDARD_MONTHS, Standard, nearest_standard
from boneage.clinical.stature import bayley_pinneau
from boneage.clinical.subject import Subject, parse_height
from boneage.errors import InputError

BOY = Subject("M", date(2013, 6, 1), date(2026, 6, 1), 152.4)


def result(months=159, subject=BOY):
    return interpret(subject, Estimate(months, (months - 10, months + 10), (), False))


def predicted(height, sex, age, bone_age, interval=None):
    return bayley_pinneau(height, sex, Age.of_months(age), bone_age, interval)


def reference(data, name):
    with (data.parent / "reference" / f"{name}.csv").open() as file:
        return [list(row.values()) for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("sex", "age", "bone_age", "inches", "adult"),
    [("M", 156, 159, 60, 67.4), ("F", 144, 123, 55, 62.2)],
)
def test_bayley_and_pinneaus_own_examples(sex, age, bone_age, inches, adult):
    assert round(predicted(2.54 * inches, sex, age, bone_age).adult_cm / 2.54, 1) == adult


def test_our_tables_are_the_published_ones(data):
    gaps = {"average": 0, "accelerated": 12, "retarded": -12}
    for sex, group, months, percent in reference(data, "bayley_pinneau"):
        height = 1.7 * float(percent)
        assert predicted(height, sex, int(months) - gaps[group], int(months)).adult_cm == 170
    for sex, months, *lms in reference(data, "cdc2000_stature_lms"):
        power, median, spread = map(float, lms)
        short = median * (1 - 2 * power * spread) ** (1 / power)
        assert round(heights_at("cdc", sex, float(months)).z_score(short), 2) == -2
    errors = [row[:2] + row[4:5] for row in reference(data, "bayley_pinneau_error")]
    errors += [row[:2] + row[3:] for row in reference(data, "bayley_pinneau_error_standardization")]
    for sex, months, _ in errors:
        inches = [float(row[2]) for row in errors if row[:2] == [sex, months]]
        found = predicted(150, sex, int(months), int(months))
        error = found.adult_range_cm[1] - found.adult_cm
        assert error > 2 * 2.54 * max(inches) - 0.11
        assert len(inches) == 1 or error < 2 * 2.54 * max(inches) + 0.11
    plates = reference(data, "greulich_pyle_plates")
    assert len(plates) == sum(map(len, STANDARD_MONTHS.values()))
    for sex, number, months, _ in plates:
        assert nearest_standard(sex, int(months) + 1) == Standard(int(number), int(months))


@pytest.mark.parametrize(
    ("height", "age", "bone_age", "reason"),
    [
        (60, 156, 159, "60 cm is not plausible"),
        (1.52, 156, 159, "not plausible"),
        (15240, 156, 159, "not plausible"),
        (150, 180, 157, "boys with delayed maturity covers bone ages in the range 6 to 13 years"),
        (110, 60, 60, "7 to 18.5 years"),
        (80, 12, 12, "7 to 18.5 years"),
    ],
)
def test_where_there_is_no_adult_height_there_is_a_reason(height, age, bone_age, reason):
    found = result(bone_age, Subject("M", height_cm=height, typed_age_months=age))
    assert (found.predicted_adult_height_cm, found.adult_heights) == (None, [])
    assert reason in found.no_adult_height_reason


@given(st.floats(40, 230), st.sampled_from("MF"), st.floats(0, 260), st.floats(0, 240))
def test_a_child_is_never_predicted_to_shrink(height, sex, age, bone_age):
    height = round(height, 1)
    found = predicted(height, sex, age, bone_age, (bone_age - 10, bone_age + 10))
    assert (found.adult_cm is None) != (found.reason is None)
    if found.adult_cm:
        assert height <= found.adult_range_cm[0] <= found.adult_cm < found.adult_range_cm[1]


def test_a_delayed_girl_has_the_error_of_her_bone_age_and_its_interval():
    girl = Subject("F", date(2010, 6, 1), date(2026, 6, 1), 135)
    by_eye, by_model = verified(girl, 132), estimated(girl, 132)
    error = 2 * 2.54 * 1.15
    assert by_eye.adult_height_range_cm == pytest.approx((147.1 - error, 147.1 + error), abs=0.1)
    tallest, shortest = (verified(girl, each).predicted_adult_height_cm for each in (122, 142))
    assert by_model.adult_height_range_cm == pytest.approx(
        (shortest - error, tallest + error), abs=0.1
    )


@given(st.sampled_from("MF"), st.integers(100, 140), st.sampled_from([-12, 12]))
def test_near_a_switch_the_table_is_named_and_the_range_covers_both(sex, months, gap):
    seen = date(2026, 6, 1)
    born = [seen - timedelta(round(30.4375 * (months - gap)) + days) for days in (-9, 9)]
    both = [verified(Subject(sex, each, seen, 135), months) for each in born]
    for one, other in (both, both[::-1]):
        assert one.adult_height_other_tables == [other.adult_height_table]
        assert f"table for {one.adult_height_table} maturity" in one.impression
        low, high = one.adult_height_range_cm
        assert low < other.predicted_adult_height_cm < high


def test_a_typed_height_takes_a_comma_and_nothing_that_is_no_number():
    assert parse_height("141,5") == parse_height(141.5) == 141.5
    for typed in ("tall", "nan", "-3", "0", "inf", ""):
        with pytest.raises(InputError, match="height"):
            parse_height(typed)


def test_the_impression_can_be_pasted_as_it_is():
    prior = Visit("2025-06-01", 144, 141, "older", False)
    assert impression(replace(result(), priors=[prior], model_version="newer")) == (
        "Bone age is within the normal range: 3 months ahead of chronological age "
        "(z-score +0.29).\n"
        "Bone age is 13 years 3 months by the male Greulich-Pyle standards.\n"
        "Automated estimate; the model's 90% interval is 12 years 5 months to 14 years 1 month.\n"
        "The nearest standard is 13 years (no. 23).\n"
        "Chronological age is 13 years.\n"
        "The normal range is 11 years 3 months to 14 years 9 months.\n"
        "It is taken as chronological age plus or minus 2 SD (Brush Foundation); SD 10.4 months.\n"
        "On 2025-06-01 bone age was 11 years 9 months; on 2026-06-01 it has increased by 1 year "
        "6 months.\n"
        "The rate over that interval is 1.5 years per year.\n"
        "The earlier study was read with another model version, older.\n"
        "Height is 152.4 cm (CDC percentile 32, z-score -0.47).\n"
        "Predicted adult height is 171 cm (Bayley-Pinneau table for average maturity, with the "
        "range widened to cover advanced maturity; range 155 to 188 cm).\n"
        "Single frontal view of the hand and wrist.\n"
        "Bone morphology was not assessed by the software."
    )


def test_studies_a_few_weeks_apart_give_a_change_and_no_rate():
    soon = replace(result(), priors=[Visit("2026-05-01", 155, 161, None, False)])
    assert (soon.change.months, soon.change.per_year) == (-2, None)
    assert "it reads 2 months younger." in impression(soon)


@pytest.mark.parametrize(
    ("day", "before", "per_year", "doubted"),
    [
        ("2025-06-01", 111, 4, False),
        ("2025-06-01", 110, None, True),
        ("2025-06-01", 171, None, False),
        ("2025-06-01", 172, None, True),
        ("2026-05-01", 149, None, False),
        ("2026-05-01", 130, None, True),
        ("2026-06-01", 100, None, True),
    ],
)
def test_a_change_that_no_child_could_show_is_a_doubt_and_no_rate(day, before, per_year, doubted):
    found = estimated(BOY, 159, priors=[Visit(day, 144, before, "v1", False)])
    assert found.change.per_year == per_year
    assert ("per year" in found.impression) == (per_year is not None)
    assert (f"comparison with {day} is in doubt" in found.impression) == doubted
    assert (wording.change_facts(found).get("Per year") == "In doubt") == doubted


def test_a_correction_moves_all_that_follows_from_the_age():
    accepted, corrected = (
        verify(BOY, Review("A^B", "", m, "M", 152.4), Estimate(159, (149, 169), (), False))
        for m in (159, 120)
    )
    assert accepted == replace(result(), verified_by="A^B", model_bone_age_months=159)
    assert (corrected.conclusion, corrected.interval_months) == ("delayed", None)
    assert corrected.predicted_adult_height_cm == result(120).predicted_adult_height_cm
    assert "as read by the radiologist" in impression(corrected)
    by_eye = verify(BOY, Review("A^B", "", 120, "M", 152.4), None)
    assert by_eye == replace(corrected, model_bone_age_months=None)
    assert verify(BOY, Review("A^B", "", 120, "M"), None).predicted_adult_height_cm is None


@given(st.floats(90, 110), st.floats(99, 130))
def test_the_change_in_words_is_that_between_the_printed_ages(before, now):
    prior = Visit("2025-06-01", 144, round(before, 1), None, False)
    words = impression(replace(result(now), priors=[prior]))
    moved = round(round(now, 1)) - round(prior.bone_age_months)
    assert ("is unchanged" if moved == 0 else f" {wording.spelt_out(abs(moved))}") in words.split(
        "; on"
    )[1]
