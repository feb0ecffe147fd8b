"""What the end of a job means for its scope, its order and `dreamd status`."""

from datetime import datetime

from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.cluster.queue import Queue, Task
from dreamd.service.agenda import Phase, retry_at, workers_tick
from dreamd.store.orders import advance_order
from dreamd.store.tables import in_scope, scopes, ticks


def finish_task(connection: Connection, task: Task, problem: str | None, now: datetime, *, retry: bool = True) -> bool:
    """Returns whether a problem is news."""
    queue = Queue(connection)
    queue.finish(task)
    named = problem and f"{task.scope}: {problem}"
    if task.order:
        advance_order(connection, task.scope, task.order, named, ended=not queue.has_more_of_order(task))
        return False
    if task.phase == "deep" and retry:
        _book_dream(connection, task.scope, failed=bool(problem), now=now)
        return bool(problem)
    if not named:
        return False
    first = insert(ticks).values(name=workers_tick(task.phase), time=now, problem=named).on_conflict_do_nothing()
    return connection.scalar(first.returning(ticks.c.name)) is not None


def postpone(connection: Connection, task: Task, until: datetime) -> None:
    Queue(connection).finish(task)
    connection.execute(update(scopes).where(in_scope(scopes, task.scope)).values(due_at=until))


def clear_problem(connection: Connection, phase: Phase) -> None:
    connection.execute(delete(ticks).where(ticks.c.name == workers_tick(phase)))


def clear_old_deep_problem(connection: Connection) -> None:
    """One from before the latest night, which tries every scope again."""
    night = select(ticks.c.time).where(ticks.c.name == "deep").correlate(None).scalar_subquery()
    connection.execute(delete(ticks).where(ticks.c.name == workers_tick("deep"), ticks.c.time < night))


def _book_dream(connection: Connection, scope: str, *, failed: bool, now: datetime) -> None:
    its_row = in_scope(scopes, scope)
    if not failed:
        # `due_at` is left alone: a later tick may have set it.
        connection.execute(update(scopes).where(its_row, scopes.c.attempts > 0).values(attempts=0))
        return
    attempts = (connection.scalar(select(scopes.c.attempts).where(its_row)) or 0) + 1
    due_at = func.least(scopes.c.due_at, retry_at(now, attempts))
    connection.execute(update(scopes).where(its_row).values(attempts=attempts, due_at=due_at))
