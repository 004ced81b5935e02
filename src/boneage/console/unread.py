"""The studies that wait for a radiologist. They are read in the order in which they came."""

from dataclasses import dataclass

from sqlalchemy import select, true
from sqlalchemy.orm import Session

from boneage.console.filters import Filters
from boneage.console.job_query import Lead, as_test, narrowest, with_image_and_report
from boneage.store.states import Standing
from boneage.store.tables import READABLE, UNREAD, Image, Job, Report

# A site that verifies elsewhere may have a million. Only the latest are offered.
_MOST_COUNTED = 1000
_FEW = 25_000


@dataclass(frozen=True)
class Unread:
    """How many there are, and the jobs on either side of the one at hand. The ends join."""

    count: int
    or_more: bool
    following: int | None
    preceding: int | None
    filtered: bool


def unread(session: Session, filters: Filters, at: int = 0) -> Unread:
    leads = [*filters.leads(), Lead(Job.id, select(Report.job_id).where(UNREAD))]
    lead = narrowest(session, leads, _FEW)
    # Not EXISTS, for which PostgreSQL would first read every unread report.
    its_report = select(Report.job_id).where(Report.job_id == Job.id, UNREAD).limit(1)
    is_unread = its_report.scalar_subquery().is_not(None)
    latest = select(Job.id).where(READABLE, as_test([is_unread]))
    latest = latest.where(lead.condition) if lead else latest
    numbers = session.scalars(latest.order_by(Job.id.desc()).limit(_MOST_COUNTED)).all()
    narrowing = list(filters.on_studies())
    shown = [Image.standing == Standing.CURRENT, Image.decoded == true(), *narrowing]
    query = with_image_and_report(select(Job.id), shown).where(Job.id.in_(numbers))
    waiting = set(session.scalars(query))
    ring = sorted(waiting - {at}, key=lambda each: (each < at, each))
    following, preceding = (ring[0], ring[-1]) if ring else (None, None)
    or_more = len(numbers) == _MOST_COUNTED
    return Unread(len(waiting), or_more, following, preceding, bool(narrowing))
