"""Keeps the store's vectors complete, and all from one model."""

import structlog
from sqlalchemy import Connection

from dreamd.errors import DreamdError, UsageError
from dreamd.logs import progress
from dreamd.models.embedder import CachingEmbedder, Embedder, Vectors
from dreamd.scopes import person_of
from dreamd.store import passages
from dreamd.store.binary_index import update_indexes
from dreamd.store.database import Store

_BATCH = 1024
_PASSAGES_A_MESSAGE = 8


def require_model(connection: Connection, embedder: Embedder, vectors: Vectors, *, storing: bool = True) -> None:
    """Refuses vectors from another model than the store's. Call it before storing or comparing any."""
    wanted = _label(embedder, vectors)
    # A row lock is a write, which would make every search wait for the disk.
    if (found := passages.stored_model(connection, wanted, lock=storing)) != wanted:
        raise UsageError(
            f"the store's vectors are from {found}, but the settings give {wanted}. "
            "Run `dreamd reembed` to switch, or restore the [embedding] settings"
        )


def fill_vectors(store: Store, embedder: Embedder, person: str | None = None) -> int:
    """Embeds whatever has no vector, and returns how much that was. Each batch commits, so the work can resume."""
    with store.transaction() as connection:
        total = passages.count_unembedded(connection, person)
    with progress("Embedding", total) as advance:
        while total and (count := _fill_newest(store, embedder, person, _BATCH)):
            advance(count)
    if total:
        with store.transaction() as connection:
            passages.refresh_statistics(connection, total)
    update_indexes(store, person)
    return total


def fill_memory_vectors(store: Store, embedder: Embedder, person: str) -> None:
    while _fill_newest(store, embedder, person, _BATCH, only_memories=True):
        pass


def try_to_fill_vectors(store: Store, embedder: Embedder, scope: str, *, newest: int | None = None) -> None:
    """Embeds the person's memories, or the scope's newest messages. The caller waits, so a backlog is left alone."""
    try:
        if newest is None:
            fill_memory_vectors(store, embedder, person_of(scope))
        else:
            _fill_newest(store, embedder, person_of(scope), _PASSAGES_A_MESSAGE * newest, scope=scope)
    except DreamdError as error:
        structlog.get_logger().warning(
            "stored, but until the next dream it is found only by its words", cause=str(error)
        )


def reembed(store: Store, embedder: Embedder) -> int:
    # The new model must answer before the old vectors are dropped.
    wanted = _label(embedder, embedder.embed(["dreamd"]))
    with store.transaction() as connection:
        passages.switch_model(connection, wanted)
    return fill_vectors(store, embedder)


def _fill_newest(
    store: Store,
    embedder: Embedder,
    person: str | None,
    most: int,
    *,
    scope: str | None = None,
    only_memories: bool = False,
) -> int:
    with store.transaction() as connection:
        found = passages.newest_unembedded(connection, person, most, scope=scope, only_memories=only_memories)
    if found:
        vectors = CachingEmbedder(embedder).embed([passage.text for passage in found])
        with store.transaction() as connection:
            require_model(connection, embedder, vectors)
            passages.save_vectors(connection, found, vectors)
    return len(found)


def _label(embedder: Embedder, vectors: Vectors) -> str:
    return f"{embedder.name} ({vectors.shape[1]} dimensions)"
