"""Verified reports, on both databases."""

import json
import shutil
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pydicom
import pytest
from sqlalchemy import update
from support.images import changed, encoded, hand, own_hand
from support.jobs import (
    NOWHERE,
    arrive,
    claim_next,
    finish,
    intake,
    jobs,
    mark,
    predecessor_of,
    receive,
    review,
    sr_of,
    states,
    studied,
    work_off,
)
from support.reports import number

from boneage.console import audit
from boneage.console.quality import quality
from boneage.delivery.outbox import Outbox
from boneage.errors import InputError
from boneage.models.bundle import SHIPPED
from boneage.models.choice import ModelChoice
from boneage.reports.formats import Formats
from boneage.service import peers
from boneage.settings import Settings
from boneage.settings.rules import Rule
from boneage.store import corrections, deliveries, queries, resending
from boneage.store.reprocessing import Batch, Skipped
from boneage.store.tables import Delivery
from boneage.training.manifest import read_manifest
from boneage.worker import processing

FHIR = "fhir+http://127.0.0.1:1"


def test_a_review_issues_a_verified_report_and_stops_the_unverified_one(store):
    studied(store, "20260601")
    deliveries.announce_destinations(store, [NOWHERE], [])
    assert review(store, 1) == 2
    assert review(store, 1) == 2, "A double click signs once."
    with pytest.raises(InputError, match="taken this one's place"):
        review(store, 1, 101)
    work_off(store)
    first, second = jobs(store)
    assert (states(first), states(second)) == (["cancelled"] * 2, ["pending"] * 2)
    assert (sr_of(second).VerificationFlag, number(sr_of(second), "85151-9")) == ("VERIFIED", 100)
    assert predecessor_of(second) == sr_of(first).SOPInstanceUID
    with pytest.raises(InputError, match="taken this one's place"):
        review(store, 1, 101)
    with pytest.raises(InputError, match="review has replaced"):
        resending.resend(store, [1], [])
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
    refusal = Skipped("ignored", "a radiologist has verified its result")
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
    assert corrections.corrections(store, accepted=True) == []


def test_corrections_export_as_a_manifest(store, tmp_path):
    studied(store, "20260601", StationName="ROOM 1")
    studied(store, "20260601", StationName="ROOM 1", PatientID="B")
    studied(store, "20260601", PatientSex="", PatientID="C")
    first, second, _ = (job["result"] for job in jobs(store))
    review(store, 1, first["bone_age_months"] - 12)
    review(store, 2, second["bone_age_months"])
    review(store, 3, 60, "F")
    work_off(store)
    assert corrections.export_corrections(store, tmp_path / "out", accepted=False) == 2
    cases = read_manifest(tmp_path / "out" / "corrections.csv")
    assert [(each.sex, each.months, each.patient) for each in cases] == [
        ("M", round(first["bone_age_months"] - 12, 1), "id-4711"),
        ("F", 60, "c"),
    ]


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
        send, _ = peers.sender_to(Settings(authorizations={address: "Bearer T"}), address)
        work_off(store, Formats(("pdf",)))
        (thread := threading.Thread(target=server.handle_request, daemon=True)).start()
        Outbox(store, address, send, timedelta(1), timedelta(1)).step()
        thread.join(10)
    ((path, authorization, bundle),) = posted
    assert (path, authorization, bundle["type"]) == ("/r4", "Bearer T", "transaction")
    assert [(each["object"], each["state"]) for each in jobs(store)[0]["deliveries"]] == [
        *((kind, "pending") for kind in ("sr", "overlay", "pdf")),
        ("fhir", "sent"),
    ]


