"""Every shipped method, wherever the default works."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.images import hand, hand_pixels, reread, saved
from support.jobs import arrive, intake, jobs, sr_of, work_off
from support.reports import assert_valid, dataset_of, items, number
from support.servers import records, run

import boneage
from boneage.imaging.header import encoded
from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_file
from boneage.models.bundle import SHIPPED, Bundle, shipped_methods
from boneage.models.choice import ModelChoice
from boneage.models.method import Prediction, Weights
from boneage.models.methods import method_names, method_of
from boneage.models.methods.maal.method import located_box, raw_view
from boneage.models.model import load_model
from boneage.pipeline import assess_image
from boneage.reports.overlay import draw_overlay
from boneage.settings.rules import Rule
from boneage.store.database import StoreAddress, open_store
from boneage.training.manifest import read_manifest

# The most MAE on test.csv, and the number of regions. The second is meant to reach 5.0.
PUBLISHED = {
    "maal": (5.0, 3),
    "unet-transformer": (5.35, 13),
    "rbfcl": (6.0, 5),
    "mscs": (6.5, 11),
    "four-region": (9.0, 4),
}
each_method = pytest.mark.parametrize("method", PUBLISHED)


def test_every_method_ships_with_weights():
    assert set(shipped_methods()) == set(method_names()) == {"default", *PUBLISHED}


@each_method
def test_it_reports_the_average_boy_with_its_own_regions(method, tmp_path):
    source = reread(hand())
    content = assess_image(source, load_model(ModelChoice(method)))
    result, overlay = content.assessment, draw_overlay(content)
    assert result.bone_age_months == pytest.approx(120, abs=15)
    assert result.interval_months[0] < result.bone_age_months < result.interval_months[1]
    assert len(result.regions) == PUBLISHED[method][1]
    sr = dataset_of(content, "sr")
    assert items(sr, "111001")[0].TextValue == f"boneage {method}"
    assert number(sr, "85151-9") == result.bone_age_months
    assert len(items(sr, "125007")) == 1 + len(result.regions)
    assert_valid(sr, tmp_path)
    red, _, blue = np.asarray(overlay, int)[:, :660].transpose(2, 0, 1)
    assert (blue - red > 100).sum() > 1000, "its outlines"
    assert ((red - blue > 30).sum() > 5000) == (method == "maal"), "the heat map"


@each_method
def test_it_reads_a_turned_right_hand_alike_and_a_girl_younger(method):
    upright = boneage.assess(hand(), method=method)
    turned = boneage.assess(hand(hand_pixels().T.copy()), method=method)
    assert turned.bone_age_months == pytest.approx(upright.bone_age_months, abs=5)
    transposed = np.array(turned.regions[0].box)[[1, 0, 3, 2]]
    assert transposed == pytest.approx(upright.regions[0].box, abs=45)
    girl = boneage.assess(hand(), sex="F", method=method)
    assert 10 < upright.bone_age_months - girl.bone_age_months < 40


@pytest.mark.torch
@each_method
def test_torch_reads_as_onnx_runtime_does(method, aligned):
    from boneage.models.torch_engine import TorchNetwork

    model, bundle = load_model(ModelChoice(method)), Bundle.chosen(ModelChoice(method))
    networks = {name: TorchNetwork.of(bundle, name, "cpu") for name in model.weights.networks}
    ages = [
        model.method.read(weights, aligned, "M").months
        for weights in (model.weights, Weights(networks, model.weights.arrays))
    ]
    assert ages[0] == pytest.approx(ages[1], abs=0.02)


def test_maals_class_map_finds_a_hand_that_is_off_centre(aligned):
    model, view = load_model(ModelChoice("maal")), raw_view(aligned)
    for across in (-0.12, 0.12):
        moved = replace(view, centre=view.centre + across * view.side * view.axes[:, 0])
        moved = replace(moved, side=1.3 * view.side)
        inputs = model.method.inputs(aligned, "M", lambda _, moved=moved: moved)
        box = model.weights.run("age", inputs)["crop"]
        assert box == pytest.approx(located_box(aligned, moved), abs=0.06)


def test_a_stored_maal_bundle_keeps_its_coarse_class_map():
    card = Bundle.chosen(ModelChoice("maal")).card
    settings = {key: each for key, each in card.preprocessing.items() if key != "map_zoom"}
    older = card.model_copy(update={"preprocessing": settings})
    assert (method_of(older).map_zoom, method_of(card).map_zoom) == (1, 8)


def test_no_method_needs_torch_to_run(tmp_path):
    code = (
        "import sys, boneage; "
        "print({boneage.assess(sys.argv[1], method=m).status for m in sys.argv[2:]}, "
        "{'torch', 'sklearn'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, saved(hand(), tmp_path / "hand.dcm"), *method_names()]
    assert subprocess.check_output(command, text=True) == "{'assessed'} set()\n"


def test_a_rule_and_a_batch_can_each_name_a_method(tmp_path):
    store = open_store(StoreAddress(tmp_path))
    store.prepare()
    arrive(intake(store, rules=[Rule(name="trial", method="mscs")]), encoded(hand()))
    work_off(store)
    assert items(sr_of(jobs(store)[0]), "111001")[0].TextValue == "boneage mscs"
    again = run("reprocess", "--all", "--method", "rbfcl", "--json", "--data-dir", tmp_path)
    assert [each["result"]["method"] for each in records(again)] == ["rbfcl"]
    assert [each["superseded"] for each in jobs(store)] == [False, True]


def test_each_card_holds_what_its_method_scores_and_none_has_got_worse(data):
    targets = {"default": 4.1} | {name: target for name, (target, _) in PUBLISHED.items()}
    models = {name: load_model(ModelChoice(name, threads=1)) for name in targets}
    errors = {name: [] for name in targets}
    for case in read_manifest(data / "rsna" / "test.csv"):
        # The shipped methods share their locator, which takes most of the time.
        _, prepared = models["default"].prepare(renderings(read_file(case.image)))
        for name, model in models.items():
            errors[name].append(abs(model.estimate(prepared, case.sex).months - case.months))
    for name, model in models.items():
        mae = np.mean(errors[name])
        assert mae == pytest.approx(model.card.scores["test.csv"]["mae_months"], abs=0.03), name
        assert mae <= targets[name], name


@pytest.mark.parametrize("months", [float("nan"), float("inf"), 400, -50])
def test_an_impossible_answer_is_never_reported(model, monkeypatch, months):
    monkeypatch.setattr(type(model.method), "read", lambda *_: Prediction(months))
    assert "no possible bone age" in assess_image(hand(), model).assessment.reason


@pytest.mark.torch
def test_no_shipped_graph_computes_a_bias_that_would_stop_fusion():
    import onnx

    for file in SHIPPED.parent.rglob("*.onnx"):
        graph = onnx.load(file, load_external_data=False).graph
        stored = {each.name for each in graph.initializer}
        biases = {name for node in graph.node if node.op_type == "Conv" for name in node.input[2:]}
        assert biases <= stored, file
