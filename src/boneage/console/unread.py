"""The studies that wait for a radiologist. They are read in the order in which they came."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from boneage.console.filters import Filters
from boneage.store.states import ReportState, Standing
from boneage.store.tables import Image, Job, Report

_LONG_AGO = datetime(2000, 1, 1)


@dataclass(frozen=True)
class Unread:
    """How many there are, and the jobs on either side of the one at hand. The ends join."""

    count: int
    following: int | None
    preceding: int | None
    filtered: bool


def unread(session: Session, filters: Filters, at: int = 0) -> Unread:
    narrowing = list(filters.on_studies())
    number = Job.id
    query = (
        select(
            func.count(),
            func.min(number).filter(number > at),
            func.min(number).filter(number < at),
            func.max(number).filter(number < at),
            func.max(number).filter(number > at),
        )
        .join(Job.image)
        .join(Job.report)
        # Starting from the jobs that still have files keeps this quick in a large store.
        .where(Job.files_since > _LONG_AGO, Report.job_id == number, *narrowing)
        .where(Report.state.in_((ReportState.HELD, ReportState.PRELIMINARY)))
        .where(Image.standing == Standing.CURRENT, Image.decoded.is_(True))
        .where(~Job.batch | (func.json_array_length(Job.destinations) > 0))
    )
    count, later, first, earlier, last = session.execute(query).one()
    return Unread(count, later or first, earlier or last, bool(narrowing))
