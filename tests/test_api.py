import inspect
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import cv2
import numpy as np
import pydicom
import pytest
from support.discs import disc
from support.images import encoded, hand, hand_pixels, saved

import boneage

# With no guard round its work, and with a decoder that aborts on one patient.
SCRIPT = """
import multiprocessing, boneage

print(*(boneage.assess(name).status for name in ("good", "fatal", "good")))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(boneage.assess, ["good"]).status)
print(boneage.assess("good").status)
"""
FATAL_DECODER = """
import os, sys

sys.addaudithook(lambda event, on: event == "open" and str(on[0])[-5:] == "fatal" and os.abort())
"""


@pytest.fixture(scope="module")
def clean():
    return boneage.assess(hand())


def test_every_key_of_the_record_is_an_attribute(clean):
    assert [key for key in clean.as_dict() if not hasattr(clean, key)] == []
    assert clean.impression == clean.as_dict()["impression"] != ""


@pytest.mark.parametrize(
    "name", ["source", "sex", "birth_date", "study_date", "height_cm", "method", "model", "device"]
)
@pytest.mark.parametrize("wrong", [True, [], {"a": 1}, object(), 1j], ids=lambda each: type(each))
def test_an_argument_of_another_type_is_named(name, wrong):
    with pytest.raises(boneage.InputError, match=f"^{name} must be .*, not {type(wrong).__name__}"):
        boneage.assess(**{"source": "hand.dcm", name: wrong})


@pytest.mark.parametrize(
    "arguments",
    [{"source": None}, {"source": 0}, {"source": "a\0"}, {"device": None}, {"method": "magic"}],
    ids=str,
)
def test_other_bad_arguments_raise_too(arguments):
    with pytest.raises(boneage.InputError):
        boneage.assess(**{"source": "hand.dcm"} | arguments)


def test_a_crash_neither_ends_the_caller_nor_runs_its_script_again(tmp_path):
    for name in ("good", "fatal"):
        saved(hand(), tmp_path / name)
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "sitecustomize.py").write_text(FATAL_DECODER)
    printed = subprocess.check_output(
        [sys.executable, "-u", "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])},
        text=True,
        timeout=120,
    )
    assert printed.splitlines() == ["assessed error assessed", "assessed", "assessed"]


def test_a_dataset_is_taken_however_it_was_read(tmp_path, clean):
    with BytesIO(encoded(hand())) as file:
        from_closed_file = pydicom.dcmread(file)
    deferred = pydicom.dcmread(saved(hand(), tmp_path / "hand"), defer_size=100)
    assert boneage.assess(from_closed_file) == boneage.assess(deferred) == clean
    bare = hand()
    del bare.file_meta
    assert "transfer syntax is missing" in boneage.assess(bare).reason


def test_a_path_is_relative_to_the_folder_of_the_moment(tmp_path, monkeypatch, clean):
    disc(tmp_path / "one", hand())
    disc(tmp_path / "two", hand(), hand())
    monkeypatch.chdir(tmp_path)
    assert boneage.assess("one").bone_age_months == clean.bone_age_months
    assert "holds 2 files" in boneage.assess("two").reason


def test_each_thread_gets_its_own_answer():
    days = [f"2026-06-{day:02}" for day in range(1, 7)]
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda day: boneage.assess(hand(), study_date=day), days)
    assert [each.study_date for each in results] == days


def test_oblong_pixels_give_the_clean_age_and_boxes_in_source_pixels(clean):
    squeezed = cv2.resize(hand_pixels(), None, fx=1, fy=1 / 1.3, interpolation=cv2.INTER_AREA)
    result = boneage.assess(hand(squeezed, ImagerPixelSpacing=[0.13, 0.1]))
    boxes, expected = (np.array([each.box for each in r.regions]) for r in (result, clean))
    assert result.bone_age_months == pytest.approx(clean.bone_age_months, abs=2)
    assert boxes == pytest.approx(expected / [1, 1.3, 1, 1.3], abs=3)


def test_a_window_that_clips_bone_changes_nothing(clean):
    assert boneage.assess(hand(WindowCenter=1200, WindowWidth=2400)) == clean


def test_every_public_call_shows_its_signature():
    """Annotations are evaluated for this, and some name what is imported only for typing."""
    methods = [each for _, each in inspect.getmembers(boneage.Result, inspect.isfunction)]
    calls = (boneage.assess, boneage.assess_many, *methods)
    assert "(self) -> 'Image'" in [str(inspect.signature(each)) for each in calls]
