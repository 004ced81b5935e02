from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.images import hand_pixels
from support.servers import run

from boneage.training.label_check import Comparison, label_fault
from boneage.training.manifest import Case

seeds, counts = st.integers(0, 2**16), st.integers(30, 120)


def table(seed, count, mistake, *, swapped=False):
    """Hands of both sexes, whose labels are one reader's before the mistake is made."""
    rng = np.random.default_rng(seed)
    months, male = rng.uniform(40, 200, count), np.arange(count) % 2 == 0
    as_other_sex = months + np.where(male, -22, 22)
    labels = mistake(months + rng.normal(0, 8, count))
    estimates = (as_other_sex, months) if swapped else (months, as_other_sex)
    return [
        Comparison(Case("", Path("hand.png"), "M" if boy else "F", label), *pair)
        for boy, label, *pair in zip(male, labels, *estimates, strict=True)
    ]


@given(seeds, counts, st.floats(-14, 14))
def test_a_sites_own_bias_and_one_mistyped_label_pass(seed, count, bias):
    def one_slip(labels):
        return np.append(labels[:-1] + bias, labels[-1] / 10)

    assert label_fault(table(seed, count, one_slip)) is None


MISTAKES = {
    "the bone ages look like years": lambda labels: np.round(labels / 12),
    "look like weeks": lambda labels: labels * 4.35,
    "look like days": lambda labels: labels * 30.4,
    "some of the bone ages look like years": lambda labels: np.append(
        labels[: len(labels) // 3] / 12, labels[len(labels) // 3 :]
    ),
    "belong to other images": lambda labels: np.roll(labels, 1),
    "other images": lambda labels: np.full(len(labels), 120),
    "no difference between readers": lambda labels: labels + 48,
}


@pytest.mark.parametrize("cause", MISTAKES)
@given(seeds, counts)
def test_a_mistake_is_named(cause, seed, count):
    assert cause in label_fault(table(seed, count, MISTAKES[cause]))


@given(seeds, counts)
def test_swapped_sexes_are_named(seed, count):
    assert "sexes look swapped" in label_fault(table(seed, count, np.array, swapped=True))


@pytest.mark.parametrize("command", ["calibrate", pytest.param("train", marks=pytest.mark.torch)])
def test_years_in_the_months_column_make_no_model(command, tmp_path):
    lines = ["image,sex,bone_age_months"]
    for number in range(4):
        Image.fromarray(hand_pixels(4)).save(tmp_path / f"{number}.png")
        lines.append(f"{number}.png,M,10.5")
    (tmp_path / "site.csv").write_text("\n".join(lines))
    finished = run(command, tmp_path / "site.csv", "--out", tmp_path / "ours")
    assert "look like years" in finished.stderr
    assert not (tmp_path / "ours").exists()
