"""Queues jobs, and keeps the dreams that were ordered. The queue's tables are Procrastinate's, and no export has them.

Procrastinate is imported where it is used, so that commands which only read the queue start sooner.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, text, update

from dreamd.errors import DreamdError, NotFoundError
from dreamd.scopes import person_of
from dreamd.store.database import Store
from dreamd.store.tables import in_scope, orders, within_reach
from dreamd.text.clean import counted

Phase = Literal["light", "rem", "deep", "lift", "tidy", "embed"]
# Jobs over one scope need only the store. Reading needs a host's sources, and comes before a round of dreams.
SCHEDULED, ORDERED = "scheduled", "ordered"
SCHEDULED_READING, ORDERED_READING = "scheduled reading", "ordered reading"

_PRIORITIES: dict[Phase, int] = {"deep": 3, "lift": 2, "light": 1, "rem": 0}
_PRIORITY_OF_ORDERS = 4
# This is below even a retry's, so that any other job which is due goes first.
_PRIORITY_OF_EMBEDDING = -(2**31) + 1
_QUEUE_LOCK = 0x7175657565  # "queue"
_JOB_LOCKS = 3  # See store/locks.py.
_ADDITIONS = """
    -- Without this index, taking one job reads all the others.
    CREATE INDEX dreamd_jobs_lock ON procrastinate_jobs (lock);
    CREATE TABLE standalone_workers (id bigint PRIMARY KEY REFERENCES procrastinate_workers ON DELETE CASCADE);
"""
# A heartbeat from the future, left before the clock was set back, is no sign of life either.
_IS_ALIVE = "abs(extract(epoch FROM now() - last_heartbeat)) < :seconds"
_KEPT = timedelta(days=7)


@dataclass(frozen=True)
class Job:
    """A job is one phase over one scope. Without a scope it reads the sources, or tidies.

    The scope of `embed` is a person, and stands for all of that person's scopes.
    """

    phase: Phase
    scope: str | None = None
    host: str | None = None
    """Only this host may do the job, since the files are its own."""
    order: int | None = None
    lost_workers: int = 0
    """This many workers have died or stalled while they had the job."""
    after_order: bool = False
    """It embeds what an ordered dream has left, so it runs wherever orders do. The order does not wait for it."""

    @property
    def queue(self) -> str:
        if self.host:
            return queue_of_host(self.host)
        if self.scope:
            return ORDERED if self.order or self.after_order else SCHEDULED
        return ORDERED_READING if self.order else SCHEDULED_READING

    @property
    def lock(self) -> str | None:
        """Names the jobs that run one at a time. A person's scopes share memories and a budget."""
        if self.phase == "embed":
            # Under the person's lock it would keep a dream from a free worker, and wait for each dream's retry.
            return f"embed {self.scope}"
        return person_of(self.scope) if self.scope else None

    @property
    def priority(self) -> int:
        if self.phase == "embed":
            return _PRIORITY_OF_EMBEDDING + self.after_order
        if self.order:
            return _PRIORITY_OF_ORDERS
        # A host's own jobs come last, so that a light which always runs late cannot starve the others.
        return 0 if self.host else _PRIORITIES[self.phase]


@dataclass(frozen=True)
class QueueStatus:
    waiting: int
    running: int
    workers: int
    """This counts `dreamd worker` processes, and not the worker within `dreamd run`."""
    longest_wait_seconds: int | None

    def __str__(self) -> str:
        served = counted(self.workers, "worker") if self.workers else "no worker serves it"
        return f"{counted(self.waiting, 'job')} waiting, {self.running} running; {served}"


class JobLostError(DreamdError):
    """The job was taken from its worker, which may write nothing more for it."""


def queue_of_host(host: str) -> str:
    return f"host {host}"


def install_queue(store: Store) -> None:
    """Applies Procrastinate's schema, or its newer migrations. A comment on the jobs table names the last one."""
    from procrastinate.schema import SchemaManager

    migrations = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    newest = migrations[-1].stem
    while True:
        # Each migration has a transaction, since Postgres cannot use a new enum value in the one that adds it.
        with store.transaction() as connection:
            lock_queue(connection)
            version = connection.scalar(text("SELECT obj_description(to_regclass('procrastinate_jobs'), 'pg_class')"))
            if version == newest:
                return
            if version is None:
                _apply(connection, SchemaManager.get_schema() + _ADDITIONS, newest)
            elif version < newest:
                following = next(path for path in migrations if path.stem > version)
                _apply(connection, following.read_text(encoding="utf-8"), following.stem)
            else:
                raise DreamdError(f"the queue has had Procrastinate's migration {version}; upgrade procrastinate here")


