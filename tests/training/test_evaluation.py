from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.images import hand_pixels
from support.servers import records, run

from boneage.clinical.assessment import Estimate
from boneage.models.method import Prediction
from boneage.training.calibration import fit_calibration
from boneage.training.evaluation import Evaluation, Scored
from boneage.training.manifest import Case


def test_scores_of_a_worked_case(model):
    rows = [("M", 100, 103), ("M", 120, 110), ("F", 30, 55), ("F", 190, 188)]
    scored = [
        Scored(Case("", Path(), sex, label), Estimate(age, (age - 9, age + 9), (), False))
        for sex, label, age in rows
    ]
    scores = Evaluation(model.card, scored, rejected=1, unreadable=2).scores()
    assert (scores["images"], scores["mae_months"], scores["bias_months"]) == (7, 10, 4)
    assert scores["rmse_months"] == pytest.approx((738 / 4) ** 0.5, abs=0.001)
    assert [scores[f"within_{months}_months"] for months in (6, 12, 24)] == [0.5, 0.75, 0.75]
    assert scores["interval_coverage"] == 0.5
    assert 2 <= scores["mae_interval_months"][0] < 10 < scores["mae_interval_months"][1] <= 25
    assert {sex: each["bias_months"] for sex, each in scores["by_sex"].items()} == {
        "M": -3.5,
        "F": 11.5,
    }
    assert [each["mae_months"] for each in scores["by_age"].values()] == [25, 6.5, 2]


def test_calibration_finds_each_sexs_bias_and_the_normal_quantile():
    rng = np.random.default_rng(0)
    predictions = [
        (Prediction(100, spread, {}), sex, 100 + bias + rng.normal(0, spread))
        for sex, bias in (("M", 3), ("F", -5))
        for spread in rng.uniform(3, 12, 4000)
    ]
    calibration = fit_calibration(predictions, 24, {})
    assert calibration.offsets_months == pytest.approx({"M": 3, "F": -5}, abs=0.3)
    assert calibration.spread_factor == pytest.approx(1.645, abs=0.05)
    assert fit_calibration(predictions[:4000], 24, {"F": -1.5}).offsets_months["F"] == -1.5


def test_the_interval_holds_nine_in_ten_at_every_age():
    rng = np.random.default_rng(0)
    ages = rng.uniform(20, 200, 4000)
    labels = ages + rng.normal(0, np.interp(ages, (20, 100, 200), (3, 11, 4)))
    predictions = [(Prediction(age), "M", label) for age, label in zip(ages, labels, strict=True)]
    calibration = fit_calibration(predictions[::2], 24, {})
    low, high = np.array([calibration.interval(age, 1, "M") for age in ages]).T
    covered = (low <= labels) & (labels <= high)
    for band in range(5):
        assert 0.86 < covered[1::2][ages[1::2] // 40 == band].mean() < 0.94


@given(st.floats(-24, 264), st.floats(0, 60), st.sampled_from([("M", 228), ("F", 216)]))
def test_age_and_interval_stay_inside_the_atlas(model, months, spread, oldest):
    sex, last = oldest
    age = model.card.calibration.age(months, sex)
    low, high = model.card.calibration.interval(age, spread, sex)
    assert 0 <= low <= age <= high <= last


def test_one_mistyped_label_does_not_move_an_offset():
    predictions = [(Prediction(100), "M", label) for label in [100] * 30 + [10]]
    assert fit_calibration(predictions, 24, {}).offsets_months["M"] == 0


def manifest(folder, labels):
    lines = ["id,image,sex,bone_age_months"]
    for number, label in enumerate(labels):
        Image.fromarray(hand_pixels(4)).save(folder / f"{number}.png")
        lines.append(f"<b>{number},{number}.png,M,{label}")
    (folder / "site.csv").write_text("\n".join(lines))
    return folder / "site.csv"


def test_a_site_can_recalibrate_to_its_own_labels(tmp_path):
    labels, out = manifest(tmp_path, range(125, 165)), tmp_path / "ours"
    assert run("calibrate", labels, "--out", out).returncode == 0
    before, after = (
        records(run("evaluate", labels, "--json", *m))[0] for m in ([], ["--model", out])
    )
    assert after["bias_months"] == pytest.approx(before["bias_months"] / 3, abs=0.01)
    assert after["interval_coverage"] >= 0.9 > before["interval_coverage"]
    assert after["model_version"] != before["model_version"]
    few = run("calibrate", manifest(tmp_path, [120] * 3), "--out", tmp_path / "few")
    assert "needs 30 usable hands" in few.stderr


@pytest.mark.parametrize("labels", [[120], [60, 120, 121]])
def test_the_page_stands_alone_and_keeps_ids_as_text(tmp_path, labels):
    finished = run("evaluate", manifest(tmp_path, labels), "--page", tmp_path / "page.html")
    assert "Within 12" in finished.stdout
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<svg"), page.count("data:image/jpeg")) == (3, len(labels))
    assert "&lt;b&gt;0" in page
    assert [each for each in ("<b>", "http:", '"nan"') if each in page] == []
