"""However a list is searched, it holds what one plain query gives."""

import random
from datetime import date

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from boneage.console import filters, job_query, latest_quality, name_index, unread
from boneage.console.filters import Wanted
from boneage.console.leads import listed
from boneage.console.quality import quality
from boneage.store.tables import Delivery, Image, Job, Output, Report, Result, now

NAMES = ["li wei", "wei anna", "anna lind", "\u738b\u4f1f", "o 7"]
DAYS = [date(2020 + year, 1, 1) for year in range(5)]


def add_studies(store, first, count):
    """Some images have a second job, which came later."""
    rng = random.Random(first)
    with store.writing() as session:
        images = [
            Image(id=n, original_id=n, search_text=rng.choice(NAMES), study_date=rng.choice(DAYS))
            for n in range(first, first + count)
        ]
        session.add_all(images)
        session.flush()
        for version, image in [(1, each) for each in images] + [(2, e) for e in images[::-3]]:
            job = Job(image=image, batch=False, status=rng.choice(["assessed", "rejected"]))
            session.add(job)
            session.flush()
            job.report = Report(
                image=image,
                original_id=image.id,
                version=version,
                job_id=job.id,
                result=Result(image_id=image.id, findings_json={}),
                conclusion=rng.choice(["normal", "delayed"]),
                assessment_json={},
                review_json=rng.choice([None, {"months": 1}]),
                state="preliminary" if version == 1 else "superseded",
            )
            output = Output(report=job.report, kind="sr", series_uid="", sop_class_uid="")
            output.sop_instance_uid, state = "", rng.choice(["sent", "refused"])
            session.add(Delivery(output=output, job=job, destination="", batch=False, state=state))
            session.flush()


def add_oddities(store):
    """What a lead could miss."""
    rng = random.Random(0)
    with store.writing() as session:
        for job in session.scalars(select(Job).order_by(Job.id)).all():
            job.files_since = rng.choice([None, now(), now()])
            job.image.decoded, job.image.patient_id = True, f"P{job.image_id % 4}"
            job.image.disputed_by = job.id if job.image_id % 6 == 0 else None
            if job.report.state == "preliminary":
                state = rng.choice(["held", "preliminary"])
                job.report.state = "verified" if job.report.review_json else state
        for first in range(1, 20, 3):
            # A repeat is sent the report of its original, and the original that of its repeat.
            original, repeat = (session.get(Image, each) for each in (first, first + 10))
            repeat.original_id = first
            for report in repeat.reports:
                report.original_id, report.version = first, report.version + 2
                report.state = "superseded"
            for image, report in ((repeat, original.reports[0]), (original, repeat.reports[0])):
                job = Job(image=image, report=report, batch=False, status="assessed")
                job.deliveries = [Delivery(output_id=1, destination="", batch=False)]
                session.add(job)
        for number, status in ((2, "waiting"), (6, "ignored"), (9, "cancelled"), (15, "waiting")):
            session.add(Job(image_id=number, batch=False, status=status))
        # No lead but that of jobs without a report gives these.
        for number in range(36, 44):
            image = Image(id=number, original_id=number)
            session.add(Job(image=image, batch=False, status=("waiting", "ignored")[number % 2]))


wishes = st.builds(
    Wanted,
    status=st.sampled_from([None, None, "rejected", "waiting", "ignored", "cancelled"]),
    conclusion=st.sampled_from(["", "delayed"]),
    review=st.sampled_from(["", "verified", "unverified"]),
    delivery=st.sampled_from([None, "refused", "pending"]),
    since=st.sampled_from([None, DAYS[1]]),
    until=st.sampled_from([None, DAYS[3]]),
    replaced=st.booleans(),
    disputed=st.sampled_from([False, False, True]),
    q=st.sampled_from(["", "", "", "LI", "nn wei", "\u4f1f", "7", "nobody", "P1", "%"]),
)


