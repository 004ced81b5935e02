"""Each paper's own mathematics, on cases small enough to work by hand."""

import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from torch.testing import assert_close

from boneage.errors import NotAssessableError
from boneage.models.losses import expected_age, label_distribution
from boneage.models.method import Prediction, Weights
from boneage.models.methods import method_named
from boneage.models.methods.four_region.fingertips import silhouette
from boneage.models.methods.maal import network as maal
from boneage.models.methods.maal.recipe import TemporalEnsemble, divergence, ramp
from boneage.models.methods.mscs import method as mscs
from boneage.models.methods.mscs.recipe import hinge
from boneage.models.methods.rbfcl.fitting import fit_components, fit_regressor
from boneage.models.methods.rbfcl.regressors import components, predict
from boneage.models.methods.unet_transformer.method import centroids
from boneage.models.methods.unet_transformer.network import regularised_softmax
from boneage.models.methods.unet_transformer.recipe import square_masks
from boneage.models.schedule import Schedule

pytestmark = pytest.mark.torch


def test_a_label_becomes_a_gaussian_of_three_months():
    about_nine, newborn = label_distribution(torch.tensor([108.0, 0.0]), 241, 3)
    assert float(about_nine[108]) == pytest.approx(1 / (3 * math.sqrt(2 * math.pi)))
    assert float(about_nine[111] / about_nine[108]) == pytest.approx(math.exp(-0.5))
    assert float(expected_age(about_nine.log())) == pytest.approx(108, abs=1e-3)
    assert float(newborn.sum()) == pytest.approx(1)


def test_the_divergence_is_positive_and_zero_for_a_match():
    halves, quarters = torch.tensor([0.5, 0.5]), torch.tensor([0.25, 0.75])
    assert float(divergence(halves, quarters.log())) == pytest.approx(0.5 * math.log(4 / 3))
    assert float(divergence(halves, halves.log())) == pytest.approx(0, abs=1e-7)
    assert float(divergence(torch.zeros(2), quarters.log())) == 0


def test_temporal_ensembling_corrects_its_start_and_keeps_examples_apart():
    ensemble, first = TemporalEnsemble(3, 2, momentum=0.6), torch.tensor([0])
    targets = [
        ensemble.exchange(first, torch.tensor([each])) for each in ([1.0, 0], [0, 1.0], [1.0, 0])
    ]
    # S is (0.4, 0), then (0.24, 0.4); the divisors are 0.4 and 0.64.
    assert_close(torch.cat(targets), torch.tensor([[0, 0], [1, 0], [0.375, 0.625]]))
    assert not ensemble.exchange(torch.tensor([1]), torch.ones(1, 2)).any()
    assert [ramp(0), ramp(0.5), ramp(1)] == pytest.approx([math.exp(-5), math.exp(-1.25), 1])


def test_the_hand_is_the_box_round_the_map_above_its_threshold():
    heat = torch.zeros(1, 4, 4)
    heat[0, 1, 2], heat[0, 2, 3], heat[0, 0, 0] = 1, 0.6, 0.59
    assert maal.thresholded_box(heat, 0.1).tolist() == [[0.5, 0.25, 1, 0.75]]
    assert maal.thresholded_box(heat, 0.75).tolist() == [[0.25, 0.125, 1, 0.875]]


def test_anchors_score_the_mean_of_the_stretched_map_and_do_not_overlap():
    stretched = maal.stretched(torch.tensor([[[2.0, 4], [6, 2]]]), eta=math.log(9))
    assert_close(stretched, torch.tensor([[[0, 0.25], [1, 0]]]))
    anchors = torch.tensor([[0, 0.5, 0.5, 1], [0, 0.25, 0.5, 1], [0.5, 0, 1, 0.5], [0, 0, 1, 1]])
    scores = maal.anchor_scores(stretched, anchors)
    assert_close(scores, torch.tensor([[1, 2 / 3, 0.25, 0.3125]]))
    assert_close(maal.suppress(anchors[:3], scores[:, :3], 2)[0], anchors[[0, 2]])


def test_each_cell_has_the_papers_fifteen_anchors():
    sides = (576 * (maal.anchor_boxes(3)[:, 2:] - maal.anchor_boxes(3)[:, :2])).double()
    assert len(sides) == 9 * 15
    assert set(sides.prod(1).sqrt().round().tolist()) == {128, 160, 224, 288, 384}
    assert set((6 * sides[:, 0] / sides[:, 1]).round().tolist()) == {4, 6, 9}


def test_a_cut_holds_its_boxs_pixels():
    picture = torch.arange(16.0).reshape(1, 1, 4, 4)
    assert_close(maal.cut(picture, torch.tensor([[[0.5, 0, 1, 0.5]]]), 2), picture[..., :2, 2:])


def test_the_regularised_softmax_reaches_the_least_of_its_objective():
    """Two pixels, with logits of 3 and -1: each moves by twice the weight toward the other."""
    logits = torch.tensor([[[[3.0, -1]], [[0, 0]]]])
    masks = regularised_softmax(logits, weight=0.25, rounds=50)
    assert_close(masks[0, 0, 0], torch.tensor([2.5, -0.5]).sigmoid())
    assert_close(regularised_softmax(logits, rounds=0), logits.softmax(1))


