"""The quality figures."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.console import text_of
from support.images import changed, hand, no_hand
from support.jobs import jobs, receive, review, studied, work_off

from boneage.console.quality import Series, quality
from boneage.console.roles import Role
from boneage.store.corrections import corrections


def test_the_counts_agree_with_the_export_and_a_doubtful_study_stands_apart(store, reader):
    studied(store, StationName="ROOM 1")
    studied(store, StationName="ROOM 1", PatientID="B")
    sexless = studied(store, PatientSex="", PatientID="C")
    receive(store, hand(no_hand(), PatientID="D"))
    studied(store, PatientID="E", PatientBirthDate="20260301")
    first, second, *_ = (job["result"] for job in jobs(store))
    review(store, 1, first["bone_age_months"] - 12)
    review(store, 2, second["bone_age_months"])
    review(store, 3, 60, "F")
    review(store, 4, 90)
    review(store, 5, None)
    work_off(store)
    receive(store, changed(sexless, PatientSex="F"))
    work_off(store)
    found = quality(store)
    whole, room = found.overall.whole, found.by_device["ROOM 1"].whole
    assert (whole.images, whole.rejected, whole.doubtful, whole.unassessable) == (5, 2, 1, 1)
    exported = [len(corrections(store, accepted=each)) for each in (True, False)]
    assert [whole.reviewed, whole.corrected] == exported == [4, 3]
    assert (room.images, room.reviewed, room.corrected) == (2, 2, 1)
    assert (room.mean_correction, whole.median_z) == pytest.approx((-6, first["z_score"]), abs=0.02)
    assert found.by_version[first["model_version"]].whole == whole
    assert ("the sex is missing or not M/F, and is never guessed", 1) in found.reasons
    assert "without 1 doubtful" in text_of(reader("vi", Role.VIEWER).get("/quality"), ".figures")[0]


@given(st.lists(st.floats(-6, 6), max_size=2), st.sampled_from(["usual", "this"]))
def test_a_month_drifts_when_its_median_is_far_and_sure_whatever_the_strays(strays, among):
    def drifts(count, shift):
        series, normal = Series(), random.Random(1).gauss
        series.by_month["usual"].z_scores = [normal(0, 1) for _ in range(1000)]
        series.by_month["this"].z_scores = [normal(shift, 1) for _ in range(count)]
        series.by_month[among].z_scores += strays
        return series.drifts_in("this")

    assert [drifts(100, 0.8), drifts(20, 0.3), drifts(2000, 0.15)] == [True, False, False]
