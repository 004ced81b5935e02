import csv
import os
import shutil
import subprocess
import sys
import warnings

import pydicom
import pytest
from PIL import Image
from support.discs import disc
from support.images import encoded, hand, hand_pixels, no_hand, saved
from support.reports import number
from support.servers import BONEAGE, records, run

import boneage

RELEASED_KEYS = (
    "source status reason sex bone_age_months interval_months chronological_age_months z_score "
    "conclusion predicted_adult_height_cm regions warnings method model_version study_date "
    "nearest_standard height_cm height_z_score adult_height_range_cm no_adult_height_reason "
    "priors verified_by model_bone_age_months impression"
)


@pytest.fixture
def folder(tmp_path):
    inbox = tmp_path / "in"
    with warnings.catch_warnings(action="ignore"):
        saved(hand(StudyInstanceUID="1.02.irregular"), inbox / "a" / "IM1")
    (inbox / "b-cut.dcm").write_bytes(encoded(hand())[:-4000])
    (inbox / "c-notes.txt").write_text("no image at all")
    saved(hand(no_hand()), inbox / "d-knee.dcm")
    Image.fromarray(hand_pixels()).save(inbox / "e-photo.png")
    return inbox


def test_a_batch_goes_on_past_bad_files_and_prints_only_json(folder):
    finished = run("assess", folder, folder / "absent.dcm", "--json")
    found = {each["source"].removeprefix(f"{folder}/"): each for each in records(finished)}
    assert (finished.returncode, finished.stderr) == (1, "")
    assert all(" ".join(each).startswith(RELEASED_KEYS) for each in found.values())
    assert {name: each["status"] for name, each in found.items()} == {
        "a/IM1": "assessed",
        "b-cut.dcm": "error",
        "c-notes.txt": "error",
        "d-knee.dcm": "rejected",
        "e-photo.png": "rejected",
        "absent.dcm": "error",
    }
    assert "truncated" in found["b-cut.dcm"]["reason"]
    assert "DICOM image, or a picture" in found["c-notes.txt"]["reason"]
    assert "if male" in found["e-photo.png"]["reason"]
    assert found["e-photo.png"]["bone_age_months"] is None


def test_the_python_api_gives_the_commands_record(folder):
    details = {"sex": "F", "birth_date": "2018-06-01", "study_date": "2026-06-01"}
    options = [
        each for name, value in details.items() for each in (f"--{name.replace('_', '-')}", value)
    ]
    (printed,) = records(run("assess", folder / "a" / "IM1", "--json", *options))
    result = boneage.assess(folder / "a" / "IM1", **details)
    assert (result.sex, result.chronological_age_months) == ("F", 96.0)
    assert (result.bone_age_months, result.source) == (
        printed["bone_age_months"],
        printed["source"],
    )
    assert list(result.regions[0].box) == printed["regions"][0]["box"]
    assert (
        boneage.assess(pydicom.dcmread(folder / "a" / "IM1"), **details).z_score == result.z_score
    )
    assert boneage.assess(folder / "b-cut.dcm").status == "error"


def test_assess_bypasses_routing():
    assert (
        boneage.assess(hand(BodyPartExamined="CHEST", PatientBirthDate="19800202")).status
        == "assessed"
    )


def test_out_overwrites_nothing_and_is_not_read_back(folder):
    out = folder / "out"
    for _ in range(2):
        finished = run("assess", folder, "--sex", "m", "--out", out, "--json")
    results = records(finished)
    assert (len(results), finished.stderr) == (5, "")
    assert len(list(out.glob("*.dcm"))) == 8
    assert len(list(out.glob("*.png"))) == 6
    assert (
        number(pydicom.dcmread(out / "a_IM1-2-sr.dcm"), "85151-9") == results[-1]["bone_age_months"]
    )