def test_the_regularised_softmax_drops_a_speck_and_keeps_a_square():
    logits = torch.zeros(1, 2, 12, 12)
    logits[0, 0], logits[0, 0, 1:7, 1:7], logits[0, 0, 9, 9] = -3, 3, 0.8
    plain, smooth = logits.softmax(1)[0, 0] > 0.5, regularised_softmax(logits)[0, 0] > 0.5
    assert (int(plain.sum()), int(smooth.sum()), bool(smooth[9, 9])) == (37, 36, False)


@given(st.floats(5, 12), st.floats(5, 26))
def test_a_square_is_redrawn_round_its_masks_centroid(x, y):
    centres = np.array([[x, y], [24, 8]])
    masks = square_masks(centres, np.array([6, 8]), 32)
    assert masks.sum(axis=0) == pytest.approx(1)
    assert masks[0].sum() == pytest.approx(36, abs=1e-3)
    masks[0, 30, 30] = 0.3
    assert centroids(masks[:2]) == pytest.approx(centres, abs=0.3)


def test_the_hinge_is_content_with_any_split_between_a_stages_classes():
    split, both, one = torch.tensor([0.5, 0.5, 0]), torch.tensor([1.0, 1, 0]), torch.eye(3)[0]
    assert [float(hinge(split, one)), float(hinge(split, both))] == [1, 0]
    assert float(hinge(torch.tensor([0.1, 0.6, 0.3]), both)) == pytest.approx(0.6)


def test_stages_and_their_scales_follow_gilsanz_and_ratib(data):
    rows = (data.parent / "reference/gilsanz_ratib_stages.csv").read_text().split()[1:]
    for sex, number, _, start, end, _ in (row.split(",") for row in rows):
        stage = "ABCDEF"[int(number) - 1]
        assert mscs.stage_of(int(start), sex) == mscs.stage_of(int(end) - 0.5, sex) == stage
    assert [mscs.stage_scale("CD", "M"), mscs.stage_scale("DE", "F")] == [(36, 132), (84, 96)]


def test_the_steps_lead_to_one_regressor_whose_answer_is_scaled(aligned):
    logits = np.zeros((8, 3), np.float32)
    steps = list(mscs.STEPS)
    logits[0, 2] = logits[steps.index("DEF"), 0] = 1
    logits[steps.index("DEF"), 2], logits[steps.index("DE"), 0] = 9, math.log(3)
    weights = Weights({"age": lambda **_: {"steps": logits[None]}})
    method = method_named("mscs", "compact")
    prediction = method.read(weights, aligned, "M")
    assert prediction.months == pytest.approx(108 + 0.75 * 84)
    outcomes = [(prediction, "M", 110), (prediction, "M", 100), (prediction, "F", 100)]
    assert list(method.scores(outcomes).values()) == pytest.approx([2 / 3, 0.5, 1])


def drawn_hand(degrees):
    """A palm, a forearm, a marker, and a finger at each angle."""
    picture = cv2.circle(np.zeros((256, 256), np.uint8), (128, 160), 40, 200, -1)
    cv2.rectangle(picture, (103, 160), (153, 255), 200, -1)
    cv2.rectangle(picture, (5, 5), (25, 30), 255, -1)
    tips = [(128 + 110 * math.sin(a), 160 - 110 * math.cos(a)) for a in np.radians(degrees)]
    for tip in tips:
        cv2.line(picture, (128, 160), tuple(map(round, tip)), 200, 13)
    return picture, np.array(tips)


def test_the_hulls_corners_are_the_five_fingertips():
    picture, tips = drawn_hand([-45, -22, 0, 22, 65])
    found = silhouette(picture)
    assert found.palm == pytest.approx([128, 160], abs=3)
    assert found.tips == pytest.approx(tips, abs=8)
    with pytest.raises(NotAssessableError, match="4 fingertips"):
        silhouette(drawn_hand([-45, -22, 0, 65])[0])


def test_yearly_scores_of_a_worked_case():
    pairs = [(10, 120), (10, 125), (10, 126), (11, 132)]
    outcomes = [(Prediction(0, predicted_class=year), "M", label) for year, label in pairs]
    assert method_named("four-region", "compact").scores(outcomes) == pytest.approx(
        {"accuracy": 0.75, "precision": 5 / 6, "recall": 0.75, "f1": (0.8 + 2 / 3) / 2}
    )


REGRESSORS = {
    "linear": LinearRegression(),
    "svr": SVR(gamma=0.15, C=100, epsilon=2),
    "neighbours": KNeighborsRegressor(15),
    "forest": RandomForestRegressor(min_samples_leaf=10, max_features=0.3, random_state=0),
}


@pytest.mark.parametrize("name", REGRESSORS)
def test_plain_arrays_predict_as_scikit_learn_does(name):
    rng = np.random.default_rng(0)
    features, male = rng.normal(size=(210, 80)), rng.integers(0, 2, 210)
    months = 120 + 30 * features[:, 0] + 20 * male
    points = components(fit_components(features), features, male)
    assert points.shape == (210, 51)
    arrays = fit_regressor(name, points[:200], months[:200])
    expected = REGRESSORS[name].fit(points[:200], months[:200]).predict(points[200:])
    assert [predict(name, arrays, each) for each in points[200:]] == pytest.approx(
        expected, abs=0.01
    )


def test_a_papers_rate_drops_every_so_many_epochs():
    schedule = Schedule(epochs=90, rate=1e-3, drop=(0.1, 30))
    rates = [schedule.rate_at(step, 900) for step in (0, 299, 300, 899)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-5])
