import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.images import hand, hand_pixels, saved

from boneage.clinical.assessment import Estimate
from boneage.clinical.impression import impression
from boneage.clinical.interpretation import interpret
from boneage.demo.radiograph import SYNTHETIC_SUBJECT
from boneage.errors import InputError
from boneage.training.manifest import Case, read_manifest
from boneage.training.report_labels import bone_age_in
from boneage.training.split import split_by_patient

READ = {
    "about 12 years": 144,
    "between 13 and 14": 162,
    "12y6m": 150,
    "12岁6个月": 150,
    "Approximately 12 years old.": 144,
    "aged between 13 and 14": 162,
    "BONE AGE: 12 YRS 6 MOS": 150,
    "Bone age 12,5 years": 150,
    "Bone age is 12½ years.": 150,
    "Bone age is twelve and a half years": 150,
    "Bone age: 150 months": 150,
    "Bone age 9-12 months": 10.5,
    "Skeletal age lies between 11 years 6 months and 12 years, 6 months.": 144,
    "Chronological age 10 years 3 months. Bone age 12 years.": 144,
    "Bone age 12 years; chronological age 10 years 3 months": 144,
    "Bone age 12 years, chronological age 10 years": 144,
    "Bone age of 12 years with a chronological age of 10 years.": 144,
    "CA 10y3m, BA 12y": 144,
    "9-year-old boy, bone age about 11 years (SD 9 months).": 132,
    "Bone age corresponds to that of a 12-year-old girl.": 144,
    "Bone age by Greulich and Pyle male standard is 13 years +/- 10 months.": 156,
    "Bone age is 11 years, previously 9 years.": 132,
    "On the prior study bone age was 9 years. Bone age is now 11 years.": 132,
    "Bone age is delayed by 2 years.\nIMPRESSION: Bone age 8 years.": 96,
    "FINDINGS: Bone age 8 years.\nIMPRESSION: Bone age of 96 months.": 96,
    "患儿,男,10岁。骨龄约12岁半。": 150,
    "实际年龄9岁3个月,骨龄相当于十二岁六个月": 150,
    "骨龄12至13岁": 150,
    "骨龄介于12岁与13岁之间": 150,
    "Bone age: 12 year(s) 6 month(s)": 150,
    "The bone age is 12 years and\n6 months.": 150,
    "Bone age (years): 12.5": 150,
    "COMPARISON: None\nIMPRESSION: Normal bone age of 12 years.": 144,
    "DOB: 01/02/2012 Bone age: 12 years Standard deviation: 10 months": 144,
    "骨龄：１２～１３岁之间": 150,  # noqa: RUF001
}
REFUSED = [
    "",
    "12",
    "Bone age 12",
    "Age 12 years. No fracture.",
    "Chronological age 12 years.",
    "12 year old girl",
    "Bone age: 9-year-old boy with short stature",
    "Bone age study of a 9 year old. Normal.",
    "Bone age in a 9-year-old is normal.",
    "Bone age is consistent with chronological age of 12 years.",
    "Bone age is delayed by 2 years.",
    "Bone age is 2 years behind.",
    "Bone age is 18 months advanced.",
    "Bone age is less than 3 years.",
    "Bone age 17 years or more",
    "Bone age 12 or 13 years",
    "Bone age 12 years or 13 years",
    "Bone age is not 12 years",
    "Bone age 12-6",
    "Bone age 12 years 6",
    "Bone age 8 to 14 years",
    "Bone age 25 years",
    "Bone age 10 years. Bone age 12 years.",
    "Carpal bone age 7 years",
    "Prior bone age was 9 years.",
    "Bone age was 9 years on 2020-03-01.",
    "Expected bone age is 10 years",
    "Age 10 months. Bone age between 9 and 12.",
    "骨龄落后2岁",
    "骨龄15岁以上",
    "年龄12岁6个月",
    "Delayed bone age by 2 years",
    "Chronological age exceeds bone age by 2 years",
    "Bone age is 2 years under the chronological age",
    "Bone age is 2 years\nbehind the chronological age",
    "CA - BA = 2 years",
    "Bone age -2 years",
    "Recommend follow-up bone age in 1 year",
    "XR BONE AGE\n\n9 years old, short stature",
    "XR BONE AGE 1-2 VIEWS",
    "Bone age: 9 y/o F with precocious puberty",
    "Chronologic Age | Bone Age\n10y | 12y",
    "COMPARISON:\nBone age 10 years\nFINDINGS: No change.",
    "Bone age was 10 years, and is now 12 years.",
    "Bone age was 10 years, on 3/4/2021.",
    "Bone age: 10 years. ADDENDUM: should read 12 years.",
    "Bone age is consistent with 10 years chronological age",
    "Bone age is between 1 and 2 standard deviations below the mean",
    "Bone age at most 3 months",
    "Bone age 10 years (carpals) and 12 years (phalanges)",
    "实际年龄大于骨龄2岁",
    "半年前骨龄10岁",
    "骨龄3岁以内",
]


