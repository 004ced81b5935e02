from pathlib import Path

import numpy as np
import pytest

from boneage.clinical.assessment import Estimate
from boneage.errors import NotAssessableError
from boneage.training.agreement import bootstrap_interval, icc, limits_of_agreement
from boneage.training.comparison import IMAGE_COLUMNS, difference, image_rows
from boneage.training.evaluation import Evaluation, Scored, score_table
from boneage.training.manifest import Case


def test_the_icc_of_shrout_and_fleiss_worked_example():
    """Psychological Bulletin 1979, tables 2 and 4. The other five forms give 0.17 to 0.91."""
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert icc(np.array(ratings)) == pytest.approx(0.29, abs=0.005)


def test_the_limits_of_bland_and_altmans_worked_example():
    """Lancet 1986: two peak flow meters differ by a mean of -2.1, with an SD of 38.8."""
    large = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
    mini = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
    expected = (-2.1 - 1.96 * 38.8, -2.1 + 1.96 * 38.8)
    assert limits_of_agreement(np.subtract(large, mini)) == pytest.approx(expected, abs=0.1)


def test_the_bootstrap_of_a_mean_is_near_the_normal_interval():
    sample = np.random.default_rng(1).normal(0, 10, 400)
    half = 1.96 * sample.std() / 20
    expected = (sample.mean() - half, sample.mean() + half)
    assert bootstrap_interval(sample) == pytest.approx(expected, abs=0.1)


def test_groups_pairs_and_rows_follow_the_hands(model):
    cases = [Case(str(n), Path(str(n)), "F", 100 + 9 * n, group="AAAB"[n]) for n in range(4)]

    def evaluation(errors, failures):
        ages = [(case, case.months + error) for case, error in errors]
        scored = [Scored(case, Estimate(age, (0, 240), (), False)) for case, age in ages]
        return Evaluation(model.card, scored, len(failures), 0, {}, failures, is_grouped=True)

    first = evaluation(zip(cases, (30, 2, 12, 22), strict=True), {})
    failure = {cases[0]: NotAssessableError("no hand")}
    second = evaluation(zip(cases[1:], (1, 11, 21), strict=True), failure)
    paired = difference(second, first)
    assert (paired["paired"], paired["mae_interval_months"]) == (3, [-1, -1])
    groups = second.scores()["by_group"]
    assert groups["A"]["limits_of_agreement_months"] == pytest.approx([-7.859, 19.859])
    assert (groups["B"]["limits_of_agreement_months"], groups["B"]["icc"]) == (None, None)
    assert score_table(second.scores())[-1][:3] == ["B", "1", "21.00"]
    rows = [dict(zip(IMAGE_COLUMNS, row, strict=True)) for row in image_rows(second, cases)]
    assert [(row["status"], row["error_months"]) for row in rows[:2]] == [
        ("rejected", None),
        ("assessed", 1),
    ]
