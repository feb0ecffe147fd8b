"""Opens the store, embedded or external, with its schema up to date."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, create_engine, event
from sqlalchemy import Connection as Connection
from sqlalchemy.exc import DBAPIError

from dreamd.config.home import Home
from dreamd.config.schema import Database
from dreamd.errors import DreamdError, UsageError
from dreamd.store.embedded import EmbeddedServer
from dreamd.store.migrate import migrate

# A server that has gone silent is noticed within a minute, not after the kernel's two hours.
_CONNECTION = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000}
_URL = re.compile(r"[\w+]+://(?:(?P<user>[^:/]*)(?::(?P<password>[^@]*))?@)?(?P<rest>.*)", re.S)


@dataclass(frozen=True)
class Store:
    transaction: Callable[[], AbstractContextManager[Connection]]
    is_dry_run: bool = False
    job_id: int | None = None
    """This is the queued job that uses the store. Its leases end when it is taken over."""
    connection_parameters: Callable[[], dict[str, Any]] = dict
    """This returns psycopg's arguments for one more connection, as the queue's worker needs."""

    @staticmethod
    def within(connection: Connection, *, is_dry_run: bool = False) -> "Store":
        """Returns a store whose transactions are all part of this connection's, and so share its locks."""

        @contextmanager
        def savepoint() -> Iterator[Connection]:
            with connection.begin_nested():
                yield connection

        return Store(savepoint, is_dry_run)

    @contextmanager
    def dry_run(self) -> Iterator["Store"]:
        """Yields a store that works as usual and keeps nothing."""
        with self.transaction() as connection, connection.begin_nested() as everything:
            yield Store.within(connection, is_dry_run=True)
            everything.rollback()


@contextmanager
def open_store(settings: Database, home: Home) -> Iterator[Store]:
    with ExitStack() as stack:
        if settings.url:
            url, given = URL.create("postgresql+psycopg"), connection_options(settings.url.get_secret_value())
            given |= {"password": settings.password.get_secret_value()} if settings.password else {}
            # A pooler may give each transaction another session, which lacks the statements prepared in the last.
            given["prepare_threshold"] = None
        else:
            server = stack.enter_context(EmbeddedServer(home.private_folder("postgres")))
            url, given = server.url(), {}
        options = _CONNECTION | given | {"client_encoding": "UTF8"}
        engine = create_engine(url, hide_parameters=True, pool_pre_ping=True, connect_args=options)
        stack.callback(engine.dispose)
        if not settings.url:
            revive = partial(_revive, server)
            event.listen(engine, "do_connect", revive)
            stack.callback(event.remove, engine, "do_connect", revive)

        @contextmanager
        def transaction() -> Iterator[Connection]:
            try:
                with engine.begin() as connection:
                    yield connection
            except DBAPIError as error:
                # The lines after the first can quote a row.
                raise DreamdError("database error: " + str(error.orig).partition("\n")[0]) from error

        def connection_parameters() -> dict[str, Any]:
            address = url if settings.url else server.url()
            return {**address.translate_connect_args(username="user", database="dbname"), **address.query, **options}

        with transaction() as connection:
            migrate(connection)
        yield Store(transaction, connection_parameters=connection_parameters)


def _revive(
    server: EmbeddedServer, _dialect: object, _record: object, _arguments: object, options: dict[str, Any]
) -> None:
    """Starts the embedded server again before a new connection, for a process that has outlived it."""
    options["host"] = server.url().query["host"]


def connection_options(url: str) -> dict[str, Any]:
    """Parses the URL with libpq, but for the login: libpq would cut a password at a slash, and quote it in an error."""
    parts = _URL.fullmatch(url)
    assert parts, "the settings have checked its scheme"
    login = {name: unquote(parts[name]) for name in ("user", "password") if parts[name]}
    try:
        return login | conninfo_to_dict(f"postgresql://{parts['rest']}")
    except (psycopg.ProgrammingError, UnicodeError):
        raise UsageError("database.url is not of the form postgresql://user:password@host:port/database") from None
