"""Reads and indexes stored messages, and stores the words that a person gives dreamd directly."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any, NamedTuple, Protocol

from sqlalchemy import ColumnElement, Connection, exists, false, func, insert, or_, select, true
from sqlalchemy.dialects.postgresql import aggregate_order_by

from dreamd.scopes import person_of
from dreamd.store.records import Origin, Source, is_evidence, is_searchable
from dreamd.store.scopes import add_scope
from dreamd.store.tables import (
    among,
    at_or_below,
    backlog,
    hidden,
    in_scope,
    insert_many,
    message_files,
    messages,
    passages,
    said_at,
)
from dreamd.text.words import index_terms, passages_of

_AT_ONCE = 5000
# The tag of what was typed as a command, and needs no dream.
BY_HAND = "by hand"
is_in_a_file = (message_files.c.person == messages.c.person) & (message_files.c.message_id == messages.c.id)
_HIDDEN_HERE = (hidden.c.person == messages.c.person) & (hidden.c.scope == messages.c.scope)
# A message is forgotten with its own session, and with any other that holds it.
is_hidden = or_(
    exists().where(_HIDDEN_HERE, hidden.c.session == messages.c.session).correlate(messages),
    exists().where(_HIDDEN_HERE, hidden.c.session == message_files.c.session, is_in_a_file).correlate(messages),
)
_IS_WAITING = exists().where(
    backlog.c.person == messages.c.person, backlog.c.message_id == messages.c.id, backlog.c.stage != "committed"
)


class MessageRow(Protocol):
    """A stored message."""

    person: str
    id: int
    scope: str
    digest: str
    session: str
    given_id: str
    time: datetime | None
    seen_at: datetime
    role: str
    origin: Origin
    speaker: str | None
    kind: str
    tags: list[str]
    text: str
    agent: str | None
    read_by: str | None
    revised: bool


class Outline(NamedTuple):
    """A message without its words."""

    id: int
    session: str
    origin: Origin
    kind: str
    agent: str | None
    said_at: datetime


def said_between(scope: str, first: date, last: date, zone: tzinfo) -> ColumnElement[bool]:
    """Matches the messages of those days, both included, without what was forgotten or typed as a command."""
    start, end = (datetime.combine(day, time(), zone) for day in (first, last + timedelta(days=1)))
    shown = ~is_hidden & ~messages.c.tags.contains([BY_HAND])
    return in_scope(messages, scope) & said_within(start, end) & shown


def said_within(start: datetime | ColumnElement[Any], end: datetime | ColumnElement[Any]) -> ColumnElement[bool]:
    """Matches what was said from `start` until before `end`. With `said_at`, the index on the time would go unused."""
    is_dated = (messages.c.time >= start) & (messages.c.time < end)
    return is_dated | (messages.c.time.is_(None) & (messages.c.seen_at >= start) & (messages.c.seen_at < end))


def index_messages(connection: Connection, rows: Iterable[MessageRow]) -> None:
    indexed = [
        _keys(row) | {"text": passage, "terms": index_terms(f"{row.speaker or ''} {passage}")}
        for row in rows
        if is_searchable(row.origin, row.kind)
        for passage in passages_of(row.text)
    ]
    if indexed:
        connection.execute(insert_many(passages, indexed))


def queue_messages(connection: Connection, rows: Iterable[MessageRow]) -> None:
    """Puts the messages into the backlog of the next dream."""
    if waiting := [_keys(row) for row in rows]:
        connection.execute(insert_many(backlog, waiting))


def store_words(
    connection: Connection, scope: str, text: str, way: str, now: datetime, *, to_dream_on: bool = False
) -> Source:
    """Stores what a person typed as a command, as a session of its own. Recall finds the memory made of it instead."""
    add_scope(connection, scope)
    digest = secrets.token_hex(16)
    session = f"{way.replace(' ', '-')}-{digest[:8]}"
    values = {"person": person_of(scope), "scope": scope, "digest": digest, "session": session, "given_id": session}
    values |= {"role": "user", "origin": "person", "kind": "note", "text": text}
    statement = insert(messages).values(**values, time=now, seen_at=now, tags=[] if to_dream_on else [BY_HAND])
    row = connection.execute(statement.returning(messages)).one()
    if to_dream_on:
        queue_messages(connection, [row])
        index_messages(connection, [row])
    return Source(row.id, session, session, "user", now, now, "note", text)


def load_messages(connection: Connection, scope: str, ids: Iterable[int]) -> list[MessageRow]:
    query = select(messages).where(in_scope(messages, scope), among(messages.c.id, ids))
    return list(connection.execute(query.order_by(messages.c.id)))


def turns_before(
    connection: Connection, scope: str, ids: Iterable[int], origins: Iterable[str] = ("person", "agent")
) -> dict[int, MessageRow]:
    """Returns for each message the turn that was spoken before it, which an earlier dream may have read."""
    turn = messages.alias()
    spoken = turn.c.origin.in_(origins) & (turn.c.session == messages.c.session) & in_scope(turn, scope)
    last = select(turn).where(spoken, turn.c.id < messages.c.id).order_by(turn.c.id.desc()).limit(1).lateral()
    query = select(messages.c.id.label("next"), last).join(last, true())
    rows = connection.execute(query.where(in_scope(messages, scope), among(messages.c.id, ids)))
    return {row.next: row for row in rows}


def source_of(row: MessageRow, quote: str) -> Source:
    speaker = row.speaker or row.role
    return Source(row.id, row.session, row.given_id, speaker, row.time, row.seen_at, row.kind, quote, row.origin)


def conversation_of(connection: Connection, scope: str, message_id: int) -> list[int]:
    """Returns the ids of the turns spoken in the message's session, or none if it is forgotten or withdrawn."""
    shown = select(messages).where(messages.c.person == person_of(scope), ~is_hidden)
    own = connection.execute(shown.where(messages.c.id == message_id, messages.c.origin != "withdrawn")).first()
    if not own:
        return []
    spoken = messages.c.origin.in_(("person", "agent")) | (messages.c.id == own.id)
    query = shown.with_only_columns(messages.c.id).where(in_scope(messages, own.scope), spoken)
    return list(connection.scalars(query.where(messages.c.session == own.session).order_by(messages.c.id)))


