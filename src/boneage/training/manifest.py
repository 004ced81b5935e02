"""Read a table of labelled images: our manifest, or an official RSNA table as downloaded."""

import csv
import filecmp
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from boneage.clinical.errors import InputError
from boneage.clinical.subject import Sex, parse_sex

# Each column's headings, in lower case without spaces or punctuation.
_HEADINGS = {
    "id": ("id", "imageid", "caseid"),
    "image": ("image",),
    "sex": ("sex",),
    "male": ("male",),
    "months": ("boneagemonths", "boneage", "groundtruthboneagemonths"),
}
_MALE: dict[str, Sex] = {"true": "M", "1": "M", "false": "F", "0": "F"}
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".dcm")
_OLDEST_MONTHS = 240
_MOST_TITLE_LINES = 20
_MOST_FAULTS_SHOWN = 10


@dataclass(frozen=True)
class Case:
    id: str
    image: Path
    sex: Sex
    months: float


def read_manifest(path: Path, images: Path | None = None) -> list[Case]:
    """Images are relative to `images`, or else to the manifest's folder.

    A table without an `image` column names each image by its id, anywhere below that folder.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    start, separator, headings = _find_header(path, lines)
    folder = images or path.parent
    by_id = cache(lambda: _index(folder))
    cases: dict[Path, Case] = {}
    faults = []
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not any(cells):
                continue
            try:
                if any(cells[len(headings) :]):
                    raise InputError("the row has more cells than the header")
                case = _case(dict(zip(headings, cells, strict=False)), folder, by_id)
                if cases.setdefault(case.image, case) is not case:
                    raise InputError(f"{case.image.name} is listed twice")
            except InputError as fault:
                faults.append(f"line {start + 1 + reader.line_num}: {fault}")
    except csv.Error as error:
        faults.append(f"line {start + 1 + reader.line_num}: {error}")
    if faults:
        shown = "\n  ".join(faults[:_MOST_FAULTS_SHOWN])
        raise InputError(f"{path} has {len(faults)} unusable row(s):\n  {shown}")
    if not cases:
        raise InputError(f"{path} lists no images")
    return list(cases.values())


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names the columns, below any title, and the separator that it uses."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for separator in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=separator), [])
            headings = [_column(cell) for cell in cells]
            found = set(headings)
            if "months" in found and found & {"sex", "male"} and found & {"id", "image"}:
                if repeated := [name for name in _HEADINGS if headings.count(name) > 1]:
                    raise InputError(f"{path} has more than one column for {repeated[0]}")
                return number, separator, headings
    raise InputError(
        f"{path} has no header with the columns image (or id), sex and bone_age_months; "
        "RSNA's id, boneage and male will also do"
    )


def _column(heading: str) -> str:
    plain = re.sub("[^a-z]", "", heading.lower())
    return next((name for name, known in _HEADINGS.items() if plain in known), "")


def _case(row: dict[str, str], folder: Path, by_id: Callable[[], dict[str, list[Path]]]) -> Case:
    # A data frame with a gap in its ids saves them all as 1377.0.
    name = re.sub(r"^(\d+)[.,]0$", r"\1", row.get("id", ""))
    if row.get("image"):
        image = folder / row["image"].replace("\\", "/")
        if not image.is_file():
            raise InputError(f"there is no file {image}")
    else:
        image = _only(by_id().get(name, []), name, folder)
    return Case(name or image.stem, image, _sex(row), _months(row.get("months", "")))


def _sex(row: dict[str, str]) -> Sex:
    if "male" not in row or "sex" in row:
        return parse_sex(row.get("sex", ""))
    if (sex := _MALE.get(row["male"].lower())) is None:
        raise InputError(f"male must be True or False, not {row['male']!r}")
    return sex


def _months(cell: str) -> float:
    """No age reaches a thousand months, so a comma can only be a decimal one."""
    if (
        not re.fullmatch(r"\d+([.,]\d*)?([eE][+-]?\d+)?", cell)
        or float(cell.replace(",", ".")) > _OLDEST_MONTHS
    ):
        raise InputError(f"bone age must be 0 to {_OLDEST_MONTHS} months, not {cell!r}")
    return float(cell.replace(",", "."))


def _index(folder: Path) -> dict[str, list[Path]]:
    files: Iterable[Path] = sorted(folder.rglob("*"))
    found = defaultdict(list)
    for file in files:
        if file.suffix.lower() in _IMAGE_SUFFIXES:
            found[file.stem].append(file)
    return found


def _only(candidates: list[Path], name: str, folder: Path) -> Path:
    """Some downloads hold each image twice, which is harmless while the copies agree."""
    if not candidates:
        raise InputError(f"there is no image named {name!r} below {folder}; see --images")
    first, *others = candidates
    for other in others:
        if not filecmp.cmp(first, other, shallow=False):
            raise InputError(f"both {first} and {other} could be meant; choose with --images")
    return first
