"""Read a table of labelled images: our manifest, an RSNA table, or a site's table of reports."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

from boneage.clinical.subject import Sex, parse_sex
from boneage.errors import InputError
from boneage.imaging.suffixes import without_suffix
from boneage.training.headers import Header, hands_by_accession, header_of
from boneage.training.image_index import ImageIndex
from boneage.training.report_labels import bone_age_in

# Each column's headings, in lower case without spaces or punctuation.
_HEADINGS = {
    "id": ("id", "imageid", "caseid"),
    "image": ("image",),
    "accession": ("accession", "accessionnumber", "检查号"),
    "patient": ("patient", "patientid", "mrn"),
    "sex": ("sex",),
    "male": ("male",),
    "months": ("boneagemonths", "boneage", "groundtruthboneagemonths"),
    "report": ("report", "reporttext", "报告"),
}
_MALE: dict[str, Sex] = {"true": "M", "1": "M", "false": "F", "0": "F"}
# A file's name and a report are kept as they were written.
_AS_WRITTEN = ("image", "report")
_OLDEST_MONTHS = 240
_MOST_TITLE_LINES = 20
_MOST_FAULTS_SHOWN = 10
_LEAST_TO_JUDGE = 5
_MOST_OF_ONE_CHILD = 100
Row = dict[str, str]


@dataclass(frozen=True)
class Case:
    id: str
    image: Path
    sex: Sex
    months: float
    patient: str = ""


def read_manifest(
    path: Path, images: Path | None = None, set_aside: Callable[[str], object] | None = None
) -> list[Case]:
    """Images are relative to `images`, or else to the manifest's folder.

    Without an `image` column, each is found by its id or accession, anywhere below that folder.
    A bad row is an error, except that a table of reports gives each one to `set_aside`.
    """
    lines = _lines(path)
    start, separator, headings = _find_header(path, lines)
    folder, faults = _Folder(images or path.parent), []
    cases: dict[Path, Case] = {}
    disputed: set[Path] = set()
    for number, cells in _rows(path, lines, start + 1, separator):
        row = _row(headings, cells)
        found: dict[Path, Header] = {}
        try:
            found = folder.find(row)
            if any(cells[len(headings) :]):
                raise InputError("the row has more cells than the header")
            for case in _cases(row, found):
                if (first := cases.setdefault(case.image, case)) is not case:
                    found = {} if first == case else found
                    raise InputError(f"{case.image.name} is listed twice")
        except InputError as fault:
            # A row that cannot be read may be the addendum that corrects another.
            disputed.update(found)
            faults.append(f"line {number}: {fault}")
    if set_aside and "months" not in headings:
        for each in faults:
            set_aside(f"{path.name}, {each}")
    elif faults:
        shown = "\n  ".join(faults[:_MOST_FAULTS_SHOWN])
        raise InputError(f"{path} has {len(faults)} unusable row(s):\n  {shown}")
    if usable := [case for image, case in cases.items() if image not in disputed]:
        _check_unit(path, _narrow(lines[start]), usable)
        return _with_real_patients(usable)
    raise InputError(f"{path} lists no {'usable ' * bool(faults)}images")


def _row(headings: list[str], cells: list[str]) -> Row:
    """Of two columns for the patient, the first counts."""
    row: Row = {}
    for heading, cell in zip_longest(headings, cells[: len(headings)], fillvalue=""):
        row.setdefault(heading, cell if heading in _AS_WRITTEN else _narrow(cell))
    return row


def _narrow(text: str) -> str:
    """A Chinese or Japanese keyboard types full-width digits, letters and points."""
    return unicodedata.normalize("NFKC", text)


def _check_unit(path: Path, header: str, cases: Sequence[Case]) -> None:
    """RSNA's `boneage` is in months, and a site's own may not be."""
    unnamed = re.search(r"bone.?age(?!.{0,3}months)", header.lower())
    enough = len(cases) >= _LEAST_TO_JUDGE or "report" in header.lower()
    if unnamed and enough and max(each.months for each in cases) <= _OLDEST_MONTHS / 12:
        raise InputError(f"the ages in {path} look like years; give months, as bone_age_months")


def _with_real_patients(cases: Sequence[Case]) -> list[Case]:
    """De-identified files may share one ID, which then tells nothing."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.patient].append(case.sex)
    shared = {
        patient
        for patient, sexes in groups.items()
        if len(groups) == 1 < len(sexes) or len(set(sexes)) > 1 or len(sexes) > _MOST_OF_ONE_CHILD
    }
    return [replace(each, patient="") if each.patient in shared else each for each in cases]


