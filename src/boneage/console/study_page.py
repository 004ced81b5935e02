"""Everything that a study's page shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from fastapi import HTTPException, Request, Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.clinical.anatomy import REPORTED_REGIONS
from boneage.clinical.assessment import Assessment
from boneage.clinical.follow_up import change_since
from boneage.clinical.subject import SEXES
from boneage.console import audit
from boneage.console.accounts import User
from boneage.console.drafts import Draft, draft_of
from boneage.console.filters import stands
from boneage.console.pictures import picture_of, references
from boneage.console.rendering import page
from boneage.console.review_form import LONGEST_COMMENT, Entries
from boneage.console.site import Site
from boneage.console.unread import Unread
from boneage.reports.growth_chart import growth_chart_svg
from boneage.store import deliveries, priors, reviews
from boneage.store.reports import jobs_of, reports_of, standing_report
from boneage.store.states import UNFINISHED, UNSENT, DeliveryState, JobStatus, ReportState, Standing
from boneage.store.tables import Delivery, Image, Job, Report

_MOST_OTHER_IMAGES = 12


@dataclass(frozen=True)
class Arrival:
    """How the reader came to the page, and what she had entered if her signing was refused."""

    left: Unread
    then: str = "next"
    signed: int | None = None
    entries: Entries | None = None
    refusal: Refusal | None = None


@dataclass(frozen=True)
class Refusal:
    cause: str
    status: int = 422


def study_page(request: Request, site: Site, user: User, number: int, arrival: Arrival) -> Response:
    with site.store.reading() as session:
        job = job_numbered(session, number)
        image, jobs = job.image, jobs_of(session, job.image)
        unreviewable = reviews.why_unreviewable(session, job)
        may_review = user.role.verifies and (arrival.entries or not unreviewable)
        draft = draft_of(session, job, user.name, arrival.entries) if may_review else None
        others, near = _other_studies(session, job), near_matches(session, job)
        siblings, signed = _other_images(session, image), just_signed(session, user, arrival.signed)
        regions = job.report.assessment.regions if job.report else []
        response = page(
            request,
            "study",
            arrival.refusal.status if arrival.refusal else 200,
            **report_parts(session, job, draft, arrival.refusal, untouched=not arrival.entries),
            arrival=arrival,
            left=arrival.left,
            signed=signed,
            image=image,
            picture=picture_of(session, job),
            references={sex: references(sex) for sex in SEXES if image.subject.sex in (None, sex)},
            comparisons=[(each, picture_of(session, each.job)) for each in reversed(others)],
            bones=REPORTED_REGIONS,
            region_ages={each.name: each.bone_age_months for each in regions},
            near_matches=near,
            siblings=siblings,
            versions=jobs,
            readings=[each for each in reports_of(session, image) if each.review],
            standing=standing_report(session, image),
            sound=job.report is None or priors.cites_soundly(session, job.report),
            undelivered=_undelivered(job),
            progress=progress_of(job),
            destinations=deliveries.served_destinations(session),
            goes_to=deliveries.still_served(session, deliveries.destinations_of(jobs)),
            unreviewable=unreviewable,
            longest_comment=LONGEST_COMMENT,
        )
        shown = [each.job_id for each in (*others, *near)] + [each.id for each in siblings]
    audit.record(site.store, user.login, "viewed", number, shown)
    return response


def report_parts(
    session: Session, job: Job, draft: Draft | None, refusal: Refusal | None, *, untouched: bool
) -> dict[str, Any]:
    """The parts that follow the form. A verified report is shown as issued until she acts."""
    issued = job.report.assessment if job.report else None
    settled = untouched and job.report is not None and job.report.state == ReportState.VERIFIED
    drafted = draft.assessment if draft and not settled else None
    result = drafted or issued
    return {
        "job": job,
        "report": job.report,
        "draft": draft,
        "drafted": drafted,
        "settled": settled,
        "refusal": refusal,
        "result": result,
        **_follow_up(session, job, result),
    }


def job_numbered(session: Session, number: int) -> Job:
    if job := session.get(Job, number):
        return job
    raise HTTPException(404, f"there is no job {number}")


def just_signed(session: Session, user: User, number: int | None) -> Job | None:
    """The job that issues her own review."""
    job = session.get(Job, number) if number else None
    review = job.report.review if job and job.report else None
    return job if review and review.reviewer == user.name else None


def near_matches(session: Session, job: Job) -> dict[Report, bool | None]:
    found: dict[Report, bool | None] = {}
    for sex in _possible_sexes(job):
        found |= priors.near_matches(session, job.image, sex)
    return found


def progress_of(job: Job) -> dict[str, Any]:
    """`stamp` changes whenever the page's account of the work should."""
    states = [(each.state, each.cause is not None) for each in _deliveries(job)]
    waiting = any(state == DeliveryState.PENDING for state, _ in states)
    stamp = " ".join([job.status, *(f"{state}{'!' * failed}" for state, failed in states)])
    return {"busy": job.status in UNFINISHED or waiting, "stamp": stamp}


def _deliveries(job: Job) -> list[Delivery]:
    return deliveries.deliveries_of([job.report]) if job.report else []


def _undelivered(job: Job) -> list[list[Delivery]]:
    """What has been tried in vain, for each destination and cause."""
    groups = defaultdict(list)
    for each in _deliveries(job):
        if each.state == DeliveryState.REFUSED or (each.state in UNSENT and each.cause):
            groups[each.destination, each.state, each.cause].append(each)
    return list(groups.values())


def _possible_sexes(job: Job) -> Sequence[str]:
    if job.report is None or job.standing != Standing.CURRENT:
        return ()
    return [job.report.assessment.sex] if job.report.assessment.sex else SEXES


def _other_studies(session: Session, job: Job) -> list[Report]:
    sexes = _possible_sexes(job)
    return [each for sex in sexes for each in priors.other_studies(session, job.image, sex)]


def _other_images(session: Session, image: Image) -> Sequence[Job]:
    if not image.study_uid:
        return []
    query = select(Job).join(Job.image).outerjoin(Job.report).where(stands())
    query = query.where(Image.study_uid == image.study_uid, Image.original_id != image.original_id)
    query = query.where((Job.status != JobStatus.IGNORED) | Image.relabelled)
    return session.scalars(query.order_by(Job.id).limit(_MOST_OTHER_IMAGES)).all()


def _follow_up(session: Session, job: Job, result: Assessment | None) -> dict[str, Any]:
    """As things stand now, with the studies that came after the report was issued."""
    if not (result and result.sex and result.visit) or job.standing != Standing.CURRENT:
        return {"visits": [], "chart": None}
    reports = priors.other_studies(session, job.image, result.sex)
    others = dict(zip((each.job_id for each in reports), priors.visits(reports), strict=True))
    visits = sorted({**others, job.id: result.visit}.items(), key=lambda each: each[1].study_date)
    changes = [None, *(change_since(before[1], after[1]) for before, after in pairwise(visits))]
    return {
        "visits": [(*visit, change) for visit, change in zip(visits, changes, strict=True)],
        "chart": growth_chart_svg(result, [*others.values()]),
    }
