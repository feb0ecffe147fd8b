"""The messages that no published dream has covered."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, delete, func, literal, select, true, update
from sqlalchemy.dialects.postgresql import aggregate_order_by, insert

from dreamd.store.evidence import BY_HAND, is_hidden
from dreamd.store.records import AUTHORED_KINDS, SPECULATIVE_KINDS
from dreamd.store.tables import active_at, among, backlog, in_scope, messages, said_at

is_unseen = backlog.c.stage.in_(("new", "seen"))
is_unread = (backlog.c.stage != "committed") & backlog.c.batch_id.is_(None)
_IS_EVIDENCE = ((messages.c.origin == "person") & messages.c.kind.not_in(SPECULATIVE_KINDS)) | (
    (messages.c.origin == "agent") & messages.c.kind.in_(AUTHORED_KINDS)
)


@dataclass(frozen=True)
class Waiting:
    """The unread messages of one session."""

    session: str
    agent: str | None
    is_old: bool
    message_ids: Sequence[int]
    has_evidence: bool


def waiting_sessions(connection: Connection, scope: str, idle_since: datetime | None, old: timedelta) -> list[Waiting]:
    """Oldest first, without those that have a message after `idle_since`.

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


def backlog_ids(connection: Connection, scope: str, *conditions: ColumnElement[bool]) -> set[int]:
    return set(connection.scalars(select(backlog.c.message_id).where(in_scope(backlog, scope), *conditions)))


def mark_committed(connection: Connection, scope: str, ids: Iterable[int]) -> None:
    its_rows = in_scope(backlog, scope) & among(backlog.c.message_id, ids)
    connection.execute(update(backlog).where(its_rows).values(stage="committed"))


def clear_committed(connection: Connection, scope: str) -> None:
    connection.execute(delete(backlog).where(in_scope(backlog, scope), backlog.c.stage == "committed"))
