"""Sets up Procrastinate's worker with dreamd's tasks, its back-off and the takeover of stalled jobs."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, cast, get_args

import procrastinate
import procrastinate.worker
import structlog
from sqlalchemy import Connection

from dreamd.config.schema import Settings
from dreamd.dream.recording import notify
from dreamd.errors import DreamdError, describe
from dreamd.service.jobs import Failure, record_end
from dreamd.service.process import INTERRUPTED
from dreamd.store.database import Store
from dreamd.store.locks import revoke_leases
from dreamd.store.queue import (
    Job,
    JobLostError,
    Phase,
    defer,
    fenced,
    priority_of_waiting,
    seize_stalled_jobs,
    start_order,
)
from dreamd.store.renames import present_name
from dreamd.store.runs import close_killed
from dreamd.store.scopes import busy_until

Perform = Callable[[Job, int, Settings, Callable[[], bool]], Failure | None]
MOST_LOST_WORKERS = 3
_GIVEN_UP = Failure(f"{MOST_LOST_WORKERS} workers died or stalled on it, so it waits for its next scheduled time")
_FIRST_RETRY, _LAST_RETRY = timedelta(minutes=5), timedelta(hours=4)
# An agent may end its busy time early.
_BUSY_WAIT = timedelta(seconds=15)
_BEATS_BEFORE_STALLED = 6
_SECONDS_TO_STOP = 20

# These would print a traceback for each failed job. dreamd logs the same events itself.
for _name in ("procrastinate", "psycopg.pool"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


class _JobInterruptedError(Exception):
    """The job was stopped from outside, and keeps its place in the queue."""


class _DreamFailedError(Exception):
    """A scheduled dream did not finish, and is to be tried again."""


class _Backoff(procrastinate.BaseRetryStrategy):
    def get_retry_decision(
        self, *, exception: BaseException, job: procrastinate.jobs.Job
    ) -> procrastinate.RetryDecision | None:
        if isinstance(exception, _JobInterruptedError):
            return procrastinate.RetryDecision()
        if not isinstance(exception, _DreamFailedError):
            structlog.get_logger().error(f"{job.task_name} was not recorded", reason=describe(exception))
        if isinstance(exception, JobLostError):
            return None
        time = datetime.now(UTC) + min(_FIRST_RETRY * (1 << min(job.attempts, 10)), _LAST_RETRY)
        return procrastinate.RetryDecision(retry_at=time, priority=priority_of_waiting(time))


class Worker:
    """Does one job at a time, from the queues that `follow` last named."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        perform: Perform,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.is_busy = False
        self._store, self._perform, self._clock = store, perform, clock
        self._error: BaseException | None = None
        options = store.connection_parameters() | {"autocommit": True}
        connector = procrastinate.PsycopgConnector(kwargs=options, min_size=1, max_size=2, timeout=5)
        self._app = procrastinate.App(connector=connector)
        for phase in get_args(Phase):
            self._app.task(name=phase, pass_context=True, retry=_Backoff())(self._run_job)
        self._worker = procrastinate.worker.Worker(
            self._app,
            listen_notify=False,  # LISTEN does not pass through a pooler.
            delete_jobs="always",  # The runs table is the record.
            shutdown_graceful_timeout=0,
            install_signal_handlers=False,
            stalled_worker_timeout=settings.cluster.stalled_seconds,
            worker_middleware=[self._stop_if_unacknowledged],
        )
        self._thread = threading.Thread(target=self._run_in_thread, daemon=True)
        self.follow(settings, [], None)

    def follow(self, settings: Settings, queues: list[str], paused_since: datetime | None) -> None:
        """Takes up the service's present state. A running job that no longer fits it is interrupted."""
        self._worker.queues = queues
        self._worker.fetch_job_polling_interval = settings.cluster.poll_seconds
        self._worker.update_heartbeat_interval = settings.cluster.stalled_seconds / _BEATS_BEFORE_STALLED
        self._settings, self._queues, self._paused_since = settings, queues, paused_since

    def take_no_more(self) -> None:
        """Lets the running job finish, and takes no other until the next `follow`."""
        self._worker.queues = []

    def run(self, *, wait: bool = True) -> None:
        """Works in this thread until it is stopped, or without `wait` until no job is ready."""

        async def work() -> None:
            async with self._app.open_async():
                await self._worker.run()

        self._worker.wait = wait
        asyncio.run(work())

    def start(self) -> int:
        """Starts to work in a thread of its own, and returns the id under which it has registered."""
        self._thread.start()
        while (worker_id := self._worker.worker_id) is None:
            if not self.is_running():
                raise DreamdError("the worker stopped as it started")
            time.sleep(0.01)
        return worker_id

    def is_running(self) -> bool:
        """Tells whether the thread still works, and raises the error that has ended it, if any."""
        if self._error:
            raise DreamdError(f"the worker lost the queue: {type(self._error.__cause__ or self._error).__name__}")
        return self._thread.is_alive()

    def stop(self) -> None:
        """Interrupts the running job, which goes back into the queue."""
        give_up = time.monotonic() + _SECONDS_TO_STOP
        while self._thread.is_alive() and time.monotonic() < give_up:
            self._worker.stop()
            self._thread.join(0.2)

    def _run_in_thread(self) -> None:
        try:
            self.run()
        except Exception as error:
            self._error = error

    async def _stop_if_unacknowledged(self, call_next: Callable[[], Awaitable[object]], *_: object) -> object:
        """Stops the worker if it cannot mark its job as ended. Otherwise that job would hold its lock for good."""

        def check(task: asyncio.Task[Any]) -> None:
            if not task.cancelled() and task.exception():
                self._worker.stop()

        cast(asyncio.Task[Any], asyncio.current_task()).add_done_callback(check)
        self.is_busy = True
        try:
            return await call_next()
        finally:
            self.is_busy = False

    def _run_job(self, context: procrastinate.JobContext, /, **arguments: Any) -> None:
        job, job_id = Job(cast(Phase, context.job.task_name), **arguments), cast(int, context.job.id)
        store, settings = fenced(self._store, job_id), self._settings
        with store.transaction() as connection:
            if job.scope:
                job = replace(job, scope=present_name(connection, job.scope))
            order = start_order(connection, job.order, self._clock()) if job.order else None
            if job.order and not order:
                return
            dreamed = job.scope if job.phase == "deep" and not order else None
            if dreamed and busy_until(connection, dreamed, self._clock()):
                # It is a new job, since a retry would lengthen the back-off.
                defer(connection, [job], _BUSY_WAIT)
                return

        def must_wait() -> bool:
            return context.should_abort() or job.queue not in self._queues

        def go_on() -> bool:
            return not must_wait() and not (order and order.is_stopped_by(self._paused_since))

        failure = self._perform(job, job_id, settings, go_on) if go_on() else INTERRUPTED
        if failure:
            with store.transaction() as connection:
                _release(connection, job, job_id)
            if must_wait():
                raise _JobInterruptedError
        with store.transaction() as connection:
            is_news = record_end(connection, job, failure, self._clock())
        if failure:
            _report(settings, job, failure, is_news)
            if dreamed:
                raise _DreamFailedError


