"""Stores that earlier releases really made: see `make_released_store.py`."""

import json
import subprocess
import tarfile
from pathlib import Path

import pydicom
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from rich.progress import Progress
from sqlalchemy import text
from sqlalchemy.schema import CreateIndex
from support.images import changed, hand, saved
from support.jobs import (
    jobs,
    listed,
    priors,
    receive,
    review,
    sr_of,
    states,
    stored,
    studied,
    work_off,
)
from support.needs import program
from support.reports import impression, number
from support.servers import records, run

from boneage import migrations
from boneage.console import audit
from boneage.console.accounts import Accounts
from boneage.errors import InputError
from boneage.store import queries, resending, schema
from boneage.store.backup import copy_store
from boneage.store.database import Store, StoreAddress
from boneage.store.retention import OrphanSweep
from boneage.store.tables import Base


def test_the_revisions_build_the_tables_that_the_code_uses(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
    files = Path(migrations.__file__).parent.glob("versions/0*.py")
    assert tuple(sorted(each.name[:4] for each in files)) == schema.REVISIONS


@pytest.mark.parametrize("empty_store", ["sqlite"], indirect=True)
def test_the_partial_indexes_hold_the_rows_that_the_code_asks_for(store):
    """The comparison above does not look at their conditions, and SQLite needs the very words."""
    with store.engine.connect() as connection:
        built = dict(connection.execute(text("SELECT name, sql FROM sqlite_master")).all())
    for index in (each for table in Base.metadata.tables.values() for each in table.indexes):
        assert built[index.name] == str(CreateIndex(index).compile(store.engine))


def test_a_store_from_a_later_release_is_left_alone(store):
    with store.writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer boneage"):
        store.prepare()


def unpacked(commit, store):
    """Into the empty store. Gives what that release listed."""
    folder, kind = store.address.data_dir.parent, store.engine.name
    with tarfile.open(Path(__file__).with_name(f"{commit}.tar.xz")) as archive:
        archive.extractall(folder, [e for e in archive if e.name.startswith(kind)], filter="data")
    (folder / kind / "data").rename(store.address.data_dir)
    if url := store.address.database_url:
        restore = [program("pg_restore", "postgresql"), "-O", "-d", url, folder / kind / "dump"]
        subprocess.run(restore, check=True)
    return json.loads(
        (folder / kind / "listed.json").read_text().replace('"data/', f'"{folder}/data/')
    )


def differences(before, store):
    """What the release listed and we do not, by job."""
    after = queries.describe_jobs(store, [job["id"] for job in before["jobs"]])
    found = {}
    for old, new in zip(before["jobs"], after, strict=True):
        for key, was in old.items():
            grown = isinstance(was, dict) and key.endswith("result")
            if not (was.items() <= new[key].items() if grown else was == new[key]):
                found.setdefault(old["id"], []).append(key)
    return found


def test_a_store_of_revision_0004_gets_the_present_indexes(empty_store):
    before, store = unpacked("7e2918b", empty_store), empty_store
    with store.rebuilding() as session:
        schema.upgrade(session, store.address.data_dir, "0004")
    assert store.revision() == "0004"
    store.prepare()
    assert differences(before, store) == {}
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_store_of_the_first_release_opens_whole_and_joins_follow_up(empty_store):
    before, store = unpacked("7e2918b", empty_store), empty_store
    store.prepare()
    assert differences(before, store) == {}
    old = jobs(store)
    assert [job["superseded"] for job in old[:3]] == [False, False, True]
    assert old[1]["result"]["impression"] == impression(sr_of(old[1]))
    studied(store, "20260601", PatientID="A")
    assert priors(jobs(store)[-1]) == [("2024-06-01", old[1]["result"]["bone_age_months"])]
    review(store, 2, 90)
    work_off(store)
    assert number(sr_of(jobs(store)[-1]), "85151-9") == 90


def test_a_store_of_the_second_release_opens_whole_and_carries_on(empty_store):
    before, store = unpacked("cdb24f0", empty_store), empty_store
    store.prepare()
    store.prepare()
    # 10 cited another child; 13 was outdated; 15 has a review, which 16 had failed to issue.
    assert differences(before, store) == {
        10: ["standing", "superseded"],
        13: ["deliveries"],
        15: ["superseded"],
        16: ["result"],
    }
    assert listed(store) == [(4, "corrected"), (9, "misfiled"), (10, "corrected")]
    assert all(
        any(old.items() <= new.items() for new in queries.withdrawn(store))
        for old in before["withdrawn"]
    )
    assert Accounts(store).holder(before["token"], token=True).name == "A^B"
    assert Accounts(store).log_in("reader", "a long enough password")
    assert [each.action for each in audit.accesses(store, 9, job=8)] == ["viewed"]

    assert resending.retry(store, []) == (1, 0)
    work_off(store)
    now = {job["id"]: job for job in jobs(store)}
    assert [states(now[each]) for each in (16, 17, 19)] == [["pending"] * 2] * 3
    assert (sr_of(now[16]).VerificationFlag, number(sr_of(now[16]), "85151-9")) == ("VERIFIED", 90)
    studied(store, "20261201", PatientID="A")
    assert [months for _, months in priors(jobs(store)[-1])] == [
        now[2]["result"]["bone_age_months"],
        100,
    ]

    files = len(stored(store))
    while OrphanSweep(store, 60).step() == 0 and len(stored(store)) == files:
        pass
    assert len(stored(store)) == files - 1


def test_an_image_from_before_the_upgrade_is_known_when_it_comes_again(empty_store):
    unpacked("cdb24f0", empty_store)
    store = empty_store
    store.prepare()
    headers = (pydicom.dcmread(each, force=True) for each in stored(store))
    (image,) = (e for e in headers if (e.get("PatientID"), e.get("StudyDate")) == ("A", "20240601"))
    receive(store, image)
    assert len(jobs(store)) == 19
    image.compress(pydicom.uid.RLELossless, generate_instance_uid=False)
    receive(store, changed(image, PatientID="Z"))
    work_off(store)
    assert {(2, "misfiled"), (7, "corrected"), (8, "corrected")} <= set(listed(store))
    assert jobs(store)[-1]["state"] == "held"


def test_a_backup_and_a_dry_run_leave_an_older_store_as_it_is(empty_store, tmp_path):
    before, store = unpacked("cdb24f0", empty_store), empty_store
    backup, restored = (Store(StoreAddress(tmp_path / name)) for name in ("backup", "restored"))
    restored.prepare()
    for source, target in ((store, backup), (backup, restored)):
        assert copy_store(source, target, Progress(disable=True)) == (19, 0)
    env = {"BONEAGE_DATABASE_URL": store.address.database_url or ""}
    words = ("reprocess", "--patient", "G", "--dry-run", "--json", "--data-dir", tmp_path / "data")
    assert [each["source"] for each in records(run(*words, env=env))] == ["job 17"]
    assert [each.revision() for each in (store, backup)] == ["0002"] * 2
    restored.prepare()
    assert [job["result"] for job in jobs(restored)[:15]] == [
        job["result"] for job in before["jobs"][:15]
    ]


def test_a_dry_run_makes_no_store(tmp_path):
    words = ("reprocess", saved(hand(), tmp_path / "hand.dcm"), "--dry-run", "--json")
    (record,) = records(run(*words, "--data-dir", tmp_path / "data"))
    assert (record["status"], (tmp_path / "data").exists()) == ("selected", False)
