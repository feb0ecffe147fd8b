"""Caps calls, tokens and time. A call is booked before it is made, so a crash cannot spend off the record."""

import time
from datetime import datetime, timedelta

from dreamd.config.schema import Budget
from dreamd.errors import DreamdError
from dreamd.store.calls import Spend, book_call, cancel_call, settle_call, spend_since
from dreamd.store.database import Store

# The rest of the deadline is for committing what the calls brought.
_SHARE_OF_DEADLINE = 0.85


class CapReachedError(DreamdError):
    pass


class Meter:
    """Counts what one dream over one scope spends. The daily caps are a person's, over the last 24 hours."""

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
            day = spend_since(connection, self._now - timedelta(days=1), self._scope, "person")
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
        with self._store.transaction() as connection:
            call_id = book_call(connection, self._scope, phase, tokens, self._now)
        self.spend.calls += 1
        return call_id

    def settle(self, call_id: int, tokens: int, seconds: float, *, usable: bool) -> None:
        self.spend.answered += usable
        self.spend.tokens += tokens
        self.spend.seconds += seconds
        with self._store.transaction() as connection:
            settle_call(connection, self._scope, call_id, tokens, seconds, usable=usable)

    def cancel(self, call_id: int) -> None:
        """Takes back the booking of a call that never reached the model."""
        self.spend.calls -= 1
        with self._store.transaction() as connection:
            cancel_call(connection, self._scope, call_id)
