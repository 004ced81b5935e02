import os
import uuid

import psycopg
import pydicom
import pytest
from hypothesis import settings
from support import needs, servers
from support.images import hand_pixels

from boneage.demo.pacs import StandInPacs
from boneage.imaging.radiograph import Radiograph
from boneage.models.choice import ModelChoice
from boneage.models.model import load_model
from boneage.store.database import StoreAddress, open_store

# Two test processes share the cores with their servers, where spinning thread pools would crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# Tests write the irregular headers that equipment does.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.settings.writing_validation_mode = pydicom.config.IGNORE


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"nothing may skip in CI: {report.longrepr}"
    return report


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
    with psycopg.connect(f"{postgresql}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgresql}/{name}"


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_store(request, tmp_path):
    url = request.getfixturevalue("database_url") if request.param == "postgresql" else None
    opened = open_store(StoreAddress(tmp_path / "data", url))
    yield opened
    opened.engine.dispose()


@pytest.fixture
def store(empty_store):
    empty_store.prepare()
    return empty_store
