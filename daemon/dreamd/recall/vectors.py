"""Embeds the passages behind the dreams, and keeps the store's vectors all from one model.

A dream needs only the memories' vectors. Messages get theirs afterwards, and until then are found by their words.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import structlog
from sqlalchemy import Connection

from dreamd.errors import DreamdError, UsageError
from dreamd.logs import progress
from dreamd.models.embedder import CachingEmbedder, Embedder
from dreamd.models.vectors import Vectors
from dreamd.scopes import person_of
from dreamd.store import ledger, passages
from dreamd.store.binary_index import outdated_scopes, update_indexes
from dreamd.store.database import Store
from dreamd.store.passages import Passage

# A batch is committed, and takes a few seconds. A round sorts the backlog once, and ends by updating the indexes.
_BATCH, _ROUND = 256, 1024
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


def check_embedder(store: Store, embedder: Embedder) -> None:
    """Raises unless the embedder answers, and is the model that made the store's vectors."""
    # A server that answers a batch with one vector would pass a trial of one text.
    vectors = embedder.embed(["dreamd", "memory"])
    with store.transaction() as connection:
        require_model(connection, embedder, vectors, storing=False)


def needs_filling(connection: Connection, person: str) -> bool:
    """Tells whether `fill_vectors` has anything to do for the person."""
    return passages.has_unembedded(connection, person) or bool(outdated_scopes(connection, person))


def fill_vectors(
    store: Store,
    embedder: Embedder,
    person: str | None = None,
    *,
    seconds: float | None = None,
    each_batch: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> int:
    """Embeds the memories and then the messages, the last said first, and returns the number of passages.

    Each batch runs inside `each_batch` and commits, so the work can resume. With `seconds`, it stops after the batch in
    which they run out.
    """
    with store.transaction() as connection:
        total = passages.count_unembedded(connection, person)
    with each_batch():
        done = fill_memory_vectors(store, embedder, person)
    # Recall needs the counts of common words long before the last vector is there.
    update_indexes(store, person)
    started = time.monotonic()
    try:
        with progress("Embedding", total - done) as advance:
            for batch in _batches(store, person) if total > done else ():
                # The replay gate holds the ledger's lock, and would blame a dream for what a new vector does to recall.
                with each_batch():
                    _embed(store, embedder, batch, locking={passage.person for passage in batch})
                done += len(batch)
                advance(len(batch))
                if seconds is not None and time.monotonic() - started >= seconds:
                    break
    finally:
        # In a large scope a new vector finds nothing until the index has it, so this follows an interrupt too.
        if done:
            with store.transaction() as connection:
                passages.refresh_statistics(connection, done)
            update_indexes(store, person)
    return done


def fill_memory_vectors(store: Store, embedder: Embedder, person: str | None) -> int:
    """Embeds the memories that have no vector, and returns their number."""
    done = 0
    while True:
        with store.transaction() as connection:
            batch = passages.unembedded_memories(connection, person, _BATCH)
        if not batch:
            return done
        _embed(store, embedder, batch)
        done += len(batch)


def fill_vectors_holding(
    store: Store, embedder: Embedder, scope: str, term_lists: Iterable[Sequence[str]], most: int
) -> None:
    """Embeds out of turn, for each list, up to `most` of the passages that the scope sees and that have its terms."""
    with store.transaction() as connection:
        if not passages.has_unembedded(connection, person_of(scope)):
            return
        found = {each for terms in term_lists for each in passages.unembedded_holding(connection, scope, terms, most)}
    _embed(store, embedder, sorted(found))


def fill_last_stored(store: Store, embedder: Embedder, scope: str, messages: int) -> None:
    """Embeds the messages that were just stored. The caller waits, so the rest of a backlog is left alone."""
    with store.transaction() as connection:
        batch = passages.unembedded_last_stored(connection, scope, _PASSAGES_A_MESSAGE * messages)
    _embed(store, embedder, batch)


@contextmanager
def warning_if_unembedded() -> Iterator[None]:
    """Turns a failure to embed into a warning, for work that is stored whether it has its vectors or not."""
    try:
        yield
    except DreamdError as error:
        structlog.get_logger().warning("stored, but found only by its words until it is embedded", cause=str(error))


def reembed(store: Store, embedder: Embedder) -> int:
    # The new model must answer before the old vectors are dropped.
    wanted = _label(embedder, embedder.embed(["dreamd"]))
    with store.transaction() as connection:
        passages.switch_model(connection, wanted)
    return fill_vectors(store, embedder)


def _batches(store: Store, person: str | None) -> Iterator[list[Passage]]:
    """Yields the messages' passages until none waits. Each round starts again from what was said last."""
    while True:
        with store.transaction() as connection:
            keys = passages.unembedded_last_said(connection, person, _ROUND)
        for start in range(0, len(keys), _BATCH):
            with store.transaction() as connection:
                batch = passages.unembedded_among(connection, keys[start : start + _BATCH])
            yield batch
        if len(keys) < _ROUND:
            return
        update_indexes(store, person)


def _embed(store: Store, embedder: Embedder, batch: Sequence[Passage], locking: Iterable[str] = ()) -> None:
    """Embeds and stores the passages, under the ledger's lock of each person in `locking`."""
    if not batch:
        return
    vectors = CachingEmbedder(embedder).embed([passage.text for passage in batch])
    with store.transaction() as connection:
        for person in sorted(locking):
            ledger.lock(connection, person)
        require_model(connection, embedder, vectors)
        passages.save_vectors(connection, batch, vectors)


def _label(embedder: Embedder, vectors: Vectors) -> str:
    return f"{embedder.name} ({vectors.shape[1]} dimensions)"
