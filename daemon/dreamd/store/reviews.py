"""Tracks which memories a person has looked at and kept."""

from collections.abc import Collection

from sqlalchemy import Connection, exists, func, select
from sqlalchemy.dialects.postgresql import insert

from dreamd.scopes import person_of
from dreamd.store.memories import load_memories
from dreamd.store.records import Memory
from dreamd.store.tables import among, is_lasting, ledger, memories, reviews, within


def unreviewed(connection: Connection, scope: str | None) -> list[Memory]:
    """Returns the long-term memories whose present words no person has set or kept. None stands for every scope."""
    reworded_since = exists().where(
        ledger.c.person == reviews.c.person,
        ledger.c.memory_id == reviews.c.memory_id,
        ledger.c.id > reviews.c.ledger_id,
        ledger.c.old["text"].astext != ledger.c.new["text"].astext,
    )
    kept = exists().where(reviews.c.person == memories.c.person, reviews.c.memory_id == memories.c.id, ~reworded_since)
    reach = [within(memories, scope, "line")] if scope else []
    return load_memories(connection, is_lasting, memories.c.ruled_at.is_(None), ~kept, *reach)


def mark_reviewed(connection: Connection, scope: str, memory_ids: Collection[str]) -> None:
    last_rows = (
        select(ledger.c.person, ledger.c.memory_id, func.max(ledger.c.id))
        .where(ledger.c.person == person_of(scope), among(ledger.c.memory_id, memory_ids))
        .group_by(ledger.c.person, ledger.c.memory_id)
    )
    rows = insert(reviews).from_select(["person", "memory_id", "ledger_id"], last_rows)
    connection.execute(
        rows.on_conflict_do_update(constraint=reviews.primary_key, set_={"ledger_id": rows.excluded.ledger_id})
    )