def _lines(path: Path) -> list[str]:
    try:
        return list(io.StringIO(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error


def _rows(path: Path, lines: list[str], at: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its first line."""
    reader, number = (
        csv.reader(lines[at:], delimiter=separator, skipinitialspace=True, strict=True),
        at + 1,
    )
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield number, cells
            number = at + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path} is no table from line {number}: {error}") from error


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names the columns, below any title, and the separator that it uses."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for separator in ",;\t|\N{FULLWIDTH COMMA}":
            cells = next(csv.reader([line[:10_000]], delimiter=separator), [])
            headings = [_column(cell) for cell in cells]
            found = set(headings)
            labelled = "report" in found or ("months" in found and found & {"sex", "male"})
            if labelled and found & {"id", "image", "accession"}:
                if repeated := [n for n in _HEADINGS if n != "patient" and headings.count(n) > 1]:
                    raise InputError(f"{path} has more than one column for {repeated[0]}")
                return number, separator, headings
    raise InputError(
        f"{path} has no header with the columns image (or id), sex and bone_age_months, or with "
        "image (or accession) and report; RSNA's id, boneage and male will also do"
    )


def _column(heading: str) -> str:
    plain = re.sub(r"[\W_\d]", "", _narrow(heading).lower())
    return next((name for name, known in _HEADINGS.items() if plain in known), "")


@dataclass
class _Folder:
    path: Path

    @cached_property
    def by_name(self) -> ImageIndex:
        return ImageIndex(self.path)

    @cached_property
    def by_accession(self) -> dict[str, dict[Path, Header]]:
        return hands_by_accession(self.path)

    def find(self, row: Row) -> dict[Path, Header]:
        name = _whole(row.get("id", ""))
        if row.get("image"):
            image = self._at(Path(row["image"].replace("\\", "/")))
        elif row.get("accession") and not ("months" in row and name):
            study = self.by_accession.get(_whole(row["accession"]).casefold())
            if not study:
                raise InputError(f"no hand radiograph below {self.path} has this accession")
            if len({header.patient for header in study.values()}) > 1:
                raise InputError("images of several patients have this accession")
            return study
        else:
            image = self._named(name)
        return {image: header_of(image)}

    def _at(self, place: Path) -> Path:
        """A bare name may lie in any folder."""
        stated = self.path / place
        if stated.is_file():
            return stated
        within = stated.parent if len(place.parts) > 1 else None
        if image := self.by_name.find(_whole(place.name), within):
            return image
        raise InputError(f"there is no file {stated}")

    def _named(self, name: str) -> Path:
        if "/" in name or "\\" in name:
            return self._at(Path(name.replace("\\", "/")))
        if image := self.by_name.find(name):
            return image
        raise InputError(f"there is no image named {name!r} below {self.path}; see --images")


def _cases(row: Row, images: dict[Path, Header]) -> list[Case]:
    name = without_suffix(_whole(row.get("id", "")))
    months = _months(row["months"]) if "months" in row else bone_age_in(row["report"])
    return [
        Case(name or image.stem, image, _sex(row, header), months, _patient(row, header))
        for image, header in images.items()
    ]


def _whole(cell: str) -> str:
    """A data frame with a gap in its ids saves them all as 1377.0."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", cell)


def _patient(row: Row, header: Header) -> str:
    """A spreadsheet drops the zeros that lead a number."""
    return (_whole(row.get("patient", "")) or header.patient).casefold().lstrip("0")


def _sex(row: Row, header: Header) -> Sex:
    if "months" not in row and not (row.get("sex") or row.get("male")):
        if header.sex is None:
            raise InputError("neither the row nor the image's header gives the sex as M or F")
        return header.sex
    if "male" not in row or "sex" in row:
        sex = parse_sex(row["sex"])
    elif row["male"].lower() in _MALE:
        sex = _MALE[row["male"].lower()]
    else:
        raise InputError(f"male must be True or False, not {row['male']!r}")
    if "months" not in row and header.sex not in (None, sex):
        raise InputError("the row and the image's header give different sexes")
    return sex


def _months(cell: str) -> float:
    """No age reaches a thousand months, so a comma can only be a decimal one."""
    if (
        not re.fullmatch(r"\d+([.,]\d*)?([eE][+-]?\d+)?", cell)
        or float(cell.replace(",", ".")) > _OLDEST_MONTHS
    ):
        raise InputError(f"bone age must be 0 to {_OLDEST_MONTHS} months, not {cell!r}")
    return float(cell.replace(",", "."))
