"""Who writes to the store. A forgotten old installation is a common cause of memory going wrong."""

import re
import socket
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from dreamd import __version__
from dreamd.errors import DreamdError
from dreamd.store.migrate import require_known, revision_of
from dreamd.store.tables import writers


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
