"""Follow-up and verified results, on both databases."""

import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import permutations

import pytest
from sqlalchemy import update
from support.images import changed, encoded, hand, hand_pixels
from support.jobs import (
    NOWHERE,
    claim_next,
    finish,
    intake,
    jobs,
    predecessor_of,
    receive,
    sr_of,
    states,
    work_off,
)
from support.reports import number

from boneage.clinical.assessment import Review
from boneage.console.quality import Tally, quality
from boneage.delivery.outbox import Outbox
from boneage.errors import InputError
from boneage.models.choice import ModelChoice
from boneage.reports.formats import Formats
from boneage.service import peers
from boneage.settings import Settings
from boneage.store import queries, reviews
from boneage.store.reprocessing import Batch, Passed
from boneage.store.results import result_of
from boneage.store.tables import Delivery, Job
from boneage.training.manifest import read_manifest
from boneage.worker import processing


def studied(store, day, **header):
    receive(store, image := hand(hand_pixels(4), StudyDate=day, **header))
    work_off(store)
    return image


def priors(job):
    return [(each["study_date"], each["bone_age_months"]) for each in job["result"]["priors"]]


def review(store, number, months=100, sex="M"):
    with store.reading() as session:
        seen = result_of(session.get(Job, number))
    given = Review(
        "A^B", "20270102", months, sex, None, seen.estimate, seen.method, seen.model_version
    )
    return reviews.add_review(store, number, given, "login")


@pytest.mark.parametrize("order", list(permutations(["2023", "2024", "2025"]))[::2])
def test_only_earlier_studies_are_priors_whatever_the_order_of_arrival(store, order):
    for year in order:
        studied(store, f"{year}0601")
    for at, job in enumerate(jobs(store)):
        known = sorted(f"{year}-06-01" for year in order[:at] if year < order[at])
        assert [day for day, _ in priors(job)] == known


def test_another_child_is_never_a_prior(store):
    strangers = [
        {"PatientID": "OTHER"},
        {"IssuerOfPatientID": "ELSEWHERE"},
        {"IssuerOfPatientID": ""},
        {"PatientBirthDate": "20160315"},
        {"PatientSex": "F"},
        {"PatientID": ""},
    ]
    for header in strangers:
        studied(store, "20240601", **header)
    misfiled = studied(store, "20230601")
    receive(store, changed(misfiled, PatientID="SOMEONE"))
    studied(store, "20260601", PatientID="")
    studied(store, "20260601")
    assert [priors(job) for job in jobs(store)[-2:]] == [[], []]


def test_follow_up_quotes_the_radiologist_and_no_experiment(store):
    studied(store, "20230601")
    studied(store, "20240601")
    review(store, 1, 90)
    Batch(intake(store, ()), ModelChoice("four-region"), "run").add_stored(2, "job 2")
    work_off(store)
    studied(store, "20260601")
    reported = jobs(store)[1]["result"]["bone_age_months"]
    assert priors(jobs(store)[-1]) == [("2023-06-01", 90), ("2024-06-01", reported)]


def test_a_review_issues_a_verified_report_and_stops_the_unverified_one(store):
    studied(store, "20260601")
    queries.announce_destinations(store, [NOWHERE], [])
    assert review(store, 1) == 2
    with pytest.raises(InputError, match="another review"):
        review(store, 1)
    work_off(store)
    first, second = jobs(store)
    assert (states(first), states(second)) == (["cancelled"] * 2, ["pending"] * 2)
    assert (sr_of(second).VerificationFlag, number(sr_of(second), "85151-9")) == ("VERIFIED", 100)
    assert predecessor_of(second) == sr_of(first).SOPInstanceUID
    with pytest.raises(InputError, match="taken this one's place"):
        review(store, 1)
    with pytest.raises(InputError, match="review has replaced"):
        queries.resend(store, [1], [])
    with pytest.raises(InputError, match="header gives the sex"):
        review(store, 2, sex="F")
    review(store, 2, 101)
    work_off(store)
    assert predecessor_of(jobs(store)[-1]) == sr_of(second).SOPInstanceUID


