"""Find a page of jobs quickly in a store of any size.

Left to choose, a database follows an index for a filter that most jobs pass, or reads every report
for one that few do. So we choose where to start, and give it the conditions only as a test.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import ColumnElement, Select, TextClause, and_, case, func, select, true, tuple_
from sqlalchemy.orm import InstrumentedAttribute, Session, joinedload, selectinload

from boneage.store.tables import Image, Job

Condition = ColumnElement[bool]

# Up to so many, it is quicker to sort a filter's jobs than to look for them among all the others.
_FEW = 150_000
# A filter that a hundredth of the jobs pass fills its page from the newest so many.
_RECENT_IMAGES = 5000
_AT_A_TIME = 500
_NEWEST_FIRST = (Job.image_id.desc(), Job.id.desc())
_PAST_THE_LAST = 2**31 - 1


@dataclass(frozen=True)
class Lead:
    """Each job that passes a filter has its `column` among `values`, which one index gives."""

    column: InstrumentedAttribute[int] | InstrumentedAttribute[int | None]
    values: Select[int]

    @property
    def condition(self) -> Condition:
        is_on_jobs = self.values.get_final_froms() == [Job.__table__]
        if is_on_jobs and self.values.whereclause is not None:
            return self.values.whereclause
        return self.column.in_(self.values.order_by(None).correlate(None))


@dataclass(frozen=True)
class JobQuery:
    """`conditions` decide, on a job, its image or its report. So do `images`, given newest first.

    `leads` only save time, as do `dates`, which repeat the conditions on the study's date.
    """

    conditions: Sequence[Condition | TextClause]
    leads: Sequence[Lead] = ()
    images: Iterable[int] | None = None
    dates: Sequence[Condition] = ()

    def newest(self, session: Session, most: int, before: int | None = None) -> list[Job]:
        """With all that a list shows of them."""
        numbers = self.numbers(session, most, before)
        query = select(Job).where(Job.id.in_(numbers)).order_by(*_NEWEST_FIRST)
        loading = joinedload(Job.report), selectinload(Job.deliveries)
        return list(session.scalars(query.options(*loading)))

    def numbers(self, session: Session, most: int, before: int | None = None) -> list[int]:
        """By the arrival of their images. `before` is the last job of the previous page."""
        last = session.get(Job, before) if before else None
        top = last.image_id if last else session.scalar(select(func.max(Image.id))) or 0
        place = tuple_(Job.image_id, Job.id) < (top, last.id if last else _PAST_THE_LAST)
        query = select(Job.id).join(Job.image).outerjoin(Job.report).order_by(*_NEWEST_FIRST)
        query = query.where(_as_test([*self.conditions, place]))
        found: list[int] = []
        for part in self._parts(session, top):
            found += session.scalars(query.where(part).limit(most - len(found)))
            if len(found) == most:
                break
        return found

    def _parts(self, session: Session, top: int) -> Iterator[Condition]:
        """Between them they hold every match, in order, up to the image `top`."""
        if self.images is not None:
            yield from _in_parts(Job.image_id, (each for each in self.images if each <= top))
            return
        lead = narrowest(session, self.leads, _RECENT_IMAGES)
        if lead is None:
            yield Job.image_id.between(top - _RECENT_IMAGES + 1, top)
            top -= _RECENT_IMAGES
            lead = narrowest(session, self.leads, _FEW)
        if lead is None and self.dates:
            query = select(Image.id).where(Image.id <= top, _as_test(self.dates))
            images = session.scalars(query.order_by(Image.id.desc()).limit(_AT_A_TIME)).all()
            yield Job.image_id.in_(images)
            top = min(images, default=0) - 1
            lead = narrowest(session, self.leads, _PAST_THE_LAST)
        if lead is None:
            yield Job.image_id <= top
            return
        query = select(Job.id).join(Job.image) if self.dates else select(Job.id)
        query = query.where(lead.condition, _as_test([Job.image_id <= top, *self.dates]))
        # By a sum, or PostgreSQL would rather go through all jobs in their index's order.
        query = query.order_by((Job.image_id + 0).desc(), Job.id.desc())
        yield from _in_parts(Job.id, _numbers(session, query))


def narrowest(session: Session, leads: Iterable[Lead], most: int) -> Lead | None:
    """The one with the fewest values, if they are under `most`."""
    best = None
    for lead in leads:
        some = lead.values.limit(most).subquery()
        count = session.execute(select(func.count()).select_from(some)).scalar_one()
        if count < most:
            best, most = lead, count
    return best


def _as_test(conditions: Iterable[Condition | TextClause]) -> Condition:
    """The same, in a form that no index serves."""
    return case((and_(true(), *conditions), 1), else_=0) == 1


def _numbers(session: Session, query: Select[int]) -> Iterator[int]:
    """The first part nearly always fills the page. If not, all come again, and it is skipped."""
    first = session.scalars(query.limit(_AT_A_TIME)).all()
    yield from first
    if len(first) == _AT_A_TIME:
        seen = set(first)
        yield from (each for each in session.scalars(query).all() if each not in seen)


def _in_parts(column: InstrumentedAttribute[int], numbers: Iterator[int]) -> Iterator[Condition]:
    while some := list(islice(numbers, _AT_A_TIME)):
        yield column.in_(some)
