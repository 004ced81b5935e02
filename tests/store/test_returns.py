"""An image comes again under its UID."""

import subprocess

import pydicom
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydicom.uid import RLELossless
from support.images import changed, encoded, hand, hand_pixels, own_hand, reread, saved
from support.jobs import (
    arrive,
    intake,
    jobs,
    listed,
    mark,
    predecessor_of,
    receive,
    review,
    sent_to,
    sr_of,
    states,
    stored,
    studied,
    work_off,
)
from support.needs import program

from boneage.models.choice import ModelChoice
from boneage.settings.rules import Rule
from boneage.store import queries
from boneage.store.reprocessing import Batch

A, B = "A@127.0.0.1:1", "B@127.0.0.1:1"


def compressed(image, **header):
    image = changed(reread(image), **header)
    image.compress(RLELossless, generate_instance_uid=False)
    return image


@pytest.mark.parametrize(
    "detail", [{"PatientName": "RIGHT^NAME"}, {"AccessionNumber": "RIGHT"}], ids=str
)
def test_a_corrected_name_or_accession_gives_a_revised_report(store, detail):
    image = studied(store)
    mark(store, "sent")
    receive(store, changed(image, **detail))
    work_off(store)
    old, new = jobs(store)
    assert all(sr_of(new)[keyword].value == value for keyword, value in detail.items())
    assert (new["version"], predecessor_of(new)) == (2, sr_of(old).SOPInstanceUID)
    assert listed(store) == [(1, "corrected")]


@pytest.mark.parametrize(
    "detail", [{"PatientName": "Secret^Name^^"}, {"AccessionNumber": ""}], ids=str
)
def test_a_header_that_is_only_spelt_otherwise_corrects_nothing(store, detail):
    receive(store, changed(studied(store), **detail))
    assert [job["standing"] for job in jobs(store)] == ["current"]


@pytest.mark.parametrize(("keyword", "values"), [("Laterality", "LR"), ("PatientWeight", (30, 40))])
def test_a_corrected_side_or_weight_gives_a_revised_report(store, keyword, values):
    image = own_hand()
    for each in values:
        receive(store, changed(image, **{keyword: each}))
    assert [job["standing"] for job in jobs(store)] == ["corrected", "current"]


@pytest.mark.parametrize("shrink", [4, 5], ids=["same size", "another size"])
def test_other_pixels_are_assessed(store, shrink):
    image = studied(store)
    mark(store, "sent")
    other = hand(hand_pixels(shrink)[:, ::-1])
    receive(
        store, changed(image, PixelData=other.PixelData, Rows=other.Rows, Columns=other.Columns)
    )
    work_off(store)
    old, new = jobs(store)
    assert new["result"]["regions"] != old["result"]["regions"] != []
    assert (predecessor_of(new), listed(store)) == (sr_of(old).SOPInstanceUID, [(1, "corrected")])


def test_a_lossy_or_a_broken_copy_takes_nothing_from_a_verified_report(store, tmp_path):
    image = hand()
    image.set_pixel_data(hand_pixels(2), "MONOCHROME2", 8, generate_instance_uid=False)
    receive(store, image)
    work_off(store)
    review(store, 1)
    lossy = tmp_path / "lossy.dcm"
    source = saved(image, tmp_path / "source.dcm")
    subprocess.run(
        [program("dcmcjpeg", "dcmtk"), "+eb", "+un", "+q", "60", source, lossy], check=True
    )
    receive(store, pydicom.dcmread(lossy))
    receive(store, changed(image, PixelData=bytes(100)))
    work_off(store)
    assert [(job["status"], job["state"]) for job in jobs(store)[1:]] == [
        ("assessed", "verified"),
        ("ignored", None),
        ("ignored", None),
    ]


def test_two_children_who_share_a_uid_and_a_size_both_stand(store):
    first = studied(store, PatientID="A")
    mark(store, "sent")
    second = hand(hand_pixels(4)[:, ::-1], PatientID="B", SOPInstanceUID=first.SOPInstanceUID)
    receive(store, compressed(second))
    work_off(store)
    assert ([job["state"] for job in jobs(store)], listed(store)) == (["preliminary"] * 2, [])


@pytest.mark.parametrize(("born", "status"), [("20160314", "assessed"), ("19800202", "ignored")])
def test_a_misfiled_image_is_known_again_in_another_encoding(store, born, status):
    image = studied(store)
    mark(store, "sent")
    receive(store, compressed(image, PatientID="B", PatientBirthDate=born))
    work_off(store)
    assert (listed(store), jobs(store)[1]["status"]) == ([(1, "misfiled")], status)
    assert len(stored(store)) == 1 + (status == "assessed")


def test_an_archives_recompressed_copy_cannot_overturn_what_a_pacs_has(store):
    stale = compressed(studied(store), PatientID="WRONG")
    Batch(intake(store), ModelChoice(), "run").add_object(encoded(stale), "file")
    work_off(store)
    live, batch = jobs(store)
    assert (live["state"], batch["status"], states(batch)) == ("preliminary", "error", [])
    assert "as job 1" in batch["reason"]


@pytest.mark.parametrize("detail", [{"PatientBirthDate": "20170101"}, {"PatientID": "B"}], ids=str)
def test_a_correction_by_one_route_reaches_every_destination(store, detail):
    image = studied(store, "20260601", A)
    receive(store, image, B)
    work_off(store)
    mark(store, "sent")
    receive(store, changed(image, **detail), A)
    work_off(store)
    receive(store, image, B)
    assert list(map(sent_to, jobs(store))) == [[A], [B], [A, B]]


def test_a_trials_model_speaks_only_to_the_trials_destination(store):
    trial = intake(store, rules=[Rule(name="trial", method="four-region", destinations=[B])])
    image = studied(store, "20260601", A)
    arrive(trial, encoded(image))
    work_off(store)
    assert list(map(states, jobs(store))) == [["pending"] * 2] * 2
    assert [job["state"] for job in jobs(store)] == ["preliminary", "superseded"]
    arrive(trial, encoded(changed(image, PatientSex="F")))
    work_off(store)
    revised = {job["result"]["method"]: sent_to(job) for job in jobs(store)[2:]}
    assert revised == {"default": [A], "four-region": [B]}


ARRIVAL = st.tuples(
    st.sampled_from("XY"),
    st.sampled_from("MF"),
    st.booleans(),
    st.sampled_from([A, B]),
    st.booleans(),
)


@given(arrivals=st.lists(ARRIVAL, min_size=2, max_size=5))
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_whatever_comes_the_last_header_is_what_every_destination_ends_with(store, arrivals):
    before, image = len(jobs(store)), own_hand()
    for patient, sex, packed, to, worked in arrivals:
        header = {"PatientID": patient, "PatientSex": sex}
        receive(store, compressed(image, **header) if packed else changed(image, **header), to)
        if worked:
            work_off(store)
            mark(store, "sent")
    work_off(store)
    mark(store, "sent")
    removed = {(each["destination"], each["sop_instance_uid"]) for each in queries.withdrawn(store)}
    held = [
        (each["destination"], sr_of(job).PatientID, sr_of(job).PatientSex)
        for job in jobs(store)[before:]
        for each in job["deliveries"]
        if (each["object"], each["state"]) == ("sr", "sent")
        and (each["destination"], sr_of(job).SOPInstanceUID) not in removed
    ]
    assert sorted(held) == [(to, patient, sex) for to in sorted({each[3] for each in arrivals})]
