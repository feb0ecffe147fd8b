"""Stores the vectors of the passages that search reads, and the name of the model that made them."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.store.binary_index import Vector
from dreamd.store.tables import as_text, binary_indexes, in_scope, passages, properties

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


def newest_unembedded(
    connection: Connection, person: str | None, most: int, *, scope: str | None = None, only_memories: bool = False
) -> list[Passage]:
    query = select(passages.c.person, passages.c.id, passages.c.text).where(*_unembedded(person))
    query = query.where(in_scope(passages, scope)) if scope else query
    query = query.where(passages.c.memory_id.is_not(None)) if only_memories else query
    rows = connection.execute(query.order_by(passages.c.person.desc(), passages.c.id.desc()).limit(most))
    return [Passage(*row) for row in rows]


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
        connection.execute(text("ANALYZE (SKIP_LOCKED) passages, messages, memories, sources"))


def _unembedded(person: str | None) -> list[ColumnElement[bool]]:
    return [passages.c.embedding.is_(None), *([passages.c.person == person] if person else [])]
