"""What a reader wants of the worklist. A browser keeps the filters until it is closed."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlencode

from fastapi import Request, Response
from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import ColumnElement, false, select
from sqlalchemy.orm import Session

from boneage.clinical.patients import folded
from boneage.console.fields import Blank, Serial
from boneage.console.job_query import JobQuery, Lead
from boneage.console.name_index import NameIndex
from boneage.store.queries import disputed_reports
from boneage.store.states import STANDING, UNSENT, DeliveryState, JobStatus, Standing
from boneage.store.tables import REVIEWED, Delivery, Image, Job, Report

_MOST_WORDS = 8
Words = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


class Filters(BaseModel):
    """None of these names a patient."""

    status: Annotated[JobStatus | None, Blank] = None
    conclusion: Literal["", "normal", "delayed", "advanced", "indeterminate"] = ""
    review: Literal["", "verified", "unverified"] = ""
    delivery: Annotated[DeliveryState | None, Blank] = None
    since: Annotated[date | None, Blank] = None
    until: Annotated[date | None, Blank] = None
    replaced: bool = False

    @property
    def chosen(self) -> dict[str, str]:
        return self.model_dump(
            mode="json", include=set(Filters.model_fields), exclude_defaults=True
        )

    def on_studies(self) -> Iterator[ColumnElement[bool]]:
        """The filters that narrow what is left to read, too."""
        if self.status:
            yield Job.status == self.status
        if self.conclusion:
            yield Report.conclusion == self.conclusion
        if self.delivery:
            yield Job.deliveries.any(Delivery.state == self.delivery)
        yield from self.dates()

    def leads(self) -> Iterator[Lead]:
        """One for each of those filters."""
        if self.status:
            yield Lead(Job.id, select(Job.id).where(Job.status == self.status))
        if self.conclusion:
            yield Lead(Job.report_id, select(Report.id).where(Report.conclusion == self.conclusion))
        if self.delivery:
            yield Lead(Job.id, select(Delivery.job_id).where(Delivery.state == self.delivery))
        if self.since or self.until:
            yield Lead(Job.image_id, select(Image.id).where(*self.dates()))

    def dates(self) -> Iterator[ColumnElement[bool]]:
        if self.since:
            yield Image.study_date >= self.since
        if self.until:
            yield Image.study_date <= self.until


class Wanted(Filters):
    q: Words = ""
    disputed: bool = False
    before: Serial | None = None
    signed: Serial | None = None

    def query(self, session: Session, names: NameIndex) -> JobQuery:
        leads = list(self.leads())
        if self.review == "verified":
            leads.append(Lead(Job.report_id, select(Report.id).where(REVIEWED)))
        if self.disputed:
            leads.append(Lead(Job.report_id, disputed_reports().with_only_columns(Report.id)))
        images = self._searched(session, names)
        return JobQuery(list(self._conditions()), leads, images, list(self.dates()))

    def _searched(self, session: Session, names: NameIndex) -> Iterable[int] | None:
        """A whole ID or accession number, or else parts of those and of the name."""
        typed, words = self.q.strip(), folded(self.q).split()[:_MOST_WORDS]
        if not typed:
            return None
        whole = select(Image.id).where((Image.patient_id == typed) | (Image.accession == typed))
        found = sorted(session.scalars(whole), reverse=True)
        return found if found or not words else names.images(session, words)

    def _conditions(self) -> Iterator[ColumnElement[bool]]:
        yield from self.on_studies()
        if not self.status:
            yield Job.status != JobStatus.IGNORED
        if self.review:
            unverified = Report.review_json.is_(None)
            yield ~unverified if self.review == "verified" else unverified
        if self.disputed:
            yield Job.report_id.in_(disputed_reports().with_only_columns(Report.id))
        # Whatever is still owed to a destination is shown, since someone may have to act on it.
        if not (self.replaced or self.delivery or self.status == JobStatus.CANCELLED):
            yield stands(Job.deliveries.any(Delivery.state.in_(UNSENT)))


def stands(or_else: ColumnElement[bool] = false()) -> ColumnElement[bool]:  # noqa: B008
    """The job issued its image's standing report, or has none yet."""
    issued_it = Report.state.in_(STANDING) & (Report.job_id == Job.id)
    current = (Image.standing == Standing.CURRENT) & (Job.status != JobStatus.CANCELLED)
    return (Job.report_id.is_(None) | issued_it | or_else) & current


def kept_filters(request: Request) -> Filters:
    with suppress(ValidationError):
        return Filters.model_validate(dict(parse_qsl(request.cookies.get(_cookie(request), ""))))
    return Filters()


def keep_filters(request: Request, response: Response, filters: Filters) -> None:
    response.set_cookie(_cookie(request), urlencode(filters.chosen), httponly=True, samesite="lax")


def _cookie(request: Request) -> str:
    """One for each account, since a workstation is shared."""
    return f"boneage-filters-{request.state.user.login.encode().hex()}"
