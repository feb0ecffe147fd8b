"""Counts what the service reports. Where a scope may be None, that stands for the whole store."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy import BigInteger, ColumnElement, Connection, Table, cast, func, select, true

from dreamd.store.backlog import MOST_TRIES
from dreamd.store.inbox import is_waiting
from dreamd.store.records import Reach
from dreamd.store.runs import Outcome, Run, load_runs
from dreamd.store.tables import (
    among,
    backlog,
    in_scope,
    inbox,
    is_unembedded,
    local_time,
    memories,
    messages,
    passages,
    runs,
    said_at,
    scopes,
    session_failures,
    within,
)

_VOLUME = (func.count(), func.count(messages.c.session.distinct()))


@dataclass(frozen=True)
class Volume:
    messages: int
    sessions: int


def outlooks(connection: Connection, scope: str | None, reach: Reach) -> dict[str, str | None]:
    """Returns the scopes in order, each with what REM expects of its next dream."""
    query = select(scopes.c.scope, scopes.c.outlook).where(_within(scopes, scope, reach)).order_by(scopes.c.scope)
    return dict(connection.execute(query).all())


def newest_message_time(connection: Connection, scope: str | None, reach: Reach) -> datetime | None:
    time: datetime | None = connection.scalar(select(func.max(said_at)).where(_within(messages, scope, reach)))
    return time


def volume_since(connection: Connection, scope: str | None, reach: Reach, since: datetime) -> Volume:
    return Volume(*connection.execute(select(*_VOLUME).where(_within(messages, scope, reach), said_at > since)).one())


def volume_by_month(
    connection: Connection, scope: str | None, reach: Reach, zone: ZoneInfo, now: datetime
) -> dict[str, Volume]:
    month = func.to_char(local_time(said_at, zone, now), "YYYY-MM").label("month")
    query = select(month, *_VOLUME).where(_within(messages, scope, reach)).group_by(month).order_by(month)
    return {name: Volume(count, sessions) for name, count, sessions in connection.execute(query)}


def recording_agents(connection: Connection, scope: str | None, reach: Reach) -> list[str]:
    """Returns the agents that have recorded any of the messages."""
    query = select(messages.c.agent).where(_within(messages, scope, reach), messages.c.agent.is_not(None))
    return sorted(connection.scalars(query.distinct()))


def agents_by_message(connection: Connection, scope: str, ids: Iterable[int]) -> dict[int, str | None]:
    query = select(messages.c.id, messages.c.agent).where(in_scope(messages, scope), among(messages.c.id, ids))
    return dict(connection.execute(query).all())


def backlog_size(connection: Connection, scope: str) -> tuple[int, datetime | None]:
    """Returns how many messages wait for a dream, and when the first of them was read."""
    query = select(func.count(), func.min(messages.c.seen_at)).join_from(messages, backlog)
    count, since = connection.execute(query.where(in_scope(backlog, scope))).one()
    return count, since


def unembedded_passages(connection: Connection, scope: str) -> int:
    return connection.execute(select(func.count()).where(in_scope(passages, scope), is_unembedded)).scalar_one()


def inbox_size(connection: Connection, scope: str) -> int:
    return connection.execute(select(func.count()).where(in_scope(inbox, scope), is_waiting)).scalar_one()


def set_aside_reasons(connection: Connection, scope: str) -> dict[str, str]:
    """Returns the sessions that are set aside, each with its last failure."""
    query = select(session_failures).where(in_scope(session_failures, scope), session_failures.c.tries >= MOST_TRIES)
    return {row.session: row.reason for row in connection.execute(query)}


def last_dream(connection: Connection, scope: str, *outcomes: Outcome) -> Run | None:
    """Returns the scope's latest dream that had one of these outcomes."""
    found = load_runs(connection, in_scope(runs, scope), runs.c.kind == "dream", runs.c.outcome.in_(outcomes), limit=1)
    return found[0] if found else None


def memories_by_tier(connection: Connection) -> dict[str, int]:
    """Counts everybody's current memories."""
    query = select(memories.c.tier, func.count()).where(memories.c.status == "current").group_by(memories.c.tier)
    return dict(connection.execute(query).all())


def current_texts(connection: Connection) -> Iterator[tuple[str, str]]:
    """Yields the id and text of everybody's current memories."""
    for row in connection.execute(select(memories.c.id, memories.c.text).where(memories.c.status == "current")):
        yield row.id, row.text


def versions_by_person(connection: Connection) -> dict[str, tuple[int, int]]:
    """Returns for each person a number that changes whenever a run ends, and the id of the last purge, or 0."""
    # Ids are not committed in order, so the highest would miss a long dream. Their sum misses none.
    last_purge = func.coalesce(func.max(runs.c.id).filter(runs.c.kind == "purge"), 0)
    query = select(runs.c.person, cast(func.sum(runs.c.id), BigInteger), last_purge).where(runs.c.seconds.is_not(None))
    return {person: (version, purge) for person, version, purge in connection.execute(query.group_by(runs.c.person))}


def _within(table: Table, scope: str | None, reach: Reach) -> ColumnElement[bool]:
    return within(table, scope, reach) if scope else true()
