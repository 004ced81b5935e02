import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image
from rich.progress import Progress
from support.images import hand, hand_pixels, no_hand

import boneage
from boneage.errors import InputError, NotAssessableError
from boneage.imaging.pixels import renderings
from boneage.imaging.radiograph import Radiograph
from boneage.imaging.reading import read_file
from boneage.models.batching import Batching
from boneage.models.bundle import SHIPPED, Bundle
from boneage.models.choice import ModelChoice
from boneage.models.engine import OnnxNetwork
from boneage.models.geometry import rows
from boneage.models.method import identity
from boneage.models.model import Model
from boneage.models.self_check import check_shape
from boneage.training.evaluation import evaluate
from boneage.training.manifest import read_manifest

FULL = hand_pixels(1)


def read(model, pixels, sex="M"):
    return model.estimate(model.prepare([Radiograph(np.ascontiguousarray(pixels))])[1], sex)


def turned(pixels, degrees):
    return np.asarray(
        Image.fromarray(pixels).rotate(degrees, Image.Resampling.BICUBIC, expand=True)
    )


def test_the_average_boy_of_ten_reads_ten_and_a_girl_with_his_hand_is_younger(model):
    boy, girl = read(model, FULL), read(model, FULL, "F")
    assert boy.months == pytest.approx(120, abs=9)
    assert boy.interval_months[0] < boy.months < boy.interval_months[1]
    assert 12 < boy.months - girl.months < 36


CHANGES = {
    "upside down": FULL[::-1, ::-1],
    "turned": turned(FULL, 125),
    "right hand": FULL[:, ::-1],
    "negative": 255 - FULL,
    "dim": (FULL / 255) ** 1.5 * 40,
    "half size": hand_pixels(2),
    "wide field": np.pad(FULL, ((200, 1800), (2400, 100))),
    "bright marker": cv2.rectangle(FULL.astype(np.uint16), (60, 1150), (220, 1350), 4000, -1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_same_hand_reads_the_same(model, change):
    assert read(model, CHANGES[change]).months == pytest.approx(read(model, FULL).months, abs=2.5)


def test_boxes_are_in_the_sources_pixels(model):
    small = np.array([region.box for region in read(model, hand_pixels(2)).regions])
    large = cv2.resize(np.rot90(FULL), None, fx=2, fy=2)
    x0, y0, x1, y1 = small.T * 4
    expected = np.column_stack([y0, len(large) - x1, y1, len(large) - x0])
    boxes = np.array([region.box for region in read(model, large).regions])
    assert np.abs(boxes - expected).max() < 0.015 * max(large.shape)


UNUSABLE = {
    "no hand": no_hand(),
    "no hand was": np.random.default_rng(0).integers(0, 255, (600, 500), np.uint8),
    "wrist is cut off": FULL[:1100],
    "fingers are cut off": FULL[330:],
    "too small": np.pad(hand_pixels(14), 30),
    "oblique": cv2.resize(FULL, None, fx=0.6, fy=1),
    "noisy": hand_pixels(4) + np.random.default_rng(0).normal(0, 25, hand_pixels(4).shape),
    "blurred": cv2.GaussianBlur(FULL, (0, 0), 9),
    "different sizes": np.hstack(
        [FULL[:, 100:], np.pad(cv2.resize(FULL, (840, 1000)), ((440, 0), (0, 0)))]
    ),
    "washed out": np.minimum(FULL, np.percentile(FULL, 90)),
}


@pytest.mark.parametrize("reason", UNUSABLE)
def test_what_cannot_be_read_is_refused_with_its_reason(model, reason):
    with pytest.raises(NotAssessableError, match=reason):
        read(model, UNUSABLE[reason])


@pytest.mark.parametrize("side", ["left", "right"])
def test_of_two_hands_the_left_one_is_assessed_and_named(side):
    pair = [hand_pixels(), hand_pixels()[:, ::-1]]
    result = boneage.assess(hand(np.hstack(pair if side == "left" else pair[::-1])))
    assert result.warnings == [f"of two hands, the one at the {side} of the image was assessed"]
    assert {region.box[0] < pair[0].shape[1] for region in result.regions} == {side == "left"}
    assert boneage.assess(hand(np.pad(pair[0], ((0, 0), (0, 600))))).warnings == []


@pytest.mark.parametrize(
    "pair",
    [
        ("distal_phalanx_2", "distal_phalanx_5"),
        ("radius", "ulna"),
        ("metacarpal_3", "metacarpal_4"),
    ],
)
def test_landmarks_that_changed_places_are_refused(model, pair):
    found = model.prepare([Radiograph(FULL)])[1].hand
    found.points[rows(*pair)] = found.points[rows(*pair)][::-1]
    with pytest.raises(NotAssessableError, match="could not be told apart"):
        check_shape(found)


def test_a_window_that_burns_out_the_bones_is_set_aside():
    burnt = boneage.assess(hand(WindowCenter=700, WindowWidth=1400))
    assert burnt.bone_age_months == boneage.assess(hand()).bone_age_months


@pytest.mark.torch
def test_torch_and_onnx_runtime_run_the_same_networks():
    from boneage.models.torch_engine import TorchNetwork

    bundle, rng = Bundle.chosen(ModelChoice()), np.random.default_rng(0)
    size = bundle.card.preprocessing["tile_pixels"]
    picture = cv2.resize(FULL, (160, 160), interpolation=cv2.INTER_AREA) / 64 - 1
    tiles = rng.normal(size=(1, 25, size, size)).astype("f")
    inputs = {
        "locator": {"pictures": picture.astype("f")[None, None]},
        "age": {"tiles": tiles, "places": np.arange(25)[None], "male": np.array([1])},
    }
    for name, given in inputs.items():
        expected = TorchNetwork.of(bundle, name, "cpu")(**given)
        for key, value in OnnxNetwork(bundle.network(name))(**given).items():
            assert value == pytest.approx(expected[key], abs=2e-3)


def test_batched_calls_each_get_their_own_answer():
    sizes = []

    def double(x):
        sizes.append(len(x))
        time.sleep(0.05)
        return {"y": 2 * x}

    batching = Batching(double)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: batching(x=np.array([n]))["y"].tolist(), range(24)))
    assert answers == [[2 * n] for n in range(24)]
    assert max(sizes) > 1


