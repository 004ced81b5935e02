"""Whose prior is it?"""

from datetime import timedelta
from itertools import permutations

import pytest
from pydicom import Dataset
from pydicom.uid import RLELossless
from support.images import changed, encoded, hand, hand_pixels, reread
from support.jobs import (
    NOWHERE,
    intake,
    jobs,
    listed,
    mark,
    predecessor_of,
    priors,
    receive,
    review,
    sr_of,
    states,
    studied,
    work_off,
)
from support.reports import number

from boneage.errors import InputError
from boneage.models.choice import ModelChoice
from boneage.reports.identity import new_uid
from boneage.store import deliveries, figures, queries, resending, withdrawal
from boneage.store import priors as matching
from boneage.store.reprocessing import Batch
from boneage.store.retention import Retention
from boneage.store.tables import Job
from boneage.worker import processing


def days(job):
    return [day[:4] for day, _ in priors(job)]


def universal(entity):
    issuer = Dataset()
    issuer.UniversalEntityID, issuer.UniversalEntityIDType = entity, "ISO"
    return {"IssuerOfPatientIDQualifiersSequence": [issuer]}


def under_new_uids(image, **header):
    uids = {f"{level}InstanceUID": new_uid() for level in ("Study", "Series", "SOP")}
    return changed(reread(image), **uids, **header)


def compressed(image):
    image.compress(RLELossless, generate_instance_uid=False)
    return image


@pytest.mark.parametrize("order", list(permutations(["2023", "2024", "2025"]))[::2])
def test_only_earlier_studies_are_priors_whatever_the_order_of_arrival(store, order):
    for year in order:
        studied(store, f"{year}0601")
    for at, job in enumerate(jobs(store)):
        known = sorted(f"{year}-06-01" for year in order[:at] if year < order[at])
        assert [day for day, _ in priors(job)] == known


def test_another_child_is_never_a_prior(store):
    strangers = [
        {"PatientID": "OTHER"},
        {"IssuerOfPatientID": "ELSEWHERE"},
        {"IssuerOfPatientID": ""},
        {"PatientBirthDate": "20160315"},
        {"PatientSex": "F"},
        {"PatientID": ""},
    ]
    for header in strangers:
        studied(store, "20240601", **header)
    misfiled = studied(store, "20230601")
    receive(store, changed(misfiled, PatientID="SOMEONE"))
    studied(store, "20260601", PatientID="")
    studied(store, "20260601")
    assert [priors(job) for job in jobs(store)[-2:]] == [[], []]


def test_follow_up_quotes_the_radiologist_and_no_experiment(store):
    studied(store, "20230601")
    studied(store, "20240601")
    review(store, 1, 90)
    Batch(intake(store, ()), ModelChoice("four-region"), "run").add_stored(2, "job 2")
    work_off(store)
    studied(store, "20260601")
    reported = jobs(store)[1]["result"]["bone_age_months"]
    assert priors(jobs(store)[-1]) == [("2023-06-01", 90), ("2024-06-01", reported)]


def test_a_namesake_under_a_shared_id_is_a_near_match_until_a_radiologist_says(store):
    studied(store, "20220601", PatientName="Secret^Náme^B")
    studied(store, "20230601", PatientName="SECRET^TWIN")
    studied(store, "20240601", PatientID="FORMER")
    studied(store, "20250601", PatientID="STRANGER", PatientName="OTHER^CHILD")
    studied(store, "20260601")
    assert days(jobs(store)[-1]) == ["2022"]
    with store.writing() as session:
        image = session.get(Job, 5).image
        near = matching.near_matches(session, image, "M")
        assert [(each.job_id, said) for each, said in near.items()] == [(2, None), (3, None)]
        for report, same_child in zip(near, (False, True), strict=True):
            matching.link(session, image, report.image, same_child=same_child)
    review(store, 5)
    assert days(jobs(store)[-1]) == ["2022", "2024"]


