import zipfile
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tables import workbook

from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.tables import dates, files
from boneage.tables.children import Children
from boneage.tables.table import Layout
from boneage.training.manifest import read_manifest

HEADINGS = ["File name", "Gender", "Date of birth", "Exam date", "Height (cm)"]
GIRL = Subject("F", date(2016, 2, 1), date(2026, 3, 14), 139.7)


def subjects(path, **layout):
    children = Children.read(path, Layout(**layout))
    return [children.subject(row) for row in children.table.sheet.rows]


@pytest.fixture
def read(tmp_path):
    def read_text(text, **layout):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return subjects(tmp_path / "table.csv", **layout)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "image,sex,birth_date,study_date,height_cm\na,F,2016-02-01,2026-03-14,139.7",
        "Our study\n\nFile name;Gender;DOB;Exam date;Height (m)\na;girl;1.2.2016;14.3.2026;1,397",
        "ID,Sex (M/F),Born,X-ray date,Height in inches\na,Female,2/1/16,3/14/26 9:30 AM,55",
        'File,Sex,DOB,Study date,"Height\n(cm)",Height (SDS)\na,f,20160201,14 March 2026,139.7,-1',
        "File,Sex,DOB (dd/mm/yy),Study date,Height,Age\na,F,01/02/16,2026-03-14T10:00,139.7 cm,10",
        "X-ray 2026\nFile,Sex,DOB,Study date,Height (cm)\na,F,2016-02-01,2026-03-14,139.7",
        "文件名,性别,出生日期,检查日期,身高(cm)\na,女,2016年2月1日,2026/3/14,139.7",
    ],
)
def test_a_child_reads_alike_however_she_was_written(read, text):
    assert read(text) == [GIRL]


def test_a_workbook_is_found_below_its_title_and_behind_a_sheet_of_notes(tmp_path):
    rows = [["X-ray 2026"], [], HEADINGS, [7, "girl", datetime(2016, 2, 1), GIRL.study_date, 139.7]]
    assert subjects(
        workbook(
            tmp_path / "a.xlsx", [["File name", "As exported"], ["Gender", "At birth"]], Data=rows
        )
    ) == [GIRL]
    two = workbook(tmp_path / "b.xlsx", rows, Data=rows)
    with pytest.raises(InputError, match="'Sheet' and 'Data'; choose with --sheet"):
        subjects(two)
    assert subjects(two, sheet="Data") == [GIRL]


def test_age_weight_and_parents_come_in_their_headings_units(read):
    headings = "File,Age (years),Weight (lb),Mother's height (in),Father height (m),Mother"
    first, second = read(f"{headings}\na,10.25,70,64,1.8,Ann\nb,9 y 6 m,NA,,0,Eve")
    assert first == Subject(weight_kg=31.75, mother_cm=162.56, father_cm=180, typed_age_months=123)
    assert second == Subject(typed_age_months=114)


def test_whole_years_are_the_middle_of_that_year_and_yield_to_dates(read):
    rows = "File,Age (years),DOB,Exam date\na,10,,\nb,10,2016-01-05,2026-11-05"
    assert [round(each.age_months) for each in read(rows)] == [126, 130]
    assert read("File,Age (years)\na,10\nb,125 months")[0].age_months == 120


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("File,DOB\na,01/02/2016", "DOB: '01/02/2016' could be 2016-01-02 or 2016-02-01"),
        ("File,DOB\na,01/02/2016\nb,13/02/2016\nc,02/13/2016", "could be"),
        ("File,DOB\na,42401", "is no date"),
        ("File,Height\na,140", "'Height' .* names no unit"),
        ("File,Age\na,10", '--column "age_months=Age"'),
        ("File,Sex\na,1", "sex must be M or F"),
        ("File,Weight (g)\na,31.500", "thousands"),
        ("File,Height (cm)\na,139,7", "more cells"),
        ("File,Age (years),Age (months)\na,10,3", "disagree"),
        ("File,Age (months),DOB,Exam date\na,100,2016-02-01,2026-03-14", "contradicts"),
        ("File,DOB,Born\na,,", "more than one column"),
        ("Bild,Sex\na,F", "--column NAME=HEADING"),
    ],
)
def test_what_is_ambiguous_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_options_settle_it(read):
    columns = ["image=Bild", "height_in=Height", "ignore=Age"]
    (child,) = read("Bild,DOB,Height,Age\na,01/02/2016,55,9", columns=columns, dates="dmy")
    assert child == Subject(birth_date=GIRL.birth_date, height_cm=139.7)
    with pytest.raises(InputError, match="no column 'typo', but 'File'"):
        read("File\na", columns=["sex=Typo"])


@given(
    st.lists(st.dates(date(1995, 1, 1), date(2026, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%d-%b-%y"]),
)
def test_a_date_is_read_rightly_or_not_at_all(days, form):
    texts = [day.strftime(form) for day in days]
    for day, text in zip(days, texts, strict=True):
        try:
            outcome = dates.parse_day(text, dates.possible_orders(texts))
        except InputError as error:
            outcome = str(error)
        assert outcome == day or ("could be" in outcome and str(day) in outcome)


def test_a_formula_that_was_never_worked_out_is_no_empty_cell(tmp_path):
    with pytest.raises(InputError, match="must be a number, not '=70"):
        subjects(workbook(tmp_path / "a.xlsx", [["File", "Height (cm)"], ["a", "=70*2"]]))


def test_a_file_that_is_damaged_or_too_large_is_refused(tmp_path, monkeypatch):
    path = workbook(tmp_path / "a.xlsx", [["File"], *[["a"]] * 10])
    whole = path.read_bytes()
    monkeypatch.setattr(files, "_MOST_CELLS", 10)
    with pytest.raises(InputError, match="limit of 10 cells"):
        subjects(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("filler", bytes(101 * 2**20))
    with pytest.raises(InputError, match="limit of 100 MiB"):
        subjects(path)
    for content, cause in [(whole[:900], "damaged"), (b"\xd0\xcf\x11\xe0", "old .xls")]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            subjects(path)


def test_a_manifest_is_read_by_the_same_rules(tmp_path):
    (tmp_path / "007.png").touch()
    rows = [["Study"], ["File name", "Gender", "Bone age (years)", "Site"], [7, "boy", 10.5, "N"]]
    (case,) = read_manifest(workbook(tmp_path / "a.xlsx", rows), by="site")
    assert (case.image.name, case.sex, case.months, case.group) == ("007.png", "M", 126, "N")


def test_our_own_estimates_are_never_taken_for_labels(tmp_path):
    (tmp_path / "a").touch()
    ours = "source,status,reason,sex,bone_age_months"
    (tmp_path / "t.csv").write_text(f"File,Gender,BA (years),{ours}\na,boy,9,a,assessed,,M,120")
    assert read_manifest(tmp_path / "t.csv")[0].months == 108