def _keys(row: MessageRow) -> dict[str, Any]:
    return {"person": row.person, "scope": row.scope, "message_id": row.id}


def replies_to(connection: Connection, row: MessageRow) -> set[int]:
    """Returns the ids of all that the session holds up to the person's next turn."""
    later = (messages.c.person == row.person) & (messages.c.scope == row.scope) & (messages.c.session == row.session)
    later &= messages.c.id > row.id
    end = connection.scalar(select(func.min(messages.c.id)).where(later, messages.c.origin == "person"))
    return set(connection.scalars(select(messages.c.id).where(later & (messages.c.id < end) if end else later)))


def outline_of(connection: Connection, scope: str, ids: Sequence[int]) -> Iterator[Outline]:
    columns = (messages.c.id, messages.c.session, messages.c.origin, messages.c.kind, messages.c.agent, said_at)
    for start in range(0, len(ids), _AT_ONCE):
        wanted = (messages.c.person == person_of(scope)) & among(messages.c.id, ids[start : start + _AT_ONCE])
        yield from (Outline(*row) for row in connection.execute(select(*columns).where(wanted)))


def in_order_said(connection: Connection, scope: str, ids: Iterable[int]) -> list[int]:
    ordered = func.array_agg(aggregate_order_by(messages.c.id, said_at, messages.c.id))
    return connection.scalar(select(ordered).where(in_scope(messages, scope), among(messages.c.id, ids))) or []


