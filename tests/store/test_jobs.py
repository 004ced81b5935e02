import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path

import pydicom
import pytest
from sqlalchemy import update
from support.images import changed, encoded, hand, hand_pixels, own_hand
from support.jobs import (
    NOWHERE,
    claim_next,
    deliver,
    finish,
    intake,
    jobs,
    predecessor_of,
    receive,
    sr_of,
    states,
    studied,
    work_off,
)
from support.servers import free_port

from boneage.clinical.style import ReportStyle
from boneage.delivery.commitment import Confirmer, record
from boneage.delivery.outbox import Outbox
from boneage.demo.pacs import StandInPacs
from boneage.dicom_node.commitment import Commitment
from boneage.dicom_node.peer import Peer
from boneage.errors import InputError
from boneage.models.choice import ModelChoice
from boneage.reports.identity import new_uid
from boneage.service import peers
from boneage.settings import Settings
from boneage.settings.address import Destination
from boneage.store import deliveries, figures, leases, queries, resending
from boneage.store.database import Store, StoreAddress
from boneage.store.reprocessing import Batch, Filter, choose_stored
from boneage.store.style import announce_style
from boneage.store.tables import Delivery, Job, now
from boneage.worker.process import CrashError, WorkerProcess

EXPIRED = -60


def test_no_two_workers_claim_one_job(store):
    for _ in range(12):
        receive(store, hand(hand_pixels(16)))
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda _: claim_next(store, 60), range(18)))
    assert sorted(claim.job_id for claim in claims if claim) == list(range(1, 13))


def test_a_worker_that_lost_its_lease_writes_nothing(store):
    receive(store, hand())
    late = claim_next(store, EXPIRED)
    leases.sweep(store)
    current = claim_next(store, 60)
    leases.sweep(store)
    finish(store, late)
    assert jobs(store)[0]["status"] == "running"
    finish(store, current)
    finish(store, current)
    assert states(jobs(store)[0]) == ["pending"] * 2
    assert len(list(store.path("results").rglob("*.dcm"))) == 2


def test_three_crashes_fail_a_job_visibly_and_it_can_be_retried(store):
    receive(store, hand())
    for _ in range(3):
        assert claim_next(store, EXPIRED)
        leases.sweep(store)
    assert claim_next(store, 60) is None
    assert (jobs(store)[0]["status"], figures.overview(store)["jobs_failed"]) == ("failed", 1)
    assert resending.retry(store, []) == (1, 0)
    work_off(store)
    assert (jobs(store)[0]["status"], jobs(store)[0]["reason"]) == ("assessed", None)


def test_the_stored_bytes_reach_a_pacs_that_was_down_once(store):
    to = Destination("PACS", "127.0.0.1", free_port())
    receive(store, hand(), to)
    work_off(store)
    deliver(store, to)
    assert states(jobs(store)[0]) == ["pending"] * 2
    with StandInPacs(to.port) as pacs:
        deliver(store, to)
        deliver(store, to)
    (job,) = jobs(store)
    assert states(job) == ["sent"] * 2
    assert list(pacs.received.queue) == [pydicom.dcmread(file) for file in job["files"].values()]


def test_a_delivery_that_was_given_up_can_be_retried_or_sent_elsewhere(store, pacs):
    wrong = Destination("PACS", "127.0.0.1", free_port())
    receive(store, hand(), wrong, "VNA@127.0.0.1:1")
    work_off(store)
    deliver(store, wrong, days=0)
    assert states(jobs(store)[0]) == ["refused", "pending"] * 2
    assert resending.retry(store, [1]) == (0, 2)
    receive(store, hand(), wrong)
    served = [str(pacs.address), "VNA@127.0.0.1:1"]
    assert deliveries.announce_destinations(store, served, []) == [str(wrong)]
    with pytest.raises(InputError, match="last started with"):
        resending.resend(store, [1], [])
    assert resending.redirect(store, str(wrong), str(pacs.address)) == 2
    work_off(store)
    deliver(store, pacs.address)
    assert list(map(states, jobs(store))) == [["cancelled", "pending", "sent"] * 2, ["sent"] * 2]
    assert deliveries.announce_destinations(store, served, []) == []
    assert resending.resend(store, [2], []) == 2
    assert {each["destination"] for each in jobs(store)[1]["deliveries"]} == {str(pacs.address)}


