from concurrent.futures import ThreadPoolExecutor

import pydicom
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import ImplicitVRLittleEndian, RLELossless
from support.images import changed, encoded, hand, hand_pixels, reread
from support.jobs import (
    NOWHERE,
    arrive,
    claim_next,
    deliver,
    finish,
    intake,
    jobs,
    predecessor_of,
    receive,
    sr_of,
    states,
    stored,
    work_off,
)

from boneage.dicom_node.receiver import NoRoomError
from boneage.errors import InputError
from boneage.imaging.header import text
from boneage.reports.identity import new_uid
from boneage.settings.rules import Rule
from boneage.store import deliveries, leases, queries, resending


def test_the_bytes_are_kept_privately_under_a_name_of_our_own(store):
    image = hand(SOPInstanceUID="../../outside")
    receive(store, image)
    (file,) = stored(store)
    assert file.read_bytes() == encoded(image)
    assert (file.stat().st_mode & 0o777, store.address.data_dir.stat().st_mode & 0o777) == (
        0o600,
        0o700,
    )
    assert [job["status"] for job in jobs(store)] == ["waiting"]


def test_an_image_seen_before_is_not_assessed_again_even_recompressed(store):
    image = hand()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(arrive, [intake(store)] * 8, [encoded(image)] * 8))
    work_off(store)
    image.compress(RLELossless, generate_instance_uid=False)
    for _ in range(2):
        receive(store, image)
        work_off(store)
    assert [job["status"] for job in jobs(store)] == ["assessed", "ignored"]
    assert (len(stored(store)), len(stored(store, "results"))) == (1, 2)


def test_our_own_output_is_dropped_by_its_marker_or_its_uid(store):
    receive(store, hand())
    work_off(store)
    for file in jobs(store)[0]["files"].values():
        receive(store, changed(pydicom.dcmread(file), Manufacturer="PACS"))
        receive(store, changed(pydicom.dcmread(file), SOPInstanceUID=new_uid()))
    assert len(jobs(store)) == 1


def test_an_ignored_image_is_recorded_and_assessed_if_it_returns_as_a_hand(store):
    image = hand(BodyPartExamined="FOOT", StudyDescription="")
    receive(store, image)
    receive(store, image)
    assert ([job["status"] for job in jobs(store)], stored(store)) == (["ignored"], [])
    receive(store, changed(image, BodyPartExamined="HAND"))
    assert [job["status"] for job in jobs(store)] == ["ignored", "waiting"]


@pytest.mark.parametrize("detail", [{"PatientSex": "F"}, {"PatientBirthDate": "20170101"}], ids=str)
def test_corrected_details_give_a_new_result_that_names_the_old(store, pacs, detail):
    image = hand()
    receive(store, image, pacs.address)
    work_off(store)
    deliver(store, pacs.address)
    receive(store, changed(image, **detail), pacs.address)
    work_off(store)
    old, new = jobs(store)
    assert (old["standing"], new["standing"]) == ("corrected", "current")
    assert new["result"]["z_score"] != old["result"]["z_score"]
    assert predecessor_of(new) == sr_of(old).SOPInstanceUID
    assert sr_of(new).SeriesDescription == "Revised bone age report"
    assert [each["standing"] for each in queries.withdrawn(store)] == ["corrected"] * 2


def test_a_change_of_patient_cancels_the_unsent_and_lists_the_sent(store, pacs):
    image = hand()
    receive(store, image, pacs.address, "DOWN@127.0.0.1:1")
    work_off(store)
    deliver(store, pacs.address)
    receive(store, changed(image, PatientID="OTHER"), pacs.address)
    work_off(store)
    old, new = jobs(store)
    assert (old["standing"], states(old)) == ("misfiled", ["sent", "cancelled"] * 2)
    delivered = {pacs.received.get().SOPInstanceUID for _ in range(2)}
    assert {each["sop_instance_uid"] for each in queries.withdrawn(store)} == delivered
    assert (sr_of(new).PatientID, predecessor_of(new)) == ("OTHER", None)
    deliveries.announce_destinations(store, [str(pacs.address)], [])
    with pytest.raises(InputError, match="misfiled"):
        resending.resend(store, [old["id"]], [str(pacs.address)])


