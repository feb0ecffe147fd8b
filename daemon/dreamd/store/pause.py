"""The switch that pauses dreaming on every host, without an edit of any config."""

from datetime import datetime

from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert

from dreamd.store.tables import properties

_NAME = "paused_since"


def paused_since(connection: Connection) -> datetime | None:
    value = connection.scalar(select(properties.c.value).where(properties.c.name == _NAME))
    return datetime.fromisoformat(value) if value else None


def set_paused(connection: Connection, since: datetime | None) -> None:
    connection.execute(delete(properties).where(properties.c.name == _NAME))
    if since:
        connection.execute(insert(properties).values(name=_NAME, value=since.isoformat()).on_conflict_do_nothing())
