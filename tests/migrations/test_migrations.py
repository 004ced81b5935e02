from datetime import date

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, Table, text
from support.images import hand
from support.jobs import jobs, receive, work_off

from boneage.errors import InputError
from boneage.store.tables import Base, now


def test_the_revisions_build_the_tables_that_the_code_uses(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_starting_again_keeps_what_is_stored(store):
    receive(store, hand())
    before = jobs(store)
    store.prepare()
    assert jobs(store) == before != []


def test_a_store_from_a_later_release_is_left_alone(store):
    with store.writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer boneage"):
        store.prepare()


def test_a_store_of_the_first_release_opens_whole_and_joins_follow_up(empty_store):
    config, store = Config(), empty_store
    config.set_main_option("script_location", "boneage:migrations")
    store.address.data_dir.mkdir()
    result = {"source": None, "status": "assessed", "sex": "M", "chronological_age_months": 98.6}
    image = {"sop_instance_uid": "1.2", "patient_id": "ID-4711", "issuer": "CLINIC", "sex": "M"}
    days = {"birth_date": date(2016, 3, 14), "study_date": date(2024, 6, 1), "received_at": now()}
    blanks = dict.fromkeys(("pixel_print", "study_uid", "accession", "patient_name"), "")
    done = {"status": "assessed", "standing": "current", "attempts": 1, **image, **days, **blanks}
    with store.writing() as session:
        config.attributes["connection"] = session.connection()
        command.upgrade(config, "0001")
        table = Table("jobs", MetaData(), autoload_with=session.connection())
        for batch, sent, months in ((False, ["A"], 100), (True, ["A"], 101), (True, [], 102)):
            found = result | {"bone_age_months": months}
            session.execute(
                table.insert(), done | {"batch": batch, "destinations": sent, "result": found}
            )
    store.prepare()
    receive(store, hand())
    work_off(store)
    *old, new = jobs(store)
    assert [(job["result"]["bone_age_months"], job["superseded"]) for job in old] == [
        (100, True),
        (101, False),
        (102, True),
    ]
    assert [each["bone_age_months"] for each in new["result"]["priors"]] == [101]