def test_a_correction_overtakes_the_job_in_hand(store):
    image = hand()
    receive(store, image)
    claim = claim_next(store, 60)
    receive(store, changed(image, IssuerOfPatientID="ELSEWHERE"))
    finish(store, claim)
    assert [job["status"] for job in jobs(store)] == ["cancelled", "waiting"]
    assert stored(store, "results") == []


def test_a_correction_can_be_undone(store):
    image = hand()
    for sex in "MFM":
        receive(store, changed(image, PatientSex=sex))
    assert [job["status"] for job in jobs(store)] == ["cancelled", "cancelled", "waiting"]


@pytest.mark.parametrize("patients", [("A", "B"), ("A", "A"), ("", "")], ids=str)
def test_two_images_that_share_a_uid_both_get_their_result(store, patients):
    first = hand(PatientID=patients[0], PatientName="")
    second = hand(hand_pixels()[:, ::-1], PatientID=patients[1], PatientName="")
    second.SOPInstanceUID = first.SOPInstanceUID
    second.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    for image in (first, second):
        receive(store, image)
        work_off(store)
    got = [(sr_of(job).StudyInstanceUID, states(job), predecessor_of(job)) for job in jobs(store)]
    assert got == [(each.StudyInstanceUID, ["pending"] * 2, None) for each in (first, second)]


def test_a_result_is_withdrawn_even_if_its_image_returns_as_one_to_ignore(store):
    image = hand()
    receive(store, image)
    work_off(store)
    adult = {"PatientID": "ADULT", "PatientBirthDate": "19800202", "StudyInstanceUID": new_uid()}
    receive(store, changed(image, **adult))
    old, new = jobs(store)
    assert (old["standing"], states(old), new["status"]) == (
        "misfiled",
        ["cancelled"] * 2,
        "ignored",
    )


def test_an_issuer_that_the_pacs_adds_makes_no_new_patient(store):
    image = hand(IssuerOfPatientID=...)
    receive(store, image)
    receive(store, changed(image, IssuerOfPatientID="CLINIC"))
    assert [job["status"] for job in jobs(store)] == ["waiting"]


def test_a_good_copy_replaces_one_that_could_not_be_decoded(store):
    good = hand()
    broken = changed(reread(good), PixelData=bytes(100))
    for image in (broken, broken, good, good):
        receive(store, image)
        work_off(store)
    old, new = jobs(store)
    assert (old["status"], old["standing"], new["status"]) == ("rejected", "corrected", "assessed")


def test_a_failed_job_gives_way_when_its_image_is_sent_again(store):
    image = hand()
    receive(store, image)
    while claim_next(store, -60):
        leases.sweep(store)
    receive(store, image)
    assert resending.retry(store, []) == (0, 0)
    assert [job["status"] for job in jobs(store)] == ["cancelled", "waiting"]


def test_what_cannot_be_filed_is_refused_and_recorded(store):
    with pytest.raises(InputError, match="StudyInstanceUID"):
        receive(store, hand(StudyInstanceUID=...))
    with pytest.raises(InputError, match="DICOM"):
        arrive(intake(store), b"hello")
    assert [job["status"] for job in jobs(store)] == ["error", "error"]


def test_a_truncated_object_is_refused_and_may_be_sent_again(store):
    content = encoded(hand(PatientName="NUL\0INSIDE"))
    with pytest.raises(InputError, match="truncated"):
        arrive(intake(store), content[:-999])
    arrive(intake(store), content)
    work_off(store)
    assert [job["status"] for job in jobs(store)] == ["error", "assessed"]
    assert "truncated" in jobs(store)[0]["reason"]


def test_below_the_disk_floor_nothing_is_taken(store):
    with pytest.raises(NoRoomError):
        arrive(intake(store, floor=2**60), encoded(hand()))
    assert jobs(store) == []