def _apply(connection: Connection, script: str, version: str) -> None:
    for statements in (script, f"COMMENT ON TABLE procrastinate_jobs IS '{version}'"):
        connection.exec_driver_sql(statements, execution_options={"no_parameters": True})


def is_queue_table(name: str) -> bool:
    return name.startswith("procrastinate_") or name == "standalone_workers"


def _is_installed(connection: Connection) -> bool:
    return connection.scalar(text("SELECT to_regclass('procrastinate_jobs')")) is not None


def lock_queue(connection: Connection) -> None:
    """Keeps other schedulers waiting until the transaction ends. The server ends it if its process freezes."""
    connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = '60s'"))
    connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _QUEUE_LOCK})


def defer(connection: Connection, jobs: Sequence[Job], wait: timedelta | None = None) -> None:
    """Queues the jobs as part of the transaction."""
    import procrastinate
    from procrastinate.manager import JobManager

    start = datetime.now(UTC) + wait if wait else None
    rows = [
        procrastinate.jobs.Job(
            task_name=job.phase,
            task_kwargs={name: value for name, value in asdict(job).items() if value and name != "phase"},
            queue=job.queue,
            priority=priority_of_waiting(start) if start else job.priority,
            scheduled_at=start,
            lock=job.lock,
            # Procrastinate cannot retry a job while another with its queueing lock waits. See `defer_missing`.
            queueing_lock=None,
        )
        for job in jobs
    ]
    if not rows:
        return
    try:
        manager = JobManager(procrastinate.SyncPsycopgConnector())
        manager.batch_defer_jobs(rows, connection=connection.connection.driver_connection)
    except procrastinate.exceptions.ConnectorException as error:
        raise DreamdError("database error: " + str(error.__cause__).partition("\n")[0]) from error


def defer_missing(connection: Connection, jobs: Sequence[Job]) -> int:
    """Queues those of one phase's jobs that do not wait already, and returns their number.

    A job that waits for a later retry is replaced, so that back-off never delays the schedule.
    """
    if not jobs:
        return 0
    lock_queue(connection)
    alike = "procrastinate_jobs WHERE status = 'todo' AND task_name = :phase AND queue_name = :queue"
    values = {"phase": jobs[0].phase, "queue": jobs[0].queue}
    connection.execute(text(f"DELETE FROM {alike} AND scheduled_at > now()"), values)
    waiting = set(connection.scalars(text(f"SELECT args ->> 'scope' FROM {alike}"), values))
    missing = [job for job in jobs if job.scope not in waiting]
    defer(connection, missing)
    return len(missing)


def defer_once(connection: Connection, job: Job) -> None:
    """Queues a job that has a lock, unless one with that lock waits in its queue."""
    query = text("SELECT 1 FROM procrastinate_jobs WHERE lock = :lock AND queue_name = :queue AND status = 'todo'")
    if not connection.scalar(query, {"lock": job.lock, "queue": job.queue}):
        defer(connection, [job])


