"""Procrastinate's tables, in a Postgres schema of their own, which export, import and migrations do not see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from procrastinate.schema import SchemaManager
from sqlalchemy import Connection, func, select, text

from dreamd.errors import DreamdError
from dreamd.service.queue_status import QUEUE_SCHEMA
from dreamd.store.database import Store

_LOCK = 0x7175657565  # "queue"
# These transactions never wait for anything but the server, so one that is idle has stalled, perhaps with locks.
_ENTER = text(f"""
    SELECT set_config('search_path', '{QUEUE_SCHEMA}, ' || current_setting('search_path'), true),
        set_config('idle_in_transaction_session_timeout', '30s', true)
""")
_VERSION = text(f"SELECT obj_description(to_regnamespace('{QUEUE_SCHEMA}'), 'pg_namespace')")


@contextmanager
def queue_transaction(store: Store) -> Iterator[Connection]:
    """Sees both the queue and dreamd's tables. Its settings end with it, as a pooler requires."""
    with store.transaction() as connection:
        connection.execute(_ENTER)
        yield connection


def install_queue(store: Store) -> None:
    """Creates or upgrades it. The schema's comment names the last of Procrastinate's migrations that it has had."""
    migrations = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    newest = migrations[-1].stem
    while True:
        # One migration a transaction, since Postgres cannot use a new enum value in the one that adds it.
        with queue_transaction(store) as connection:
            connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
            version = connection.scalar(_VERSION)
            if version == newest:
                return
            if version is None:
                _apply(connection, f"CREATE SCHEMA IF NOT EXISTS {QUEUE_SCHEMA}; {SchemaManager.get_schema()}", newest)
                # Without it, taking one job reads all the others.
                connection.execute(text("CREATE INDEX dreamd_jobs_lock ON procrastinate_jobs (lock)"))
            elif version < newest:
                following = next(path for path in migrations if path.stem > version)
                _apply(connection, following.read_text(encoding="utf-8"), following.stem)
            else:
                raise DreamdError(f"the queue has had Procrastinate's migration {version}; upgrade procrastinate here")


def _apply(connection: Connection, script: str, version: str) -> None:
    for statements in (script, f"COMMENT ON SCHEMA {QUEUE_SCHEMA} IS '{version}'"):
        connection.exec_driver_sql(statements, execution_options={"no_parameters": True})
