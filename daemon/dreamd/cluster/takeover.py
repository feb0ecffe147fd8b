"""Takes a job from a worker that has died or stalled, and keeps that worker from writing anything afterwards.

Every transaction of a worker shares an advisory lock on its id, and then checks that it is still registered. A takeover
ends the sessions that hold that lock, and unregisters the worker while it holds the lock alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import structlog
from sqlalchemy import Connection, text

from dreamd.cluster.outcomes import finish_task
from dreamd.cluster.queue import Queue, Task
from dreamd.cluster.schema import queue_transaction
from dreamd.config.schema import Settings
from dreamd.dream.notify import notify
from dreamd.errors import DreamdError
from dreamd.scopes import person_of
from dreamd.service.queue_status import QUEUE_SCHEMA
from dreamd.store.database import Store
from dreamd.store.locks import revoke_leases
from dreamd.store.runs import close_killed

MOST_DEATHS = 3
_GIVEN_UP = f"{MOST_DEATHS} workers died or stalled on it, so it waits for its next scheduled time"
_LOCKS = 3  # the ledger's are 1, and those of orders 2
_SHARE = text(f"SELECT pg_advisory_xact_lock_shared({_LOCKS}, CAST(:worker AS integer))")
_SEIZE = text(f"SELECT pg_try_advisory_xact_lock({_LOCKS}, CAST(:worker AS integer))")
_REGISTERED = text(f"SELECT 1 FROM {QUEUE_SCHEMA}.procrastinate_workers WHERE id = :worker")
_SILENT = text("SELECT id FROM procrastinate_workers WHERE last_heartbeat < now() - make_interval(secs => :seconds)")
_END_SESSIONS = text(f"""
    SELECT pg_terminate_backend(pid, 1000) FROM pg_locks
    WHERE locktype = 'advisory' AND mode = 'ShareLock' AND classid = {_LOCKS} AND objsubid = 2
        AND CAST(objid AS bigint) = :worker
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
""")


class ReplacedError(DreamdError):
    pass


def fenced(store: Store, worker: int) -> Store:
    @contextmanager
    def transaction() -> Iterator[Connection]:
        with store.transaction() as connection:
            # Two statements, so that the second sees a takeover for which the first has waited.
            connection.execute(_SHARE, {"worker": worker})
            if not connection.scalar(_REGISTERED, {"worker": worker}):
                raise ReplacedError("this worker was silent for too long, and its job has gone to another")
            yield connection

    return Store(transaction, worker=worker)


def take_over_stalled(store: Store, settings: Settings, now: datetime) -> None:
    limit = {"seconds": settings.cluster.stalled_seconds}
    with queue_transaction(store) as connection:
        silent = connection.scalars(_SILENT, limit).all()
    for worker in silent:
        with queue_transaction(store) as connection:
            if worker not in connection.scalars(_SILENT, limit).all():
                continue
            connection.execute(_END_SESSIONS, {"worker": worker})
            if not connection.scalar(_SEIZE, {"worker": worker}):
                continue
            given_up = _retire(connection, worker, now)
        structlog.get_logger().warning("a worker has gone silent, and its job is freed", worker=worker)
        for task in given_up:
            structlog.get_logger().error(f"{task.phase} failed", scope=task.scope, reason=_GIVEN_UP)
            notify(settings.notify, outcome="failed", reason=f"{task.phase}: {_GIVEN_UP}", scope=task.scope)


def release(connection: Connection, task: Task, worker: int) -> None:
    """Ends what the job's process may have left behind."""
    for scope in revoke_leases(connection, person_of(task.scope), worker):
        close_killed(connection, scope)


def _retire(connection: Connection, worker: int, now: datetime) -> list[Task]:
    queue, given_up = Queue(connection), []
    for task in queue.held_by(worker):
        release(connection, task, worker)
        if task.deaths + 1 < MOST_DEATHS:
            queue.put_back(task, deaths=task.deaths + 1)
        else:
            finish_task(connection, task, _GIVEN_UP, now, retry=False)
            given_up.append(task)
    queue.unregister_worker(worker)
    return given_up