def take_over_stalled(store: Store, settings: Settings, now: datetime) -> None:
    """Queues again the jobs of workers that have died or stalled, unless a job has cost too many of them."""
    given_up = {}
    with store.transaction() as connection:
        for job_id, job in seize_stalled_jobs(connection, settings.cluster.stalled_seconds).items():
            structlog.get_logger().warning("a worker has gone silent, and its job is freed", scope=job.scope)
            _release(connection, job, job_id)
            if job.lost_workers + 1 < MOST_LOST_WORKERS:
                defer(connection, [replace(job, lost_workers=job.lost_workers + 1)])
            else:
                given_up[job] = record_end(connection, job, _GIVEN_UP, now)
    for job, is_news in given_up.items():
        _report(settings, job, _GIVEN_UP, is_news)


def _release(connection: Connection, job: Job, job_id: int) -> None:
    """Frees the leases and closes the runs that the job's process has left behind."""
    for scope in revoke_leases(connection, job.scope, job_id) if job.scope else ():
        close_killed(connection, scope)


def _report(settings: Settings, job: Job, failure: Failure, is_news: bool) -> None:
    structlog.get_logger().error(f"{job.phase} failed", scope=job.scope, reason=failure.reason)
    if is_news:
        notify(settings.notify, outcome="failed", reason=f"{job.phase}: {failure.reason}", scope=job.scope)
