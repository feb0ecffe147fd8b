"""Keeps the store's format up to date, and keeps older versions of dreamd from writing to it."""

import re
import socket
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sqlalchemy import Connection, select, text
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import DBAPIError

from dreamd import __version__
from dreamd.errors import DreamdError
from dreamd.store.tables import writers

# Known here so that an up-to-date store costs one query and no import of Alembic. A test keeps it true.
HEAD = "0004"
_LOCK = 0x647265616D64  # "dreamd"


def migrations_folder() -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / "migrations"
    return in_wheel if in_wheel.is_dir() else package.parents[1] / "migrations"


def revision_of(connection: Connection) -> str | None:
    if connection.scalar(text("SELECT to_regclass('alembic_version')")) is None:
        return None
    return str(connection.execute(text("SELECT version_num FROM alembic_version")).scalar_one())


def require_known(revision: str, what: str) -> None:
    if revision > HEAD:
        raise DreamdError(f"{what} is in format {revision}, and this dreamd knows formats up to {HEAD}; upgrade dreamd")


def migrate(connection: Connection, revision: str = HEAD) -> None:
    current = revision_of(connection)
    if current == revision:
        return
    require_known(current or "", "the store")
    if current is None:
        _require_unicode(connection)
    from alembic import command
    from alembic.config import Config

    # Held by the transaction, so it is safe behind a pooler. Alembic reads the revision again under it.
    connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _LOCK})
    _enable_pgvector(connection)
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(migrations_folder()).replace("%", "%%"))
    command.upgrade(config, revision)
    if current and revision == HEAD:
        from dreamd.store.erasures import refresh_terms, rewrite_texts
        from dreamd.text.redact import redact

        # An older version knew fewer forms of secrets.
        rewrite_texts(connection, None, redact)
        # It also split words at combining marks, and did not split identifiers.
        refresh_terms(connection)


def _require_unicode(connection: Connection) -> None:
    if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
        raise DreamdError(
            f"the database's encoding is {encoding}, and dreamd needs UTF8. "
            "Make one with: CREATE DATABASE dreamd ENCODING 'UTF8' TEMPLATE template0;"
        )


def _enable_pgvector(connection: Connection) -> None:
    if not connection.scalar(text("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'")):
        raise DreamdError(
            "the database server lacks the pgvector extension. Install it there (the package is usually "
            "postgresql-VERSION-pgvector), or remove [database] url to use the embedded server"
        )
    database = connection.scalar(text("SELECT current_database()"))
    try:
        connection.execute(text("CREATE EXTENSION IF NOT EXISTS vector"))
    except DBAPIError as error:
        raise DreamdError(
            "pgvector is not enabled in this database, and dreamd's role may not enable it. "
            f"As a superuser, run in database {database}: CREATE EXTENSION vector;"
        ) from error


@dataclass(frozen=True)
class Writer:
    host: str
    version: str
    last_seen: datetime


def require_newest(connection: Connection) -> None:
    """Raises an error if a newer dreamd has written to the store."""
    require_known(revision_of(connection) or "", "the store")
    for host, version, _ in connection.execute(select(writers)):
        if _release(version) > _release(__version__):
            raise DreamdError(
                f"dreamd {version} on {host} has written to this store, so {__version__} will not; upgrade dreamd"
            )


def has_been_written(connection: Connection) -> bool:
    return connection.execute(select(writers).limit(1)).first() is not None


def register_writer(connection: Connection, now: datetime) -> None:
    require_newest(connection)
    row = insert(writers).values(host=socket.gethostname(), version=__version__, last_seen=now)
    connection.execute(row.on_conflict_do_update(constraint=writers.primary_key, set_={"last_seen": now}))


def writers_since(connection: Connection, since: datetime) -> list[Writer]:
    """Returns the hosts and versions that have written since then, the latest first."""
    query = select(writers).where(writers.c.last_seen > since).order_by(writers.c.last_seen.desc())
    return [Writer(**row._asdict()) for row in connection.execute(query)]


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
