"""The process in which a worker's jobs run, one after another, with the models loaded once.

There a job has the main thread, which its deadline needs, and can neither hold up the heartbeat nor crash the worker.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from multiprocessing.connection import Connection

from dreamd.app import App
from dreamd.cluster.queue import Task
from dreamd.cluster.takeover import fenced
from dreamd.cluster.tasks import perform_task
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import describe
from dreamd.service.child import begin_as_child, end_child, wait_for_result
from dreamd.service.jobs import Failure
from dreamd.store.database import open_store

# Then a fresh process, so that memory taken by one large dream goes back to the system.
_MOST_JOBS = 1000


class Resident:
    def __init__(self, settings: Settings, home: Home) -> None:
        context = multiprocessing.get_context("spawn")
        self._settings, self._jobs = settings, 0
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_main, args=(settings, home, far_end))
        self._process.start()
        far_end.close()

    def is_fit_for(self, settings: Settings) -> bool:
        return self._process.is_alive() and settings is self._settings and self._jobs < _MOST_JOBS

    def perform(self, task: Task, worker: int, go_on: Callable[[], bool]) -> Failure | None:
        """Calls `go_on` several times a second while it waits, and stops the job when that says no."""
        self._jobs += 1
        try:
            self._pipe.send((task, worker))
            if stopped := wait_for_result(self._pipe, self._settings.budget.deadline_seconds, go_on):
                self.close()
                return stopped
            failure: Failure | None = self._pipe.recv()
        except (EOFError, OSError):
            self.close()
            return Failure(f"its process died with status {self._process.exitcode}")
        return failure

    def close(self) -> None:
        self._pipe.close()
        end_child(self._process)


def _main(settings: Settings, home: Home, pipe: Connection) -> None:
    begin_as_child(settings)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    store = None
    with suppress(EOFError, OSError, KeyboardInterrupt), ExitStack() as stack:
        try:
            while True:
                task, worker = pipe.recv()
                try:
                    store = store or stack.enter_context(open_store(settings.database, home))
                    failure = perform_task(task, App(fenced(store, worker), settings, home, datetime.now(UTC)))
                except (Exception, KeyboardInterrupt) as error:
                    failure = Failure(describe(error))
                pipe.send(failure)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it is on its way out already


def _stop_with_parent() -> None:
    """An orphan would go on paying for a job that is about to be another's."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
