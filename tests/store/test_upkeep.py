from datetime import timedelta

import pydicom
import pytest
from rich.progress import Progress
from support.images import encoded, hand
from support.jobs import (
    claim_next,
    deliver,
    intake,
    jobs,
    receive,
    states,
    work_off,
)

from boneage.errors import InputError
from boneage.models.choice import ModelChoice
from boneage.store import deliveries, leases, resending
from boneage.store.backup import copy_store
from boneage.store.database import Store, StoreAddress
from boneage.store.reprocessing import Batch
from boneage.store.retention import Retention

QUIET = Progress(disable=True)


def files(store):
    return {
        str(f.relative_to(store.path(""))): f.read_bytes() for f in store.path("").rglob("*.dcm")
    }


def test_retention_removes_only_what_is_done_and_old(store, pacs):
    receive(store, hand())
    while claim_next(store, -60):
        leases.sweep(store)
    delivered = hand()
    receive(store, delivered, pacs.address)
    receive(store, hand(), pacs.address, "DOWN@127.0.0.1:1")
    receive(store, hand(), pacs.address)
    work_off(store)
    deliver(store, pacs.address)
    Batch(intake(store, ()), ModelChoice(), "run").add_stored(4, "")
    before = files(store)
    Retention(store, timedelta(days=1)).step()
    assert files(store) == before

    Retention(store, timedelta(0)).step()
    assert [len(job["files"]) for job in jobs(store)] == [0, 0, 2, 0, 0]
    # The failed, the undelivered and the waiting job keep their images.
    assert sorted(name.split("/")[0] for name in files(store)) == ["images"] * 3 + ["results"] * 2
    work_off(store)
    receive(store, delivered, pacs.address)
    assert [job["status"] for job in jobs(store)] == ["failed", *["assessed"] * 4]
    deliveries.announce_destinations(store, [str(pacs.address)], [])
    with pytest.raises(InputError, match="retention"):
        resending.resend(store, [2], [])


def test_jobs_that_finished_out_of_order_can_be_restored(store, tmp_path, database_url):
    image = hand()
    Batch(intake(store, ()), ModelChoice(), "run").add_object(encoded(image), "")
    receive(store, image)
    work_off(store)
    assert [job["version"] for job in jobs(store)] == [2, 1]
    url = None if store.address.database_url else database_url
    assert copy_store(store, Store(StoreAddress(tmp_path / "new", url)), QUIET) == (2, 0)


def test_a_restored_store_is_whole_and_carries_on(store, pacs, tmp_path, postgresql, request):
    receive(store, hand(), pacs.address)
    work_off(store)
    Batch(intake(store, ()), ModelChoice(), "run").add_stored(1, "")
    # Into the other kind of database, which is also how a site moves between them.
    url = None if store.address.database_url else request.getfixturevalue("database_url")
    backup, restored = (
        Store(StoreAddress(tmp_path / "backup")),
        Store(StoreAddress(tmp_path / "new", url)),
    )
    for source, target in ((store, backup), (backup, restored)):
        assert copy_store(source, target, QUIET) == (2, 0)
    assert files(restored) == files(store)
    assert [job["result"] for job in jobs(restored)] == [job["result"] for job in jobs(store)]
    # What was open is held, since the node may have done it, or withdrawn it, after the backup.
    assert [(job["status"], states(job)) for job in jobs(restored)] == [
        ("assessed", ["refused"] * 2),
        ("failed", []),
    ]
    assert resending.retry(restored, []) == (1, 2)

    restored.prepare()
    receive(restored, hand())
    work_off(restored)
    deliver(restored, pacs.address)
    assert [job["status"] for job in jobs(restored)] == ["assessed"] * 3
    assert list(pacs.received.queue) == list(map(pydicom.dcmread, jobs(store)[0]["files"].values()))
    with pytest.raises(InputError, match="already holds jobs"):
        copy_store(backup, restored, QUIET)
