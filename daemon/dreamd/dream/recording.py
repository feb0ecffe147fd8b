"""Leaves a run for every dream and lift however it ends, and tells the configured command and webhook."""

import http.client
import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import structlog

from dreamd.app import App
from dreamd.caches import clear_caches
from dreamd.config.schema import Notify
from dreamd.errors import describe
from dreamd.interrupts import DeadlinePassed, deadline
from dreamd.models.routing import mode_of
from dreamd.store.calls import Spend
from dreamd.store.database import Store
from dreamd.store.runs import Run, prune_runs, start_run, update_run


def recorded(app: App, scope: str, kind: str, work: Callable[[Run], Run], due: datetime | None = None) -> Run:
    settings, started = app.settings, time.monotonic()
    with app.store.transaction() as connection:
        run = start_run(connection, scope, mode_of(settings.chat), app.now, kind, due)
    ended = replace(run, outcome="failed", reason="it was interrupted")
    try:
        with deadline(settings.budget.deadline_seconds):
            ended = work(run)
    except (Exception, DeadlinePassed) as error:
        ended = replace(ended, reason=describe(error))
    finally:
        clear_caches()
        with app.store.transaction() as connection:
            ended = update_run(
                connection, run, outcome=ended.outcome, reason=ended.reason, seconds=time.monotonic() - started
            )
            prune_runs(connection, scope, app.now - timedelta(days=settings.retention.run_days))
    structlog.get_logger().info(f"{kind} ended", run=run.id, scope=scope, outcome=ended.outcome, reason=ended.reason)
    if ended.outcome != "skipped":
        notify(settings.notify, outcome=ended.outcome, reason=ended.reason, scope=scope, run=run.id)
    return ended


class Phases:
    def __init__(self, store: Store, run: Run | None, spend: Spend | None) -> None:
        self.booked: dict[str, dict[str, float]] = {}
        self._store, self._run, self._spend = store, run, spend or Spend()

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Adds the seconds, calls and tokens of the block to the phase's sums."""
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


def notify(settings: Notify, *, outcome: str, reason: str, scope: str | None = None, run: int | None = None) -> None:
    event: dict[str, Any] = {
        "outcome": outcome,
        "reason": reason,
        "scope": scope,
        "run": run,
        "host": socket.gethostname(),
    }
    # Chat services show this field of a webhook's body.
    event["text"] = f"dreamd: {scope or 'service'}: {outcome}: {reason}"
    body = json.dumps(event).encode() + b"\n"
    log = structlog.get_logger()
    if settings.command:
        try:
            subprocess.run(
                settings.command, input=body, stdout=subprocess.DEVNULL, timeout=settings.timeout_seconds, check=True
            )
        except (OSError, subprocess.SubprocessError) as error:
            log.warning("notify.command failed", cause=type(error).__name__)
    if settings.webhook:
        try:
            request = urllib.request.Request(
                settings.webhook.get_secret_value(), body, {"Content-Type": "application/json"}
            )
            urllib.request.urlopen(request, timeout=settings.timeout_seconds).close()
        except (OSError, ValueError, http.client.HTTPException) as error:
            # The message could hold the address, which is often the secret.
            log.warning("notify.webhook failed", cause=getattr(error, "code", type(error).__name__))
