"""Drive a store by hand, one step at a time."""

import uuid
from datetime import timedelta

import pydicom
from sqlalchemy import update

from boneage.clinical.assessment import Review
from boneage.delivery.dimse import DimseSender
from boneage.delivery.notices import Notifier
from boneage.delivery.outbox import Outbox
from boneage.delivery.registry import sender_for
from boneage.dicom_node.peer import Peer
from boneage.dicom_node.routing import Routing
from boneage.models.choice import ModelChoice
from boneage.reports.formats import PLAIN, Formats
from boneage.settings import Settings
from boneage.store import leases, queries, reviews
from boneage.store.intake import Intake
from boneage.store.tables import Delivery, now
from boneage.worker.processing import process
from support.images import encoded, own_hand
from support.networks import remembering_networks

NOWHERE = "PACS@127.0.0.1:1"


def intake(store, destinations=(NOWHERE,), floor=0, rules=()):
    return Intake(store, list(map(str, destinations)), Routing(), floor, rules)


def receive(store, image, *destinations):
    arrive(intake(store, destinations or (NOWHERE,)), encoded(image))


def arrive(intake, content):
    file = intake.store.path(f"arrived-{uuid.uuid4()}")
    file.touch(0o600)
    file.write_bytes(content)
    try:
        intake.receive(file, "PACS")
    finally:
        file.unlink(missing_ok=True)


def claim_next(store, seconds):
    return next(iter(leases.claim(store, seconds)), None)


def finish(store, claim, formats=PLAIN):
    with remembering_networks():
        process(claim, store.address, ModelChoice(), formats)


def work_off(store, formats=PLAIN):
    while claim := claim_next(store, 60):
        finish(store, claim, formats)


def deliver(store, to, days=1, commits=False):
    """Try, now, all that is pending for a destination."""
    with store.writing() as session:
        session.execute(update(Delivery).values(due_at=now()))
    outbox = Outbox(
        store,
        str(to),
        DimseSender(Peer("BONEAGE", to, 5)).send,
        timedelta(days),
        timedelta(1),
        commits,
    )
    while outbox.step() == 0:
        pass


def tell(store, *destinations, **settings):
    """Write the notices that are due, and try everything that is pending for these."""
    site = Settings(**settings)
    while Notifier(store, Formats.of(site)).step() == 0:
        pass
    with store.writing() as session:
        session.execute(update(Delivery).where(Delivery.attempts > 0).values(due_at=now()))
    for to in map(str, destinations):
        outbox = Outbox(store, to, sender_for(site, to).send, timedelta(1), timedelta(1))
        while outbox.step() == 0:
            pass


def studied(store, day="20260601", *destinations, **header):
    image = own_hand(StudyDate=day, **header)
    receive(store, image, *destinations)
    work_off(store)
    return image


def review(store, number, months=100, sex="M"):
    given = Review("A^B", "20270102101500+0000", months, sex)
    return reviews.add_review(store, number, given, "login")


def mark(store, state):
    """As if every pending delivery had been tried."""
    values = {"state": state, "attempts": 1, "sent_at": now() if state == "sent" else None}
    with store.writing() as session:
        session.execute(update(Delivery).where(Delivery.state == "pending").values(values))


def listed(store):
    return sorted({(each["job"], each["standing"]) for each in queries.withdrawn(store)})


def priors(job):
    return [(each["study_date"], each["bone_age_months"]) for each in job["result"]["priors"]]


def stored(store, kind="images"):
    return sorted(path for path in store.path(kind).rglob("*") if path.is_file())


def sent_to(job):
    return sorted({each["destination"] for each in job["deliveries"]})


def jobs(store):
    return queries.list_jobs(store, None, 1000)[::-1]


def states(job):
    return [each["state"] for each in job["deliveries"]]


def sr_of(job):
    return pydicom.dcmread(job["files"]["sr"])


def predecessor_of(job):
    for study in sr_of(job).get("PredecessorDocumentsSequence", []):
        return study.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
    return None
