"""A path that cannot be looked at is never taken for a missing one."""

import pytest

from boneage.errors import InputError
from boneage.imaging.reading import read_start
from boneage.paths import file_exists
from boneage.store.backup import read_only
from boneage.store.database import StoreAddress


@pytest.fixture
def unreadable(tmp_path):
    """A link to itself, since no permission stops root."""
    (tmp_path / "loop").symlink_to("loop")
    return tmp_path / "loop"


def test_only_a_file_exists(tmp_path):
    (tmp_path / "file").touch()
    names = ["file", "missing", "file/below", "."]
    assert [file_exists(tmp_path / name) for name in names] == [True, False, False, False]


def test_an_unreadable_data_directory_is_no_empty_store(unreadable):
    address, cause = StoreAddress(unreadable), "cannot use the data directory .* symbolic links"
    with pytest.raises(InputError, match=cause):
        address.check_exists()
    with pytest.raises(InputError, match=cause), read_only(address):
        pass


def test_an_unreadable_image_has_its_cause(unreadable):
    with pytest.raises(InputError, match="symbolic links"):
        read_start(unreadable / "hand.dcm")
