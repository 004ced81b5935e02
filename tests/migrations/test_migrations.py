import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from support.images import hand
from support.jobs import jobs, receive

from boneage.clinical.errors import InputError
from boneage.worker.tables import Base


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