def test_nothing_supersedes_a_verified_result(store):
    image, batch = studied(store, "20260601"), Batch(intake(store), ModelChoice(), "run")
    batch.add_stored(1, "job 1")
    running = claim_next(store, 60)
    review(store, 1)
    finish(store, running)
    work_off(store)
    refusal = Passed("ignored", "a radiologist has verified its result")
    assert batch.add_stored(1, "again") == batch.add_object(encoded(image), "file") == refusal
    receive(store, image)
    receive(store, image, "OTHER@127.0.0.1:2")
    work_off(store)
    assert [job["status"] for job in jobs(store)] == ["assessed", "cancelled", *["assessed"] * 2]
    assert number(sr_of(jobs(store)[-1]), "85151-9") == 100


def test_a_review_does_not_follow_its_image_to_another_patient(store):
    image = studied(store, "20260601")
    review(store, 1)
    work_off(store)
    receive(store, changed(image, PatientID="OTHER"))
    work_off(store)
    assert (sr_of(last := jobs(store)[-1]).VerificationFlag, predecessor_of(last)) == (
        "UNVERIFIED",
        None,
    )
    assert reviews.corrections(store, accepted=True) == []


def test_corrections_export_as_a_manifest_and_count_toward_quality(store, tmp_path):
    studied(store, "20260601", StationName="ROOM 1")
    studied(store, "20260601", StationName="ROOM 1", PatientID="B")
    studied(store, "20260601", PatientSex="", PatientID="C")
    first, second, _ = (job["result"] for job in jobs(store))
    review(store, 1, first["bone_age_months"] - 12)
    review(store, 2, second["bone_age_months"])
    review(store, 3, 60, "F")
    work_off(store)
    assert reviews.export_corrections(store, tmp_path / "out", accepted=False) == 2
    cases = read_manifest(tmp_path / "out" / "corrections.csv")
    assert [(each.sex, each.months, each.patient) for each in cases] == [
        ("M", round(first["bone_age_months"] - 12, 1), "id-4711"),
        ("F", 60, "c"),
    ]
    found = quality(store)
    room = found.by_device["ROOM 1"].whole
    assert (room.images, room.reviewed, room.corrected) == (2, 2, 1)
    assert (room.mean_correction, room.mean_z) == pytest.approx((-6, first["z_score"]))
    assert found.by_version[first["model_version"]].whole == found.overall.whole
    assert found.reasons == [("the sex is missing or not M/F, and is never guessed", 1)]


def test_a_month_drifts_when_its_mean_is_far_and_sure():
    def drifts(count, mean):
        month = Tally(scored=count, z_sum=count * mean, z_squares=count * (1 + mean**2))
        (whole := Tally(scored=1000, z_squares=1000)).add(month)
        return month.drifts_from(whole)

    assert [drifts(100, 0.5), drifts(12, 0.5), drifts(5000, 0.2)] == [True, False, False]