@pytest.mark.parametrize("patient_id", ["0", "UNKNOWN"])
def test_a_placeholder_id_has_no_priors(store, patient_id):
    for day in ("20240601", "20260601"):
        studied(store, day, PatientID=patient_id)
    assert priors(jobs(store)[-1]) == []


def test_the_universal_issuer_must_agree_too(store):
    for year, entity in (("2023", "1.2"), ("2024", "1.3"), ("2026", "1.2")):
        studied(store, f"{year}0601", **universal(entity))
    assert days(jobs(store)[-1]) == ["2023"]


@pytest.mark.parametrize("told_by", ["header", "thumb"])
def test_of_two_hands_the_left_counts_unless_the_right_is_verified(store, told_by):
    sides = [{"Laterality": side} if told_by == "header" else {} for side in "LR"]
    left = studied(store, "20240601", **sides[0])
    mirrored = hand_pixels(5)[:, ::-1]
    receive(
        store,
        hand(mirrored, StudyDate="20240601", StudyInstanceUID=left.StudyInstanceUID, **sides[1]),
    )
    studied(store, "20250601")
    ages = [job["result"]["bone_age_months"] for job in jobs(store)]
    assert priors(jobs(store)[2]) == [("2024-06-01", ages[0])] != [("2024-06-01", ages[1])]
    review(store, 2, 99)
    studied(store, "20260601")
    assert priors(jobs(store)[-1])[0] == ("2024-06-01", 99)


MOVES = {
    "another child": lambda image: under_new_uids(image, PatientID="B"),
    "a namesake's ID": lambda image: under_new_uids(image, PatientName="OTHER^CHILD"),
    "an adult": lambda image: under_new_uids(image, PatientID="B", PatientBirthDate="19800202"),
    "recompressed": lambda image: compressed(under_new_uids(image, PatientID="B")),
    "oblique": lambda image: changed(image, ViewPosition="LLO"),
    "oblique, renumbered": lambda image: under_new_uids(image, ViewPosition="LLO"),
}


@pytest.mark.parametrize("move", MOVES)
def test_an_image_that_comes_under_another_patient_or_view_is_disputed(store, move):
    prior = studied(store, "20240601")
    receive(store, MOVES[move](prior))
    if move == "recompressed":
        work_off(store)
    assert listed(store) == [(1, "disputed")]
    studied(store, "20250601")
    assert (priors(jobs(store)[-1]), states(jobs(store)[0])) == ([], ["pending"] * 2)
    assert figures.overview(store)["reports_disputed"] == 1
    withdrawal.keep(store, 1, "login")
    studied(store, "20260601")
    assert (days(jobs(store)[-1]), listed(store)) == (["2024", "2025"], [])


def test_an_archives_copy_casts_no_doubt_on_what_the_pacs_has(store):
    copy = under_new_uids(studied(store, "20240601"), PatientID="PSEUDONYM")
    Batch(intake(store, ()), ModelChoice(), "run").add_object(encoded(copy), "file")
    work_off(store)
    assert [job["disputed_by"] for job in jobs(store)] == [None, 1]


def test_a_report_that_cited_another_child_is_listed_and_issued_again_without_it(store):
    prior = studied(store, "20230601")
    studied(store, "20240601")
    studied(store, "20260601")
    mark(store, "sent")
    receive(store, changed(prior, PatientID="OTHER"))
    work_off(store)
    _, _, cited, _, second, third = jobs(store)
    assert listed(store) == [(1, "misfiled"), (2, "corrected"), (3, "corrected")]
    assert (days(second), days(third), states(third)) == ([], ["2024"], ["pending"] * 2)
    assert predecessor_of(third) == sr_of(cited).SOPInstanceUID


