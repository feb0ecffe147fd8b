"""Sessions on which the chat model fails. One that keeps failing while others pass is set aside."""

from sqlalchemy import ColumnElement, Connection, Select, delete, select
from sqlalchemy.dialects.postgresql import insert

from dreamd.scopes import person_of
from dreamd.store.tables import in_scope, setbacks

MOST_TRIES = 3


def set_aside(scope: str) -> Select[str]:
    return select(setbacks.c.session).where(in_scope(setbacks, scope), setbacks.c.tries >= MOST_TRIES)


def load_tries(connection: Connection, scope: str) -> dict[str, int]:
    return {row.session: row.tries for row in connection.execute(select(setbacks).where(in_scope(setbacks, scope)))}


def record_tries(connection: Connection, scope: str, session: str, tries: int, reason: str = "") -> None:
    if not tries:
        forgive(connection, in_scope(setbacks, scope), setbacks.c.session == session)
        return
    values = {"tries": tries, "reason": reason}
    row = insert(setbacks).values(person=person_of(scope), scope=scope, session=session, **values)
    connection.execute(row.on_conflict_do_update(constraint=setbacks.primary_key, set_=values))


def forgive(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return connection.execute(delete(setbacks).where(*conditions)).rowcount
