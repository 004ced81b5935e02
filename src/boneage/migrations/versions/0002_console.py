"""Reviews, follow-up, and the console's accounts."""

from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("superseded", sa.Boolean, nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("device", sa.Text, nullable=False, server_default=""))
    op.add_column("jobs", sa.Column("height_cm", sa.Double))
    op.add_column("jobs", sa.Column("review", sa.JSON))
    op.add_column("jobs", sa.Column("scene", sa.JSON))
    for column in ("patient_id", "accession", "received_at"):
        op.create_index(f"ix_jobs_{column}", "jobs", [column])
    op.create_table(
        "accounts",
        sa.Column("login", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("password", sa.Text),
    )
    op.create_table(
        "passes",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("login", sa.Text, sa.ForeignKey("accounts.login"), nullable=False),
        sa.Column("issued_at", sa.DateTime, nullable=False),
        sa.Column("used_at", sa.DateTime),
    )
    op.create_table(
        "accesses",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("login", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("job_id", sa.Integer, sa.ForeignKey("jobs.id"), index=True),
    )
    _mark_superseded()


def _mark_superseded() -> None:
    """Of an image's results, the latest that was live or was sent stands; else the latest."""
    names = ("sop_instance_uid", "study_uid", "patient_id", "id", "status", "standing")
    columns: list[sa.ColumnClause[Any]] = [
        *map(sa.column, names),
        sa.column("destinations", sa.JSON),
    ]
    columns += [sa.column(name, sa.Boolean) for name in ("batch", "superseded")]
    jobs, connection = sa.table("jobs", *columns), op.get_bind()
    done = (jobs.c.standing == "current") & jobs.c.status.in_(["assessed", "rejected", "error"])
    uid = jobs.c.sop_instance_uid
    repeated = sa.select(uid).where(done, uid != "").group_by(uid).having(sa.func.count() > 1)
    rows = connection.execute(sa.select(jobs).where(done, uid.in_(repeated)).order_by(*columns[:3]))
    losers = []
    for _, image in groupby(rows, lambda row: row[:3]):
        ranked = sorted(image, key=lambda row: (bool(row.destinations) or not row.batch, row.id))
        losers += [{"number": row.id} for row in ranked[:-1]]
    if losers:
        chosen = jobs.update().where(jobs.c.id == sa.bindparam("number"))
        connection.execute(chosen.values(superseded=True), losers)
