"""What a reader wants of the worklist. A browser keeps the filters until it is closed."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cache
from itertools import chain, islice
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlencode

from fastapi import Request, Response
from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import ColumnElement, false, func, select
from sqlalchemy.orm import Session

from boneage.clinical.patients import folded
from boneage.console.fields import Blank, Serial
from boneage.console.job_query import JobQuery
from boneage.console.leads import (
    Condition,
    Lead,
    any_of,
    are_few,
    indexed,
    listed,
    of_reports,
    sorting,
)
from boneage.console.name_index import NameIndex
from boneage.store.queries import disputed_reports
from boneage.store.states import STANDING, UNSENT, DeliveryState, JobStatus, Standing
from boneage.store.tables import REVIEWED, UNREAD, UNREPORTED, Delivery, Image, Job, Report

_MOST_WORDS = 8
# Up to so many, it is quicker to sort a filter's rows than to look for them among all the others.
_FEW_JOBS = 150_000
_FEW_IMAGES = 25_000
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

    def leads(self, session: Session) -> Iterator[Lead]:
        """For those filters."""
        if self.status:
            yield indexed(session, Job.image_id, Job.status == self.status)
        if self.conclusion:
            yield of_reports(session, Report.conclusion == self.conclusion)
        if self.delivery:
            yield _of_deliveries(session, self.delivery)
        if self.since or self.until:
            yield self._of_dates(session)

    def _of_dates(self, session: Session) -> Lead:
        """The dearest, so a page's list and count share it. An image's date never changes."""
        key = (self.since, self.until)
        if key not in session.info:
            kind = sorting if are_few(session, _FEW_IMAGES, *self.dates()) else indexed
            session.info[key] = cache(kind(session, Image.id, *self.dates()))
        lead: Lead = session.info[key]
        return lead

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
        conditions, leads = list(self._conditions()), self._list_leads(session)
        if not self.q.strip():
            return JobQuery(conditions, leads)
        searched, lead = self._search(session, names)
        return JobQuery([*conditions, *searched], chain([lead], leads))

    def _search(self, session: Session, names: NameIndex) -> tuple[list[Condition], Lead]:
        """A whole ID or accession number, or else parts of those and of the name."""
        typed, words = self.q.strip(), folded(self.q).split()[:_MOST_WORDS]
        whole = (Image.patient_id == typed) | (Image.accession == typed)
        found = session.scalars(select(Image.id).where(whole)).all()
        if found or not words:
            return [whole], listed(found)

        def lead(top: int, most: int) -> list[int]:
            return list(islice(names.images(session, words, top), most))

        # The two databases differ over LIKE.
        text = Image.search_text
        return [func.replace(text, word, "") != text for word in words], lead

    def _list_leads(self, session: Session) -> Iterator[Lead]:
        if self.disputed:
            reports = disputed_reports().with_only_columns(Report.id)
            yield listed(session.scalars(select(Job.image_id).where(Job.report_id.in_(reports))))
        if self.review == "verified":
            yield of_reports(session, REVIEWED)
        if self.review == "unverified" and self._only_standing and self.status != JobStatus.IGNORED:
            unread = indexed(session, Report.image_id, UNREAD)
            unreported = indexed(session, Job.image_id, UNREPORTED)
            yield any_of(unread, unreported, _of_deliveries(session, *UNSENT))
        yield from self.leads(session)

    @property
    def _only_standing(self) -> bool:
        return not (self.replaced or self.delivery or self.status == JobStatus.CANCELLED)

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
        if self._only_standing:
            yield stands(Job.deliveries.any(Delivery.state.in_(UNSENT)))


def _of_deliveries(session: Session, *states: DeliveryState) -> Lead:
    """A delivery does not name its image, so many are found only by going through the jobs."""
    in_state = Delivery.state.in_(states)
    if not are_few(session, _FEW_JOBS, in_state):
        return indexed(session, Job.image_id, Job.deliveries.any(in_state))
    return sorting(session, Job.image_id, Job.id.in_(select(Delivery.job_id).where(in_state)))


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
