"""The worklist, and the retrying and resending that it offers."""

from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Path, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, BeforeValidator, Field
from sqlalchemy import ColumnElement, exists, func, or_, select
from sqlalchemy.orm import contains_eager, selectinload

from boneage.console import audit
from boneage.console.guard import Sender, Viewer, allow
from boneage.console.rendering import page
from boneage.console.site import Site, TheSite
from boneage.store import resending
from boneage.store.queries import disputed_reports
from boneage.store.states import STANDING, UNSENT, DeliveryState, JobStatus, Standing
from boneage.store.tables import Delivery, Image, Job, Report

pages = APIRouter()

PAGE_SIZE = 50
_MOST_WORDS = 8
# A form sends a field that was left alone as empty text.
Blank = BeforeValidator(lambda typed: typed or None)
Serial = Annotated[int, Field(gt=0, lt=2**31)]
JobNumber = Annotated[int, Path(gt=0, lt=2**31)]


class Wanted(BaseModel):
    q: str = Field("", max_length=200, pattern=r"^[^\x00]*$")
    status: Annotated[JobStatus | None, Blank] = None
    conclusion: Literal["", "normal", "delayed", "advanced", "indeterminate"] = ""
    review: Literal["", "verified", "unverified"] = ""
    delivery: Annotated[DeliveryState | None, Blank] = None
    since: Annotated[date | None, Blank] = None
    until: Annotated[date | None, Blank] = None
    replaced: bool = False
    disputed: bool = False
    before: Serial | None = None

    @property
    def whole(self) -> ColumnElement[bool]:
        """The search as a whole ID or accession number, for which there is an index."""
        return (Image.patient_id == self.q.strip()) | (Image.accession == self.q.strip())

    def conditions(self, *, sqlite: bool, exact: bool) -> Iterator[ColumnElement[bool]]:
        if exact:
            yield self.whole
        words = [] if exact else self.q.replace("^", " ").replace(",", " ").lower().split()
        for word in words[:_MOST_WORDS]:
            columns = (Image.patient_name, Image.patient_id, Image.accession)
            if sqlite and not word.isascii():
                yield or_(*(func.fold(each).contains(word, autoescape=True) for each in columns))
            else:
                yield or_(*(each.icontains(word, autoescape=True) for each in columns))
        yield Job.status == self.status if self.status else Job.status != JobStatus.IGNORED
        if self.conclusion:
            yield Report.conclusion == self.conclusion
        if self.review:
            yield (
                Report.review_json.is_not(None)
                if self.review == "verified"
                else Report.review_json.is_(None)
            )
        if self.delivery in (DeliveryState.SENT, DeliveryState.COMMITTED):
            yield Job.deliveries.any(Delivery.state == self.delivery)
        elif self.delivery:
            # These are few, so it is quicker to start from them.
            few = select(Delivery.job_id).where(Delivery.state == self.delivery)
            yield Job.id.in_(few)
        if self.disputed:
            yield Job.report_id.in_(disputed_reports().with_only_columns(Report.id))
        if self.since:
            yield Image.study_date >= self.since
        if self.until:
            yield Image.study_date <= self.until
        if self.before:
            yield Job.id < self.before
        # Whatever is still owed to a destination is shown, since someone may have to act on it.
        if not (self.replaced or self.delivery or self.status == JobStatus.CANCELLED):
            current = Image.standing == Standing.CURRENT
            issued_it = Report.state.in_(STANDING) & (Report.job_id == Job.id)
            owing = select(Delivery.job_id).where(Delivery.state.in_(UNSENT))
            stands = Job.report_id.is_(None) | issued_it | Job.id.in_(owing)
            yield stands & current & (Job.status != JobStatus.CANCELLED)


@pages.get("/")
def worklist(
    request: Request, site: TheSite, user: Viewer, wanted: Annotated[Wanted, Query()]
) -> Response:
    sqlite = site.store.engine.name == "sqlite"
    with site.store.reading() as session:
        exact = bool(wanted.q.strip() and session.scalar(select(exists().where(wanted.whole))))
        query = select(Job).join(Job.image).outerjoin(Job.report)
        query = query.where(*wanted.conditions(sqlite=sqlite, exact=exact))
        query = query.options(
            contains_eager(Job.image), contains_eager(Job.report), selectinload(Job.deliveries)
        )
        disputed = session.scalar(select(func.count()).select_from(disputed_reports().subquery()))
        found = session.scalars(query.order_by(Job.id.desc()).limit(PAGE_SIZE + 1)).all()
    jobs = found[:PAGE_SIZE]
    listed = ", ".join(str(job.id) for job in jobs) or "none"
    audit.record(site.store, user.login, f"{'searched' if wanted.q else 'listed'} jobs: {listed}")
    return page(
        request,
        "worklist",
        wanted=wanted,
        disputed=disputed,
        rows=[(job, job.report and job.report.assessment, delivery_states(job)) for job in jobs],
        older=jobs[-1].id if len(found) > PAGE_SIZE else None,
        statuses=list(JobStatus),
        states=list(DeliveryState),
    )


def delivery_states(job: Job) -> Counter[str]:
    return Counter(each.state for each in job.deliveries)


@pages.post("/studies/{number}/retry")
def retry(site: TheSite, user: Sender, number: JobNumber) -> Response:
    allow(user.role.operates)
    resending.retry(site.store, [number])
    return done(site, user.login, "retried", number)


@pages.post("/studies/{number}/resend")
def resend(
    site: TheSite, user: Sender, number: JobNumber, to: Annotated[str, Form()] = ""
) -> Response:
    allow(user.role.operates)
    resending.resend(site.store, [number], [to] if to else [])
    return done(site, user.login, f"resent to {to or 'its destinations'}", number)


def done(site: Site, login: str, action: str, number: int) -> Response:
    audit.record(site.store, login, action, number)
    return back_to(site, number)


def back_to(site: Site, number: int) -> Response:
    site.announce()
    return RedirectResponse(f"/studies/{number}", 303)
