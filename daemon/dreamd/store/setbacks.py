"""Sessions on which the chat model fails. One that keeps failing while others pass is set aside."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Select, delete, select
from sqlalchemy.dialects.postgresql import insert

from dreamd.scopes import person_of
from dreamd.store.tables import in_scope, setbacks

MOST_TRIES = 3


@dataclass(frozen=True)
class Setback:
    tries: int
    batch_size: int


def set_aside(scope: str) -> Select[str]:
    return select(setbacks.c.session).where(in_scope(setbacks, scope), setbacks.c.tries >= MOST_TRIES)


def load_setbacks(connection: Connection, scope: str) -> dict[str, Setback]:
    rows = connection.execute(select(setbacks).where(in_scope(setbacks, scope)))
    return {row.session: Setback(row.tries, row.batch_size) for row in rows}


def record_setback(connection: Connection, scope: str, sessions: Collection[str], reason: str, *, proven: bool) -> None:
    """Halves the batch for the next dream, until one session is left to blame.

    `proven` tells that the model has worked on something else. Without that proof only a first failure counts.
    """
    known = load_setbacks(connection, scope)
    for session in sessions:
        before = known.get(session)
        if proven or not before:
            tries = (before.tries if before else 0) + (proven and len(sessions) == 1)
            values = {"tries": tries, "reason": reason, "batch_size": (len(sessions) + 1) // 2}
            row = insert(setbacks).values(person=person_of(scope), scope=scope, session=session, **values)
            connection.execute(row.on_conflict_do_update(constraint=setbacks.primary_key, set_=values))


def forgive(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return connection.execute(delete(setbacks).where(*conditions)).rowcount
