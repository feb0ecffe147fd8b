"""Procrastinate's jobs, handled inside dreamd's own transactions, so that a job and its bookkeeping change together."""

import asyncio
from dataclasses import dataclass
from typing import Any, cast

from procrastinate.connector import BaseConnector
from procrastinate.jobs import Status
from procrastinate.manager import JobManager
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Integer,
    Select,
    Text,
    column,
    delete,
    exists,
    func,
    literal,
    null,
    select,
    table,
    text,
    update,
)
from sqlalchemy.dialects.postgresql import JSONB, insert
from sqlalchemy.exc import IntegrityError

from dreamd.scopes import person_of
from dreamd.service.agenda import Phase

_ORDERED, _SCHEDULED = "ordered", "scheduled"
_PRIORITIES: dict[Phase, int] = {"deep": 3, "lift": 2, "light": 1, "rem": 0}
_PRIORITY_OF_ORDERS = 4
_TODO, _DOING = text("'todo'"), text("'doing'")
_jobs = table(
    "procrastinate_jobs",
    *(column(name, BigInteger) for name in ("id", "worker_id")),
    *(column(name, Integer) for name in ("priority", "attempts")),
    *(column(name, Text) for name in ("queue_name", "task_name", "lock", "queueing_lock")),
    column("status"),
    column("args", JSONB),
)


@dataclass(frozen=True)
class Task:
    id: int
    phase: Phase
    deaths: int
    """Of workers, while they had it."""
    scope: str
    order: int | None = None


class _WithinTransaction(BaseConnector):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def execute_query_async(self, query: str, **arguments: Any) -> None:
        self._connection.exec_driver_sql(query, arguments)

    async def execute_query_one_async(self, query: str, **arguments: Any) -> dict[str, Any]:
        return self._connection.exec_driver_sql(query, arguments).one()._asdict()


class Queue:
    """For a connection from `queue_transaction`."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._manager = connection, JobManager(_WithinTransaction(connection))

    def defer(self, phase: Phase, scopes: Select[str, str], order: int | None = None) -> int:
        """One statement for any number of (person, scope). A scope that already waits for this phase is left out.

        The person is the job's lock: their scopes share memories and a budget, and run in order, as on one host.
        """
        chosen = scopes.subquery()
        person, scope = chosen.c
        values: dict[str, ColumnElement[Any]] = {
            "queue_name": literal(_ORDERED if order else _SCHEDULED),
            "task_name": literal(phase),
            "priority": literal(_PRIORITY_OF_ORDERS if order else _PRIORITIES[phase]),
            "lock": person,
            "queueing_lock": null() if order else literal(f"{phase} ") + scope,
            "args": func.jsonb_build_object("scope", scope, *(("order", order) if order else ())),
        }
        rows = select(*values.values()).order_by(scope.collate("C"))
        statement = insert(_jobs).from_select(list(values), rows).on_conflict_do_nothing()
        return self._connection.execute(statement.execution_options(preserve_rowcount=True)).rowcount

    def fetch(self, worker: int, *, only_orders: bool) -> Task | None:
        try:
            with self._connection.begin_nested():
                job = asyncio.run(self._manager.fetch_job([_ORDERED] if only_orders else None, worker))
        except IntegrityError:
            return None  # in the same instant another worker took another job of that person
        return _task(job.id, job.task_name, job.attempts, job.task_kwargs) if job else None

    def finish(self, task: Task) -> None:
        """The job is deleted. The runs table is the record."""
        asyncio.run(self._manager.finish_job_by_id_async(task.id, Status.SUCCEEDED, delete_job=True))

    def put_back(self, task: Task, *, deaths: int) -> None:
        """It keeps its place. Procrastinate's own retry would count every stop, and trip over a twin that waits."""
        its_row = _jobs.c.id == task.id
        its_lock = select(_jobs.c.queueing_lock).where(its_row).correlate(None).scalar_subquery()
        self._connection.execute(delete(_jobs).where(_jobs.c.status == _TODO, _jobs.c.queueing_lock == its_lock))
        self._connection.execute(update(_jobs).where(its_row).values(status=_TODO, worker_id=None, attempts=deaths))

    def held_by(self, worker: int) -> list[Task]:
        columns = (_jobs.c.id, _jobs.c.task_name, _jobs.c.attempts, _jobs.c.args)
        query = select(*columns).where(_jobs.c.worker_id == worker, _jobs.c.status == _DOING)
        return [_task(*row) for row in self._connection.execute(query)]

    def has_more_of_order(self, task: Task) -> bool:
        its_jobs = (_jobs.c.lock == person_of(task.scope)) & _jobs.c.args.contains({"order": task.order})
        return bool(self._connection.scalar(select(exists().where(its_jobs))))

    def register_worker(self) -> int:
        return asyncio.run(self._manager.register_worker())

    def beat(self, worker: int) -> None:
        asyncio.run(self._manager.update_heartbeat(worker))

    def unregister_worker(self, worker: int) -> None:
        asyncio.run(self._manager.unregister_worker(worker))


def _task(job_id: int | None, name: str, attempts: int, arguments: dict[str, Any]) -> Task:
    return Task(cast(int, job_id), cast(Phase, name), attempts, arguments["scope"], arguments.get("order"))
