"""Changes that once locked the same rows in opposite orders, run against each other."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from sqlalchemy import event, text
from sqlalchemy.exc import DBAPIError
from support.images import changed, own_hand
from support.jobs import (
    NOWHERE,
    claim_next,
    finish,
    jobs,
    listed,
    priors,
    receive,
    review,
    states,
    studied,
    work_off,
)
from support.servers import eventually

from boneage.delivery.outbox import Outbox
from boneage.delivery.sender import Receipt
from boneage.errors import InputError
from boneage.store import database
from boneage.store.database import Store, StoreAddress


def together(store, *changes, lead):
    """Each write is drawn out, so that two transactions overlap if the database lets them."""

    def linger(connection, cursor, statement, *_):
        time.sleep(0.005 * statement.startswith(("UPDATE", "INSERT")))

    def run(place, change):
        time.sleep(0.01 * (place != lead))
        change()

    event.listen(store.engine, "after_cursor_execute", linger)
    with ThreadPoolExecutor(len(changes)) as pool:
        list(pool.map(run, range(len(changes)), changes))
    event.remove(store.engine, "after_cursor_execute", linger)


@pytest.mark.parametrize("lead", [0, 1])
def test_a_review_and_the_misfiling_of_its_prior(store, lead):
    prior = studied(store, "20240601")
    studied(store, "20260601")

    def sign():
        with suppress(InputError):
            review(store, 2)

    together(store, sign, lambda: receive(store, changed(prior, PatientID="B")), lead=lead)
    work_off(store)
    standing = [job for job in jobs(store) if job["state"] not in ("superseded", "withdrawn")]
    assert [priors(job) for job in standing] == [[], []]
    assert "verified" not in [job["state"] for job in standing]


@pytest.mark.parametrize("lead", [0, 1])
def test_a_delivery_and_the_correction_of_its_image(store, lead):
    image = studied(store)
    outbox = Outbox(
        store, NOWHERE, lambda sent: (Receipt("sent") for _ in sent), timedelta(1), timedelta(1)
    )
    together(store, outbox.step, lambda: receive(store, changed(image, PatientID="B")), lead=lead)
    left = states(jobs(store)[0])
    assert set(left) <= {"sent", "cancelled"}
    assert listed(store) == [(1, "misfiled")] or "sent" not in left


def test_two_workers_on_two_routes_of_one_image_issue_one_report(store):
    image = own_hand()
    for to in ("A@127.0.0.1:1", "B@127.0.0.1:1"):
        receive(store, image, to)
    claims = [claim_next(store, 60) for _ in range(2)]
    together(store, *(lambda each=each: finish(store, each) for each in claims), lead=0)
    assert [(job["version"], states(job)) for job in jobs(store)] == [(1, ["pending"] * 2)] * 2


def test_a_writer_that_falls_silent_does_not_keep_the_others_waiting(
    tmp_path, database_url, monkeypatch
):
    monkeypatch.setattr(database, "_LONGEST_SILENCE", "300ms")
    store = Store(StoreAddress(tmp_path / "data", database_url))
    store.prepare()
    elsewhere = Store(store.address)

    def silent():
        with elsewhere.writing() as session:
            with ThreadPoolExecutor(1) as other:
                other.submit(receive, store, own_hand()).result(30)
            session.execute(text("SELECT 1"))

    with pytest.raises(DBAPIError):
        silent()
    assert len(jobs(store)) == 1
    store.engine.dispose()
    elsewhere.engine.dispose()


def test_a_burst_of_writers_in_one_process_does_not_starve_another(store):
    elsewhere, turns = Store(store.address), []

    def burst(_):
        with store.writing():
            turns.append("burst")
            time.sleep(0.01)

    with ThreadPoolExecutor(32) as threads:
        threads.map(burst, range(100))
        eventually(lambda: turns)
        asked = len(turns)
        with elsewhere.writing():
            waited = len(turns) - asked
    elsewhere.engine.dispose()
    assert waited < 50
