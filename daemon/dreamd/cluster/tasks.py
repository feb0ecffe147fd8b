"""Does one job over one scope."""

from contextlib import suppress
from functools import partial

from dreamd.app import App
from dreamd.cluster.queue import Task
from dreamd.dream.run import run_dream, run_lift, run_light, run_rem
from dreamd.errors import LockedError
from dreamd.interrupts import deadline
from dreamd.service.jobs import Failure
from dreamd.store.locks import hold_lease
from dreamd.store.orders import add_run
from dreamd.store.pause import paused_since
from dreamd.store.runs import Run
from dreamd.store.scopes import busy_until, scopes_from


def perform_task(task: Task, app: App) -> Failure | None:
    def note(run: Run) -> None:
        if task.order:
            with app.store.transaction() as connection:
                add_run(connection, task.scope, task.order, run.id)

    if task.phase in ("light", "rem"):
        # A dream that holds the scope does this work itself, and a purge must not meet it.
        with (
            suppress(LockedError),
            hold_lease(app.store, task.scope, light=True),
            deadline(app.settings.budget.deadline_seconds),
        ):
            (partial(run_light, app) if task.phase == "light" else partial(run_rem, app))(task.scope)
        return None
    if task.phase == "lift":
        run = run_lift(app, task.scope)
    else:
        with app.store.transaction() as connection:
            if task.scope not in scopes_from(connection, task.scope):
                return None  # it was renamed while it waited
        run = run_dream(app, task.scope, gated=not task.order, scheduled=not task.order, on_start=note)
    if run.outcome == "skipped":
        # If either began just after the job was taken, the scope must not lose its app.
        with app.store.transaction() as connection:
            if paused_since(connection) or busy_until(connection, task.scope, app.now):
                return Failure(run.reason, already_notified=True)
    unfinished = run.outcome == "failed" or (run.outcome == "partial" and not task.order)
    return Failure(run.reason, already_notified=True) if unfinished else None
