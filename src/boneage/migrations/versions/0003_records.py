"""Images, results and reports, which a job's row used to be all at once."""

import re

import sqlalchemy as sa
from alembic import op

from boneage.migrations.jobs_to_records import fill_records

revision = "0003"
down_revision = "0002"

_MOVED = (
    *("standing", "superseded", "image_file", "sop_instance_uid", "pixel_print", "decoded"),
    *("study_uid", "accession", "study_date", "patient_id", "issuer", "patient_name", "sex"),
    *("birth_date", "height_cm", "device", "result", "model_version", "review", "scene"),
)
_INDEXED = ("standing", "image_file", "sop_instance_uid", "patient_id", "accession")
_STANDS = sa.text("state IN ('held', 'preliminary', 'verified')")


def upgrade() -> None:
    _create_images()
    _create_reports()
    op.add_column("jobs", sa.Column("image_id", sa.Integer))
    op.add_column("jobs", sa.Column("report_id", sa.Integer))
    op.add_column("outputs", sa.Column("report_id", sa.Integer))
    op.add_column("deliveries", sa.Column("job_id", sa.Integer))
    op.add_column("deliveries", sa.Column("losses", sa.Integer, nullable=False, server_default="0"))
    op.add_column("accounts", sa.Column("subject", sa.Text))
    op.create_index("ix_accounts_subject", "accounts", ["subject"], unique=True)
    op.execute("UPDATE outputs SET report_id = job_id")
    op.execute("UPDATE deliveries SET job_id = (SELECT job_id FROM outputs WHERE id = output_id)")
    config = op.get_context().config
    assert config is not None
    fill_records(op.get_bind(), config.attributes["data_dir"])
    op.execute(
        "UPDATE jobs SET image_id = id, report_id = (SELECT id FROM reports WHERE id = jobs.id)"
    )
    _reshape()
    _create_shown_jobs()
    if op.get_bind().dialect.name == "postgresql":
        for table in ("images", "results", "reports"):
            op.execute(
                f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}"
            )


def _create_images() -> None:
    op.create_table(
        "images",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("original_id", sa.Integer, sa.ForeignKey("images.id"), index=True),
        sa.Column("standing", sa.Text, nullable=False),
        sa.Column("disputed_by", sa.Integer, index=True),
        sa.Column("file", sa.Text, index=True),
        sa.Column("sop_instance_uid", sa.Text, nullable=False, index=True),
        sa.Column("study_uid", sa.Text, nullable=False, index=True),
        sa.Column("accession", sa.Text, nullable=False, index=True),
        sa.Column("study_date", sa.Date),
        sa.Column("patient_id", sa.Text, nullable=False, index=True),
        sa.Column("issuer", sa.Text, nullable=False),
        sa.Column("universal_issuer", sa.Text),
        sa.Column("patient_name", sa.Text, nullable=False),
        sa.Column("birth_date", sa.Date, index=True),
        sa.Column("search_text", sa.Text, nullable=False),
        sa.Column("subject_json", sa.JSON, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("side", sa.Text),
        sa.Column("view", sa.Text, nullable=False),
        sa.Column("ignored_because", sa.Text),
        sa.Column("relabelled", sa.Boolean, nullable=False),
        sa.Column("checksum", sa.Text, nullable=False, index=True),
        sa.Column("lossy", sa.Boolean, nullable=False),
        sa.Column("decoded", sa.Boolean),
        sa.Column("digest", sa.Text, index=True),
        sa.Column("thumbnail", sa.LargeBinary),
        sa.Column("compared", sa.Boolean, nullable=False),
    )
    op.create_table(
        "links",
        sa.Column("original_id", sa.Integer, sa.ForeignKey("images.id"), primary_key=True),
        sa.Column("other_id", sa.Integer, sa.ForeignKey("images.id"), primary_key=True),
        sa.Column("same_child", sa.Boolean, nullable=False),
    )


def _create_reports() -> None:
    op.create_table(
        "results",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("image_id", sa.Integer, sa.ForeignKey("images.id"), nullable=False),
        sa.Column("model_version", sa.Text),
        sa.Column("mirrored", sa.Boolean),
        sa.Column("findings_json", sa.JSON, nullable=False),
    )
    op.create_table(
        "reports",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("image_id", sa.Integer, sa.ForeignKey("images.id"), nullable=False, index=True),
        sa.Column("original_id", sa.Integer, sa.ForeignKey("images.id"), nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("job_id", sa.Integer, nullable=False),
        sa.Column("result_id", sa.Integer, sa.ForeignKey("results.id"), nullable=False),
        sa.Column("issued_at", sa.DateTime, nullable=False),
        sa.Column("conclusion", sa.Text),
        sa.Column("assessment_json", sa.JSON, nullable=False),
        sa.Column("review_json", sa.JSON),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("withdrawn_as", sa.Text, index=True),
        sa.Column("reason", sa.Text),
        sa.Column("notices_due", sa.Text, index=True),
        sa.Index("ix_reports_original_id_version", "original_id", "version", unique=True),
        sa.Index(
            "ix_reports_one_stands",
            "original_id",
            unique=True,
            sqlite_where=_STANDS,
            postgresql_where=_STANDS,
        ),
    )
    op.create_table(
        "citations",
        sa.Column("report_id", sa.Integer, sa.ForeignKey("reports.id"), primary_key=True),
        sa.Column(
            "prior_id", sa.Integer, sa.ForeignKey("reports.id"), primary_key=True, index=True
        ),
    )


def _create_shown_jobs() -> None:
    """The audit named the jobs of a list only in its words."""
    shown = op.create_table(
        "shown_jobs",
        sa.Column("access_id", sa.Integer, sa.ForeignKey("accesses.id"), primary_key=True),
        sa.Column("job_id", sa.Integer, sa.ForeignKey("jobs.id"), primary_key=True, index=True),
    )
    connection = op.get_bind()
    lists = connection.execute(
        sa.text("SELECT id, action FROM accesses WHERE action LIKE '% jobs: %'")
    )
    for number, action in lists.all():
        if jobs := re.findall(r"\d+", action):
            connection.execute(
                shown.insert(), [{"access_id": number, "job_id": int(e)} for e in jobs]
            )


def _reshape() -> None:
    for column in _INDEXED:
        op.drop_index(f"ix_jobs_{column}", "jobs")
    op.drop_index("ix_outputs_job_id", "outputs")
    op.create_index("ix_outputs_file", "outputs", ["file"])
    references = {
        "jobs": {"image_id": "images", "report_id": "reports"},
        "outputs": {"report_id": "reports"},
        "deliveries": {"job_id": "jobs"},
    }
    dropped = {"jobs": _MOVED, "outputs": ("job_id",), "deliveries": ()}
    for name, columns in references.items():
        with op.batch_alter_table(name) as table:
            for column in dropped[name]:
                table.drop_column(column)
            for column, target in columns.items():
                table.alter_column(column, nullable=(name, column) == ("jobs", "report_id"))
                table.create_foreign_key(f"fk_{name}_{column}", target, [column], ["id"])
                table.create_index(f"ix_{name}_{column}", [column])
