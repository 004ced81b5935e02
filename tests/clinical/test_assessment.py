import csv
from datetime import date, datetime

import pytest

from boneage.clinical.assessment import Estimate, Region
from boneage.clinical.interpretation import interpret
from boneage.clinical.norms import norm_for
from boneage.clinical.subject import Subject
from boneage.errors import InputError

STUDY = date(2026, 6, 1)
BOY_OF_TEN = Subject("M", date(2016, 6, 1), STUDY)


def estimate(months, young=False):
    return Estimate(months, (max(0, months - 10), months + 10), (), young)


@pytest.mark.parametrize(
    ("months", "z_score", "conclusion"),
    [
        (120.0, 0.0, "normal"),
        (100.4, -2.0, "normal"),
        (100.3, -2.01, "delayed"),
        (139.6, 2.0, "normal"),
        (139.7, 2.01, "advanced"),
    ],
)
def test_the_normal_range_is_two_sd_round_chronological_age(months, z_score, conclusion):
    result = interpret(BOY_OF_TEN, estimate(months))
    assert result.chronological_age_months == 120.0
    assert (result.z_score, result.conclusion, result.warnings) == (z_score, conclusion, [])


def test_the_sd_is_interpolated_and_never_extrapolated():
    assert norm_for("F", 126).sd_months == pytest.approx((11.73 + 11.94) / 2)
    assert [norm_for("M", 204.1), norm_for("F", 192.1), norm_for("F", 2.9)] == [None] * 3


def test_our_table_is_the_published_one(data):
    with (data.parent / "reference" / "brush_skeletal_age.csv").open() as file:
        rows = list(csv.DictReader(file))
    ours = [norm_for(r["sex"], float(r["chronological_age_months"])).sd_months for r in rows]
    assert ours == pytest.approx([float(row["sd_months"]) for row in rows])


@pytest.mark.parametrize(
    ("born", "seen", "cause"),
    [
        (None, STUDY, "birth date is missing"),
        (date(1900, 1, 1), STUDY, "placeholder"),
        (date(1858, 11, 17), STUDY, "placeholder"),
        (date(1970, 1, 1), STUDY, "placeholder"),
        (date(2026, 6, 2), STUDY, "after the study"),
        (date(2016, 6, 1), None, "study date is missing"),
    ],
)
def test_without_a_real_age_there_is_a_bone_age_but_no_z_score(born, seen, cause):
    result = interpret(Subject("F", born, seen), estimate(100))
    assert (result.status, result.bone_age_months) == ("assessed", 100)
    assert (result.chronological_age_months, result.z_score) == (None, None)
    assert result.conclusion == "indeterminate"
    assert cause in result.warnings[0]


def test_mature_and_very_young_hands_are_assessed_with_a_warning():
    mature = interpret(BOY_OF_TEN, estimate(215))
    young = interpret(BOY_OF_TEN, estimate(9, young=True))
    assert (mature.status, young.status) == ("assessed", "assessed")
    assert "maturity" in mature.warnings[0]
    assert "younger" in young.warnings[1]
    assert "birth date may be wrong" in young.warnings[0]


@pytest.mark.parametrize(
    ("carpals", "fingers", "warnings"),
    [
        (90, 120, ["the hand reads 30 months younger in the carpals than in the short bones"]),
        (144, 120, ["the hand reads 24 months older in the carpals than in the short bones"]),
        (100, 120, []),
        (160, 190, []),
    ],
)
def test_a_marked_gap_between_carpals_and_short_bones_is_flagged(carpals, fingers, warnings):
    ages = {
        "carpals": carpals,
        "radius": 0,
        "metacarpal_3": fingers - 5,
        "distal_phalanx_1": fingers + 5,
    }
    regions = tuple(Region(name, (0, 0, 1, 1), age) for name, age in ages.items())
    assert interpret(BOY_OF_TEN, Estimate(120, (110, 130), regions, False)).warnings == warnings


def test_typed_details_are_read_or_refused():
    assert Subject.parse(" male", "2016-06-01", datetime(2026, 6, 1, 9)) == BOY_OF_TEN
    with pytest.raises(InputError, match="YYYY-MM-DD"):
        Subject.parse("M", "01/02/2016", None)
    with pytest.raises(InputError, match="M or F"):
        Subject.parse("O", None, None)
