from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.clinical import estimated
from support.images import hand

from boneage.clinical import wording
from boneage.clinical.age import Age
from boneage.clinical.subject import Subject
from boneage.imaging.subject import subject_of


def stated(age, born="", **header):
    header = {"PatientBirthDate": born, "StudyDate": "20260301", "PatientAge": age} | header
    return subject_of(hand(**header))


@pytest.mark.parametrize(
    ("born", "seen", "spoken"),
    [
        ("2025-01-01", "2026-03-01", "1 year 2 months"),
        ("2025-01-02", "2026-03-01", "1 year 1 month"),
        ("2017-03-01", "2026-03-01", "9 years"),
        ("2016-02-29", "2026-02-28", "10 years"),
        ("2024-07-01", "2025-01-31", "6 months"),
    ],
)
def test_age_is_spoken_in_calendar_months(born, seen, spoken):
    result = estimated(Subject.parse("F", born, seen), 60)
    assert f"Chronological age is {spoken}." in result.impression


@given(st.dates(date(2000, 1, 1), date(2020, 1, 1)), st.integers(0, 8000))
def test_calendar_months_stay_within_a_month_of_the_days(born, days):
    age = Age.between(born, born + timedelta(days))
    assert -0.15 < age.months - age.calendar_months < 1.15


@pytest.mark.parametrize(
    ("born", "age", "months"),
    [
        ("", "111M", 111),
        ("", "9y", 114),
        ("", "026W", 6),
        ("", "183D", 6),
        ("20160101", "111M", 111),
        ("20160101", "009Y", 114),
        ("20270101", "111M", 111),
        ("19000101", "111M", 111),
        ("18581117", "009Y", 114),
        ("20160101", "010Y", 122),
        ("20160101", "121M", 122),
        ("20160102", "111M", 121.9),
        ("19000101", "026Y", None),
        ("19700101", "056Y", None),
        ("", "126Y", None),
        ("", "000Y", None),
        ("", "111", None),
    ],
)
def test_patient_age_stands_in_for_a_missing_or_anonymised_birth_date(born, age, months):
    result = estimated(stated(age, born), 111)
    assert result.chronological_age_months == months
    assert (result.z_score is None) == (months is None)
    overruled = any("patient age is used" in each for each in result.warnings)
    assert overruled == bool(born and months in (111, 114))


def test_patient_age_stands_in_for_a_missing_study_date():
    assert stated("111M", "20161201", StudyDate="").age_months == 111


def test_a_typed_birth_date_is_believed():
    typed = Subject(birth_date=date(2016, 1, 1))
    assert stated("111M", "20160101").overridden_by(typed).age.calendar_months == 122


@pytest.mark.parametrize(
    ("months", "conclusion"),
    [
        (85, "delayed"),
        (92, "indeterminate"),
        (98, "indeterminate"),
        (114, "normal"),
        (130, "indeterminate"),
        (145, "advanced"),
    ],
)
def test_whole_years_give_a_conclusion_only_if_it_holds_all_year(months, conclusion):
    result = estimated(stated("009Y"), months)
    assert result.conclusion == conclusion
    assert ("only in whole years" in result.impression) == (conclusion == "indeterminate")
    assert wording.facts(result)["Age"] == "9 y"


@pytest.mark.parametrize("stated_age", [None, Age.of_months(111)])
def test_a_study_in_the_future_has_no_conclusion_and_no_heights(stated_age):
    seen = date.today() + timedelta(3)
    result = estimated(Subject("M", seen - timedelta(4700), seen, 150, stated_age), 120)
    assert (result.bone_age_months, result.conclusion) == (120, "indeterminate")
    assert result.z_score is result.height_z_score is result.predicted_adult_height_cm is None
    assert "the study date is in the future" in result.warnings[0]
    assert "the study date is in the future" in result.no_adult_height_reason


def test_a_study_of_today_is_not_in_the_future():
    assert Subject("M", date(2020, 1, 2), date.today()).why_no_age is None
