"""The store's tables. A change here needs a revision in `migrations`. Times are UTC."""

from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import JSON, ForeignKey, Index, MetaData, Text, TextClause, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from boneage.clinical.assessment import Assessment, Review
from boneage.clinical.subject import Subject
from boneage.models.result import ModelResult
from boneage.reports.formats import NOTICES
from boneage.store.states import DeliveryState, JobStatus, ReportState, Standing

Json = dict[str, Any]

_ADAPTERS: dict[type, TypeAdapter[Any]] = {
    kind: TypeAdapter(kind) for kind in (Assessment, ModelResult, Review, Subject)
}
_STANDS = text("state IN ('held', 'preliminary', 'verified')")
# SQLite uses a partial index only for a query that repeats its very words.
UNREAD = text("state IN ('held', 'preliminary')")
HELD = text("state = 'held'")
REVIEWED = text("review_json IS NOT NULL")
REPEATED = text("original_id <> id")
UNREPORTED = text("report_id IS NULL AND status <> 'ignored'")
# A clinical job that still has its image.
READABLE = text("files_since IS NOT NULL AND (NOT batch OR json_array_length(destinations) > 0)")


def as_json(record: Assessment | ModelResult | Review | Subject) -> Json:
    return dict(_ADAPTERS[type(record)].dump_python(record, mode="json"))


def _partial_index(name: str, column: str, where: TextClause, *, unique: bool = False) -> Index:
    return Index(name, column, unique=unique, sqlite_where=where, postgresql_where=where)


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {str: Text}  # noqa: RUF012


class Fact(Base):
    """What every program on this store must agree on."""

    __tablename__ = "facts"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[Any] = mapped_column(JSON)


