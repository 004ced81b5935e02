"""Where to look for the jobs that pass one filter, without reading any of the others.

A lead gives images, newest first, among which is the image of every job that passes. It may give
others too, so it only saves time.
"""

from collections.abc import Callable, Iterable, Sequence

from sqlalchemy import ColumnElement, TextClause, func, literal, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from boneage.store.tables import REPEATED, Image, Report

Condition = ColumnElement[bool] | TextClause
ImageColumn = InstrumentedAttribute[int] | ColumnElement[int]
# Given `top` and `most`, the numbers of that many different images, from `top` downwards.
Lead = Callable[[int, int], Sequence[int]]


def indexed(session: Session, image: ImageColumn, *conditions: Condition) -> Lead:
    """Quick where an index holds the rows that meet the conditions, in the order of `image`."""
    query = select(image).where(*conditions).distinct().order_by(image.desc())
    return lambda top, most: session.scalars(query.where(image <= top).limit(most)).all()


def sorting(session: Session, image: ImageColumn, *conditions: Condition) -> Lead:
    """For rows that no index holds in that order. All are sorted each time, so they must be few."""
    # By a sum, or the database would rather go through all images in their index's order.
    return indexed(session, (image + 0).label("image"), *conditions)


def are_few(session: Session, few: int, *conditions: Condition) -> bool:
    some = select(literal(1)).where(*conditions).limit(few).subquery()
    return session.execute(select(func.count()).select_from(some)).scalar_one() < few


def listed(images: Iterable[int]) -> Lead:
    ordered = sorted(set(images), reverse=True)
    return lambda top, most: [each for each in ordered if each <= top][:most]


def of_reports(session: Session, condition: Condition) -> Lead:
    """A job may have the report of another arrival of its image, so every repeat is included."""
    originals = indexed(session, Report.original_id, condition)
    return any_of(originals, indexed(session, Image.id, REPEATED))


def any_of(*leads: Lead) -> Lead:
    def newest(top: int, most: int) -> Sequence[int]:
        return sorted({each for lead in leads for each in lead(top, most)}, reverse=True)[:most]

    return newest
