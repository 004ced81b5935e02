"""The record of who viewed or changed what, and the answer to "who saw this child?"."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from sqlalchemy import ColumnElement, Select, exists, func, literal, select, tuple_, union
from sqlalchemy.orm import aliased

from boneage.errors import InputError
from boneage.store.accesses import add_access
from boneage.store.database import Store
from boneage.store.tables import Access, Image, Job, ShownJob, now

# Local time and UTC can both name every moment of these days.
_DAYS = date(1971, 1, 1), date(2999, 12, 31)
_OPEN_FOR = timedelta(minutes=30)


@dataclass(frozen=True)
class Question:
    """The days are local ones, and both count."""

    login: str = ""
    job: int | None = None
    patient: str = ""
    accession: str = ""
    since: date | None = None
    until: date | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise InputError("the first day is after the last")
        if not f"{self.login}{self.patient}{self.accession}".replace("\t", "").isprintable():
            raise InputError("a login, patient ID or accession number has no control characters")

    @property
    def jobs(self) -> Select[int] | None:
        """Every job of each image that is asked about, whatever its header said at the time."""
        asked = aliased(Image)
        facts = [
            column == typed.strip()
            for column, typed in (
                (asked.patient_id, self.patient),
                (asked.accession, self.accession),
            )
            if typed.strip()
        ]
        if self.job:
            numbered = aliased(Job)
            facts.append(asked.id.in_(select(numbered.image_id).where(numbered.id == self.job)))
        originals = select(asked.original_id).where(*facts)
        jobs = select(Job.id).join(Job.image).where(Image.original_id.in_(originals))
        return jobs if facts else None

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.login.strip():
            yield Access.login == self.login.strip().lower()
        if self.jobs is not None:
            direct = aliased(Access)
            opened = select(direct.id).where(direct.job_id.in_(self.jobs))
            shown = select(ShownJob.access_id).where(ShownJob.job_id.in_(self.jobs))
            yield Access.id.in_(union(opened, shown))
        if self.since:
            yield Access.at >= _in_utc(self.since, time.min)
        if self.until:
            yield Access.at <= _in_utc(self.until, time.max)


@dataclass(frozen=True)
class Entry:
    """`shown` has the further jobs that were seen: of the images in question, if there are any."""

    id: int
    at: datetime
    login: str
    action: str
    job_id: int | None
    shown: list[int]


def record(
    store: Store, login: str, action: str, job: int | None = None, shown: Iterable[int] = ()
) -> None:
    with store.writing() as session:
        add_access(session, login, action, job, shown)


def record_unless_open(store: Store, login: str, job: int) -> None:
    """For a part of a study's page, which is asked for at each keystroke."""
    lately = Access.at > now() - _OPEN_FOR
    viewed = exists().where(Access.job_id == job, Access.login == login, lately)
    with store.reading() as session:
        is_open = session.scalar(select(viewed))
    if not is_open:
        record(store, login, "viewed", job)


def answer(store: Store, question: Question, most: int, before: int | None = None) -> list[Entry]:
    """The newest first."""
    query = select(Access).where(*question.conditions())
    query = query.order_by(Access.at.desc(), Access.id.desc()).limit(most)
    if before:
        last = aliased(Access)
        its_time = select(last.at).where(last.id == before).scalar_subquery()
        query = query.where(tuple_(Access.at, Access.id) < tuple_(its_time, literal(before)))
    further = select(ShownJob.access_id, ShownJob.job_id).order_by(ShownJob.job_id)
    further = further.where(ShownJob.access_id.in_(query.with_only_columns(Access.id)))
    if question.jobs is not None:
        further = further.where(ShownJob.job_id.in_(question.jobs))
    shown = defaultdict(list)
    with store.snapshot() as session:
        for access, job in session.execute(further):
            shown[access].append(job)
        return [
            Entry(each.id, each.at, each.login, each.action, each.job_id, shown[each.id])
            for each in session.scalars(query)
        ]


def accesses(store: Store, most: int, *, job: int | None = None) -> list[Entry]:
    return answer(store, Question(job=job), most)


def readers(store: Store, question: Question) -> list[tuple[str, int, datetime, datetime]]:
    """Each login with its number of accesses, its first and its last."""
    last = func.max(Access.at)
    query = select(Access.login, func.count(), func.min(Access.at), last)
    query = query.where(*question.conditions()).group_by(Access.login).order_by(last.desc())
    with store.reading() as session:
        return [(login, count, first, at) for login, count, first, at in session.execute(query)]


def _in_utc(day: date, moment: time) -> datetime:
    local = datetime.combine(min(max(day, _DAYS[0]), _DAYS[1]), moment)
    return local.astimezone(UTC).replace(tzinfo=None)