def test_a_file_name_stays_text_in_the_table_and_the_terminal(tmp_path):
    name = "=HYPERLINK(1)[bold]\x1b[2J.dcm"
    saved(hand(PatientBirthDate="20110101"), tmp_path / name)
    finished = run("assess", name, "--csv", "table.csv", cwd=tmp_path)
    with (tmp_path / "table.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["source"], row["conclusion"]) == (f"'{name}", "delayed")
    assert float(row["z_score"]) < -2
    assert "[bold]?[2J.dcm: bone age" in finished.stdout


def test_the_table_never_replaces_another_file(folder):
    finished = run("assess", "--csv", folder / "d-knee.dcm", folder / "a")
    assert (finished.returncode, "not a table of results" in finished.stderr) == (2, True)
    assert pydicom.dcmread(folder / "d-knee.dcm").Modality == "CR"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--sex", "x"], "M or F"),
        (["--birth-date", "01/02/2016"], "YYYY-MM-DD"),
        (["--method", "magic"], "choose from: default"),
        (["--model", "nowhere"], "not a model bundle"),
        pytest.param(["--device", "cuda:63"], "is not there", marks=pytest.mark.torch),
    ],
)
def test_a_bad_option_is_one_clear_error(folder, options, cause):
    finished = run("assess", folder, *options)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert cause in finished.stderr
    assert finished.stderr.count("\n") == 1


def test_no_vendor_file_gets_a_bone_age(data):
    found = {
        each["source"].rsplit("/")[-1]: each
        for each in records(run("assess", data / "dicom", "--json", "--sex", "F"))
    }
    assert {(each["status"], each["bone_age_months"]) for each in found.values()} == {
        ("rejected", None)
    }
    for name in ("chrJapMulti.dcm", "chrKoreanMulti.dcm"):
        assert "no pixel data" in found.pop(name)["reason"]
    assert [each["reason"] for each in found.values()] == ["no hand was found in the image"] * 8


def test_a_cpu_needs_no_torch(tmp_path):
    script = "import sys, boneage.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
    # Each process, the worker too, then lists what it imports.
    listing = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    command = [*BONEAGE, "assess", "--json", saved(hand(), tmp_path / "hand.dcm")]
    finished = subprocess.run(command, env=listing, capture_output=True, text=True)
    imported = {line.split()[-1] for line in finished.stderr.splitlines()}
    assert records(finished)[0]["status"] == "assessed"
    assert {"onnxruntime", "torch"} & imported == {"onnxruntime"}


def test_a_disc_and_its_zip_each_give_one_record(tmp_path):
    folder = disc(tmp_path / "disc", hand())
    archive = shutil.make_archive(folder, "zip", folder)
    finished = run("assess", folder, archive, "--json", "--out", tmp_path / "out")
    assert finished.returncode == 0
    assert [(each["source"], each["status"]) for each in records(finished)] == [
        (f"{folder}/DICOM/IM0", "assessed"),
        (f"{archive}/DICOM/IM0", "assessed"),
    ]
    assert (tmp_path / "out" / "DICOM_IM0-2-sr.dcm").exists()


def test_a_tables_bad_rows_are_reported_in_their_places(folder):
    (folder / "kids.csv").write_text(
        "File name,Gender,Age (months),Note\n"
        "IM1,girl,96,one\nabsent,boy,96,two\ne-photo,boy,soon,three\ne-photo,,120,four\n"
    )
    options = ["--table", folder / "kids.csv", "--sex", "M", "--identifiers"]
    finished = run("assess", *options, cwd=folder)
    with (folder / "kids-results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert (finished.returncode, "Not read (see --column): Note." in finished.stderr) == (1, True)
    assert [(row["Note"], row["status"], row["sex"], row["accession"]) for row in rows] == [
        ("one", "assessed", "F", "ACC-1"),
        ("two", "error", "", ""),
        ("three", "error", "", ""),
        ("four", "assessed", "M", ""),
    ]
    assert "header gives the other" in rows[0]["warnings"]
    assert rows[0]["study_date"] != rows[3]["study_date"] == ""
    assert rows[2]["reason"] == "line 4: age must be a number, not 'soon'"
