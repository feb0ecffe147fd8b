"""Loads a scope's memory as a dream finds it. Nothing here counts as a use of a memory."""

from dataclasses import dataclass

from sqlalchemy import Connection

from dreamd.models.vectors import Vectors
from dreamd.store.backlog import backlog_ids
from dreamd.store.inbox import Item, items_in
from dreamd.store.ledger import taken_back_after_rereading
from dreamd.store.memories import memories_in, memory_vectors, uses_in
from dreamd.store.records import Memory, Use


@dataclass(frozen=True)
class Snapshot:
    scope: str
    memories: list[Memory]
    inherited: list[Memory]
    """These are the memories of the scopes above and, if something may be forgotten, of those below."""
    items: list[Item]
    vectors: dict[str, Vectors]
    uses: dict[str, list[Use]]
    last_by_hand: int | None
    """It is the person's latest act from before the snapshot."""
    with_below: bool
    again: set[int]
    """These messages are being dreamed anew."""
    reopened: set[str]
    """These memories rest on them and are in question. The model is not shown them, and they block nothing."""


def take_snapshot(connection: Connection, scope: str, by_hand: int | None, *, with_below: bool = False) -> Snapshot:
    vectors = memory_vectors(connection, scope)
    own = memories_in(connection, scope)
    again = backlog_ids(connection, scope, only_again=True)
    taken_back = taken_back_after_rereading(connection, scope) if again else set()
    return Snapshot(
        scope=scope,
        memories=own,
        inherited=_inherited(connection, scope, with_below),
        items=items_in(connection, scope),
        vectors=vectors,
        uses=uses_in(connection, scope),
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
        snapshot.memories != memories_in(connection, scope)
        or snapshot.inherited != _inherited(connection, scope, snapshot.with_below)
        or snapshot.items != items_in(connection, scope)
    )


def _inherited(connection: Connection, scope: str, with_below: bool) -> list[Memory]:
    return [each for each in memories_in(connection, scope, "line" if with_below else "seen") if each.scope != scope]