def test_a_damaged_or_later_bundle_is_refused(tmp_path):
    folder = shutil.copytree(SHIPPED / "default", tmp_path / "copy")
    with (folder / "age.safetensors").open("r+b") as weights:
        weights.seek(-9, 2)
        weights.write(b"damage")
    with pytest.raises(InputError, match="damaged"):
        Model(ModelChoice(folder=folder))
    card = json.loads((folder / "card.json").read_text())
    (folder / "card.json").write_text(json.dumps(card | {"format": 2}))
    with pytest.raises(InputError, match="format"):
        Model(ModelChoice(folder=folder))


def test_the_shipped_bundles_stay_small():
    assert sum(file.stat().st_size for file in SHIPPED.parent.rglob("*.safetensors")) < 80e6


def test_larger_copies_of_the_test_set_score_as_the_card_says(data):
    model, cases = Model(ModelChoice(threads=1)), read_manifest(data / "rsna" / "test_large.csv")
    scores, card = evaluate(model, cases, Progress(disable=True)).scores(), model.card.scores
    assert scores["mae_months"] == pytest.approx(card["test_large.csv"]["mae_months"], abs=0.02)
    assert scores["mae_months"] == pytest.approx(card["test.csv"]["mae_months"], abs=0.3)
    assert scores["rejected"] <= 2


@pytest.mark.parametrize("name", ["3337", "2133"])
def test_infants_that_are_upside_down_or_tiny_are_found(model, data, name):
    (case,) = (each for each in read_manifest(data / "rsna" / "val.csv") if each.id == name)
    assert boneage.assess(case.image, sex=case.sex).bone_age_months == pytest.approx(
        case.months, abs=18
    )


def test_other_body_parts_get_no_bone_age(model, data):
    rows = [line.split(",") for line in (data / "not_hands.csv").read_text().split()]
    unseen = [data / image for image, _, split in rows if split == "val"]
    assert len(unseen) > 100
    for file in unseen[::3]:
        with pytest.raises(NotAssessableError, match="no hand was found"):
            model.prepare(renderings(read_file(file)))


def stored_copy(folder, **settings):
    """The default bundle, under a card as the first release wrote them."""
    shutil.copytree(SHIPPED / "default", folder)
    card = json.loads((folder / "card.json").read_text())
    del card["sexes"], card["calibration"]["spread_by_age"]
    card["preprocessing"] |= settings
    (folder / "card.json").write_text(json.dumps(card))
    return Model(ModelChoice(folder=folder))


def test_a_stored_bundle_that_answered_with_the_median_still_does(model, tmp_path):
    old = stored_copy(tmp_path / "old", median=True, wide_tiles=False)
    _, prepared = old.prepare([Radiograph(FULL)])
    median, mean = old.read(prepared, "F"), model.read(prepared, "F")
    ages, weights = mean.distribution
    assert mean.months == pytest.approx(ages @ weights)
    assert median.months != pytest.approx(mean.months, abs=0.01)
    assert (
        weights[ages < median.months - 1.5].sum()
        <= 0.5
        <= weights[ages < median.months + 1.5].sum()
    )
    low, high = old.estimate(prepared, "F").interval_months
    assert high - low == pytest.approx(2 * old.card.calibration.spread_factor * mean.spread_months)


def test_a_stored_bundle_with_wide_tiles_is_still_given_them(aligned, tmp_path):
    old = stored_copy(tmp_path / "old", wide_tiles=True)
    assert old.method.inputs(aligned, "F", identity)["tiles"].shape == (29, 64, 64)
