import json
import re
import subprocess
import sys
from functools import partial

import pytest
import torch
from rich.progress import Progress
from support.images import hand, hand_pixels, saved
from support.needs import ROOT

import boneage
from boneage.errors import InputError
from boneage.models import methods
from boneage.models.bundle import SHIPPED
from boneage.models.choice import ModelChoice
from boneage.models.methods import method_named, method_names, recipe_for
from boneage.models.model import Model
from boneage.models.recipe import Example
from boneage.pipeline import assess_image
from boneage.training import loop
from boneage.training.distributed import Process
from boneage.training.initial_weights import InitialWeights
from boneage.training.manifest import read_manifest
from boneage.training.samples import StageSamples
from boneage.training.train import Options, train

pytestmark = pytest.mark.torch
QUIET = Progress(disable=True)
# A network for each kind of stage that a paper has.
PAPERS = [
    ("maal", "age"),
    ("unet-transformer", "unet"),
    ("unet-transformer", "age"),
    ("mscs", "DEF"),
    ("rbfcl", "detector"),
    ("rbfcl", "inception_v3_0"),
    ("four-region", "age"),
]
# At the papers' own sizes, one step takes gigabytes.
SMALLER = {
    "maal": {"raw_pixels": "192", "crop_pixels": "192", "part_pixels": "96"},
    "unet-transformer": {"unet_pixels": "128"},
}


def stepped(method, stage, aligned, monkeypatch, tmp_path):
    """One step on two hands must move the network's weights."""
    monkeypatch.setattr(loop.Checkpoint, "save", lambda *_: None)
    network = method.build(stage.network, pretrained=False)
    first, *_, last = (each for each in network.parameters() if each.requires_grad)
    before = [first.detach().clone(), last.detach().clone()]
    samples = StageSamples(stage, [Example(aligned, "M", 120), Example(aligned, "F", 170)], 0)
    run = loop.Run("", 1, 2, stage.schedule, 0, Process("cpu"), tmp_path / "none")
    loop.fit(lambda: network, samples, stage.loss, run, QUIET)
    assert not all(map(torch.equal, before, (first, last), strict=True))


@pytest.mark.parametrize(("name", "network"), PAPERS)
def test_a_paper_preset_completes_a_training_step(name, network, aligned, monkeypatch, tmp_path):
    method = method_named(name, "paper", SMALLER.get(name, {}))
    stages = {each.network: each for each in recipe_for(name).stages(method, True, 2)}
    assert list(stages) == list(method.network_names())
    stepped(method, stages[network], aligned, monkeypatch, tmp_path)


@pytest.mark.parametrize(
    ("name", "changes"),
    [(name, {}) for name in method_names()]
    + [("four-region", {"backbone": each}) for each in ("alexnet", "googlenet")],
)
def test_a_compact_preset_completes_a_training_step(name, changes, aligned, monkeypatch, tmp_path):
    method = method_named(name, "compact", changes)
    for stage in recipe_for(name).stages(method, False, 2):
        stepped(method, stage, aligned, monkeypatch, tmp_path)


@pytest.mark.parametrize(
    ("preset", "changes", "cause"),
    [
        ("huge", {}, "no preset 'huge'"),
        ("compact", {"regresor": "svr"}, "regresor.*has the settings.*regressor"),
        ("compact", {"regressor": "magic"}, "regressor: Input should be"),
    ],
)
def test_a_wrong_preset_or_setting_is_named(preset, changes, cause):
    with pytest.raises(InputError, match=cause):
        method_named("rbfcl", preset, changes)


@pytest.fixture
def archive(tmp_path):
    """Three children with two studies each, and a report that gives no bone age."""
    reports = ["Bone age about 12 years", "骨龄12岁6个月", "Bone age between 13 and 14"] * 2
    for at in range(7):
        image = hand(hand_pixels(4), PatientID=f"P{at % 3}", AccessionNumber=f"A{at}")
        saved(image, tmp_path / "archive" / str(at))
    rows = [f"A{at},{report}" for at, report in enumerate([*reports, "Age 12 years. Normal."])]
    (tmp_path / "reports.csv").write_text("\n".join(["accession,report", *rows]))
    return tmp_path / "reports.csv"


