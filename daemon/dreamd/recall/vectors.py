"""Keeps the store's vectors complete, and all from one model."""

import structlog
from sqlalchemy import ColumnElement, Connection, delete, func, select, text, true, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.errors import DreamdError, UsageError
from dreamd.logs import progress
from dreamd.models.embedder import CachingEmbedder, Embedder, Vectors
from dreamd.recall.survey import update_surveys
from dreamd.scopes import person_of
from dreamd.store.database import Store
from dreamd.store.tables import as_text, in_scope, passages, properties, surveys

_MODEL = "embedding_model"
_STORED = select(properties.c.value).where(properties.c.name == _MODEL)
_BATCH = 1024
_PASSAGES_A_MESSAGE = 8


def require_model(connection: Connection, embedder: Embedder, vectors: Vectors, *, storing: bool = True) -> None:
    """Call before storing or comparing vectors. For storing, it holds off a change of model until the commit."""
    wanted = _label(embedder, vectors)
    # A row lock is a write, which would make every search wait for the disk.
    stored = _STORED.with_for_update(read=True) if storing else _STORED
    if (found := connection.scalar(stored)) is None:
        connection.execute(insert(properties).values(name=_MODEL, value=wanted).on_conflict_do_nothing())
        found = connection.scalar(stored)
    if found != wanted:
        raise UsageError(
            f"the store's vectors are from {found}, but the settings give {wanted}. "
            "Run `dreamd reembed` to switch, or restore the [embedding] settings"
        )


def fill_vectors(store: Store, embedder: Embedder, person: str | None = None) -> int:
    """Embeds whatever has no vector, and returns how much that was. Each batch commits, so the work can resume."""
    lacks_one = passages.c.embedding.is_(None) & (passages.c.person == person if person else true())
    with store.transaction() as connection:
        total = connection.execute(select(func.count()).where(lacks_one)).scalar_one()
    with progress("Embedding", total) as advance:
        while count := _fill_newest(store, embedder, lacks_one, _BATCH):
            advance(count)
    if total:
        with store.transaction() as connection:
            _refresh_statistics(connection, total)
    update_surveys(store, person)
    return total


def fill_memory_vectors(store: Store, embedder: Embedder, person: str) -> None:
    lacks_one = passages.c.embedding.is_(None) & (passages.c.person == person) & passages.c.memory_id.is_not(None)
    while _fill_newest(store, embedder, lacks_one, _BATCH):
        pass


def try_to_fill_vectors(store: Store, embedder: Embedder, scope: str, *, newest: int | None = None) -> None:
    """For a caller who waits, so never a whole backlog: the person's memories, or the scope's newest messages."""
    try:
        if newest is None:
            fill_memory_vectors(store, embedder, person_of(scope))
        else:
            lacks_one = passages.c.embedding.is_(None) & in_scope(passages, scope)
            _fill_newest(store, embedder, lacks_one, _PASSAGES_A_MESSAGE * newest)
    except DreamdError as error:
        structlog.get_logger().warning(
            "stored, but until the next dream it is found only by its words", cause=str(error)
        )


def _fill_newest(store: Store, embedder: Embedder, lacks_one: ColumnElement[bool], most: int) -> int:
    missing = select(passages.c.person, passages.c.id, passages.c.text).where(lacks_one)
    with store.transaction() as connection:
        rows = connection.execute(missing.order_by(passages.c.person.desc(), passages.c.id.desc()).limit(most)).all()
    if not rows:
        return 0
    vectors = CachingEmbedder(embedder).embed([row.text for row in rows])
    # A purge may have changed a text meanwhile.
    fill = text("""
        UPDATE passages t SET embedding = CAST(new.embedding AS vector)
        FROM unnest(CAST(:people AS text[]), CAST(:ids AS bigint[]), CAST(:texts AS text[]),
                    string_to_array(:vectors, ';')) AS new(person, id, text, embedding)
        WHERE (t.person, t.id, t.text) = (new.person, new.id, new.text)""")
    people, ids, texts = map(list, zip(*rows, strict=True))
    with store.transaction() as connection:
        require_model(connection, embedder, vectors)
        connection.execute(
            fill, {"people": people, "ids": ids, "texts": texts, "vectors": ";".join(map(as_text, vectors))}
        )
    return len(rows)


def _refresh_statistics(connection: Connection, new_rows: int) -> None:
    """The embedded server seldom runs long enough for autovacuum, and stale statistics make recall slow."""
    known = connection.execute(text("SELECT reltuples FROM pg_class WHERE oid = 'passages'::regclass")).scalar_one()
    if new_rows >= max(50, known / 20):
        # Only its owner may tidy an index. Untidied, every search reads all new rows once for each of its words.
        tidy = "SELECT gin_clean_pending_list(oid) FROM pg_class WHERE oid = 'passages_terms'::regclass"
        connection.execute(text(f"{tidy} AND pg_has_role(relowner, 'USAGE')"))
        connection.execute(text("ANALYZE (SKIP_LOCKED) passages, messages, memories, sources"))


def reembed(store: Store, embedder: Embedder) -> int:
    # The new model must answer before the old vectors are dropped.
    wanted = _label(embedder, embedder.embed(["dreamd"]))
    with store.transaction() as connection:
        other_model = delete(properties).where(properties.c.name == _MODEL, properties.c.value != wanted)
        if connection.execute(other_model).rowcount:
            connection.execute(insert(properties).values(name=_MODEL, value=wanted))
            connection.execute(delete(surveys))
            connection.execute(update(passages).values(embedding=None))
    return fill_vectors(store, embedder)


def _label(embedder: Embedder, vectors: Vectors) -> str:
    return f"{embedder.name} ({vectors.shape[1]} dimensions)"
