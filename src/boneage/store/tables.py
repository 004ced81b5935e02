"""The store's tables. A change here needs a revision in `migrations`. Times are UTC."""

from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, MetaData, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from boneage.store.states import DeliveryState, JobStatus, Standing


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


class Job(Base):
    """One assessment of one image."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "status", "batch", "id"), Index(None, "status", "id"))

    id: Mapped[int] = mapped_column(primary_key=True)
    status: Mapped[str] = mapped_column(default=JobStatus.WAITING)
    standing: Mapped[str] = mapped_column(default=Standing.CURRENT, index=True)
    # Another result for the same image stands in this one's place.
    superseded: Mapped[bool] = mapped_column(default=False)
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

    # Relative to the data directory. Jobs that reprocess an image share its file.
    image_file: Mapped[str | None] = mapped_column(index=True)
    sop_instance_uid: Mapped[str] = mapped_column(default="", index=True)
    pixel_print: Mapped[str] = mapped_column(default="")
    decoded: Mapped[bool | None]
    study_uid: Mapped[str] = mapped_column(default="")
    accession: Mapped[str] = mapped_column(default="", index=True)
    study_date: Mapped[date | None]
    patient_id: Mapped[str] = mapped_column(default="", index=True)
    issuer: Mapped[str] = mapped_column(default="")
    patient_name: Mapped[str] = mapped_column(default="")
    sex: Mapped[str | None]
    birth_date: Mapped[date | None]
    height_cm: Mapped[float | None]
    device: Mapped[str] = mapped_column(default="")

    # The run of `reprocess` that made a batch job, where it got the image, and the job it redoes.
    run: Mapped[str | None] = mapped_column(index=True)
    source: Mapped[str | None]
    earlier_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"))

    # A rule or a batch may ask for another model than the workers' own.
    method: Mapped[str | None]
    model_folder: Mapped[str | None]
    destinations: Mapped[list[str]] = mapped_column(JSON, default=list)
    result: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    model_version: Mapped[str | None]
    review: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    scene: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True), deferred=True)

    outputs: Mapped[list["Output"]] = relationship(back_populates="job", order_by="Output.id")
    events: Mapped[list["Event"]] = relationship(back_populates="job", order_by="Event.id")


class Event(Base):
    """A line of a job's history. It names nobody."""

    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    at: Mapped[datetime] = mapped_column(default=now)
    text: Mapped[str]

    job: Mapped[Job] = relationship(back_populates="events")


class Output(Base):
    """An SR, an overlay, a PDF or a FHIR bundle, written once."""

    __tablename__ = "outputs"

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    kind: Mapped[str]
    # None once retention has removed it.
    file: Mapped[str | None]
    series_uid: Mapped[str]
    sop_class_uid: Mapped[str]
    sop_instance_uid: Mapped[str] = mapped_column(index=True)

    job: Mapped[Job] = relationship(back_populates="outputs")
    deliveries: Mapped[list["Delivery"]] = relationship(
        back_populates="output", order_by="Delivery.id"
    )


class Delivery(Base):
    """The outbox: one row for each object and destination."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "state", "destination", "batch", "due_at"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    output_id: Mapped[int] = mapped_column(ForeignKey("outputs.id"), index=True)
    destination: Mapped[str]
    batch: Mapped[bool]
    state: Mapped[str] = mapped_column(default=DeliveryState.PENDING)
    attempts: Mapped[int] = mapped_column(default=0)
    queued_at: Mapped[datetime] = mapped_column(default=now)
    due_at: Mapped[datetime] = mapped_column(default=now)
    sent_at: Mapped[datetime | None]
    cause: Mapped[str | None]
    # Of the request for storage commitment.
    transaction_uid: Mapped[str | None] = mapped_column(index=True)

    output: Mapped[Output] = relationship(back_populates="deliveries")


class Account(Base):
    """Who may use the console. `name` is a DICOM person name. A program has no password."""

    __tablename__ = "accounts"

    login: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    role: Mapped[str]
    password: Mapped[str | None]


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

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now)
    login: Mapped[str]
    action: Mapped[str]
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"), index=True)
