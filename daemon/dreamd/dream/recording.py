"""Every dream and lift leaves a run, however it ends."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

import structlog
from sqlalchemy import ColumnElement, Connection

from dreamd.caches import clear_caches
from dreamd.curate.desk import Desk
from dreamd.dream.notify import notify
from dreamd.errors import describe
from dreamd.interrupts import DeadlinePassed, deadline
from dreamd.models.routing import mode_of
from dreamd.store.runs import Run, load_runs, prune_runs, start_run, update_run
from dreamd.store.tables import in_scope, runs


def recorded(desk: Desk, scope: str, kind: str, work: Callable[[Run], Run], due: datetime | None = None) -> Run:
    settings, started = desk.settings, time.monotonic()
    with desk.store.transaction() as connection:
        run = start_run(connection, scope, mode_of(settings.chat), desk.now, kind, due)
    ended = replace(run, outcome="failed", reason="it was interrupted")
    try:
        with deadline(settings.budget.deadline_seconds):
            ended = work(run)
    except (Exception, DeadlinePassed) as error:
        ended = replace(ended, reason=describe(error))
    finally:
        clear_caches()
        with desk.store.transaction() as connection:
            ended = update_run(
                connection, run, outcome=ended.outcome, reason=ended.reason, seconds=time.monotonic() - started
            )
            prune_runs(connection, scope, desk.now - timedelta(days=settings.retention.run_days))
    structlog.get_logger().info(f"{kind} ended", run=run.id, scope=scope, outcome=ended.outcome, reason=ended.reason)
    if ended.outcome != "skipped":
        notify(settings.notify, outcome=ended.outcome, reason=ended.reason, scope=scope, run=run.id)
    return ended


def close_killed(connection: Connection, scope: str, *conditions: ColumnElement[bool]) -> bool:
    """For the holder of the scope's lease. Returns whether a run had been left open."""
    killed = load_runs(connection, in_scope(runs, scope), runs.c.seconds.is_(None), *conditions)
    for run in killed:
        update_run(connection, run, outcome="failed", reason="it was killed or lost the database", seconds=0)
    return bool(killed)
