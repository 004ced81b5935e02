"""The studies that wait for a radiologist. They are read in the order in which they came."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import true
from sqlalchemy.orm import Session

from boneage.console.filters import Filters
from boneage.console.job_query import JobQuery
from boneage.console.leads import Condition, Lead, indexed
from boneage.store.states import Standing
from boneage.store.tables import HELD, READABLE, UNREAD, Image, Job, Report

# A site that verifies elsewhere may have a million. Only the latest are offered.
_MOST_COUNTED = 200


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
    waits: list[Condition] = [Report.job_id == Job.id, UNREAD, READABLE]
    waits += [Image.standing == Standing.CURRENT, Image.decoded == true(), *narrowing]
    latest = JobQuery(waits, _leads(session, filters, UNREAD)).numbers(session, _MOST_COUNTED)
    or_more, waiting = len(latest) == _MOST_COUNTED, set(latest)
    if or_more:
        # These go nowhere until they are read, so no others may crowd them out.
        query = JobQuery([*waits, HELD], _leads(session, filters, HELD))
        waiting.update(query.numbers(session, _MOST_COUNTED))
    ring = sorted(waiting - {at}, key=lambda each: (each < at, each))
    following, preceding = (ring[0], ring[-1]) if ring else (None, None)
    return Unread(len(latest), or_more, following, preceding, bool(narrowing))


def _leads(session: Session, filters: Filters, state: Condition) -> Iterator[Lead]:
    """Most sites have few unread reports, and an archive has few clinical jobs."""
    yield indexed(session, Report.image_id, state)
    yield indexed(session, Job.image_id, READABLE)
    yield from filters.leads(session)
