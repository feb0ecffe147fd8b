"""Books the time and the cost of each phase on its run, where a page can watch a dream go on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from dreamd.models.budget import Spend
from dreamd.store.database import Store
from dreamd.store.runs import Run, update_run


class Phases:
    def __init__(self, store: Store, run: Run | None, spend: Spend | None) -> None:
        self.booked: dict[str, dict[str, float]] = {}
        self._store, self._run, self._spend = store, run, spend or Spend()

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """A phase that runs twice adds up."""
        sums = self.booked.setdefault(name, {"seconds": 0, "calls": 0, "tokens": 0})
        if self._run:
            with self._store.transaction() as connection:
                update_run(connection, self._run, phases=self.booked)
        before = self._reading()
        try:
            yield
        finally:
            for key, after in self._reading().items():
                sums[key] = round(sums[key] + after - before[key], 3)

    def _reading(self) -> dict[str, float]:
        return {"seconds": time.monotonic(), "calls": self._spend.calls, "tokens": self._spend.tokens}