def test_a_damaged_result_is_refused_with_its_cause(store, pacs):
    receive(store, hand(), pacs.address)
    work_off(store)
    Path(jobs(store)[0]["files"]["sr"]).write_bytes(b"")
    deliver(store, pacs.address)
    assert states(jobs(store)[0]) == ["refused", "sent"]


def test_an_archive_cannot_overturn_a_result_that_was_sent(store):
    image = hand()
    Batch(intake(store), ModelChoice(), "first").add_object(encoded(image), "")
    with pytest.raises(InputError, match="other details, as job 1"):
        Batch(intake(store, ()), ModelChoice(), "second").add_object(
            encoded(changed(image, PatientID="WRONG")), ""
        )
    assert len(list(store.path("images").rglob("*.dcm"))) == 1


def test_a_correction_during_a_delivery_stops_the_rest_of_it(store, pacs, monkeypatch):
    image = hand()
    receive(store, image, pacs.address)
    work_off(store)
    monkeypatch.setattr(
        pacs.received, "put", lambda _: receive(store, changed(image, PatientID="B"))
    )
    deliver(store, pacs.address)
    assert states(jobs(store)[0]) == ["sent", "cancelled"]


def test_a_failed_attempt_is_not_repeated_at_once(store):
    receive(store, hand())
    leases.release(store, claim_next(store, 60), "the disk is away")
    assert (jobs(store)[0]["status"], claim_next(store, 60)) == ("waiting", None)


def test_a_database_and_a_data_directory_must_belong_together(tmp_path, database_url):
    node = Store(StoreAddress(tmp_path / "mounted", database_url))
    node.prepare()
    with pytest.raises(InputError, match="is it mounted"):
        Store(StoreAddress(tmp_path / "empty", database_url)).prepare()
    with pytest.raises(InputError, match="another database"):
        Store(StoreAddress(tmp_path / "mounted")).prepare()
    node.prepare()


def test_reprocessing_names_its_predecessor_and_yields_to_live_studies(store):
    receive(store, hand())
    work_off(store)
    Batch(intake(store, ()), ModelChoice(), new_uid()).add_stored(1, "")
    receive(store, hand())
    live = claim_next(store, 60)
    assert live.job_id == 3
    work_off(store)
    first, again, _ = jobs(store)
    assert predecessor_of(again) == sr_of(first).SOPInstanceUID != sr_of(again).SOPInstanceUID
    assert again["deliveries"] == []
    assert choose_stored(store, [], Filter(status="assessed")) == [2]

    Batch(intake(store), ModelChoice(), new_uid()).add_stored(2, "")
    work_off(store)
    assert predecessor_of(jobs(store)[3]) == sr_of(first).SOPInstanceUID


@pytest.mark.parametrize("sent_to", [(), (NOWHERE,)])
def test_an_image_from_an_archive_is_reported_live_unless_it_was_sent(store, sent_to):
    image = hand()
    Batch(intake(store, sent_to), ModelChoice(), new_uid()).add_object(encoded(image), "")
    receive(store, image)
    assert [job["batch"] for job in jobs(store)] == ([True] if sent_to else [True, False])


def test_details_that_were_corrected_are_never_reprocessed(store):
    image = hand()
    stale = encoded(image)
    receive(store, image)
    receive(store, changed(image, PatientID="RIGHT"))
    assert choose_stored(store, [], Filter()) == [2]
    with pytest.raises(InputError, match="misfiled"):
        choose_stored(store, [1], Filter())
    with pytest.raises(InputError, match="other details, as job 2"):
        Batch(intake(store), ModelChoice(), new_uid()).add_object(stale, "")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (os.abort, "died"),
        (partial(time.sleep, 60), "more than"),
        (partial(int, "SECRET"), "ValueError"),
    ],
)
def test_a_child_that_crashes_or_hangs_is_replaced(fault, cause):
    child = WorkerProcess(os.getpid)
    with pytest.raises(CrashError, match=cause) as raised:
        child.call(fault, 2)
    assert "SECRET" not in str(raised.value)
    assert child.call(partial(abs, -3), 30) == 3
    child.close()


