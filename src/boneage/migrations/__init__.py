"""Alembic revisions of the store, applied at start."""
