import json
import re
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from support.clinical import estimated, verified

from boneage.clinical import wording
from boneage.clinical.assessment import Assessment
from boneage.clinical.follow_up import Visit
from boneage.clinical.norms import last_norm, norm_for
from boneage.clinical.subject import Subject
from boneage.training.report_labels import bone_age_in

STUDY = date(2026, 6, 1)
SPELT = r"(?:(\d+) years?)? ?(?:(\d+) months?)?"


def child(sex, age_months, height=None):
    return Subject(sex, STUDY - timedelta(round(30.4375 * age_months)), STUDY, height)


def ages_in(pattern, text):
    parts = [int(each or 0) for each in re.search(pattern.replace("AGE", SPELT), text).groups()]
    return [12 * years + months for years, months in zip(parts[::2], parts[1::2], strict=True)]


def side(value, low, high):
    return "delayed" if value < low else "advanced" if value > high else "normal"


@pytest.mark.parametrize(
    ("sex", "age", "months", "conclusion"),
    [
        ("F", 194, 124, "delayed"),
        ("F", 194, 177, "delayed"),
        ("F", 194, 178, "indeterminate"),
        ("F", 194, 216, "indeterminate"),
        ("M", 230, 177, "delayed"),
        ("M", 230, 179, "indeterminate"),
        ("M", 1, 0, "indeterminate"),
    ],
)
def test_past_the_tables_end_a_hand_below_its_last_row_is_delayed(sex, age, months, conclusion):
    result = estimated(child(sex, age), months)
    assert (result.z_score, result.conclusion) == (None, conclusion)
    assert result.impression.startswith("Bone age is delayed:") == (conclusion == "delayed")


@pytest.mark.parametrize(
    ("months", "half_interval", "conclusion"),
    [
        (12, 6, "indeterminate"),
        (20, 6, "indeterminate"),
        (23, 6, "advanced"),
        (1, 6, "delayed"),
        (12, 3, "normal"),
        (17, 3, "advanced"),
    ],
)
def test_an_interval_wider_than_the_normal_range_must_lie_on_one_side(
    months, half_interval, conclusion
):
    result = estimated(child("M", 12), months, half_interval)
    assert result.normal_range_months == (8.1, 15.9)
    assert result.conclusion == conclusion
    assert ("wider than the normal range" in result.impression) == (conclusion == "indeterminate")


def test_a_radiologists_own_reading_of_an_infant_has_a_conclusion():
    assert verified(child("M", 12), 13).conclusion == "normal"


def test_a_limit_that_would_print_as_the_delayed_age_is_moved_up():
    result = verified(Subject("F", date(2016, 3, 1), date(2027, 1, 4)), 106)
    assert result.conclusion == "delayed"
    assert "The normal range is 8 years 11 months to 12 years 10 months" in result.impression


@settings(max_examples=400)
@given(
    st.sampled_from("MF"),
    st.floats(3.1, 230),
    st.sampled_from([-2, 0, 2]),
    st.floats(-1.2, 1.2),
)
def test_no_printed_figure_contradicts_the_conclusion(sex, age, sds, offset):
    subject = child(sex, age)
    norm = norm_for(sex, round(subject.age_months, 1)) or last_norm(sex)
    result = verified(subject, norm.age_months + sds * norm.sd_months + offset)
    words, facts = result.impression, wording.facts(result)
    (months,) = ages_in("Bone age is AGE by", words)
    if result.z_score is not None:
        limits = ages_in("normal range is AGE to AGE[.]", words)
        assert side(months, *limits) == result.conclusion
        assert limits == pytest.approx(norm.range_months, abs=1.6)
        assert facts["Normal range"] == wording.span(limits)
        assert side(result.bone_age_months, *result.normal_range_months) == result.conclusion
        assert side(float(facts["Z-score"]), -2, 2) == result.conclusion
    elif result.conclusion == "delayed":
        assert months < ages_in(r"starts at AGE\.", words)[0]
        assert result.bone_age_months < result.delayed_below_months


@settings(max_examples=200)
@given(st.floats(-0.2, 0.2), st.floats(-0.5, 0.5), st.floats(138.3, 138.9))
def test_no_figure_is_minus_zero(offset, change, height):
    prior = Visit("2020-06-01", 48, round(120 + change, 1), "v1", False)
    result = estimated(child("M", 120, height), 120 + offset, priors=[prior])
    shown = [result.as_dict(), wording.height_facts(result), wording.change_facts(result)]
    assert not re.search(r"-0\.0+(?!\d)", json.dumps([*shown, wording.facts(result)]))


@pytest.mark.parametrize("age", [12, 114, 200])
@pytest.mark.parametrize("before", [10, 100, 170])
@pytest.mark.parametrize("months", [14, 124])
def test_every_kind_of_impression_reads_back_as_a_label(age, before, months):
    prior = Visit("2025-06-01", age - 12, before, "older", False)
    assert bone_age_in(estimated(child("F", age, 140), months, priors=[prior]).impression) == months


def test_a_record_without_the_later_fields_still_shows_its_figures():
    stored = {
        "source": None,
        "status": "assessed",
        "sex": "M",
        "bone_age_months": 125.0,
        "chronological_age_months": 122.6,
        "z_score": 0.24,
        "conclusion": "normal",
        "height_cm": 140.0,
        "predicted_adult_height_cm": 176.4,
        "adult_height_range_cm": [170.1, 182.7],
    }
    result = TypeAdapter(Assessment).validate_python(stored)
    facts = wording.facts(result) | wording.height_facts(result)
    assert (facts["Age"], facts["Normal range"]) == ("10 y 2 m", "8 y 7 m to 11 y 10 m")
    assert facts["Its range"] == "170 to 183 cm"
