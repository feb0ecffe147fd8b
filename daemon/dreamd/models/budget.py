"""Caps on calls, tokens and time. A call is booked before it is made, so a crash cannot spend off the record."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from dreamd.config.schema import Budget
from dreamd.errors import DreamdError
from dreamd.scopes import person_of
from dreamd.store.database import Store
from dreamd.store.tables import calls

# The rest of the deadline is for committing what the calls brought.
_SHARE_OF_DEADLINE = 0.85


class CapReachedError(DreamdError):
    pass


@dataclass
class Spend:
    calls: int = 0
    answered: int = 0
    tokens: int = 0
    seconds: float = 0.0


def spend_of(connection: Connection, *conditions: ColumnElement[bool]) -> Spend:
    sums = [func.coalesce(func.sum(column), 0) for column in (calls.c.tokens, calls.c.seconds)]
    query = select(func.count(), func.count().filter(calls.c.usable), *sums).where(*conditions)
    made, answered, tokens, seconds = connection.execute(query).one()
    return Spend(made, answered, int(tokens), float(seconds))


class Meter:
    """For one dream over one scope. The daily caps are a person's, over the last 24 hours."""

    def __init__(self, store: Store, caps: Budget, scope: str, now: datetime) -> None:
        self.spend = Spend()
        self._store, self._caps, self._scope, self._now = store, caps, scope, now
        self._ends = time.monotonic() + caps.deadline_seconds * _SHARE_OF_DEADLINE

    @property
    def seconds_left(self) -> float:
        return self._ends - time.monotonic()

    def require_room(self, calls_needed: int, tokens: int, seconds: float) -> None:
        """Raises if so much more work would run into a cap."""
        caps, spend = self._caps, self.spend
        with self._store.transaction() as connection:
            lately = (calls.c.person == person_of(self._scope)) & (calls.c.time > self._now - timedelta(days=1))
            day = spend_of(connection, lately)
        reached = {
            "calls": spend.calls + calls_needed > caps.calls,
            "tokens": spend.tokens + tokens > caps.tokens,
            "deadline_seconds": self.seconds_left <= seconds + 0.05,
            "daily_calls": day.calls + calls_needed > caps.daily_calls,
            "daily_tokens": day.tokens + tokens > caps.daily_tokens,
            "daily_seconds": day.seconds + seconds >= caps.daily_seconds,
        }
        for name in filter(reached.get, reached):
            raise CapReachedError(f"budget.{name} = {getattr(caps, name):g} was reached")

    def book(self, phase: str, tokens: int) -> int:
        self.require_room(1, tokens, 0)
        person = person_of(self._scope)
        with self._store.transaction() as connection:
            row = {
                "scope": self._scope,
                "phase": phase,
                "time": self._now,
                "tokens": tokens,
                "seconds": 0,
                "usable": False,
            }
            call_id: int = connection.execute(
                insert(calls).values(person=person, **row).returning(calls.c.id)
            ).scalar_one()
        self.spend.calls += 1
        return call_id

    def settle(self, call_id: int, tokens: int, seconds: float, *, usable: bool) -> None:
        self.spend.answered += usable
        self.spend.tokens += tokens
        self.spend.seconds += seconds
        with self._store.transaction() as connection:
            its_row = update(calls).where(self._is(call_id))
            connection.execute(its_row.values(tokens=tokens, seconds=seconds, usable=usable))

    def cancel(self, call_id: int) -> None:
        """For a call that never reached the model."""
        self.spend.calls -= 1
        with self._store.transaction() as connection:
            connection.execute(delete(calls).where(self._is(call_id)))

    def _is(self, call_id: int) -> ColumnElement[bool]:
        return (calls.c.person == person_of(self._scope)) & (calls.c.id == call_id)