@pytest.fixture
def names(store, monkeypatch):
    """Of a store that takes many steps to search."""
    monkeypatch.setattr(job_query, "_RECENT_IMAGES", 5)
    monkeypatch.setattr(job_query, "_FIRST_STEP", 2)
    monkeypatch.setattr(job_query, "_LONGEST_STEP", 6)
    monkeypatch.setattr(name_index, "_BLOCK_IMAGES", 7)
    names = name_index.NameIndex()
    add_studies(store, 1, 18)
    with store.reading() as session:
        names.catch_up(session)
    add_studies(store, 19, 17)
    add_oddities(store)
    return names


def plainly(session, *conditions):
    query = select(Job.id).join(Job.image).outerjoin(Job.report).where(*conditions)
    return session.scalars(query.order_by(Job.image_id.desc(), Job.id.desc())).all()


def plain_list(session, wanted, names):
    searched = [Image.search_text.contains(e, autoescape=True) for e in wanted.q.lower().split()]
    if wanted.q == "P1":
        searched = [Image.patient_id == "P1"]
    filtered = wanted.model_copy(update={"q": ""}).query(session, names).conditions
    return plainly(session, *filtered, *searched)


def plain_unread(session, wanted):
    waits = [Report.job_id == Job.id, Report.state.in_(["held", "preliminary"])]
    waits += [Job.files_since.is_not(None), *wanted.on_studies()]
    latest = plainly(session, *waits)[:4]
    held = plainly(session, *waits, Report.state == "held")[:4]
    ring = sorted({*latest, *held}) or [None]
    return len(latest), ring[0], ring[-1]


def test_the_pages_hold_every_match_once_and_in_order(store, names, monkeypatch):
    monkeypatch.setattr(unread, "_MOST_COUNTED", 4)

    @settings(suppress_health_check=[HealthCheck.too_slow])
    @given(wishes, st.sampled_from([0, 99]))
    @example(Wanted(conclusion="delayed"), 99)
    @example(Wanted(conclusion="normal", delivery="pending"), 0)
    @example(Wanted(review="verified", replaced=True), 99)
    @example(Wanted(review="unverified"), 99)
    @example(Wanted(review="unverified"), 0)
    @example(Wanted(review="unverified", status="ignored"), 99)
    @example(Wanted(since=DAYS[1], until=DAYS[3], q="LI"), 0)
    def check(wanted, few):
        monkeypatch.setattr(filters, "_FEW_JOBS", few)
        monkeypatch.setattr(filters, "_FEW_IMAGES", few)
        with store.reading() as session:
            found = [None]
            while page := wanted.query(session, names).newest(session, 9, found[-1]):
                found += [job.id for job in page]
            assert found[1:] == plain_list(session, wanted, names)
            left = unread.unread(session, wanted)
            assert (left.count, left.following, left.preceding) == plain_unread(session, wanted)

    check()


def test_a_search_passes_at_once_over_what_any_one_filter_rules_out(monkeypatch):
    monkeypatch.setattr(job_query, "_RECENT_IMAGES", 0)
    monkeypatch.setattr(job_query, "_FIRST_STEP", 10)
    new, old = range(9000, 5000, -1), [8000, *range(5000, 0, -1)]
    parts = job_query.JobQuery([], [listed(new), listed(old)])._parts(9000)
    assert [each.right.value for each in list(parts)[1:]] == [old[:10]]


@pytest.mark.parametrize("empty_store", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("few_jobs", "waits"), [(99, False), (1, True)])
def test_only_a_large_stores_quality_figures_wait_for_a_refresh(
    store, monkeypatch, few_jobs, waits
):
    monkeypatch.setattr(latest_quality, "_QUICK_SECONDS", 0)
    monkeypatch.setattr(latest_quality, "_FEW_JOBS", few_jobs)
    latest = latest_quality.LatestQuality(store)
    add_studies(store, 1, 9)
    before = latest.get().overall.whole.images
    add_studies(store, 10, 9)
    after = quality(store).overall.whole.images
    assert after > before
    assert latest.get().overall.whole.images == (before if waits else after)
    latest.refresh()
    assert latest.get().overall.whole.images == after
