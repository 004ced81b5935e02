"""Jobs, their history, their outputs and the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "facts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.JSON, nullable=False),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("standing", sa.Text, nullable=False, index=True),
        sa.Column("batch", sa.Boolean, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("caller", sa.Text),
        sa.Column("received_at", sa.DateTime, nullable=False),
        sa.Column("finished_at", sa.DateTime),
        sa.Column("files_since", sa.DateTime, index=True),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("lease", sa.Text),
        sa.Column("free_at", sa.DateTime),
        sa.Column("image_file", sa.Text, index=True),
        sa.Column("sop_instance_uid", sa.Text, nullable=False, index=True),
        sa.Column("pixel_print", sa.Text, nullable=False),
        sa.Column("decoded", sa.Boolean),
        sa.Column("study_uid", sa.Text, nullable=False),
        sa.Column("accession", sa.Text, nullable=False),
        sa.Column("study_date", sa.Date),
        sa.Column("patient_id", sa.Text, nullable=False),
        sa.Column("issuer", sa.Text, nullable=False),
        sa.Column("patient_name", sa.Text, nullable=False),
        sa.Column("sex", sa.Text),
        sa.Column("birth_date", sa.Date),
        sa.Column("run", sa.Text, index=True),
        sa.Column("source", sa.Text),
        sa.Column("earlier_id", sa.Integer, sa.ForeignKey("jobs.id")),
        sa.Column("method", sa.Text),
        sa.Column("model_folder", sa.Text),
        sa.Column("destinations", sa.JSON, nullable=False),
        sa.Column("result", sa.JSON),
        sa.Column("model_version", sa.Text),
        sa.Index("ix_jobs_status_batch_id", "status", "batch", "id"),
        sa.Index("ix_jobs_status_id", "status", "id"),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("job_id", sa.Integer, sa.ForeignKey("jobs.id"), nullable=False, index=True),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
    )
    op.create_table(
        "outputs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("job_id", sa.Integer, sa.ForeignKey("jobs.id"), nullable=False, index=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("file", sa.Text),
        sa.Column("series_uid", sa.Text, nullable=False),
        sa.Column("sop_class_uid", sa.Text, nullable=False),
        sa.Column("sop_instance_uid", sa.Text, nullable=False, index=True),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("output_id", sa.Integer, sa.ForeignKey("outputs.id"), nullable=False, index=True),
        sa.Column("destination", sa.Text, nullable=False),
        sa.Column("batch", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("queued_at", sa.DateTime, nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False),
        sa.Column("sent_at", sa.DateTime),
        sa.Column("cause", sa.Text),
        sa.Column("transaction_uid", sa.Text, index=True),
        sa.Index(
            "ix_deliveries_state_destination_batch_due_at",
            "state",
            "destination",
            "batch",
            "due_at",
        ),
    )