@pytest.mark.parametrize(
    ("header", "why"),
    [
        ({"PatientName": "OTHER^CHILD", "PatientBirthDate": "20150505"}, "misfiled"),
        ({"PatientName": "SECRET^TWIN"}, "corrected"),
        ({"PatientSex": "F"}, "corrected"),
    ],
    ids=str,
)
def test_a_prior_that_becomes_another_childs_under_the_same_id_is_cited_no_more(store, header, why):
    prior = studied(store, "20240601")
    studied(store, "20260601")
    mark(store, "sent")
    receive(store, changed(prior, **header))
    work_off(store)
    assert (listed(store), priors(jobs(store)[-1])) == ([(1, why), (2, "corrected")], [])


def test_a_report_issued_after_its_image_had_gone_goes_out_when_the_image_returns(store):
    prior, image = studied(store, "20240601"), studied(store, "20260601")
    mark(store, "sent")
    Retention(store, timedelta(0)).step()
    withdrawal.withdraw(store, 1, "wrong", "login")
    assert states(jobs(store)[-1]) == []
    for each in (prior, image, image):
        receive(store, each)
        work_off(store)
    assert [(job["version"], states(job)) for job in jobs(store)[3:]] == [(2, ["pending"] * 2)]


def test_a_verified_report_that_cited_another_child_waits_for_its_radiologist(store):
    deliveries.announce_destinations(store, [NOWHERE], [])
    prior = studied(store, "20240601")
    image = studied(store, "20260601")
    mark(store, "sent")
    review(store, 2)
    work_off(store)
    mark(store, "sent")
    receive(store, changed(prior, PatientID="OTHER"))
    receive(store, image, "OTHER@127.0.0.1:2")
    work_off(store)
    held, routed = jobs(store)[4:]
    assert listed(store) == [(1, "misfiled"), (2, "corrected"), (3, "corrected")]
    assert (held["state"], held["result"]["verified_by"], priors(held)) == ("held", None, [])
    assert (held["files"], states(held), states(routed)) == ({}, [], [])
    with pytest.raises(InputError, match="it is held"):
        resending.resend(store, [held["id"]], [NOWHERE])
    review(store, held["id"])
    work_off(store)
    again = jobs(store)[-1]
    assert (number(sr_of(again), "85151-9"), states(again)) == (100, ["pending"] * 2)
    assert predecessor_of(again) == sr_of(jobs(store)[2]).SOPInstanceUID


def test_a_withdrawn_image_stays_withdrawn_until_it_is_reprocessed_by_number(store, caplog):
    prior = studied(store, "20240601")
    studied(store, "20260601")
    mark(store, "sent")
    withdrawal.withdraw(store, 1, "It is Secret's brother", "login")
    receive(store, changed(prior, PatientName="SECRET^NAME^MIDDLE"), "OTHER@127.0.0.1:2")
    work_off(store)
    assert (listed(store), days(jobs(store)[-1])) == ([(1, "withdrawn"), (2, "corrected")], [])
    assert queries.withdrawn(store)[0]["reason"] == "It is Secret's brother"
    assert "Secret" not in caplog.text + str(queries.describe_jobs(store, [1, 2, 3]))
    batch = Batch(intake(store), ModelChoice(), "run")
    assert batch.add_stored(1, "job 1").reason == "its report was withdrawn"
    batch.add_stored(1, "job 1", named=True)
    work_off(store)
    assert [job["state"] for job in jobs(store)] == ["withdrawn"] * 2 + ["preliminary"] * 2


def test_a_prior_that_is_withdrawn_while_a_job_runs_is_not_cited(store, monkeypatch):
    prior, assessment_of = studied(store, "20240601"), processing.assessment_of

    def interrupted(*arguments):
        monkeypatch.undo()
        receive(store, changed(prior, PatientID="OTHER"))
        assessment = assessment_of(*arguments)
        assert assessment.priors
        return assessment

    monkeypatch.setattr(processing, "assessment_of", interrupted)
    studied(store, "20260601")
    assert priors(jobs(store)[1]) == []
    assert "PRIORAGE" not in str(sr_of(jobs(store)[1]))
