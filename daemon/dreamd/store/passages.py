"""Finds the passages that wait for a vector, and stores the vectors and the name of the model that made them."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.store.binary_index import Vector
from dreamd.store.tables import (
    among,
    as_text,
    binary_indexes,
    in_scope,
    is_unembedded,
    messages,
    passages,
    properties,
    said_at,
    seen_from,
)

_MODEL = "embedding_model"
# The text is compared because a purge may have changed it while it was being embedded.
_FILL = text("""
    UPDATE passages t SET embedding = CAST(new.embedding AS vector)
    FROM unnest(CAST(:people AS text[]), CAST(:ids AS bigint[]), CAST(:texts AS text[]),
                string_to_array(:vectors, ';')) AS new(person, id, text, embedding)
    WHERE (t.person, t.id, t.text) = (new.person, new.id, new.text)""")


class Passage(NamedTuple):
    person: str
    id: int
    text: str


def stored_model(connection: Connection, default: str, *, lock: bool) -> str | None:
    """Returns the model's name, which becomes `default` in a new store. The lock holds off a change of model."""
    query = select(properties.c.value).where(properties.c.name == _MODEL)
    query = query.with_for_update(read=True) if lock else query
    if (found := connection.scalar(query)) is None:
        connection.execute(insert(properties).values(name=_MODEL, value=default).on_conflict_do_nothing())
        found = connection.scalar(query)
    return None if found is None else str(found)


def switch_model(connection: Connection, name: str) -> None:
    """Drops every vector, unless the store has this model already."""
    if connection.execute(delete(properties).where(properties.c.name == _MODEL, properties.c.value != name)).rowcount:
        connection.execute(insert(properties).values(name=_MODEL, value=name))
        connection.execute(delete(binary_indexes))
        connection.execute(update(passages).values(embedding=None))


def count_unembedded(connection: Connection, person: str | None) -> int:
    return connection.execute(select(func.count()).where(*_unembedded(person))).scalar_one()


def has_unembedded(connection: Connection, person: str) -> bool:
    return connection.scalar(select(passages.c.id).where(*_unembedded(person)).limit(1)) is not None


def people_with_unembedded(connection: Connection) -> list[str]:
    return sorted(connection.scalars(select(passages.c.person).where(is_unembedded).distinct()))


def unembedded_memories(connection: Connection, person: str | None, most: int) -> list[Passage]:
    return _load(connection, _select_unembedded(person).where(passages.c.memory_id.is_not(None)).limit(most))


def unembedded_last_stored(connection: Connection, scope: str, most: int) -> list[Passage]:
    query = _select_unembedded(None).where(in_scope(passages, scope))
    return _load(connection, query.order_by(passages.c.id.desc()).limit(most))


def unembedded_last_said(connection: Connection, person: str | None, most: int) -> list[tuple[str, int]]:
    """Returns the person and id of the messages' passages that wait, newest first by when they were said."""
    query = select(passages.c.person, passages.c.id).join(messages).where(*_unembedded(person))
    rows = connection.execute(query.order_by(said_at.desc(), passages.c.id.desc()).limit(most))
    return [(row.person, row.id) for row in rows]


def unembedded_among(connection: Connection, keys: Sequence[tuple[str, int]]) -> list[Passage]:
    """Returns the passages of these people and ids that still have no vector."""
    people, ids = zip(*keys, strict=True)
    query = _select_unembedded(None).where(among(passages.c.person, set(people)), among(passages.c.id, ids))
    return _load(connection, query)


def unembedded_holding(connection: Connection, scope: str, terms: Sequence[str], most: int) -> list[Passage]:
    """Returns the last stored of the passages that the scope sees, which have all these terms and no vector."""
    query = _select_unembedded(None).where(seen_from(passages, scope), passages.c.terms.contains(terms))
    return _load(connection, query.order_by(passages.c.id.desc()).limit(most))


def save_vectors(connection: Connection, embedded: Sequence[Passage], vectors: Vector) -> None:
    people, ids, texts = map(list, zip(*embedded, strict=True))
    spelt = ";".join(map(as_text, vectors))
    connection.execute(_FILL, {"people": people, "ids": ids, "texts": texts, "vectors": spelt})


def refresh_statistics(connection: Connection, new_rows: int) -> None:
    """Does autovacuum's work, for which the embedded server seldom runs long enough. Without it recall is slow."""
    known = connection.execute(text("SELECT reltuples FROM pg_class WHERE oid = 'passages'::regclass")).scalar_one()
    if new_rows >= max(50, known / 20):
        # Only its owner may tidy an index. Untidied, every search reads all new rows once for each of its words.
        tidy = "SELECT gin_clean_pending_list(oid) FROM pg_class WHERE oid = 'passages_terms'::regclass"
        connection.execute(text(f"{tidy} AND pg_has_role(relowner, 'USAGE')"))
        connection.execute(text("ANALYZE (SKIP_LOCKED) passages, messages, backlog, memories, sources"))


def _select_unembedded(person: str | None) -> Select[str, int, str]:
    return select(passages.c.person, passages.c.id, passages.c.text).where(*_unembedded(person))


def _load(connection: Connection, query: Select[str, int, str]) -> list[Passage]:
    return [Passage(*row) for row in connection.execute(query)]


def _unembedded(person: str | None) -> list[ColumnElement[bool]]:
    return [is_unembedded, *([passages.c.person == person] if person else [])]
