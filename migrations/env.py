"""Alembic runs inside the connection that dreamd.store.migrate hands it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
with context.begin_transaction():
    context.run_migrations()
