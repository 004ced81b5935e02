"""Find a page of jobs quickly in a store of any size.

Left to choose, a database follows an index for a filter that most jobs pass, or reads every report
for one that few do. So we choose where to look, and give it the conditions only as a test.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import and_, case, func, select, tuple_
from sqlalchemy.orm import Session, joinedload, selectinload

from boneage.console.leads import Condition, Lead
from boneage.store.tables import Image, Job

# These fill most pages, and then no lead is needed.
_RECENT_IMAGES = 1000
_FIRST_STEP, _LONGEST_STEP = 250, 1000
_NEWEST_FIRST = (Job.image_id.desc(), Job.id.desc())
_PAST_THE_LAST = 2**31 - 1


@dataclass(frozen=True)
class JobQuery:
    """`conditions` decide, on a job, its image or its report. `leads` only save time.

    The leads are asked in their order, so the cheapest should come first.
    """

    conditions: Sequence[Condition]
    leads: Iterable[Lead] = ()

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
        # In a form that no index serves.
        query = query.where(case((and_(*self.conditions, place), 1), else_=0) == 1)
        found: list[int] = []
        for part in self._parts(top):
            found += session.scalars(query.where(part).limit(most - len(found)))
            if len(found) == most:
                break
        return found

    def _parts(self, top: int) -> Iterator[Condition]:
        """Between them they hold every match, in order, up to the image `top`.

        Each step follows the lead that goes furthest back. So years in which any one filter has no
        match are passed in one step, however many it has in other years.
        """
        yield Job.image_id.between(top - _RECENT_IMAGES + 1, top)
        top -= _RECENT_IMAGES
        if top <= 0:
            return
        leads, step = list(self.leads), _FIRST_STEP
        if not leads:
            yield Job.image_id <= top
            return
        while images := _furthest(leads, top, step):
            yield Job.image_id.in_(images)
            if len(images) < step:
                return
            top, step = images[-1] - 1, min(2 * step, _LONGEST_STEP)


def _furthest(leads: Sequence[Lead], top: int, step: int) -> Sequence[int]:
    """A lead that runs out has gone all the way."""
    offers = []
    for lead in leads:
        images = lead(top, step)
        if len(images) < step:
            return images
        offers.append(images)
    return min(offers, key=lambda each: each[-1])
