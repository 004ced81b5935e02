import pytest

from boneage.demo.radiograph import SYNTHETIC_HAND, SYNTHETIC_SUBJECT
from boneage.service.diagnostics import check_all
from boneage.settings import Settings


def finding_on_store(folder):
    findings = check_all(
        Settings(data_dir=folder, min_free_mib=0), SYNTHETIC_HAND, SYNTHETIC_SUBJECT
    )
    return next(each for each in findings if each.part == "store")


@pytest.mark.parametrize("name", ["incoming", "images", "results"])
def test_check_names_a_folder_that_cannot_be_written(tmp_path, name):
    assert finding_on_store(tmp_path).ok
    folder = tmp_path / name
    if folder.exists():
        folder.rmdir()
    # Root may write in a read-only folder, but nobody in a file.
    folder.touch()
    finding = finding_on_store(tmp_path)
    assert (finding.ok, str(folder) in finding.detail) == (False, True)