class Image(Base):
    """An image as it came once, and what its header stated then.

    When it comes again for the same patient, that is a new row with the same `original_id`.
    """

    __tablename__ = "images"
    __table_args__ = (
        # For the newest images of a long range of dates.
        Index(None, "id", "study_date"),
        _partial_index("ix_images_repeated", "id", REPEATED),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    original_id: Mapped[int | None] = mapped_column(ForeignKey("images.id"), index=True)
    standing: Mapped[str] = mapped_column(default=Standing.CURRENT)
    # The job that brought these pixels under another patient or view, until a person has decided.
    disputed_by: Mapped[int | None] = mapped_column(index=True)
    # Relative to the data directory. None if it was not kept, or retention has removed it.
    file: Mapped[str | None] = mapped_column(index=True)

    sop_instance_uid: Mapped[str] = mapped_column(default="", index=True)
    study_uid: Mapped[str] = mapped_column(default="", index=True)
    accession: Mapped[str] = mapped_column(default="", index=True)
    study_date: Mapped[date | None] = mapped_column(index=True)
    patient_id: Mapped[str] = mapped_column(default="", index=True)
    issuer: Mapped[str] = mapped_column(default="")
    # None where an earlier release did not record it, and the file has gone.
    universal_issuer: Mapped[str | None]
    patient_name: Mapped[str] = mapped_column(default="")
    birth_date: Mapped[date | None] = mapped_column(index=True)
    # The name, the ID and the accession number, without case, accents or punctuation.
    search_text: Mapped[str] = mapped_column(default="")
    subject_json: Mapped[Json] = mapped_column(JSON, default=dict)
    device: Mapped[str] = mapped_column(default="")
    side: Mapped[str | None]
    view: Mapped[str] = mapped_column(default="")
    ignored_because: Mapped[str | None]
    # It is ignored as a side view or another body part.
    relabelled: Mapped[bool] = mapped_column(default=False)

    # Of the pixels as they are encoded. The rest is known only once a worker has decoded them.
    checksum: Mapped[str] = mapped_column(default="", index=True)
    lossy: Mapped[bool] = mapped_column(default=False)
    decoded: Mapped[bool | None]
    digest: Mapped[str | None] = mapped_column(index=True)
    thumbnail: Mapped[bytes | None] = mapped_column(deferred=True)
    # Its decoded pixels have been compared with those of the images before it.
    compared: Mapped[bool] = mapped_column(default=False)

    jobs: Mapped[list[Job]] = relationship(back_populates="image", order_by="Job.id")
    reports: Mapped[list[Report]] = relationship(
        back_populates="image", foreign_keys="Report.image_id", order_by="Report.id"
    )

    @cached_property
    def subject(self) -> Subject:
        subject: Subject = _ADAPTERS[Subject].validate_python(self.subject_json)
        return subject


class Result(Base):
    """What one model read from one image. It never changes."""

    __tablename__ = "results"

    id: Mapped[int] = mapped_column(primary_key=True)
    image_id: Mapped[int] = mapped_column(ForeignKey("images.id"))
    model_version: Mapped[str | None]
    # The thumb lies as in a PA view of a right hand.
    mirrored: Mapped[bool | None]
    findings_json: Mapped[Json] = mapped_column(JSON, deferred=True)

    @cached_property
    def findings(self) -> ModelResult:
        findings: ModelResult = _ADAPTERS[ModelResult].validate_python(self.findings_json)
        return findings


class Report(Base):
    """One numbered version of what is said about an image. Only its state ever changes."""

    __tablename__ = "reports"
    __table_args__ = (
        Index(None, "original_id", "version", unique=True),
        _partial_index("ix_reports_one_stands", "original_id", _STANDS, unique=True),
        _partial_index("ix_reports_unread", "image_id", UNREAD),
        _partial_index("ix_reports_held", "image_id", HELD),
        _partial_index("ix_reports_reviewed", "original_id", REVIEWED),
        Index(None, "conclusion", "original_id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    image_id: Mapped[int] = mapped_column(ForeignKey("images.id"), index=True)
    original_id: Mapped[int] = mapped_column(ForeignKey("images.id"))
    version: Mapped[int]
    # The job that issued it, by whose number people know it.
    job_id: Mapped[int]
    result_id: Mapped[int] = mapped_column(ForeignKey("results.id"))
    issued_at: Mapped[datetime] = mapped_column(default=now)
    conclusion: Mapped[str | None]
    assessment_json: Mapped[Json] = mapped_column(JSON)
    review_json: Mapped[Json | None] = mapped_column(JSON(none_as_null=True))

    state: Mapped[str]
    withdrawn_as: Mapped[str | None] = mapped_column(index=True)
    # Why it is held or withdrawn. A person may have typed it, so it is never logged.
    reason: Mapped[str | None]
    notices_due: Mapped[str | None] = mapped_column(index=True)

    image: Mapped[Image] = relationship(back_populates="reports", foreign_keys=image_id)
    result: Mapped[Result] = relationship()
    job: Mapped[Job] = relationship(primaryjoin="foreign(Report.job_id) == Job.id", viewonly=True)
    outputs: Mapped[list[Output]] = relationship(back_populates="report", order_by="Output.id")

    @cached_property
    def assessment(self) -> Assessment:
        assessment: Assessment = _ADAPTERS[Assessment].validate_python(self.assessment_json)
        return assessment

    @cached_property
    def review(self) -> Review | None:
        return _ADAPTERS[Review].validate_python(self.review_json) if self.review_json else None

    @property
    def public_state(self) -> str:
        """A preliminary report that every one of its destinations holds back is held."""
        states = {each.state for output in self.outputs for each in output.deliveries}
        held = self.state == ReportState.PRELIMINARY and states == {DeliveryState.HELD}
        return ReportState.HELD if held else self.state

    @property
    def files(self) -> dict[str, Output]:
        """The outputs that are still kept, by format."""
        return {each.kind: each for each in self.outputs if each.file}


class Citation(Base):
    """A report names another as a prior."""

    __tablename__ = "citations"

    report_id: Mapped[int] = mapped_column(ForeignKey("reports.id"), primary_key=True)
    prior_id: Mapped[int] = mapped_column(ForeignKey("reports.id"), primary_key=True, index=True)


class Link(Base):
    """A radiologist's word on whether two images are one child's. Each pair stands both ways."""

    __tablename__ = "links"

    original_id: Mapped[int] = mapped_column(ForeignKey("images.id"), primary_key=True)
    other_id: Mapped[int] = mapped_column(ForeignKey("images.id"), primary_key=True)
    same_child: Mapped[bool]


class Job(Base):
    """A piece of work on one image. If it has its report from the start, it needs no model."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "status", "batch", "id"),
        Index(None, "status", "id"),
        Index(None, "status", "image_id"),
        _partial_index("ix_jobs_readable", "image_id", READABLE),
        _partial_index("ix_jobs_unreported", "image_id", UNREPORTED),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    image_id: Mapped[int] = mapped_column(ForeignKey("images.id"), index=True)
    report_id: Mapped[int | None] = mapped_column(ForeignKey("reports.id"), index=True)
    status: Mapped[str] = mapped_column(default=JobStatus.WAITING)
    batch: Mapped[bool]
    reason: Mapped[str | None]
    caller: Mapped[str | None]
    received_at: Mapped[datetime] = mapped_column(default=now, index=True)
    finished_at: Mapped[datetime | None]
    # Set while the job has files that retention may one day remove.
    files_since: Mapped[datetime | None] = mapped_column(index=True)
    attempts: Mapped[int] = mapped_column(default=0)
    # Only the holder of this token may finish the job, and nobody may claim it before it is free.
    lease: Mapped[str | None]
    free_at: Mapped[datetime | None]

    # The run of `reprocess` that made a batch job, where it got the image, and the job it redoes.
    run: Mapped[str | None] = mapped_column(index=True)
    source: Mapped[str | None]
    earlier_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"))

    # A rule or a batch may ask for another model than the workers' own.
    method: Mapped[str | None]
    model_folder: Mapped[str | None]
    destinations: Mapped[list[str]] = mapped_column(JSON, default=list)

    image: Mapped[Image] = relationship(back_populates="jobs", lazy="joined", innerjoin=True)
    report: Mapped[Report | None] = relationship()
    deliveries: Mapped[list[Delivery]] = relationship(
        back_populates="job", order_by="(Delivery.output_id, Delivery.id)"
    )
    events: Mapped[list[Event]] = relationship(order_by="Event.id", viewonly=True)

    @property
    def clinical(self) -> bool:
        """It came from a PACS or goes to one. Any other job is an experiment."""
        return not self.batch or bool(self.destinations)

    @property
    def model(self) -> tuple[str | None, str | None]:
        return self.method, self.model_folder

    @property
    def standing(self) -> str:
        return (self.report and self.report.withdrawn_as) or self.image.standing

    @property
    def superseded(self) -> bool:
        return self.report is not None and self.report.state == ReportState.SUPERSEDED


class Event(Base):
    """A line of a job's history. It names no patient."""

    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    at: Mapped[datetime] = mapped_column(default=now)
    text: Mapped[str]


class Output(Base):
    """A report's bytes in one format, written once."""

    __tablename__ = "outputs"

    id: Mapped[int] = mapped_column(primary_key=True)
    report_id: Mapped[int] = mapped_column(ForeignKey("reports.id"), index=True)
    kind: Mapped[str]
    # None once retention has removed it.
    file: Mapped[str | None] = mapped_column(index=True)
    series_uid: Mapped[str]
    sop_class_uid: Mapped[str]
    sop_instance_uid: Mapped[str] = mapped_column(index=True)

    report: Mapped[Report] = relationship(back_populates="outputs")
    deliveries: Mapped[list[Delivery]] = relationship(
        back_populates="output", order_by="Delivery.id"
    )

    @property
    def is_notice(self) -> bool:
        return self.kind in NOTICES.values()


class Delivery(Base):
    """The outbox: one output's way to one destination, as part of one job."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "state", "destination", "batch", "due_at"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    output_id: Mapped[int] = mapped_column(ForeignKey("outputs.id"), index=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    destination: Mapped[str]
    batch: Mapped[bool]
    state: Mapped[str] = mapped_column(default=DeliveryState.PENDING)
    attempts: Mapped[int] = mapped_column(default=0)
    queued_at: Mapped[datetime] = mapped_column(default=now)
    due_at: Mapped[datetime] = mapped_column(default=now)
    sent_at: Mapped[datetime | None]
    cause: Mapped[str | None]
    # The request for storage commitment, and how often it was answered with "not kept".
    transaction_uid: Mapped[str | None] = mapped_column(index=True)
    losses: Mapped[int] = mapped_column(default=0)

    output: Mapped[Output] = relationship(back_populates="deliveries", lazy="joined")
    job: Mapped[Job] = relationship(back_populates="deliveries")

    @property
    def may_have_arrived(self) -> bool:
        return bool(self.attempts or self.sent_at)


class Account(Base):
    """Who may use the console. `name` is a DICOM person name. A program has no password."""

    __tablename__ = "accounts"

    login: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    role: Mapped[str]
    password: Mapped[str | None]
    # Who an OpenID provider says that this is. Such an account has no password.
    subject: Mapped[str | None] = mapped_column(index=True, unique=True)


class Pass(Base):
    """The SHA-256 of a browser's session, or of an API token, which has no `used_at`."""

    __tablename__ = "passes"

    digest: Mapped[str] = mapped_column(primary_key=True)
    login: Mapped[str] = mapped_column(ForeignKey("accounts.login"))
    issued_at: Mapped[datetime] = mapped_column(default=now)
    used_at: Mapped[datetime | None]


class Access(Base):
    """Who viewed or changed what. It outlives the account, and names no patient."""

    __tablename__ = "accesses"
    __table_args__ = (Index(None, "at", "id"), Index(None, "login", "at", "id"))

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now)
    login: Mapped[str]
    action: Mapped[str]
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"), index=True)


class ShownJob(Base):
    """A further job that an access showed, as a list or a follow-up panel does."""

    __tablename__ = "shown_jobs"

    access_id: Mapped[int] = mapped_column(ForeignKey("accesses.id"), primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True, index=True)
