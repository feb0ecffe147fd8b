"""Tracks the messages that no published dream has covered, and the batches of edits read from them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, Select, delete, func, literal, select, true, update
from sqlalchemy.dialects.postgresql import aggregate_order_by, insert

from dreamd.scopes import person_of
from dreamd.store.edits import Edit
from dreamd.store.evidence import BY_HAND, is_hidden
from dreamd.store.records import AUTHORED_KINDS, SPECULATIVE_KINDS, Reach, Refusal
from dreamd.store.runs import Reflection
from dreamd.store.tables import (
    active_at,
    among,
    backlog,
    batches,
    in_scope,
    messages,
    said_at,
    session_failures,
    within,
)

is_unseen = backlog.c.stage.in_(("new", "seen"))
is_unread = (backlog.c.stage != "committed") & backlog.c.batch_id.is_(None)
_IS_EVIDENCE = ((messages.c.origin == "person") & messages.c.kind.not_in(SPECULATIVE_KINDS)) | (
    (messages.c.origin == "agent") & messages.c.kind.in_(AUTHORED_KINDS)
)
MOST_TRIES = 3


@dataclass(frozen=True)
class Waiting:
    """The unread messages of one session."""

    session: str
    agent: str | None
    is_old: bool
    message_ids: Sequence[int]
    has_evidence: bool


def waiting_sessions(connection: Connection, scope: str, idle_since: datetime | None, old: timedelta) -> list[Waiting]:
    """Returns the sessions that were idle by `idle_since`, oldest first.

    Messages that were older than `old` when they were stored come apart from the rest of their session.
    """
    is_old = ((messages.c.seen_at - said_at > old) & ~backlog.c.again).label("is_old")
    ids = func.array_agg(aggregate_order_by(messages.c.id, messages.c.id))
    query = select(messages.c.session, messages.c.agent, is_old, ids, func.bool_or(_IS_EVIDENCE)).join(backlog)
    query = query.where(in_scope(backlog, scope), is_unread).group_by(messages.c.session, messages.c.agent, is_old)
    if idle_since:
        query = query.having(func.max(active_at) <= idle_since)
    return [Waiting(*row) for row in connection.execute(query.order_by(func.min(said_at), func.min(messages.c.id)))]


def at_stage(connection: Connection, scope: str, stage: str, most: int) -> list[int]:
    """Returns the ids of the first messages that have come this far."""
    query = select(backlog.c.message_id).where(in_scope(backlog, scope), backlog.c.stage == stage)
    return list(connection.scalars(query.order_by(backlog.c.message_id).limit(most)))


def advance(connection: Connection, scope: str, ids: Iterable[int], stage: str, next_stage: str) -> list[int]:
    """Returns the ids of those that nobody else had moved on already."""
    theirs = in_scope(backlog, scope) & among(backlog.c.message_id, ids) & (backlog.c.stage == stage)
    return list(
        connection.scalars(update(backlog).where(theirs).values(stage=next_stage).returning(backlog.c.message_id))
    )


def queue_again(connection: Connection, scope: str, since: datetime | None) -> None:
    """Puts stored messages back, except what was forgotten or typed as a command."""
    stored = select(messages.c.person, messages.c.id, messages.c.scope, literal("waiting"), true())
    stored = stored.where(in_scope(messages, scope), ~is_hidden, ~messages.c.tags.contains([BY_HAND]))
    rows = insert(backlog).from_select(
        ["person", "message_id", "scope", "stage", "again"], stored.where(said_at >= since) if since else stored
    )
    connection.execute(rows.on_conflict_do_update(constraint=backlog.primary_key, set_={"again": True}))


def backlog_ids(connection: Connection, scope: str, *, only_again: bool = False) -> set[int]:
    query = select(backlog.c.message_id).where(in_scope(backlog, scope))
    return set(connection.scalars(query.where(backlog.c.again) if only_again else query))


def has_backlog(connection: Connection, scope: str) -> bool:
    return connection.scalar(select(backlog.c.message_id).where(in_scope(backlog, scope)).limit(1)) is not None


def mark_committed(connection: Connection, scope: str, ids: Iterable[int]) -> None:
    its_rows = in_scope(backlog, scope) & among(backlog.c.message_id, ids)
    connection.execute(update(backlog).where(its_rows).values(stage="committed"))


def clear_committed(connection: Connection, scope: str) -> None:
    connection.execute(delete(backlog).where(in_scope(backlog, scope), backlog.c.stage == "committed"))


@dataclass(frozen=True)
class SessionFailure:
    tries: int
    batch_size: int


def set_aside(scope: str) -> Select[str]:
    return select(session_failures.c.session).where(
        in_scope(session_failures, scope), session_failures.c.tries >= MOST_TRIES
    )


def load_failures(connection: Connection, scope: str) -> dict[str, SessionFailure]:
    rows = connection.execute(select(session_failures).where(in_scope(session_failures, scope)))
    return {row.session: SessionFailure(row.tries, row.batch_size) for row in rows}


def record_failure(connection: Connection, scope: str, sessions: Collection[str], reason: str, *, proven: bool) -> None:
    """Halves the batch for the next dream, until one session is left to blame.

    `proven` tells that the model has worked on something else. Without that proof only a first failure counts.
    """
    known = load_failures(connection, scope)
    for session in sessions:
        before = known.get(session)
        if proven or not before:
            tries = (before.tries if before else 0) + (proven and len(sessions) == 1)
            values = {"tries": tries, "reason": reason, "batch_size": (len(sessions) + 1) // 2}
            row = insert(session_failures).values(person=person_of(scope), scope=scope, session=session, **values)
            connection.execute(row.on_conflict_do_update(constraint=session_failures.primary_key, set_=values))


def clear_failures(connection: Connection, scope: str | None) -> int:
    """Drops the failures of the scope's sessions, or of all in the store, and returns their number."""
    theirs = [in_scope(session_failures, scope)] if scope else []
    return connection.execute(delete(session_failures).where(*theirs)).rowcount


