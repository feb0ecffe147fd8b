"""Runs a worker's jobs in a child process, one after another, with the models loaded once.

There a job has the main thread, which its deadline needs. It can be killed, and its crash spares the service.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from multiprocessing.connection import Connection

from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import describe
from dreamd.interrupts import stop_on_signals
from dreamd.logs import configure_logs
from dreamd.service.jobs import Failure, perform
from dreamd.store.database import open_store
from dreamd.store.queue import Job, fenced

INTERRUPTED = Failure("it was interrupted")
# Past its own deadline a job gets this long to record its failure and to notify.
_OVERTIME_SECONDS = 150
_SECONDS_TO_STOP = 5
# The process ends at either limit, so that its memory goes back to the system.
_IDLE_SECONDS, _MOST_JOBS = 10, 1000


class JobProcess:
    """Starts the child when a job needs it, and ends it when none does."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._child: _Child | None = None
        self._in_use = threading.Lock()
        self._last_used = 0.0

    def perform(self, job: Job, job_id: int, settings: Settings, go_on: Callable[[], bool]) -> Failure | None:
        """Has the child do the job. Calls `go_on` several times a second, and stops the job when that says no."""
        with self._in_use:
            if self._child and not self._child.is_fit_for(settings):
                self._child.end()
                self._child = None
            self._child = self._child or _Child(settings, self._home)
            failure = self._child.perform(job, job_id, go_on)
            self._last_used = time.monotonic()
            return failure

    def end_if_idle(self, seconds: float = _IDLE_SECONDS) -> None:
        if self._in_use.acquire(blocking=False):
            try:
                if self._child and time.monotonic() - self._last_used >= seconds:
                    self._child.end()
                    self._child = None
            finally:
                self._in_use.release()


class _Child:
    def __init__(self, settings: Settings, home: Home) -> None:
        context = multiprocessing.get_context("spawn")
        self._settings, self._jobs = settings, 0
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(settings, home, far_end))
        self._process.start()
        far_end.close()

    def is_fit_for(self, settings: Settings) -> bool:
        return self._process.is_alive() and settings is self._settings and self._jobs < _MOST_JOBS

    def perform(self, job: Job, job_id: int, go_on: Callable[[], bool]) -> Failure | None:
        self._jobs += 1
        give_up = time.monotonic() + self._settings.budget.deadline_seconds + _OVERTIME_SECONDS
        try:
            self._pipe.send((job, job_id))
            while not self._pipe.poll(0.2):
                if time.monotonic() > give_up:
                    self.end()
                    return Failure("it was stuck past its deadline, and was killed")
                if not go_on():
                    self.end()
                    return INTERRUPTED
            failure: Failure | None = self._pipe.recv()
        except (EOFError, OSError):
            self.end()
            return Failure(f"its process died with status {self._process.exitcode}")
        return failure

    def end(self) -> None:
        """Lets a running job roll back, and kills the process if that takes too long."""
        self._pipe.close()
        self._process.terminate()
        self._process.join(_SECONDS_TO_STOP)
        self._process.kill()
        self._process.join()


def _serve(settings: Settings, home: Home, pipe: Connection) -> None:
    """Does the jobs that come down the pipe. This is the child's main function."""
    # What a terminal sends to the whole group is the service's to act on.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    stop_on_signals()
    configure_logs(settings.log.level or "info", settings.log.format)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    store = None
    with suppress(EOFError, OSError, KeyboardInterrupt), ExitStack() as stack:
        try:
            while True:
                job, job_id = pipe.recv()
                try:
                    store = store or stack.enter_context(open_store(settings.database, home))
                    failure = perform(job, App(fenced(store, job_id), settings, home, datetime.now(UTC)))
                except (Exception, KeyboardInterrupt) as error:
                    failure = Failure(describe(error))
                pipe.send(failure)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # It is on its way out already.


def _stop_with_parent() -> None:
    """Stops an orphan, which would go on paying for a job that is about to be another's."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
