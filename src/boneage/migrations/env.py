"""Run the revisions on the connection, and in the transaction, that `Store.prepare` hands over."""

from alembic import context

from boneage.store.tables import Base

context.configure(context.config.attributes["connection"], target_metadata=Base.metadata)
context.run_migrations()
