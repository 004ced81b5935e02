"""Indexes for the console's lists."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0004", "0003"

_READABLE = "files_since IS NOT NULL AND (NOT batch OR json_array_length(destinations) > 0)"


def upgrade() -> None:
    op.create_index("ix_images_id_study_date", "images", ["id", "study_date"])
    op.create_index("ix_images_study_date", "images", ["study_date"])
    op.create_index("ix_reports_conclusion", "reports", ["conclusion"])
    op.create_index("ix_accesses_at_id", "accesses", ["at", "id"])
    op.create_index("ix_accesses_login_at_id", "accesses", ["login", "at", "id"])
    for name, table, column, condition in (
        ("ix_reports_unread", "reports", "job_id", "state IN ('held', 'preliminary')"),
        ("ix_reports_held", "reports", "job_id", "state = 'held'"),
        ("ix_reports_reviewed", "reports", "id", "review_json IS NOT NULL"),
        ("ix_jobs_readable", "jobs", "id", _READABLE),
    ):
        where = sa.text(condition)
        op.create_index(name, table, [column], sqlite_where=where, postgresql_where=where)
