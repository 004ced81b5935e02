import gc
import os
import shutil
import uuid

import psycopg
import pytest
from hypothesis import settings
from support import needs, servers
from support.images import hand_pixels

from boneage.demo.pacs import StandInPacs
from boneage.imaging.radiograph import Radiograph
from boneage.models.choice import ModelChoice
from boneage.models.model import load_model
from boneage.store.database import Store, StoreAddress, open_store

# Test processes share the cores with their servers, where spinning thread pools would crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"nothing may skip in CI: {report.longrepr}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test's several cases, one on PostgreSQL is enough to run its SQL."""
    first = {}
    items[:] = [
        item
        for item in items
        if not repeats_sql(item) or first.setdefault(item.function, item) is item
    ]
    for item in items:
        if {"postgresql", "clinic"} & set(item.fixturenames) or "integration" in item.path.parts:
            item.add_marker(pytest.mark.servers)


def pytest_collection_finish():
    """With torch imported, a full collection would stall a test's own servers for a second."""
    gc.freeze()


def pytest_unconfigure():
    """Else Triton lists each of its frozen objects as a leak."""
    gc.unfreeze()


def repeats_sql(item):
    """Locks and migrations differ from case to case, so all of theirs run."""
    if item.path.stem in ("test_concurrency", "test_migrations") or not hasattr(item, "callspec"):
        return False
    return item.callspec.params.get("empty_store") == "postgresql"


@pytest.fixture(autouse=True)
def _no_site_settings(monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("BONEAGE_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def data():
    return needs.shared_data()


@pytest.fixture(scope="session")
def model():
    return load_model(ModelChoice())


@pytest.fixture(scope="session")
def aligned(model):
    return model.prepare([Radiograph(hand_pixels())])[1].aligned


@pytest.fixture
def pacs():
    with StandInPacs() as stand_in:
        yield stand_in


@pytest.fixture(scope="session")
def postgresql():
    with servers.postgresql() as (url, up), up():
        yield url


@pytest.fixture
def database_url(postgresql):
    name = f"test_{uuid.uuid4().hex}"
    execute(postgresql, f"CREATE DATABASE {name}")
    return f"{postgresql}/{name}"


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.servers)])
def empty_store(request, tmp_path):
    url = request.getfixturevalue("database_url") if request.param == "postgresql" else None
    opened = open_store(StoreAddress(tmp_path / "data", url))
    yield opened
    opened.engine.dispose()


@pytest.fixture(scope="session")
def prepared():
    """By kind of database, an empty store for others to copy, which is quicker than migrating."""
    return {}


@pytest.fixture
def store(empty_store, prepared, tmp_path_factory):
    address, kind = empty_store.address, empty_store.engine.name
    server, _, name = (address.database_url or "").rpartition("/")
    if kind not in prepared:
        if server:
            execute(server, "CREATE DATABASE prepared")
        folder = tmp_path_factory.mktemp("prepared") / "data"
        template = Store(StoreAddress(folder, f"{server}/prepared" if server else None))
        template.prepare()
        template.engine.dispose()
        prepared[kind] = folder
    shutil.copytree(prepared[kind], address.data_dir)
    if server:
        execute(server, f"DROP DATABASE {name}", f"CREATE DATABASE {name} TEMPLATE prepared")
    return empty_store


def execute(server, *statements):
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)
