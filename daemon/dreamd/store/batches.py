"""What a chat model made of a batch of sessions, kept until a dream commits it so that no turn is paid for twice."""

from dataclasses import dataclass, replace

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from dreamd.scopes import person_of
from dreamd.store.backlog import is_unread
from dreamd.store.edits import Edit
from dreamd.store.records import Refusal
from dreamd.store.reflections import Reflection
from dreamd.store.tables import among, backlog, batches, in_scope


@dataclass(frozen=True)
class Batch:
    model: str
    """The name of the chat model that read it. No other one gives its edits the second reading."""
    message_ids: tuple[int, ...]
    edits: tuple[Edit, ...]
    refusals: tuple[Refusal, ...]
    themes: dict[str, tuple[str, ...]]
    """The sessions in which each came up."""
    reflection: Reflection | None
    failures: int = 0
    """How many dreams have got no usable second reading of it."""
    id: int = 0

    @property
    def is_checked(self) -> bool:
        return all(edit.verdict for edit in self.edits)


_BATCH = TypeAdapter(Batch)


def load_batches(connection: Connection, scope: str) -> list[Batch]:
    """In the order in which they were read."""
    rows = connection.execute(select(batches).where(in_scope(batches, scope)).order_by(batches.c.id))
    return [replace(_BATCH.validate_python(row.content), id=row.id) for row in rows]


def add_batch(connection: Connection, scope: str, batch: Batch) -> Batch | None:
    """Returns None, and stores nothing, if one of its messages was forgotten or read elsewhere meanwhile."""
    its_rows = in_scope(backlog, scope) & among(backlog.c.message_id, batch.message_ids)
    unread = connection.scalars(select(backlog.c.message_id).where(its_rows, is_unread).with_for_update()).all()
    if len(unread) != len(batch.message_ids):
        return None
    row = insert(batches).values(person=person_of(scope), scope=scope, content=_BATCH.dump_python(batch, mode="json"))
    batch_id: int = connection.execute(row.returning(batches.c.id)).scalar_one()
    connection.execute(update(backlog).where(its_rows).values(batch_id=batch_id))
    return replace(batch, id=batch_id)


def update_batch(connection: Connection, scope: str, batch: Batch) -> None:
    its_row = in_scope(batches, scope) & (batches.c.id == batch.id)
    connection.execute(update(batches).where(its_row).values(content=_BATCH.dump_python(batch, mode="json")))


def drop_batches(connection: Connection, person: str, *conditions: ColumnElement[bool]) -> None:
    """Their messages are unread again, unless a dream has committed them."""
    ids = connection.scalars(delete(batches).where(batches.c.person == person, *conditions).returning(batches.c.id))
    their_rows = (backlog.c.person == person) & among(backlog.c.batch_id, ids)
    connection.execute(update(backlog).where(their_rows).values(batch_id=None))