def messages_by_id(connection: Connection, scope: str, ids: Iterable[int]) -> Iterator[MessageRow]:
    """Streams them from all scopes of the scope's person."""
    query = select(messages).where(messages.c.person == person_of(scope), among(messages.c.id, ids))
    yield from connection.execute(query.order_by(messages.c.id).execution_options(yield_per=500))


def evidence_between(connection: Connection, scope: str, first: date, last: date, zone: tzinfo) -> Iterator[MessageRow]:
    query = select(messages).where(said_between(scope, first, last, zone)).order_by(messages.c.id)
    rows = connection.execute(query.execution_options(yield_per=500))
    yield from (row for row in rows if is_evidence(row.origin, row.kind))


def revised_texts(connection: Connection, scope: str, ids: Iterable[int]) -> dict[int, str]:
    """Returns the texts of those that a later reading has changed or withdrawn."""
    revised = (messages.c.person == person_of(scope)) & messages.c.revised & among(messages.c.id, ids)
    return {row.id: row.text for row in connection.execute(select(messages.c.id, messages.c.text).where(revised))}


def messages_holding(connection: Connection, scope: str, parts: Iterable[str]) -> list[MessageRow]:
    """Returns the messages of the scope's person that hold any of these, in any letter case."""
    holds_one = or_(*(messages.c.text.icontains(part, autoescape=True) for part in parts), false())
    query = select(messages).where(messages.c.person == person_of(scope), holds_one)
    return list(connection.execute(query.order_by(messages.c.id)))


def spoken_matching(connection: Connection, scope: str, pattern: str, most: int) -> list[MessageRow]:
    """Returns the person's newest turns in which the regular expression is found."""
    spoken = in_scope(messages, scope) & (messages.c.origin == "person") & (messages.c.kind == "conversation")
    query = select(messages).where(spoken, ~is_hidden, messages.c.text.regexp_match(pattern, flags="i"))
    return list(connection.execute(query.order_by(messages.c.id.desc()).limit(most)))


def session_starts(connection: Connection, scope: str, sessions: Iterable[str]) -> dict[str, datetime]:
    query = select(messages.c.session, func.min(said_at).label("start")).group_by(messages.c.session)
    rows = connection.execute(query.where(in_scope(messages, scope), among(messages.c.session, sessions)))
    return {row.session: row.start for row in rows}


class LastSession(NamedTuple):
    """The ends of the latest session in which a person spoke."""

    first_request: MessageRow
    last_request: MessageRow
    final_reply: MessageRow | None
    is_dreamed: bool


def last_session(connection: Connection, scope: str, since: datetime, until: datetime) -> LastSession | None:
    """Looks only at what light has seen, since light withdraws what is off the record."""
    shown = select(messages, _IS_WAITING.label("is_waiting")).where(
        in_scope(messages, scope),
        messages.c.time.between(since, until),
        messages.c.kind == "conversation",
        ~is_hidden,
        ~_IS_WAITING.where(backlog.c.stage == "new"),
    )
    spoken, newest_first = shown.where(messages.c.origin == "person"), (messages.c.time.desc(), messages.c.id.desc())
    if not (last := connection.execute(spoken.order_by(*newest_first).limit(1)).first()):
        return None
    its_own = messages.c.session == last.session
    first = connection.execute(spoken.where(its_own).order_by(messages.c.id).limit(1)).one()
    replies = shown.where(its_own, messages.c.origin == "agent", messages.c.id > last.id)
    reply = connection.execute(replies.order_by(*newest_first).limit(1)).first()
    return LastSession(first, last, reply, not last.is_waiting)


def dreamed_turn_times(connection: Connection, scope: str, since: datetime) -> list[datetime]:
    """Returns the time of each turn of a person's, in the scope or below it, that a dream has covered."""
    spoken = (messages.c.origin == "person") & (messages.c.kind == "conversation") & (messages.c.time >= since)
    return list(
        connection.scalars(select(said_at).where(at_or_below(messages, scope), spoken, ~is_hidden, ~_IS_WAITING))
    )
