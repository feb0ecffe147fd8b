from pathlib import Path

from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from dreamd.errors import DreamdError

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
        from dreamd.store.texts import refresh_terms, rewrite_texts
        from dreamd.text.redact import redact

        # An older version knew fewer forms of secrets.
        rewrite_texts(connection, None, redact)
        # It also split words at combining marks.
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
