import pytest
from support import console


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    with console.clinic(tmp_path_factory.mktemp("clinic"), {"BONEAGE_MAX_OBJECT_MIB": "4"}) as up:
        yield up
        assert "SECRET" not in (up.folder / "node.log").read_text()


@pytest.fixture
def reader(store):
    with console.console_on(store) as log_in:
        yield log_in
