"""Find the reports that wait for a radiologist without reading the others."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0004", "0003"


def upgrade() -> None:
    unread = sa.text("state IN ('held', 'preliminary')")
    op.create_index(
        "ix_reports_unread", "reports", ["job_id"], sqlite_where=unread, postgresql_where=unread
    )
