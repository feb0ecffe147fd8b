"""Tracks which memories a person has looked at and kept."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select
from sqlalchemy.dialects.postgresql import insert

from dreamd.scopes import person_of
from dreamd.store.memories import load_memories, memories_by_id
from dreamd.store.records import Memory
from dreamd.store.tables import among, is_lasting, ledger, memories, reviews, within


def _is_unreviewed() -> ColumnElement[bool]:
    reworded_since = exists().where(
        ledger.c.person == reviews.c.person,
        ledger.c.memory_id == reviews.c.memory_id,
        ledger.c.id > reviews.c.ledger_id,
        ledger.c.old["text"].astext != ledger.c.new["text"].astext,
    )
    kept = exists().where(reviews.c.person == memories.c.person, reviews.c.memory_id == memories.c.id, ~reworded_since)
    # A decision that was undone leaves a dream's words as unreviewed as they were.
    its_rows = (ledger.c.person == memories.c.person) & (ledger.c.memory_id == memories.c.id)
    last_operation = select(ledger.c.operation).where(its_rows).order_by(ledger.c.id.desc()).limit(1).scalar_subquery()
    was_dreamed = exists().where(its_rows, ledger.c.new["ruled_at"].astext.is_(None))
    return is_lasting & (memories.c.ruled_at.is_(None) | ((last_operation == "undo") & was_dreamed)) & ~kept


def unreviewed(connection: Connection, scope: str | None) -> list[Memory]:
    """Returns the long-term memories whose present words no person has set or kept. None stands for every scope."""
    return load_memories(connection, _is_unreviewed(), *([within(memories, scope, "line")] if scope else []))


def count_unreviewed(connection: Connection, scope: str) -> int:
    return connection.execute(
        select(func.count()).where(within(memories, scope, "line"), _is_unreviewed())
    ).scalar_one()


def unreviewed_page(connection: Connection, scope: str, *, offset: int, limit: int) -> list[Memory]:
    """Returns one page of the unreviewed memories: the new ones last, each part by scope, newest first."""
    older = memories.alias()
    person = person_of(scope)
    successors = select(older.c.superseded_by).where(older.c.person == person, older.c.superseded_by.is_not(None))
    reworded = select(reviews.c.memory_id).where(reviews.c.person == person)
    is_new = memories.c.id.not_in(successors) & memories.c.id.not_in(reworded)
    order = (is_new, memories.c.scope, memories.c.said_at.desc(), memories.c.id)
    query = select(memories.c.id).where(within(memories, scope, "line"), _is_unreviewed()).order_by(*order)
    ids = list(connection.scalars(query.offset(offset).limit(limit)))
    return sorted(memories_by_id(connection, scope, ids), key=lambda memory: ids.index(memory.id))


def words_when_kept(connection: Connection, scope: str, memory_ids: Collection[str]) -> dict[str, str]:
    """Returns the text that each of the memories had when the person last kept it, if they ever did."""
    its_row = (ledger.c.person == reviews.c.person) & (ledger.c.id == reviews.c.ledger_id)
    theirs = (reviews.c.person == person_of(scope)) & among(reviews.c.memory_id, memory_ids)
    query = select(reviews.c.memory_id, ledger.c.new["text"].astext).join_from(reviews, ledger, its_row).where(theirs)
    return dict(connection.execute(query).all())


def mark_unreviewed(connection: Connection, scope: str, memory_ids: Collection[str]) -> None:
    theirs = (reviews.c.person == person_of(scope)) & among(reviews.c.memory_id, memory_ids)
    connection.execute(delete(reviews).where(theirs))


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
