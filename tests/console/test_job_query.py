"""However a list is searched, it holds what one plain query gives."""

import random
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from boneage.console import job_query, latest_quality, name_index
from boneage.console.filters import Wanted
from boneage.console.quality import quality
from boneage.store.tables import Delivery, Image, Job, Output, Report, Result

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


wishes = st.builds(
    Wanted,
    status=st.sampled_from([None, "rejected"]),
    conclusion=st.sampled_from(["", "delayed"]),
    review=st.sampled_from(["", "verified", "unverified"]),
    delivery=st.sampled_from([None, "refused"]),
    since=st.sampled_from([None, DAYS[1]]),
    until=st.sampled_from([None, DAYS[3]]),
    replaced=st.booleans(),
    q=st.sampled_from(["", "", "", "LI", "nn wei", "\u4f1f", "7", "nobody"]),
)


def test_the_pages_hold_every_match_once_and_in_order(store, monkeypatch):
    monkeypatch.setattr(job_query, "_RECENT_IMAGES", 5)
    monkeypatch.setattr(job_query, "_AT_A_TIME", 6)
    monkeypatch.setattr(name_index, "_BLOCK_IMAGES", 7)
    names = name_index.NameIndex()
    add_studies(store, 1, 18)
    with store.reading() as session:
        names.catch_up(session)
    add_studies(store, 19, 17)

    @settings(suppress_health_check=[HealthCheck.too_slow])
    @given(wishes, st.sampled_from([0, 99]))
    def check(wanted, few):
        monkeypatch.setattr(job_query, "_FEW", few)
        words = [Image.search_text.contains(word) for word in wanted.q.lower().split()]
        with store.reading() as session:
            plain = select(Job.id).join(Job.image).outerjoin(Job.report)
            plain = plain.where(*wanted.query(session, names).conditions, *words)
            expected = session.scalars(plain.order_by(Job.image_id.desc(), Job.id.desc())).all()
            found = [None]
            while page := wanted.query(session, names).newest(session, 9, found[-1]):
                found += [job.id for job in page]
        assert found[1:] == expected

    check()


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
