"""Whatever a crash or a full disk leaves is found and removed."""

import errno
import subprocess
import sys

import pytest
from sqlalchemy import event
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session
from support.images import own_hand
from support.jobs import claim_next, finish, jobs, receive, stored, studied

from boneage.store import files
from boneage.store.retention import OrphanSweep

KILLED_BEFORE_THE_COMMIT = """
import os, sys
from pathlib import Path
from boneage.store.database import StoreAddress, open_store
from boneage.store.files import staging

store = open_store(StoreAddress(Path(sys.argv[1]), sys.argv[2] or None))
with staging(store) as first, staging(store) as second, store.writing() as session:
    first.add("images", b"named"), first.add("results", b"named"), second.add("images", b"staged")
    first.place(session)
    os._exit(9)
"""


def everything(store):
    return [each for kind in ("images", "results", "incoming") for each in stored(store, kind)]


def sweep(store, abandoned_seconds):
    orphans = OrphanSweep(store, abandoned_seconds)
    while orphans.step() == 0:
        pass


def test_what_a_killed_process_left_is_removed_and_nothing_else(store):
    studied(store)
    (store.path("images") / "ab").mkdir(exist_ok=True)
    store.path("images/ab/an administrator's note").touch()
    kept = everything(store)
    place = (store.address.data_dir, store.address.database_url or "")
    assert subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_COMMIT, *place]).returncode == 9
    assert len(everything(store)) == len(kept) + 3
    sweep(store, 60)
    assert [each.parent.name for each in set(everything(store)) - set(kept)] == ["incoming"]
    sweep(store, -1)
    assert everything(store) == kept


@pytest.fixture
def failing_commit():
    """Of a transaction that has placed files, either before or after it has gone through."""
    listeners = []

    def arm(store, moment):
        before = len(stored(store) + stored(store, "results"))

        def fail(session):
            if len(stored(store) + stored(store, "results")) > before:
                raise OperationalError("COMMIT", None, OSError(errno.ENOSPC, "full"))

        listeners.append((Session, moment, fail))
        event.listen(*listeners[-1], once=False)

    yield arm
    for each in listeners:
        event.remove(*each)


@pytest.mark.parametrize("step", ["receiving", "reporting"])
def test_a_commit_that_fails_leaves_no_file(store, failing_commit, step):
    receive(store, own_hand())
    claim, before = claim_next(store, 60), everything(store)
    failing_commit(store, "before_commit")
    work = {
        "receiving": lambda: receive(store, own_hand()),
        "reporting": lambda: finish(store, claim),
    }
    with pytest.raises(OperationalError):
        work[step]()
    assert everything(store) == before


def test_a_commit_that_only_seems_to_fail_loses_no_file(store, failing_commit):
    failing_commit(store, "after_commit")
    with pytest.raises(Exception, match=r"full|committed"):
        receive(store, own_hand())
    assert (len(jobs(store)), len(stored(store))) == (1, 1)


def test_a_file_that_is_swept_too_early_is_refused_and_never_half_recorded(store, monkeypatch):
    place = files.Staging.place

    def swept(staging, session):
        for each in store.path("").glob("arrived-*"):
            each.unlink()
        place(staging, session)

    monkeypatch.setattr(files.Staging, "place", swept)
    with pytest.raises(FileNotFoundError):
        receive(store, own_hand())
    assert (jobs(store), everything(store)) == ([], [])