def backlog_progress(connection: Connection, scope: str, reach: Reach = "own") -> tuple[int, int]:
    """Returns how many messages of the backlog have been read, and how many it holds."""
    counts = select(func.count().filter(~is_unread), func.count()).where(within(backlog, scope, reach))
    read, total = connection.execute(counts).one()
    return read, total


@dataclass(frozen=True)
class Batch:
    model: str
    """It names the chat model that read the batch. No other one gives its edits the second reading."""
    message_ids: tuple[int, ...]
    edits: tuple[Edit, ...]
    refusals: tuple[Refusal, ...]
    themes: dict[str, tuple[str, ...]]
    """It has the sessions in which each theme came up."""
    reflection: Reflection | None
    failures: int = 0
    """It counts the dreams that got no usable second reading of the batch."""
    id: int = 0

    @property
    def is_checked(self) -> bool:
        return all(edit.verdict for edit in self.edits)


_BATCH = TypeAdapter(Batch)


def load_batches(connection: Connection, scope: str) -> list[Batch]:
    """Returns the batches in the order in which they were read."""
    rows = connection.execute(select(batches).where(in_scope(batches, scope)).order_by(batches.c.id))
    return [replace(_BATCH.validate_python(row.content), id=row.id) for row in rows]


def add_batch(connection: Connection, scope: str, batch: Batch) -> Batch | None:
    """Returns None, and stores nothing, if one of its messages was forgotten or read elsewhere meanwhile."""
    its_rows = in_scope(backlog, scope) & among(backlog.c.message_id, batch.message_ids)
    unread = connection.scalars(select(backlog.c.message_id).where(its_rows, is_unread).with_for_update()).all()
    if len(unread) != len(batch.message_ids):
        return None
    row = insert(batches).values(person=person_of(scope), scope=scope, content=_BATCH.dump_python(batch, mode="json"))
    batch_id: int = connection.execute(row.returning(batches.c.id)).scalar_one()
    connection.execute(update(backlog).where(its_rows).values(batch_id=batch_id))
    return replace(batch, id=batch_id)


def update_batch(connection: Connection, scope: str, batch: Batch) -> None:
    its_row = in_scope(batches, scope) & (batches.c.id == batch.id)
    connection.execute(update(batches).where(its_row).values(content=_BATCH.dump_python(batch, mode="json")))


def drop_batches(connection: Connection, person: str, *conditions: ColumnElement[bool]) -> None:
    """Deletes the batches. Their messages are unread again, unless a dream has committed them."""
    ids = connection.scalars(delete(batches).where(batches.c.person == person, *conditions).returning(batches.c.id))
    their_rows = (backlog.c.person == person) & among(backlog.c.batch_id, ids)
    connection.execute(update(backlog).where(their_rows).values(batch_id=None))


def drop_batches_by_id(connection: Connection, scope: str, ids: Iterable[int]) -> None:
    drop_batches(connection, person_of(scope), among(batches.c.id, ids))


def sessions_set_aside(connection: Connection, scope: str) -> set[str]:
    return set(connection.scalars(set_aside(scope)))


def clear_failures_of(connection: Connection, scope: str, sessions: Iterable[str]) -> None:
    theirs = in_scope(session_failures, scope) & among(session_failures.c.session, sessions)
    connection.execute(delete(session_failures).where(theirs))


def new_sessions(connection: Connection, scope: str) -> list[tuple[datetime, int]]:
    """Returns when each waiting session was last active, and how many it counts for: one, or one for each note."""
    is_entry = messages.c.kind.in_(AUTHORED_KINDS) & messages.c.origin.in_(("person", "agent"))
    query = select(
        func.max(active_at).label("last"),
        func.count().filter(is_entry).label("entries"),
        func.bool_or(messages.c.origin == "person").label("spoken"),
    )
    rows = connection.execute(
        query.join_from(messages, backlog)
        .where(in_scope(backlog, scope), messages.c.session.not_in(set_aside(scope)))
        .group_by(messages.c.session)
    )
    return [(row.last, row.entries or 1) for row in rows if row.entries or row.spoken]
