"""The main job, with a real PACS, in both ways to run."""

import json
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image
from support import servers
from support.images import encoded, hand, hand_pixels, no_hand
from support.peers import rejection_note
from support.reports import assert_valid, identity, impression, items, number
from support.servers import eventually, free_port, records, run

from boneage.training.manifest import read_manifest


@pytest.fixture(params=["embedded", "distributed"])
def site(request, tmp_path):
    port, env = free_port(), {}
    with ExitStack() as stack:
        orthanc = stack.enter_context(servers.Orthanc(tmp_path, port).up())
        if request.param == "distributed":
            env["BONEAGE_DATABASE_URL"] = request.getfixturevalue("database_url")
            env["BONEAGE_BROKER_URL"] = stack.enter_context(servers.redis(tmp_path, free_port()))
            stack.enter_context(servers.celery_worker(tmp_path, env))
        stack.enter_context(servers.node(tmp_path, port, "--destination", orthanc.address, env=env))
        yield (
            orthanc,
            lambda *words: run(*words, "--json", "--data-dir", tmp_path / "data", env=env),
        )


def routed(orthanc, image):
    study = orthanc.ask("/instances", encoded(image))["ParentStudy"]
    eventually(lambda: len(orthanc.ask(f"/studies/{study}/instances")) == 3)
    found = {each.Modality: each for each in orthanc.study(study)}
    return study, found["SR"], found["OT"]


@pytest.mark.parametrize("site", ["embedded"], indirect=True)
def test_full_size_radiographs_come_back_in_their_own_study(site, data, tmp_path):
    orthanc, _ = site
    errors = []
    for case in read_manifest(data / "rsna" / "full_size.csv")[:8]:
        image = hand(np.asarray(Image.open(case.image)), PatientID=case.id, PatientSex=case.sex)
        _, sr, overlay = routed(orthanc, image)
        assert identity(sr) == identity(overlay) == identity(image)
        assert_valid(sr, tmp_path)
        assert_valid(overlay, tmp_path)
        errors.append(abs(number(sr, "85151-9") - case.months))
    assert np.mean(errors) < 9
    assert [len(orthanc.ask(path)) for path in ("/patients", "/studies")] == [8, 8]


def test_a_days_traffic_ends_as_the_design_says(site, tmp_path):
    orthanc, boneage = site
    orthanc.ask("/instances", encoded(hand(BodyPartExamined="CHEST", StudyDescription="Chest")))
    # Orthanc forwards several at once, so the hand could overtake it.
    eventually(lambda: "job 1: received" in (tmp_path / "node.log").read_text())
    study, first, _ = routed(orthanc, hand(hand_pixels(1)))
    assert number(first, "85151-9") == pytest.approx(120, abs=9)
    _, refusal, _ = routed(orthanc, hand(no_hand()))
    assert "No hand was found" in impression(refusal)
    assert items(refusal, "85151-9") == []

    # The whole study is forwarded again, our own objects included.
    assert (
        orthanc.ask("/modalities/boneage/store", json.dumps([study]).encode())["InstancesCount"]
        == 3
    )
    assert [job["status"] for job in records(boneage("jobs"))] == [
        "rejected",
        "assessed",
        "ignored",
    ]

    again = boneage("reprocess", "--job", 2, "--send", "--destination", orthanc.address)
    assert again.returncode == 0, again.stderr
    (second,) = (each for each in orthanc.study(study) if "PredecessorDocumentsSequence" in each)
    assert number(second, "85151-9") == number(first, "85151-9")
    assert len(orthanc.study(study)) == 5

    logs = "".join(file.read_text() for file in tmp_path.glob("[nw]*.log"))
    assert "job 2: assessed" in logs
    assert [word for word in ("SECRET", "ID-4711", "ACC-1", "20160314") if word in logs] == []


@pytest.mark.parametrize("restart", [False, True])
def test_orthanc_forwards_what_it_stored_while_the_node_was_down(tmp_path, restart):
    orthanc = servers.Orthanc(tmp_path, free_port())
    with ExitStack() as up:
        up.enter_context(orthanc.up())
        study = orthanc.ask("/instances", encoded(hand()))["ParentStudy"]
        eventually(lambda: "Failure" in [job["State"] for job in orthanc.ask("/jobs?expand")])
        with servers.node(tmp_path, orthanc.node_port, "--destination", orthanc.address):
            if restart:
                up.close()
                up.enter_context(orthanc.up())
            else:
                routed(orthanc, hand())
            eventually(lambda: len(orthanc.study(study)) == 3)


@pytest.mark.parametrize("script", [True, False], ids=["with our script", "alone"])
def test_orthanc_acts_on_a_rejection_note_only_through_our_script(tmp_path, script):
    orthanc = servers.Orthanc(tmp_path, free_port(), **({} if script else {"LuaScripts": []}))
    with orthanc.up(), servers.node(tmp_path, orthanc.node_port, "--destination", orthanc.address):
        image = hand(ReferringPhysicianName="")
        study = orthanc.ask("/instances", encoded(image))["ParentStudy"]

        def held():
            return sorted(
                each["MainDicomTags"]["Modality"]
                for each in orthanc.ask(f"/studies/{study}/series")
            )

        if not script:
            orthanc.ask("/modalities/boneage/store", study.encode())
        eventually(lambda: held() == ["CR", "OT", "SR"])
        orthanc.ask("/instances", encoded(rejection_note(image)))
        if not script:
            orthanc.ask("/modalities/boneage/store", study.encode())
        expected = ["CR", "KO", "KO"] if script else ["CR", "KO", "KO", "OT", "SR"]
        eventually(lambda: held() == expected, 20)
        assert len(orthanc.ask("/patients")) == 1
