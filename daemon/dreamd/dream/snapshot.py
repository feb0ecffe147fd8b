"""A scope's memory as a dream finds it. Nothing here counts as a use of a memory."""

from dataclasses import dataclass

from sqlalchemy import Connection, or_, select
from sqlalchemy.dialects.postgresql import distinct_on

from dreamd.dream.scores import Use, load_uses
from dreamd.models.embedder import Vectors
from dreamd.scopes import person_of
from dreamd.store.backlog import backlog_ids
from dreamd.store.inbox import Item, load_items
from dreamd.store.memories import load_memories
from dreamd.store.records import Memory
from dreamd.store.tables import at_or_below, backlog, in_scope, inbox, ledger, memories, passages, runs, seen_from


@dataclass(frozen=True)
class Snapshot:
    scope: str
    memories: list[Memory]
    inherited: list[Memory]
    """Those of the scopes above, and if something may be forgotten, of those below."""
    items: list[Item]
    vectors: dict[str, Vectors]
    uses: dict[str, list[Use]]
    last_by_hand: int | None
    """The person's latest act from before it was taken."""
    with_below: bool
    again: set[int]
    """The messages that are being dreamed anew."""
    reopened: set[str]
    """The memories that this puts in question. The model is not shown them, and they bar nothing."""


def take_snapshot(connection: Connection, scope: str, by_hand: int | None, *, with_below: bool = False) -> Snapshot:
    vectors = memory_vectors(connection, scope)
    own = load_memories(connection, in_scope(memories, scope))
    again = backlog_ids(connection, scope, backlog.c.again)
    taken_back = _taken_back(connection, scope) if again else set()
    return Snapshot(
        scope=scope,
        memories=own,
        inherited=_inherited(connection, scope, with_below),
        items=load_items(connection, in_scope(inbox, scope)),
        vectors=vectors,
        uses=load_uses(connection, in_scope(memories, scope)),
        last_by_hand=by_hand,
        with_below=with_below,
        again=again,
        reopened={
            memory.id
            for memory in own
            if memory.sources[-1].message_id in again and (memory.is_guess or memory.id in taken_back)
        },
    )


def has_changed(connection: Connection, snapshot: Snapshot) -> bool:
    scope = snapshot.scope
    return (
        snapshot.memories != load_memories(connection, in_scope(memories, scope))
        or snapshot.inherited != _inherited(connection, scope, snapshot.with_below)
        or snapshot.items != load_items(connection, in_scope(inbox, scope))
    )


def memory_vectors(connection: Connection, scope: str) -> dict[str, Vectors]:
    embedded = select(passages.c.memory_id, passages.c.embedding).order_by(passages.c.id)
    embedded = embedded.where(
        in_scope(passages, scope), passages.c.memory_id.is_not(None), passages.c.embedding.is_not(None)
    )
    return {row.memory_id: row.embedding for row in connection.execute(embedded)}


def _inherited(connection: Connection, scope: str, with_below: bool) -> list[Memory]:
    visible = or_(seen_from(memories, scope), *[at_or_below(memories, scope)] * with_below)
    return load_memories(connection, visible, memories.c.scope != scope)


def _taken_back(connection: Connection, scope: str) -> set[str]:
    """What an earlier `dream --again` added or ended before it was undone. That undo was no word on any one line."""
    anew = select(ledger.c.memory_id).join(runs).where(in_scope(runs, scope), runs.c.read.has_key("again"))
    anew = anew.where(ledger.c.operation.in_(("add", "supersede", "expire")))
    latest = select(ledger.c.memory_id, ledger.c.operation).ext(distinct_on(ledger.c.memory_id))
    latest = latest.where(ledger.c.person == person_of(scope), ledger.c.memory_id.in_(anew))
    rows = connection.execute(latest.order_by(ledger.c.memory_id, ledger.c.id.desc()))
    return {row.memory_id for row in rows if row.operation == "undo"}
