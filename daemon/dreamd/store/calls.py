"""Stores the calls to a chat model that have been booked, and the replies that have been paid for."""

from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from pydantic import JsonValue
from sqlalchemy import Connection, Date, cast, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.scopes import person_of
from dreamd.store.records import Reach
from dreamd.store.tables import calls, in_scope, local_time, replies, within


@dataclass
class Spend:
    calls: int = 0
    answered: int = 0
    tokens: int = 0
    seconds: float = 0.0


def spend_since(connection: Connection, since: datetime, scope: str | None = None, reach: Reach = "own") -> Spend:
    """Returns what was spent in the scope, or by everybody if none is given."""
    sums = [func.coalesce(func.sum(column), 0) for column in (calls.c.tokens, calls.c.seconds)]
    query = select(func.count(), func.count().filter(calls.c.usable), *sums).where(calls.c.time > since)
    made, answered, tokens, seconds = connection.execute(
        query.where(within(calls, scope, reach)) if scope else query
    ).one()
    return Spend(made, answered, int(tokens), float(seconds))


def tokens_by_day(connection: Connection, scope: str, since: datetime, zone: ZoneInfo) -> dict[date, int]:
    """Returns the tokens that the scope and those below it have spent on each day."""
    day = cast(local_time(calls.c.time, zone, since), Date).label("day")
    query = select(day, func.sum(calls.c.tokens).label("tokens")).where(within(calls, scope, "below"))
    return {row.day: row.tokens for row in connection.execute(query.where(calls.c.time > since).group_by(day))}


def book_call(connection: Connection, scope: str, phase: str, tokens: int, now: datetime) -> int:
    row = insert(calls).values(person=person_of(scope), scope=scope, phase=phase, time=now, tokens=tokens)
    return int(connection.execute(row.values(seconds=0, usable=False).returning(calls.c.id)).scalar_one())


def settle_call(connection: Connection, scope: str, call_id: int, tokens: int, seconds: float, *, usable: bool) -> None:
    its_row = update(calls).where(in_scope(calls, scope), calls.c.id == call_id)
    connection.execute(its_row.values(tokens=tokens, seconds=seconds, usable=usable))


def cancel_call(connection: Connection, scope: str, call_id: int) -> None:
    connection.execute(delete(calls).where(in_scope(calls, scope), calls.c.id == call_id))


def load_reply(connection: Connection, scope: str, digest: str) -> JsonValue:
    found: JsonValue = connection.scalar(
        select(replies.c.reply).where(in_scope(replies, scope), replies.c.digest == digest)
    )
    return found


def save_reply(connection: Connection, scope: str, digest: str, reply: JsonValue) -> None:
    row = insert(replies).values(person=person_of(scope), scope=scope, digest=digest, reply=reply)
    connection.execute(row.on_conflict_do_nothing())


def drop_replies(connection: Connection, scope: str) -> None:
    connection.execute(delete(replies).where(in_scope(replies, scope)))


def calls_since(connection: Connection, scope: str, since: datetime) -> list[tuple[datetime, int]]:
    """Returns the time and the tokens of each call for the scope or one below it."""
    query = select(calls.c.time, calls.c.tokens).where(within(calls, scope, "below"), calls.c.time >= since)
    return [(row.time, row.tokens) for row in connection.execute(query)]