@pytest.mark.parametrize("report", READ)
def test_a_stated_bone_age_is_read(report):
    assert bone_age_in(report) == READ[report]


@pytest.mark.parametrize("report", REFUSED)
def test_anything_else_is_refused_and_never_guessed(report):
    with pytest.raises(InputError, match="the report"):
        bone_age_in(report)


@given(st.integers(0, 228))
def test_our_own_impression_reads_back(months):
    result = interpret(SYNTHETIC_SUBJECT, Estimate(months, (0, 240), (), False))
    assert bone_age_in(impression(result)) == months


def test_an_archive_gives_its_hands_and_lists_each_row_that_it_cannot_use(tmp_path):
    studies = {
        "a": {"AccessionNumber": "A1", "PatientSex": "F"},
        "b": {"AccessionNumber": "A1", "PatientSex": "F", "ViewPosition": "LL"},
        "c": {"AccessionNumber": "A2", "PatientSex": "O"},
        "d": {"AccessionNumber": "A3"},
        "e": {"AccessionNumber": "A5"},
    }
    for name, header in studies.items():
        saved(hand(hand_pixels(8), **header), tmp_path / "deep" / name)
    (tmp_path / "reports.csv").write_text(
        'Reports\n\nAccession Number;Report Text\na1;"SECRET, age 9 y; short.\nBone age 10 y"\n'
        "A2;12y\nA3;SECRET is 12y\nA4;12y\nA5;12y\nA5;13y\n"
    )
    listed = []
    (case,) = read_manifest(tmp_path / "reports.csv", None, listed.append)
    assert (case.image.name, case.sex, case.months, case.patient) == ("a", "F", 120, "id-4711")
    causes = {6: "sex", 7: "no bone age", 8: "accession", 10: "twice"}
    for line, (number, cause) in zip(listed, causes.items(), strict=True):
        assert f"line {number}:" in line
        assert cause in line
        assert "SECRET" not in line


@given(st.lists(st.sampled_from("ABCDEFG"), min_size=2).filter(lambda p: len(set(p)) > 1))
def test_no_child_is_on_both_sides_of_the_split(tmp_path_factory, patients):
    folder = tmp_path_factory.getbasetemp()
    cases = [Case("", folder / str(at), "M", 100, each) for at, each in enumerate(patients)]
    kept, held = split_by_patient(cases, None, seed=len(patients))
    assert (len(kept) + len(held), bool(kept and held)) == (len(cases), True)
    assert not {each.patient for each in kept} & {each.patient for each in held}
    with pytest.raises(InputError, match="patient of"):
        split_by_patient(cases, [Case("", folder / "other", "M", 100, patients[0])], 0)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('image,sex,report\na,M,"See chart\nb,M,Bone age 15 years\n', "no table from line 2"),
        ("image,sex,report\na,M,Bone age 10 years\na,M,It should read 12 years\n", "no usable"),
        ("image,sex,Bone Age,report\na,M,12.5,Bone age 12 years 6 months\n", "look like years"),
    ],
)
def test_a_table_that_would_mislabel_a_child_is_refused(tmp_path, table, cause):
    for name in "ab":
        (tmp_path / name).touch()
    (tmp_path / "reports.csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        read_manifest(tmp_path / "reports.csv", None, print)


def test_an_id_that_de_identification_gave_to_everyone_is_no_patient(tmp_path):
    for name in "abc":
        (tmp_path / name).touch()
    rows = "a,M,99,ANON,1\nb,F,99,ANON,2\nc,F,99,P7,3\n"
    (tmp_path / "all.csv").write_text(f"image,sex,bone_age_months,Patient,MRN\n{rows}")
    assert [case.patient for case in read_manifest(tmp_path / "all.csv")] == ["", "", "p7"]