def test_a_fhir_server_gets_the_bundle_alone_and_a_pacs_the_rest(store):
    posted = []

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            posted.append((self.path, self.headers["Authorization"], json.loads(body)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"resourceType": "Bundle", "type": "transaction-response"}')

    with HTTPServer(("127.0.0.1", 0), Server) as server:
        address = f"fhir+http://127.0.0.1:{server.server_port}/r4"
        receive(store, hand(), address, NOWHERE)
        work_off(store, Formats(pdf=True))
        send, _ = peers.sender_to(Settings(authorizations={address: "Bearer T"}), address)
        (thread := threading.Thread(target=server.handle_request, daemon=True)).start()
        Outbox(store, address, send, timedelta(1), timedelta(1)).step()
        thread.join(10)
    ((path, authorization, bundle),) = posted
    assert (path, authorization, bundle["type"]) == ("/r4", "Bearer T", "transaction")
    assert [(each["object"], each["state"]) for each in jobs(store)[0]["deliveries"]] == [
        *((kind, "pending") for kind in ("sr", "overlay", "pdf")),
        ("fhir", "sent"),
    ]


def test_a_report_that_cites_another_child_is_issued_again_without_it(store):
    prior = studied(store, "20240601")
    studied(store, "20260601")
    review(store, 2)
    work_off(store)
    receive(store, changed(prior, PatientID="OTHER"))
    work_off(store)
    *_, cited, again, _ = jobs(store)
    assert (len(priors(cited)), states(cited), cited["superseded"]) == (1, ["cancelled"] * 2, True)
    assert (priors(again), states(again), number(sr_of(again), "85151-9")) == (
        [],
        ["pending"] * 2,
        100,
    )


def test_a_prior_that_is_withdrawn_while_a_job_runs_is_not_cited(store, monkeypatch):
    prior, assess = studied(store, "20240601"), processing.assess_image

    def interrupted(*words, **more):
        receive(store, changed(prior, PatientID="OTHER"))
        return assess(*words, **more)

    monkeypatch.setattr(processing, "assess_image", interrupted)
    studied(store, "20260601")
    assert (priors(jobs(store)[1]), jobs(store)[1]["attempts"]) == ([], 2)


def test_accepting_keeps_what_was_shown_though_the_model_has_changed(store):
    studied(store, "20260601")
    shown = jobs(store)[0]["result"]
    review(store, 1, shown["bone_age_months"])
    processing.process(claim_next(store, 60), store.address, ModelChoice("mscs"), Formats())
    verified = jobs(store)[1]["result"]
    assert verified == shown | {
        "verified_by": "A^B",
        "model_bone_age_months": shown["bone_age_months"],
    }


def test_a_review_follows_a_pacs_that_has_moved(store):
    studied(store, "20260601")
    with store.writing() as session:
        session.execute(update(Delivery).values(state="sent"))
    queries.announce_destinations(store, [moved := "PACS@127.0.0.1:2"], [])
    with pytest.raises(InputError, match="jobs redirect"):
        review(store, 1)
    queries.redirect(store, NOWHERE, moved)
    review(store, 1)
    work_off(store)
    assert {each["destination"] for each in jobs(store)[1]["deliveries"]} == {moved}


@pytest.mark.parametrize(("sex", "flag"), [("M", "VERIFIED"), ("F", "UNVERIFIED")])
def test_a_review_stands_if_the_pacs_only_adds_the_sex_that_it_supplied(store, sex, flag):
    image = studied(store, "20260601", PatientSex="")
    review(store, 1)
    work_off(store)
    receive(store, changed(image, PatientSex=sex))
    work_off(store)
    assert sr_of(jobs(store)[-1]).VerificationFlag == flag


def test_a_corrected_height_is_taken_until_a_radiologist_has_spoken(store):
    image = studied(store, "20260601", PatientSize=1.2)
    receive(store, changed(image, PatientSize=1.42))
    work_off(store)
    review(store, 2)
    receive(store, changed(image, PatientSize=1.5))
    work_off(store)
    assert [job["result"]["height_cm"] for job in jobs(store)] == [120, 142, None]


@pytest.mark.parametrize(("change", "listed"), [("PatientBirthDate", 0), ("PatientID", 1)])
def test_a_fhir_report_is_listed_for_removal_unless_it_is_replaced(store, change, listed):
    receive(store, image := hand(), "fhir+http://127.0.0.1:1")
    work_off(store)
    with store.writing() as session:
        session.execute(update(Delivery).values(state="sent", attempts=1))
    receive(store, changed(image, **{change: "20150101"}), "fhir+http://127.0.0.1:1")
    assert len(queries.withdrawn(store)) == listed


def test_an_image_that_comes_by_two_routes_counts_once(store):
    receive(store, studied(store, "20260601"), "OTHER@127.0.0.1:2")
    work_off(store)
    assert (len(jobs(store)), quality(store).overall.whole.images) == (2, 1)
