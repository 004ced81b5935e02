import shutil
import zipfile
from pathlib import Path

import pytest
from support.discs import disc
from support.images import encoded, hand, hand_pixels, saved

from boneage.errors import InputError
from boneage.imaging.folders import files_at
from boneage.imaging.reading import read_bytes, read_file

IMAGE = hand(hand_pixels(16))
CONTENT = encoded(IMAGE)


def zipped(path, files, **options):
    with zipfile.ZipFile(path, "w", **options) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def names(path):
    return [each.relative_to(path).as_posix() for each in files_at(path)]


@pytest.fixture(params=["folder", "zip"])
def brought(request):
    def as_brought(folder):
        is_zip = request.param == "zip"
        return Path(shutil.make_archive(folder, "zip", folder)) if is_zip else folder

    return as_brought


def test_only_the_images_on_a_disc_count(tmp_path, brought):
    disc(tmp_path / "in" / "cd", IMAGE, hand(PixelData=...))
    saved(IMAGE, tmp_path / "in" / "cd" / "UNLISTED")
    (tmp_path / "in" / "notes.txt").write_text("beside the disc")
    path = brought(tmp_path / "in")
    assert sorted(names(path)) == ["cd/DICOM/IM0", "cd/UNLISTED", "notes.txt"]
    assert read_bytes(path / "cd/DICOM/IM0") == CONTENT
    assert read_file(path / "cd/UNLISTED").Rows == IMAGE.Rows


def test_an_image_of_the_index_that_is_damaged_or_gone_is_reported(tmp_path, brought):
    folder = disc(tmp_path / "cd", IMAGE, IMAGE)
    (folder / "DICOM" / "IM0").write_bytes(bytes(500))
    (folder / "DICOM" / "IM1").unlink()
    path = brought(folder)
    assert names(path) == ["DICOM/IM0", "DICOM/IM1"]
    with pytest.raises(InputError, match=r"[Nn]o such file"):
        read_file(path / "DICOM/IM1")


def test_a_disc_is_read_in_lower_case_with_a_damaged_index_or_by_its_index(tmp_path):
    folder = disc(tmp_path, IMAGE)
    assert files_at(folder / "DICOMDIR") == [folder / "DICOM" / "IM0"]
    for name in ("DICOM/IM0", "DICOM", "DICOMDIR"):
        (folder / name).rename((folder / name).with_name(Path(name).name.lower()))
    assert names(folder) == ["dicom/im0"]
    (folder / "dicomdir").write_text("scratched")
    assert names(folder) == ["dicom/im0"]


def test_a_zip_is_a_folder_and_no_name_leads_out_of_it(tmp_path):
    stored = ["../up", "/root", "a\\b", "C:/c", "__MACOSX/._b", ".DS_Store", "Thumbs.db", "d/"]
    path = zipped(tmp_path / "any.name", dict.fromkeys(stored, CONTENT))
    assert names(path) == ["C/c", "a/b", "root", "up"]
    assert {read_bytes(each) for each in files_at(path)} == {CONTENT}
    assert list(tmp_path.iterdir()) == [path]


def with_password(path):
    content = bytearray(zipped(path, {"a": CONTENT}).read_bytes())
    content[content.rindex(b"PK\x01\x02") + 8] |= 1
    path.write_bytes(content)


def spoilt(path, change):
    path.write_bytes(change(zipped(path, {"a": CONTENT}).read_bytes()))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: zipped(path, {}), "empty"),
        (lambda path: spoilt(path, lambda whole: whole[:-50]), "truncated or damaged"),
        (lambda path: spoilt(path, lambda whole: whole.replace(b"CR", b"DX")), "damaged"),
        (with_password, "password"),
        (lambda path: zipped(path, {"a": b"1"}, compression=zipfile.ZIP_BZIP2), "unpack it"),
        (lambda path: zipped(path, {"a/b": b"1", "a\\b": b"2"}), "two files of one name"),
        (lambda path: zipped(path, {"b.zip": zipped(path, {"a": b"1"}).read_bytes()}), "unpack it"),
        (lambda path: zipped(path, {"[Content_Types].xml": b"", "a.png": b""}), "a document"),
        (lambda path: zipped(path, dict.fromkeys(map(str, range(20_001)), b"")), "20,000 files"),
    ],
)
def test_a_zip_that_cannot_be_used_is_one_error_with_the_cause(tmp_path, write, cause):
    write(tmp_path / "in.zip")
    (only,) = files_at(tmp_path / "in.zip")
    with pytest.raises(InputError, match=cause):
        read_file(only)


def test_a_path_that_the_system_refuses_is_one_error(tmp_path):
    (only,) = files_at(tmp_path / ("x" * 300))
    with pytest.raises(InputError, match="name too long"):
        read_file(only)