TEXT_KEYWORDS = [
    "PatientName",
    "PatientID",
    "IssuerOfPatientID",
    "PatientSex",
    "PatientBirthDate",
    "PatientAge",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "StudyDescription",
    "SeriesDescription",
    "AccessionNumber",
    "ReferringPhysicianName",
    "ViewPosition",
    "Laterality",
    "AcquisitionTime",
]
RULES = [
    Rule(name="trauma", header={"StudyDescription": "*[trauma]*"}, ignore=True),
    Rule(name="trial", called="TRIAL", model="/trial", destinations=["LAB@127.0.0.1:1"]),
    Rule(name="clinic", caller="CLINIC", header={"PatientID": "id-47??"}, destinations=[]),
]


@pytest.mark.parametrize(
    ("caller", "called", "header", "expected"),
    [
        ("PACS", "TRIAL", {"StudyDescription": "Hand [Trauma] L"}, ("ignored", None, [NOWHERE])),
        ("CLINIC", "TRIAL", {}, ("waiting", "/trial", ["LAB@127.0.0.1:1"])),
        ("PACS", "TRIAL", {"ViewPosition": "LL"}, ("ignored", "/trial", ["LAB@127.0.0.1:1"])),
        ("CLINIC", "BONEAGE", {}, ("waiting", None, [])),
        ("CLINIC", "BONEAGE", {"PatientID": "ID-5"}, ("waiting", None, [NOWHERE])),
    ],
)
def test_the_first_rule_that_holds_chooses_model_and_destinations(
    store, caller, called, header, expected
):
    job = intake(store, rules=RULES).describe(
        reread(hand(hand_pixels(16), **header)), caller, called
    )
    status = "ignored" if job.image.ignored_because else "waiting"
    assert (status, job.model_folder, job.destinations) == expected


def test_a_repeated_exposure_gets_its_own_result_and_says_which_it_is(store):
    first = hand(SeriesNumber=1, InstanceNumber=1, AcquisitionTime="101502.5")
    second = changed(
        reread(first), SOPInstanceUID=new_uid(), InstanceNumber=2, AcquisitionTime="101740"
    )
    for image in (first, second):
        receive(store, image)
    work_off(store)
    assert [(sr_of(job).SeriesDescription, predecessor_of(job)) for job in jobs(store)] == [
        ("Bone age report: series 1, image 1, 10:15:02", None),
        ("Bone age report: series 1, image 2, 10:17:40", None),
    ]


@given(header=st.dictionaries(st.sampled_from(TEXT_KEYWORDS), st.text(max_size=80), max_size=6))
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_whatever_the_header_says_an_image_is_ignored_or_reported_under_its_patient(store, header):
    image = hand(hand_pixels(16), SpecificCharacterSet="ISO_IR 192")
    for keyword, written in header.items():
        image[keyword] = RawDataElement(
            Tag(keyword), None, 2 * len(written.encode()), 2 * written.encode(), 0, True, True
        )
    image.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    image.set_original_encoding(True, True, ["UTF8"])
    receive(store, image)
    work_off(store)
    job = jobs(store)[-1]
    assert job["status"] in ("ignored", "rejected")
    if job["files"]:
        assert text(sr_of(job), "PatientID") == text(reread(image), "PatientID")


def test_an_image_that_comes_by_another_route_gets_a_result_there_too(store):
    image = hand()
    for destinations in (
        [],
        ["A@127.0.0.1:1"],
        ["A@127.0.0.1:1", "B@127.0.0.1:1"],
        ["B@127.0.0.1:1"],
    ):
        arrive(intake(store, destinations), encoded(image))
        work_off(store)
    routes = ["".join(each["destination"][0] for each in job["deliveries"]) for job in jobs(store)]
    assert routes == ["", "AA", "BB"]
    assert {(job["version"], job["files"]["sr"]) for job in jobs(store)} == {
        (1, jobs(store)[0]["files"]["sr"])
    }
