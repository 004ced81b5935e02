"""The files to assess in a folder, on a disc or in a zip."""

import os
from collections.abc import Iterator
from pathlib import Path

from pydicom.sequence import Sequence

from boneage.errors import InputError
from boneage.imaging import zips
from boneage.imaging.header import quiet, text, value
from boneage.imaging.parsing import looks_like_dicom
from boneage.imaging.reading import read_bytes, read_dicom, read_start

_INDEX = "dicomdir"
_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini")


def files_at(path: Path, but: Path | None = None) -> list[Path]:
    """`reading` takes each of these. A path that holds none is kept, for its error to be reported.

    A disc's index stands for the disc. The folder `but` is left out.
    """
    folder = path.parent if _plain(path.name) == _INDEX and path.is_file() else path
    files = list(_walk(folder, but.resolve() if but else None)) if folder.is_dir() else [path]
    found = [inside for file in _without_viewers(files) for inside in _unzipped(file)]
    return found or [path]


def _walk(folder: Path, skipped: Path | None) -> Iterator[Path]:
    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=unreadable.append):
        folders[:] = sorted(
            name
            for name in folders
            if not _is_hidden(name) and Path(parent, name).resolve() != skipped
        )
        yield from (Path(parent, name) for name in sorted(files) if not _is_hidden(name))
    yield from (Path(error.filename) for error in unreadable)


def _unzipped(path: Path) -> list[Path]:
    if not zips.is_zip(path):
        return [path]
    try:
        files = zips.files_in(path)
    except InputError:
        return [path]
    shown = [file for file in files if not any(map(_is_hidden, file.relative_to(path).parts))]
    return _without_viewers(shown) or [path]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def _without_viewers(files: list[Path]) -> list[Path]:
    """A disc is a folder with a DICOMDIR. Of its files, only the DICOM images count.

    An image that the index lists is kept even if it is damaged or gone, so that this is reported.
    """
    indexes = {file for file in files if _plain(file.name) == _INDEX}
    discs = {index.parent for index in indexes}
    if not discs:
        return files
    listed = {file: is_image for index in sorted(indexes) for file, is_image in _listed(index)}
    is_image = {_plain(str(file)): each for file, each in listed.items()}

    def counts(file: Path) -> bool:
        if discs.isdisjoint(file.parents):
            return True
        name = _plain(str(file))
        return is_image[name] if name in is_image else _is_dicom(file)

    present = {_plain(str(file)) for file in files}
    gone = [file for file in listed if listed[file] and _plain(str(file)) not in present]
    # Where none of them is there, the files were renamed and the index is out of date.
    is_current = not present.isdisjoint(is_image)
    return [file for file in files if file not in indexes and counts(file)] + gone * is_current


def _listed(index: Path) -> Iterator[tuple[Path, bool]]:
    """Each file that an index names, and whether it is an image (PS3.3 F.3)."""
    try:
        directory = read_dicom(read_bytes(index))
    except InputError:
        return
    with quiet():
        records = value(directory, "DirectoryRecordSequence")
        pairs = [
            (text(record, "ReferencedFileID"), text(record, "DirectoryRecordType"))
            for record in (records if isinstance(records, Sequence) else ())
        ]
    for name, kind in pairs:
        parts = name.replace("/", "\\").split("\\")
        if name.isprintable() and all(part.strip(".") for part in parts):
            yield index.parent.joinpath(*parts), kind == "IMAGE"


def _is_dicom(file: Path) -> bool:
    try:
        start = read_start(file)
    except InputError:
        return True
    is_marked = start[128:] == b"DICM" or file.suffix.lower() == ".dcm"
    return is_marked or (not file.suffix and looks_like_dicom(start))


def _plain(name: str) -> str:
    """A mounted disc may show its names in either case, and with ISO 9660's version number."""
    return name.lower().removesuffix(";1").removesuffix(".")
