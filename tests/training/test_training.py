import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image
from rich.progress import Progress
from support.images import hand_pixels, no_hand
from support.needs import ROOT
from support.servers import records, run
from torch import nn

import boneage
from boneage.errors import InputError
from boneage.imaging.radiograph import Radiograph
from boneage.models.bundle import StoredNetwork, network_files
from boneage.models.engine import OnnxNetwork
from boneage.models.geometry import hand_length
from boneage.models.projection import CLASSES, SIZE, classify
from boneage.models.schedule import Schedule
from boneage.training import loop
from boneage.training.average_hand import average_hand
from boneage.training.distributed import Process
from boneage.training.manifest import read_manifest
from boneage.training.region_labels import read_region_labels
from boneage.training.train import Options, train
from boneage.training.train_projection import Sample, train_projection

pytestmark = pytest.mark.torch
QUIET = Progress(disable=True)


def fitted(folder, stop_at=None, identity="run"):
    def sample(number):
        return {"x": np.random.default_rng(number).normal(size=(2, 8, 8)).astype(np.float32)}

    def build():
        return nn.Sequential(
            nn.Conv2d(2, 32, 3), nn.BatchNorm2d(32), nn.Dropout(), nn.Conv2d(32, 32, 3)
        )

    def loss(network, batch):
        if round(30 * float(batch["progress"])) == stop_at:
            raise KeyboardInterrupt
        return (network(batch["x"]).float() - 1).square().mean()

    run = loop.Run(
        identity, 30, 4, Schedule(1, rate=1e-2), 7, Process("cpu"), folder / "checkpoint"
    )
    return loop.fit(build, sample, loss, run, QUIET).state_dict()


def test_a_resumed_run_equals_one_that_never_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    whole = fitted(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "parts", stop_at=11)
    torch.testing.assert_close(fitted(tmp_path / "parts", stop_at=3), whole, rtol=0, atol=0)
    with pytest.raises(InputError, match="other data or settings"):
        fitted(tmp_path / "parts", identity="another run")


@pytest.fixture
def rsna_download(tmp_path):
    """Six copies of one hand, labelled far from what the shipped model reads, and a non-hand."""
    (tmp_path / "boneage-training-dataset").mkdir()
    for number, pixels in enumerate([*[hand_pixels()] * 6, no_hand()]):
        Image.fromarray(pixels).save(tmp_path / "boneage-training-dataset" / f"{number}.png")
    rows = "".join(f"{number},60,True\n" for number in range(7))
    (tmp_path / "train.csv").write_text(f"id,boneage,male\n{rows}")
    return tmp_path / "train.csv"


def test_evaluate_scores_what_assess_answers(rsna_download):
    (scores,) = records(run("evaluate", rsna_download, "--json"))
    error = (
        boneage.assess(
            rsna_download.parent / "boneage-training-dataset/0.png", sex="M"
        ).bone_age_months
        - 60
    )
    assert (scores["images"], scores["rejected"], scores["interval_coverage"]) == (7, 1, 0)
    for name in ("mae_months", "rmse_months", "bias_months"):
        assert scores[name] == pytest.approx(error, abs=0.06)


def test_training_learns_and_writes_a_bundle_that_stands_alone(rsna_download, tmp_path):
    out = tmp_path / "mine"
    options = ("--start", "shipped", "--epochs", 15, "--batch", 2, "--seed", 1, "--device", "cpu")
    finished = run("train", rsna_download, "--out", out, *options)
    assert finished.returncode == 0, finished.stderr
    assert "6: no hand was found" in finished.stderr
    files = {file.name: file.read_bytes() for file in out.iterdir()}
    assert set(files) == {"card.json", *network_files("age"), *network_files("locator")}
    assert [name for name, content in files.items() if str(ROOT).encode() in content] == []

    (scores,) = records(run("evaluate", rsna_download, "--model", out, "--json", "--record"))
    assert scores["mae_months"] < 58, "the shipped model starts 68 months off"
    overall = {name: each for name, each in scores.items() if not name.startswith("by_")}
    card = json.loads((out / "card.json").read_text())
    assert card["scores"]["train.csv"] == overall
    assert (card["data"]["training_hands"], card["training"]["steps"]) == (5, 38)
    with pytest.raises(InputError, match="already holds a finished model"):
        train(read_manifest(rsna_download), None, out, Options("default"), Process("cpu"), QUIET)


