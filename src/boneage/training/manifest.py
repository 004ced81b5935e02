"""Read a table of labelled images: our manifest, an RSNA table, or a site's own table."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from boneage.clinical.subject import Sex
from boneage.errors import InputError
from boneage.imaging.suffixes import without_suffix
from boneage.tables.children import IMAGE_FIELDS
from boneage.tables.sheet import Row
from boneage.tables.table import Layout, Table, read_table
from boneage.training.headers import Header, header_of
from boneage.training.image_folder import ImageFolder
from boneage.training.report_labels import bone_age_in

_FIELDS = (*IMAGE_FIELDS, "patient", "sex", "male", "bone_age", "report")
_NEEDS = (
    "the columns image (or id), sex and bone_age_months, or with image (or accession) and report, "
    "or with RSNA's id, boneage and male"
)
_OLDEST_MONTHS = 240
_MOST_FAULTS_SHOWN = 10
_LEAST_TO_JUDGE = 5
_MOST_OF_ONE_CHILD = 100


@dataclass(frozen=True)
class Case:
    """`group` is the row's cell in the column by which scores are to be given."""

    id: str
    image: Path
    sex: Sex
    months: float
    patient: str = ""
    group: str = field(default="", compare=False, repr=False)


def read_manifest(
    path: Path,
    images: Path | None = None,
    set_aside: Callable[[str], object] | None = None,
    layout: Layout | None = None,
    by: str | None = None,
) -> list[Case]:
    """Images are relative to `images`, or else to the manifest's folder.

    Without an `image` column, each is found by its id or accession, anywhere below that folder.
    A bad row is an error, except that a table of reports gives each one to `set_aside`.
    """
    table = read_table(path, layout or Layout(), _FIELDS, _is_labelled, _NEEDS)
    grouping = None if by is None else table.index_of(by)
    folder, faults = ImageFolder(images or path.parent), []
    cases: dict[Path, Case] = {}
    disputed: set[Path] = set()
    for row in table.sheet.rows:
        found: list[Path] = []
        group = "" if grouping is None else row.at(grouping).text.strip()
        try:
            found = folder.find(table, row)
            table.check_width(row)
            for case in [_case(table, row, image, group) for image in found]:
                if (first := cases.setdefault(case.image, case)) is not case:
                    found = [] if first == case else found
                    raise InputError(f"{case.image.name} is listed twice")
        except InputError as fault:
            # A row that cannot be read may be the addendum that corrects another.
            disputed.update(found)
            faults.append(f"{table.place(row)}: {fault}")
    if set_aside and "bone_age" not in table:
        for each in faults:
            set_aside(f"{path.name}, {each}")
    elif faults:
        shown = "\n  ".join(faults[:_MOST_FAULTS_SHOWN])
        raise InputError(f"{path} has {len(faults)} unusable row(s):\n  {shown}")
    if usable := [case for image, case in cases.items() if image not in disputed]:
        _check_unit(table, usable)
        return _with_real_patients(usable)
    raise InputError(f"{path} lists no {'usable ' * bool(faults)}images")


def _is_labelled(found: Collection[str]) -> bool:
    has_age = "bone_age" in found and ("sex" in found or "male" in found)
    return (has_age or "report" in found) and any(each in found for each in IMAGE_FIELDS)


def _check_unit(table: Table, cases: Sequence[Case]) -> None:
    """RSNA's `boneage` is in months, and a site's own may not be."""
    for column in table.columns.get("bone_age", ()):
        enough = len(cases) >= _LEAST_TO_JUDGE or "report" in table
        is_young = max(each.months for each in cases) <= _OLDEST_MONTHS / 12
        if not column.meaning.factor and enough and is_young:
            raise InputError(
                f"the ages in {table.path} look like years; add the unit to the heading, or give "
                f'it as in --column "bone_age_years={column.heading}"'
            )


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


def _case(table: Table, row: Row, image: Path, group: str) -> Case:
    header = header_of(image)
    name = without_suffix(table.text(row, "id")) or image.stem
    months = _months(table, row)
    # A spreadsheet drops the zeros that lead a number.
    patient = (table.text(row, "patient") or header.patient).casefold().lstrip("0")
    return Case(name, image, _sex(table, row, header), months, patient, group)


def _sex(table: Table, row: Row, header: Header) -> Sex:
    sex = table.sex(row)
    if "bone_age" in table:
        if sex is None:
            raise InputError("sex must be M or F, and is missing")
        return sex
    if sex and header.sex not in (None, sex):
        raise InputError("the row and the image's header give different sexes")
    if known := sex or header.sex:
        return known
    raise InputError("neither the row nor the image's header gives the sex as M or F")


def _months(table: Table, row: Row) -> float:
    if "bone_age" not in table:
        return bone_age_in(table.written(row, "report"))
    months = table.amount(row, "bone_age", factor=1)
    if months is None or months > _OLDEST_MONTHS:
        written, heading = table.written(row, "bone_age"), table.columns["bone_age"][0].heading
        raise InputError(
            f"bone age must be 0 to {_OLDEST_MONTHS} months, not {written!r} under {heading!r}"
        )
    return months