def test_jobs_are_claimed_together_but_a_retry_goes_alone(store):
    for _ in range(5):
        receive(store, hand(hand_pixels(16)))
    assert [each.job_id for each in leases.claim(store, EXPIRED, 2)] == [1, 2]
    leases.sweep(store)
    taken = [[each.job_id for each in leases.claim(store, 60, 8)] for _ in range(3)]
    assert taken == [[1], [2], [3, 4, 5]]


def test_a_jobs_history_tells_its_story(store, pacs):
    receive(store, hand(), pacs.address)
    work_off(store)
    deliver(store, pacs.address)
    history = [line.split()[1] for line in queries.describe_jobs(store, [1])[0]["history"]]
    assert history == ["received", "attempt", "report", "assessed", "sr", "overlay"]
    assert len(figures.latencies(store)) == 2


def test_what_a_pacs_has_not_committed_is_sent_again(store, pacs):
    receive(store, hand(), pacs.address)
    work_off(store)
    deliver(store, pacs.address, commits=True)
    confirmer = Confirmer(store, Peer("BONEAGE", pacs.address, 5), timedelta(1))
    (_, report), (_, overlay) = confirmer._take("1.2.3")
    record(store, Commitment("9.9", frozenset([report, overlay]), frozenset()))
    assert states(jobs(store)[0]) == ["unconfirmed"] * 2
    record(store, Commitment("1.2.3", frozenset([report]), frozenset([overlay])))
    assert states(jobs(store)[0]) == ["committed", "pending"]
    deliver(store, pacs.address, commits=True)
    assert [each.SOPInstanceUID for each in pacs.received.queue] == [report, overlay, overlay]
    confirmer.step()
    assert "does not accept" in jobs(store)[0]["deliveries"][1]["cause"]
    deliveries.announce_destinations(store, [str(pacs.address)], committing=[])
    assert states(jobs(store)[0]) == ["committed", "sent"]


def test_a_pacs_that_will_never_commit_or_keeps_losing_is_not_sent_to_for_ever(store, pacs):
    studied(store, "20260601", pacs.address)
    confirmer = Confirmer(store, Peer("BONEAGE", pacs.address, 5), timedelta(1))
    sr = frozenset([sr_of(jobs(store)[0]).SOPInstanceUID])
    for _ in range(6):
        deliver(store, pacs.address, commits=True)
        asked = frozenset(uid for _, uid in confirmer._take("1.2.3"))
        record(store, Commitment("1.2.3", frozenset(), lost=asked - sr, refused=sr))
    assert states(jobs(store)[0]) == ["refused"] * 2
    assert [each.Modality for each in pacs.received.queue] == ["SR", *["OT"] * 4]


def test_work_goes_on_after_the_clock_is_set_back(store, pacs):
    studied(store, "20260601", pacs.address)
    receive(store, own_hand())
    with store.writing() as session:
        session.execute(update(Delivery).values(due_at=now() + timedelta(hours=1)))
        session.execute(update(Job).values(free_at=now() + timedelta(hours=1)))
    send, _ = peers.sender_to(Settings(), str(pacs.address))
    Outbox(store, str(pacs.address), send, timedelta(1), timedelta(seconds=45)).step()
    assert (states(jobs(store)[0]), claim_next(store, 60).job_id) == (["sent"] * 2, 2)


def test_every_report_in_a_store_has_the_nodes_style(store):
    deliveries.announce_destinations(store, [NOWHERE], [])
    announce_style(store, ReportStyle("who"), as_node=True)
    announce_style(store, ReportStyle("cdc"), as_node=False)
    prior = studied(store, "20240601")
    studied(store, "20260601", PatientSize=1.4)
    receive(store, changed(prior, PatientID="OTHER"))
    work_off(store)
    assert [job["result"]["height_reference"] for job in jobs(store)] == ["who"] * 4


def test_a_batch_stands_back_for_a_fresh_study_and_the_node_takes_only_what_it_leaves(store):
    def claimed(share, age):
        with store.writing() as session:
            session.execute(update(Job).values(received_at=now() - timedelta(seconds=age)))
        return [each.job_id for each in leases.claim(store, 60, share=share)]

    receive(store, hand())
    for run in "ab":
        Batch(intake(store), ModelChoice(), run).add_stored(1, "job 1")
    assert claimed("batch", -0.1) == []
    assert [claimed("live", 1), claimed("live", 1), claimed("batch", 1)] == [[1], [], [2]]
    assert claimed("live", 31) == [3]