def test_an_image_may_not_both_train_and_validate(rsna_download, tmp_path):
    cases, options = read_manifest(rsna_download), Options("default", start="random")
    with pytest.raises(InputError, match="both training and validation"):
        train(cases, cases, tmp_path / "out", options, Process("cpu"), QUIET)


def test_the_locator_can_be_trained_again(data, tmp_path):
    sources = ("--regions", data / "regions", "--not-hands", data / "not_hands.csv")
    options = ("--out", tmp_path, "--steps", 2, "--no-pretrained")
    finished = run("train-locator", data / "rsna" / "train.csv", *sources, *options)
    assert finished.returncode == 0, finished.stderr
    stored = StoredNetwork.parse(
        *((tmp_path / file).read_bytes() for file in network_files("locator"))
    )
    assert OnnxNetwork(stored)(pictures=np.zeros((1, 1, 160, 160), "f"))["points"].shape == (
        1,
        22,
        2,
    )


def test_landmarks_completed_from_joints_lie_on_the_drawn_bones(data, tmp_path):
    bones, joints = data / "regions" / "bones.csv", data / "regions" / "joints.csv"
    ids = {case.id for case in read_manifest(data / "rsna" / "train.csv")}
    drawn = read_region_labels(bones, joints, ids)
    hidden = [name for name, each in drawn.items() if np.isfinite(each.sizes).all()][:10]
    with bones.open() as source, (tmp_path / "fewer.csv").open("w") as fewer:
        csv.writer(fewer).writerows(row for row in csv.reader(source) if row[0] not in hidden)
    completed = read_region_labels(tmp_path / "fewer.csv", joints, ids)
    assert set(drawn) <= ids
    for name in hidden:
        distances = np.linalg.norm(completed[name].centres - drawn[name].centres, axis=1)
        assert distances.mean() < 0.03 * hand_length(drawn[name].centres)


def test_an_average_of_turned_and_mirrored_hands_is_that_hand(model):
    poses = [
        np.rot90(each, turns)
        for each in (hand_pixels(), hand_pixels()[:, ::-1])
        for turns in range(4)
    ]
    hands = [model.prepare([Radiograph(pixels)])[1].aligned for pixels in poses] * 3
    average = model.prepare([Radiograph(np.asarray(average_hand(hands)))])[1]
    single = model.prepare([Radiograph(hand_pixels())])[1]
    assert model.estimate(average, "M").months == pytest.approx(
        model.estimate(single, "M").months, abs=4
    )
    with pytest.raises(InputError, match="needs 20 hands"):
        average_hand(hands[:19])


def test_the_projection_classifier_can_be_trained_again(tmp_path):
    pictures = np.random.default_rng(0).normal(size=(len(CLASSES), SIZE, SIZE)).astype("f")
    pictures *= np.array([0, 1, 3, 9], "f")[:, None, None]
    samples = [
        Sample(picture, label, f"{label} {copy}", plain=True)
        for copy in range(3)
        for picture, label in zip(pictures, CLASSES, strict=True)
    ]
    counts = train_projection(samples, tmp_path, QUIET, pretrained=False)
    assert sum(counts.values()) == len(samples)
    files = [(tmp_path / file).read_bytes() for file in network_files("projection")]
    stored = OnnxNetwork(StoredNetwork.parse(*files))
    assert classify(pictures[-1], stored).cast > classify(pictures[0], stored).cast
