"""The indexes for the console's filters, each in the order of its images."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0005", "0004"

_READABLE = "files_since IS NOT NULL AND (NOT batch OR json_array_length(destinations) > 0)"


def upgrade() -> None:
    for name in ("conclusion", "unread", "held", "reviewed"):
        op.drop_index(f"ix_reports_{name}", "reports")
    op.drop_index("ix_jobs_readable", "jobs")
    op.create_index("ix_reports_conclusion_original_id", "reports", ["conclusion", "original_id"])
    op.create_index("ix_jobs_status_image_id", "jobs", ["status", "image_id"])
    for name, table, column, condition in (
        ("ix_images_repeated", "images", "id", "original_id <> id"),
        ("ix_reports_unread", "reports", "image_id", "state IN ('held', 'preliminary')"),
        ("ix_reports_held", "reports", "image_id", "state = 'held'"),
        ("ix_reports_reviewed", "reports", "original_id", "review_json IS NOT NULL"),
        ("ix_jobs_readable", "jobs", "image_id", _READABLE),
        ("ix_jobs_unreported", "jobs", "image_id", "report_id IS NULL AND status <> 'ignored'"),
    ):
        where = sa.text(condition)
        op.create_index(name, table, [column], sqlite_where=where, postgresql_where=where)
