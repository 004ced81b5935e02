"""What a reader wants of the worklist. A browser keeps the filters until it is closed."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlencode

from fastapi import Request, Response
from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import ColumnElement, false, select

from boneage.clinical.patients import folded
from boneage.console.fields import Blank, Serial
from boneage.store.queries import disputed_reports
from boneage.store.states import STANDING, UNSENT, DeliveryState, JobStatus, Standing
from boneage.store.tables import Delivery, Image, Job, Report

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
        if self.delivery in (DeliveryState.SENT, DeliveryState.COMMITTED):
            yield Job.deliveries.any(Delivery.state == self.delivery)
        elif self.delivery:
            # These are few, so it is quicker to start from them.
            yield Job.id.in_(select(Delivery.job_id).where(Delivery.state == self.delivery))
        if self.since:
            yield Image.study_date >= self.since
        if self.until:
            yield Image.study_date <= self.until


class Wanted(Filters):
    q: Words = ""
    disputed: bool = False
    before: Serial | None = None
    signed: Serial | None = None

    @property
    def whole(self) -> ColumnElement[bool]:
        """The search as a whole ID or accession number, for which there is an index."""
        return (Image.patient_id == self.q.strip()) | (Image.accession == self.q.strip())

    def conditions(self, *, exact: bool) -> Iterator[ColumnElement[bool]]:
        yield from [self.whole] if exact else self._words()
        yield from self.on_studies()
        if not self.status:
            yield Job.status != JobStatus.IGNORED
        if self.review:
            unverified = Report.review_json.is_(None)
            yield ~unverified if self.review == "verified" else unverified
        if self.disputed:
            yield Job.report_id.in_(disputed_reports().with_only_columns(Report.id))
        if self.before:
            yield Job.id < self.before
        # Whatever is still owed to a destination is shown, since someone may have to act on it.
        if not (self.replaced or self.delivery or self.status == JobStatus.CANCELLED):
            owing = select(Delivery.job_id).where(Delivery.state.in_(UNSENT))
            yield stands(Job.id.in_(owing))

    def _words(self) -> Iterator[ColumnElement[bool]]:
        words = folded(self.q).split()
        if self.q.strip() and not words:
            yield false()
        for word in words[:_MOST_WORDS]:
            yield Image.search_text.contains(word, autoescape=True)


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
