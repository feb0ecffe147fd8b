"""Keeps the store's vectors complete, and all from one model."""

from sqlalchemy import ColumnElement, Connection, Table, bindparam, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.errors import UsageError
from dreamd.models.embedder import Embedder, RememberingEmbedder, Vectors
from dreamd.progress import progress
from dreamd.store.database import Store
from dreamd.store.tables import claims, passages, properties

_MODEL = "embedding_model"
_STORED = select(properties.c.value).where(properties.c.name == _MODEL)
_TABLES = (passages, claims)
_BATCH = 256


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


def fill_vectors(store: Store, embedder: Embedder, *, only_memories: bool = False) -> int:
    """Embeds whatever has no vector, and returns how much that was. Each batch commits, so the work can resume."""
    wanted: dict[Table, ColumnElement[bool]] = {table: table.c.embedding.is_(None) for table in _TABLES}
    if only_memories:
        wanted = {passages: wanted[passages] & passages.c.memory_id.is_not(None)}
    with store.transaction() as connection:
        counts = [select(func.count()).where(lacks_one) for lacks_one in wanted.values()]
        total = sum(connection.execute(count).scalar_one() for count in counts)
    with progress("Embedding", total) as advance:
        for table, lacks_one in wanted.items():
            missing = select(table.c.person, table.c.id, table.c.text).where(lacks_one)
            fill = update(table).where(
                table.c.person == bindparam("owner"), table.c.id == bindparam("row"), table.c.text == bindparam("said")
            )
            while True:
                with store.transaction() as connection:
                    rows = connection.execute(missing.order_by(table.c.person, table.c.id).limit(_BATCH)).all()
                if not rows:
                    break
                vectors = RememberingEmbedder(embedder).embed([row.text for row in rows])
                with store.transaction() as connection:
                    require_model(connection, embedder, vectors)
                    values = [
                        {"owner": row.person, "row": row.id, "said": row.text, "embedding": vector}
                        for row, vector in zip(rows, vectors, strict=True)
                    ]
                    connection.execute(fill, values)
                advance(len(rows))
    if total and not only_memories:
        with store.transaction() as connection:
            _refresh_statistics(connection, total)
    return total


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
            for table in _TABLES:
                connection.execute(update(table).values(embedding=None))
    return fill_vectors(store, embedder)


def _label(embedder: Embedder, vectors: Vectors) -> str:
    return f"{embedder.name} ({vectors.shape[1]} dimensions)"