def test_a_review_needs_no_model_and_keeps_what_was_shown(store, tmp_path):
    folder = shutil.copytree(SHIPPED / "default", tmp_path / "model")
    arrive(intake(store, rules=[Rule(name="trial", model=folder)]), encoded(own_hand()))
    work_off(store)
    shutil.rmtree(folder)
    shown = jobs(store)[0]["result"]
    review(store, 1, shown["bone_age_months"])
    gone = ModelChoice(folder=tmp_path / "gone")
    processing.process(claim_next(store, 60), store.address, gone, Formats())
    first, second = jobs(store)
    assert (second["state"], states(second)) == ("verified", ["pending"] * 2)
    assert second["result"] == shown | {
        "verified_by": "A^B",
        "model_bone_age_months": shown["bone_age_months"],
    }
    hands = (
        pydicom.dcmread(job["files"]["overlay"]).pixel_array[:, :660] for job in (first, second)
    )
    assert np.abs(np.subtract(*hands, dtype=int)).max() == 0


def test_a_review_follows_a_pacs_that_has_moved(store):
    studied(store, "20260601")
    with store.writing() as session:
        session.execute(update(Delivery).values(state="sent"))
    deliveries.announce_destinations(store, [moved := "PACS@127.0.0.1:2"], [])
    with pytest.raises(InputError, match="jobs redirect"):
        review(store, 1)
    resending.redirect(store, NOWHERE, moved)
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
    assert quality(store).overall.whole.images == 1


def test_a_corrected_height_is_taken_until_a_radiologist_has_spoken(store):
    image = studied(store, "20260601", PatientSize=1.2)
    receive(store, changed(image, PatientSize=1.42))
    work_off(store)
    review(store, 2)
    receive(store, changed(image, PatientSize=1.5))
    work_off(store)
    assert [job["result"]["height_cm"] for job in jobs(store)] == [120, 142, None]


@pytest.mark.parametrize(("change", "count"), [("PatientBirthDate", 0), ("PatientID", 1)])
def test_a_fhir_report_is_listed_for_removal_unless_it_is_replaced(store, change, count):
    image = studied(store, "20260601", FHIR)
    mark(store, "sent")
    receive(store, changed(image, **{change: "20150101"}), FHIR)
    work_off(store)
    mark(store, "sent")
    assert len(queries.withdrawn(store)) == count


def test_no_retry_or_resend_puts_an_older_report_over_a_newer(store):
    deliveries.announce_destinations(store, [FHIR], [])
    studied(store, "20260601", FHIR)
    mark(store, "refused")
    Batch(intake(store, [FHIR]), ModelChoice(), "run").add_stored(1, "job 1")
    work_off(store)
    mark(store, "sent")
    assert resending.retry(store, []) == (0, 0)
    with pytest.raises(InputError, match="job 2 has replaced job 1"):
        resending.resend(store, [1], [])
    assert list(map(states, jobs(store))) == [["cancelled"], ["sent"]]


def test_an_experiment_comes_to_stand_only_when_it_is_sent(store):
    deliveries.announce_destinations(store, [NOWHERE], [])
    studied(store)
    Batch(intake(store, ()), ModelChoice(), "run").add_stored(1, "job 1")
    work_off(store)
    assert [job["state"] for job in jobs(store)] == ["preliminary", "superseded"]
    assert resending.resend(store, [2], [NOWHERE]) == 2
    assert [job["state"] for job in jobs(store)] == ["superseded", "preliminary"]
    assert list(map(states, jobs(store))) == [["cancelled"] * 2, ["pending"] * 2]


def test_the_audit_follows_an_image_through_its_reports(store):
    image = studied(store)
    studied(store, PatientID="OTHER")
    receive(store, changed(image, AccessionNumber="RIGHT"))
    for job in (1, 2, 3):
        audit.record(store, "login", "viewed", job)
    assert [each.job_id for each in audit.accesses(store, 9, job=1)] == [3, 1]


def test_an_image_that_comes_by_two_routes_counts_once(store):
    receive(store, studied(store, "20260601"), "OTHER@127.0.0.1:2")
    work_off(store)
    assert (len(jobs(store)), quality(store).overall.whole.images) == (2, 1)
