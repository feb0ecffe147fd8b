"""Opens the store, embedded or external, with its schema up to date."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from dreamd.config.home import Home
from dreamd.config.schema import Database
from dreamd.errors import DreamdError, UsageError
from dreamd.store.embedded import EmbeddedServer
from dreamd.store.migrate import migrate

# A server that has gone silent is noticed within a minute, not after the kernel's two hours.
_CONNECTION = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000}


@dataclass(frozen=True)
class Store:
    transaction: Callable[[], AbstractContextManager[Connection]]
    keeps_nothing: bool = False
    worker: int | None = None
    """The cluster's worker that uses it. Its leases end when its job is taken over."""

    @contextmanager
    def rehearsal(self) -> Iterator["Store"]:
        """A store that works as usual and keeps nothing."""
        with self.transaction() as connection:

            @contextmanager
            def savepoint() -> Iterator[Connection]:
                with connection.begin_nested():
                    yield connection

            with connection.begin_nested() as everything:
                yield Store(savepoint, keeps_nothing=True)
                everything.rollback()


@contextmanager
def open_store(settings: Database, home: Home) -> Iterator[Store]:
    with ExitStack() as stack:
        if settings.url:
            url = _external(settings.url.get_secret_value())
            url = url.set(password=settings.password.get_secret_value()) if settings.password else url
        else:
            server = stack.enter_context(EmbeddedServer(home.private_folder("postgres")))
            url = server.url()
        engine = create_engine(url, hide_parameters=True, pool_pre_ping=True, connect_args=_CONNECTION)
        stack.callback(engine.dispose)
        if settings.url:
            event.listen(engine, "connect", _allow_for_a_pooler, insert=True)
        else:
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

        with transaction() as connection:
            migrate(connection)
        yield Store(transaction)


def _revive(
    server: EmbeddedServer, _dialect: object, _record: object, _arguments: object, options: dict[str, Any]
) -> None:
    """Before each new connection, so that a process which outlives the embedded server starts it again."""
    options["host"] = server.url().query["host"]


def _allow_for_a_pooler(connection: psycopg.Connection[Any], _: object) -> None:
    """A pooler may give each transaction another session, which lacks the statements prepared in the last one.

    It gives itself away by announcing a made-up process id.
    """
    with connection.transaction():
        if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
            connection.prepare_threshold = None


def _external(address: str) -> URL:
    try:
        return make_url(address).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise UsageError("database.url is not of the form postgresql://user:password@host:port/database") from None