def trained(archive, method, **options):
    out, options = archive.parent / "out", Options(method, epochs=1, **options)
    train(read_manifest(archive, None, print), None, out, options, Process("cpu"), QUIET)
    return out, partial(boneage.assess, hand(), model=out)


def test_two_processes_learn_from_an_archive_of_reports(archive):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = ["--standalone", "--local-addr", "127.0.0.1"]
    words = ["train", archive, "--method", "maal", "--start", "shipped", "--epochs", "3"]
    out = archive.parent / "out"
    command = [*launcher, *local, "-m", "--", "boneage", *words, "--out", out]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert finished.returncode == 0, finished.stderr
    assert finished.stderr.count("line 8: the report states no bone age") == 1
    card = json.loads((out / "card.json").read_text())
    assert (card["data"]["training_hands"], card["data"]["validation_hands"]) == (4, 2)
    assert (card["training"]["processes"], card["training"]["steps"]) == (2, 3)
    assert card["training"]["earlier"][-1]["epochs"] == 4, "the shipped model's own run"
    assert card["training"]["earlier"][0]["start"] == "imagenet", "the shipped model's first run"
    assert boneage.assess(hand(), model=out).method == "maal"


def test_a_paper_bundle_runs_through_torch(archive):
    out, assess = trained(archive, "four-region", preset="paper", start="random")
    assert not (out / "age.onnx").exists()
    assert [region.name for region in assess().regions][:2] == ["wrist", "thumb"]


def test_a_regressor_is_stored_as_plain_arrays(archive):
    changes = {"regressor": "neighbours", "backbone": "resnet18+resnet10t", "region_pixels": "32"}
    out, assess = trained(archive, "rbfcl", start="random", changes=changes)
    assert {file.suffix for file in out.iterdir()} == {".json", ".onnx", ".safetensors"}
    assert 144 <= assess().bone_age_months <= 162


def test_the_guides_one_module_is_a_whole_method(archive, monkeypatch):
    guide = (ROOT / "docs" / "adding-a-method.md").read_text()
    (archive.parent / "carpals_only.py").write_text(
        re.search("```python\n(.*?)```", guide, re.S)[1]
    )
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(archive.parent)])
    with pytest.raises(InputError, match="no method 'carpals-only'"):
        Model(ModelChoice("carpals-only"))
    out, _ = trained(archive, "carpals-only", start="random")
    model = Model(ModelChoice(folder=out))
    result = assess_image(hand(), model).assessment
    assert (result.method, [each.name for each in result.regions]) == ("carpals-only", ["carpals"])
    girl = assess_image(hand(PatientSex="F"), model).assessment
    assert "trained on no female hands" in girl.reason


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("mscs", {"start": "random"}, "sex M from 0 to 36 months, and no hand"),
        ("maal", {"start": "shipped", "changes": {"backbone": "resnet34"}}, "cannot start from"),
        ("default", {"changes": {"wide_tiles": "true"}}, "wide_tiles gave no gain"),
        ("four-region", {"start": "default"}, "cannot start from"),
        ("maal", {"start": "default", "preset": "paper"}, "cannot start from"),
    ],
)
def test_a_run_that_would_leave_weights_untrained_is_refused(archive, method, options, cause):
    with pytest.raises(InputError, match=cause):
        trained(archive, method, **options)


def test_another_methods_trunk_is_taken_whole():
    start = InitialWeights.named(str(SHIPPED / "mscs"), "maal", "compact")
    method = method_named("maal", "compact", start.settings_for(method_named("maal", "compact")))
    stored = start.bundle.arrays("age")["branches.trunk.layer3.1.conv2.weight"]
    trunk = start.build(method, "age").trunk
    assert (trunk["layer3"][1].conv2.weight.detach().numpy() == stored).all()