def priority_of_waiting(until: datetime) -> int:
    """Returns a priority below that of any job which is due sooner.

    A job holds up all others that have its lock and no higher priority, even before its own time has come.
    """
    return -int(until.timestamp() // 60)


def end_waits(connection: Connection) -> None:
    """Makes every retry due now."""
    waiting = "status = 'todo' AND scheduled_at > now()"
    connection.execute(text(f"UPDATE procrastinate_jobs SET scheduled_at = now() WHERE {waiting}"))


def clear_queue(connection: Connection) -> None:
    """Deletes every job. One that is running can write nothing more."""
    if _is_installed(connection):
        connection.execute(text("DELETE FROM procrastinate_jobs"))


def orders_without_jobs(connection: Connection) -> list[int]:
    """Returns the ids of the open orders that the queue knows nothing of, oldest first."""
    query = text(f"""
        SELECT id FROM orders WHERE NOT ended AND NOT EXISTS (
            SELECT FROM procrastinate_jobs
            WHERE queue_name IN ('{ORDERED}', '{ORDERED_READING}') AND args -> 'order' = to_jsonb(orders.id)
        ) ORDER BY id
    """)
    return list(connection.scalars(query))


def count_waiting_for_order(connection: Connection, order_id: int) -> int:
    query = text(f"""
        SELECT count(*) FROM procrastinate_jobs
        WHERE queue_name = '{ORDERED}' AND status = 'todo' AND args -> 'order' = to_jsonb(CAST(:id AS bigint))
    """)
    return int(connection.scalar(query, {"id": order_id}))


def retry_times(connection: Connection) -> dict[str, datetime]:
    """Returns when each scope's unfinished dream is to be tried again."""
    if not _is_installed(connection):
        return {}
    query = text(f"""
        SELECT args ->> 'scope', min(scheduled_at) FROM procrastinate_jobs
        WHERE queue_name = '{SCHEDULED}' AND task_name = 'deep' AND status = 'todo' AND attempts > 0 GROUP BY 1
    """)
    return dict(connection.execute(query).all())


def read_queue(connection: Connection, stalled_seconds: float) -> QueueStatus:
    """Counts the jobs that a `dreamd worker` could take now or has taken, and those workers."""
    if not _is_installed(connection):
        return QueueStatus(0, 0, 0, None)
    query = text(f"""
        WITH jobs AS (
            SELECT id, status FROM procrastinate_jobs
            WHERE queue_name IN ('{SCHEDULED}', '{ORDERED}') AND coalesce(scheduled_at <= now(), true)
        )
        SELECT count(*) FILTER (WHERE status = 'todo'), count(*) FILTER (WHERE status = 'doing'), (
            SELECT CAST(extract(epoch FROM now() - max(at)) AS integer) FROM procrastinate_events
            WHERE job_id = (SELECT min(id) FROM jobs WHERE status = 'todo')
        ) FROM jobs
    """)
    waiting, running, longest_wait = connection.execute(query).one()
    return QueueStatus(waiting, running, count_standalone_workers(connection, stalled_seconds), longest_wait)


def mark_standalone(connection: Connection, worker_id: int) -> None:
    """Records that the worker is a `dreamd worker` process."""
    connection.execute(text("INSERT INTO standalone_workers VALUES (:id)"), {"id": worker_id})


def count_standalone_workers(connection: Connection, stalled_seconds: float) -> int:
    query = text(f"SELECT count(*) FROM standalone_workers JOIN procrastinate_workers USING (id) WHERE {_IS_ALIVE}")
    return int(connection.scalar(query, {"seconds": stalled_seconds}))


def check_in(connection: Connection, worker_id: int, stalled_seconds: float) -> bool:
    """Tells whether the worker is still registered, and renews its heartbeat if that is late.

    It is late after the machine has slept. Procrastinate's own heartbeat also ends for good at a database error.
    """
    query = text(f"""
        WITH renewed AS (UPDATE procrastinate_workers SET last_heartbeat = now() WHERE id = :id AND NOT {_IS_ALIVE})
        SELECT EXISTS (SELECT FROM procrastinate_workers WHERE id = :id)
    """)
    return bool(connection.scalar(query, {"id": worker_id, "seconds": stalled_seconds / 3}))


def fenced(store: Store, job_id: int) -> Store:
    """Returns a store that refuses every transaction once the job has been taken away."""

    @contextmanager
    def transaction() -> Iterator[Connection]:
        with store.transaction() as connection:
            # These are two statements, so that the second sees a takeover for which the first has waited.
            connection.execute(text(f"SELECT pg_advisory_xact_lock_shared({_JOB_LOCKS}, :key)"), _lock_key(job_id))
            if not connection.scalar(text("SELECT 1 FROM procrastinate_jobs WHERE id = :id"), {"id": job_id}):
                raise JobLostError("this worker was silent for too long, and its job has gone to another")
            yield connection

    return replace(store, transaction=transaction, job_id=job_id)


def seize_stalled_jobs(connection: Connection, stalled_seconds: float) -> dict[int, Job]:
    """Deletes the jobs of workers that have died or stalled, ends their open transactions, and returns them by id.

    The caller queues each again under a new id. Under the old one, a worker that woke could finish its successor's job.
    """
    stalled = text(f"""
        SELECT id, task_name, args FROM procrastinate_jobs AS jobs
        WHERE status = 'doing'
            AND NOT EXISTS (SELECT FROM procrastinate_workers WHERE id = jobs.worker_id AND {_IS_ALIVE})
        FOR UPDATE SKIP LOCKED
    """)
    end_sessions = text(f"""
        SELECT pg_terminate_backend(pid, 1000) FROM pg_locks
        WHERE locktype = 'advisory' AND mode = 'ShareLock' AND classid = {_JOB_LOCKS} AND objsubid = 2
            AND CAST(objid AS bigint) = :key
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    """)
    seized = {}
    for job_id, phase, arguments in connection.execute(stalled, {"seconds": stalled_seconds}).all():
        connection.execute(end_sessions, _lock_key(job_id))
        if connection.scalar(text(f"SELECT pg_try_advisory_xact_lock({_JOB_LOCKS}, :key)"), _lock_key(job_id)):
            connection.execute(text("DELETE FROM procrastinate_jobs WHERE id = :id"), {"id": job_id})
            seized[job_id] = Job(phase, **arguments)
    return seized


def _lock_key(job_id: int) -> dict[str, int]:
    return {"key": job_id % 2**31}


@dataclass(frozen=True)
class Order:
    person: str
    id: int
    scope: str
    placed_at: datetime
    taken_at: datetime | None
    ended: bool
    problem: str | None
    run_ids: list[int]
    unread: list[str]
    """These name what intake skipped. They are for the owner, since the paths may be another person's."""

    @property
    def state(self) -> Literal["queued", "running", "done", "failed"]:
        if self.ended:
            return "failed" if self.problem else "done"
        return "running" if self.taken_at else "queued"

    def is_stopped_by(self, paused_since: datetime | None) -> bool:
        """Tells whether a pause ends the order. One that was placed during the pause goes on."""
        return paused_since is not None and paused_since > self.placed_at


def place_order(connection: Connection, scope: str, now: datetime) -> Order:
    """Orders a dream over the scope and those below it, or returns the order that is queued already."""
    connection.execute(select(func.pg_advisory_xact_lock(2, func.hashtext(scope))))
    connection.execute(delete(orders).where(in_scope(orders, scope), orders.c.ended, orders.c.placed_at < now - _KEPT))
    if queued := _load_orders(connection, in_scope(orders, scope), orders.c.taken_at.is_(None)):
        return queued[0]
    row = insert(orders).values(person=person_of(scope), scope=scope, placed_at=now, ended=False, run_ids=[])
    return Order(**connection.execute(row.returning(orders)).one()._asdict())


def _load_orders(connection: Connection, *conditions: ColumnElement[bool]) -> list[Order]:
    """Returns the orders that match, oldest first."""
    rows = connection.execute(select(orders).where(*conditions).order_by(orders.c.id))
    return [Order(**row._asdict()) for row in rows]


def find_order(connection: Connection, order_id: int, scope: str) -> Order:
    if found := _load_orders(connection, within_reach(orders, scope), orders.c.id == order_id):
        return found[0]
    raise NotFoundError(f"there is no job {order_id}")


def open_order(connection: Connection, order_id: int) -> Order | None:
    """Returns the order, unless it has ended."""
    return next(iter(_load_orders(connection, ~orders.c.ended, orders.c.id == order_id)), None)


def start_order(connection: Connection, order_id: int, now: datetime) -> Order | None:
    """Marks the order as running and returns it, unless it has ended."""
    if (order := open_order(connection, order_id)) and not order.taken_at:
        _update(connection, order.scope, order.id, taken_at=now)
    return order


def advance_order(connection: Connection, order: Order, problem: str | None, *, ended: bool) -> None:
    """Records that one of the order's jobs is done, and adds its problem to the earlier ones."""
    problems = func.left(func.concat_ws("; ", orders.c.problem, problem), 2000) if problem else orders.c.problem
    _update(connection, order.scope, order.id, ended=ended, problem=problems)


def set_unread(connection: Connection, order_id: int, unread: list[str]) -> None:
    if order := open_order(connection, order_id):
        _update(connection, order.scope, order.id, unread=unread)


def add_run(connection: Connection, scope: str, order_id: int, run_id: int) -> None:
    _update(connection, scope, order_id, run_ids=orders.c.run_ids.concat([run_id]))


def _update(connection: Connection, scope: str, order_id: int, **values: object) -> None:
    its_row = (orders.c.person == person_of(scope)) & (orders.c.id == order_id)
    connection.execute(update(orders).where(its_row).values(values))
