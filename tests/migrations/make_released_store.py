"""Make the stores that the migration tests open. Run it with a release's own code:

    git archive COMMIT | tar -x -C old
    PYTHONPATH=old/src:old/tests python tests/migrations/make_released_store.py COMMIT.tar.xz

The archive has a data directory for each database, PostgreSQL's dump, and what the release listed.
"""

import json
import socket
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

from boneage.worker.reprocessing import Batch
from boneage.worker.retention import Retention
from boneage.worker.store import StoreAddress, open_store
from boneage.worker.tables import Delivery, Job, now
from sqlalchemy import update
from support import servers
from support.images import changed, hand, hand_pixels
from support.jobs import claim_next, intake, jobs, receive, work_off
from support.needs import program

from boneage import InputError
from boneage.models.choice import ModelChoice
from boneage.worker import leases, ledger

PACS, FHIR = "PACS@127.0.0.1:1", "fhir+http://127.0.0.1:1"


def study(store, patient, day, *to, **header):
    pixels = hand_pixels(4).copy()
    pixels[0, 0] = len(jobs(store))
    image = hand(pixels, PatientID=patient, StudyDate=day, **header)
    receive(store, image, *to)
    work_off(store)
    return image


def deliver(store, state="sent"):
    pending = update(Delivery).where(Delivery.state == "pending")
    with store.writing() as session:
        session.execute(pending.values(state=state, attempts=1))
        session.execute(update(Delivery).where(Delivery.state == "sent").values(sent_at=now()))


def review(store, number, months, sex="M"):
    from boneage.worker.results import result_of

    from boneage.clinical.assessment import Review
    from boneage.worker import reviews

    with store.reading() as session:
        seen = result_of(session.get(Job, number))
    at = "20270102101500+0000"
    given = Review("A^B", at, months, sex, None, seen.estimate, seen.method, seen.model_version)
    reviews.add_review(store, number, given, "reader")


def first_release(store):
    study(store, "GONE", "20230601")  # 1: retention has had its files.
    deliver(store)
    Retention(store, timedelta(0)).step()
    study(store, "A", "20240601", Laterality="L")  # 2
    Batch(intake(store, ()), ModelChoice(), "run").add_stored(2, "job 2")  # 3: an experiment.
    corrected = study(store, "B", "20260601")  # 4
    deliver(store)
    receive(store, changed(corrected, PatientBirthDate="20170101"))  # 5
    receive(store, hand(hand_pixels(16), BodyPartExamined="FOOT", StudyDescription=""))  # 6
    work_off(store)


def second_release(store):
    from support.jobs import arrive

    from boneage.console import audit
    from boneage.console.accounts import Accounts
    from boneage.console.roles import Role

    deliver(store)
    study(store, "A", "20260601")  # 7: cites 2.
    deliver(store)
    review(store, 7, 100)  # 8
    misfiled = study(store, "C", "20240601")  # 9
    study(store, "C", "20260601")  # 10: cites 9.
    deliver(store)
    receive(store, changed(misfiled, PatientID="D"))  # 11 issues 10 again, and 12 is D's.
    work_off(store)
    deliver(store)
    study(store, "E", "20260601", FHIR)  # 13: refused, and then outdated by 14.
    deliver(store, "refused")
    Batch(intake(store, [FHIR]), ModelChoice(), "other").add_stored(13, "job 13")
    work_off(store)
    deliver(store)
    study(store, "F", "20260601", PatientSex="")  # 15
    review(store, 15, 90, "F")  # 16: it fails.
    while claim_next(store, -60):
        leases.sweep(store)
    study(store, "G", "20260601")  # 17: still owed.
    with suppress(InputError):
        arrive(intake(store), b"no DICOM")  # 18
    receive(store, hand(hand_pixels(4), PatientID="H"))  # 19: waiting.
    Accounts(store).add("reader", Role.RADIOLOGIST, "A, B", lambda: "a long enough password")
    audit.record(store, "reader", "viewed", 7)
    store.keep("images", b"what a crash left")
    return Accounts(store).new_token("reader")


def fill(folder, url=None):
    socket.gethostname = lambda: "node"
    store = open_store(StoreAddress(folder / "data", url))
    store.prepare()
    first_release(store)
    token = second_release(store) if find_spec("boneage.console") else None
    numbers = [job["id"] for job in jobs(store)]
    listed = {"jobs": ledger.describe_jobs(store, numbers), "withdrawn": ledger.withdrawn(store)}
    text = json.dumps(listed | {"token": token}).replace(f"{folder}/", "")
    (folder / "listed.json").write_text(text)
    store.engine.dispose()


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, servers.postgresql() as (url, up), up():
        root = Path(name)
        fill(root / "sqlite")
        fill(root / "postgresql", f"{url}/postgres")
        dump = [program("pg_dump", "postgresql"), "-Fc", "-Z0", "-f", root / "postgresql" / "dump"]
        subprocess.run([*dump, f"{url}/postgres"], check=True)
        with tarfile.open(sys.argv[1], "w:xz", preset=9) as archive:
            for each in root.iterdir():
                archive.add(each, each.name, filter=anonymous)
