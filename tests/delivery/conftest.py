import pytest
from support.peers import Ris


@pytest.fixture
def ris():
    with Ris() as server:
        yield server
