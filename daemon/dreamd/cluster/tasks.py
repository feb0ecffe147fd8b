"""Does one job over one scope."""

from contextlib import suppress

from dreamd.cluster.queue import Task
from dreamd.dream.gates import busy_until
from dreamd.dream.run import Night
from dreamd.errors import LockedError
from dreamd.interrupts import deadline
from dreamd.service.jobs import Failure
from dreamd.store.lease import hold_lease
from dreamd.store.orders import add_run
from dreamd.store.pause import paused_since
from dreamd.store.runs import Run
from dreamd.store.scope_list import scopes_from


def perform_task(task: Task, night: Night) -> Failure | None:
    def note(run: Run) -> None:
        if task.order:
            with night.store.transaction() as connection:
                add_run(connection, task.scope, task.order, run.id)

    if task.phase in ("light", "rem"):
        # A dream that holds the scope does this work itself, and a purge must not meet it.
        with (
            suppress(LockedError),
            hold_lease(night.store, task.scope, light=True),
            deadline(night.settings.budget.deadline_seconds),
        ):
            (night.light if task.phase == "light" else night.rem)(task.scope)
        return None
    if task.phase == "lift":
        run = night.lift(task.scope)
    else:
        with night.store.transaction() as connection:
            if task.scope not in scopes_from(connection, task.scope):
                return None  # it was renamed while it waited
        run = night.dream(task.scope, gated=not task.order, scheduled=not task.order, on_start=note)
    if run.outcome == "skipped":
        # If either began just after the job was taken, the scope must not lose its night.
        with night.store.transaction() as connection:
            if paused_since(connection) or busy_until(connection, task.scope, night.now):
                return Failure(run.reason, told=True)
    unfinished = run.outcome == "failed" or (run.outcome == "partial" and not task.order)
    return Failure(run.reason, told=True) if unfinished else None
