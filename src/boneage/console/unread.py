"""The studies that wait for a radiologist. They are read in the order in which they came."""

from dataclasses import dataclass

from sqlalchemy import func, select, true
from sqlalchemy.orm import Session

from boneage.console.filters import Filters
from boneage.store.states import Standing
from boneage.store.tables import UNREAD, Image, Job, Report

# A site that verifies elsewhere may have a million.
_MOST_COUNTED = 1000


@dataclass(frozen=True)
class Unread:
    """How many there are, and the jobs on either side of the one at hand. The ends join."""

    count: int
    or_more: bool
    following: int | None
    preceding: int | None
    filtered: bool


def unread(session: Session, filters: Filters, at: int = 0) -> Unread:
    narrowing = list(filters.on_studies())
    number = Report.job_id
    waiting = (
        select(number)
        .join(Report.job)
        .join(Report.image)
        .where(UNREAD, Job.files_since.is_not(None), *narrowing)
        .where(Image.standing == Standing.CURRENT, Image.decoded == true())
        .where(~Job.batch | (func.json_array_length(Job.destinations) > 0))
    )
    oldest = session.scalars(waiting.order_by(number).limit(_MOST_COUNTED)).all()
    near = set(oldest)
    if len(oldest) == _MOST_COUNTED:
        near.update(session.scalars(waiting.where(number > at).order_by(number).limit(1)))
        for side in (number < at, number > at):
            near.update(session.scalars(waiting.where(side).order_by(number.desc()).limit(1)))
    ring = sorted(near - {at}, key=lambda each: (each < at, each))
    following, preceding = (ring[0], ring[-1]) if ring else (None, None)
    return Unread(len(oldest), len(oldest) == _MOST_COUNTED, following, preceding, bool(narrowing))
