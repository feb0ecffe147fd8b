"""Each job has a process of its own: its memory goes back to the system, and a stuck or crashed one is contained."""

import multiprocessing
import signal
import time
from collections.abc import Callable
from datetime import datetime
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import describe
from dreamd.interrupts import stop_on_signals
from dreamd.logs import configure_logs
from dreamd.service.jobs import Failure
from dreamd.store.database import open_store

Work = Callable[[App], Failure | None]
# Past its own deadline a job gets this long to record its failure and to notify.
_OVERTIME_SECONDS = 150
_SECONDS_TO_STOP = 5


def perform_in_child(
    work: Work, settings: Settings, home: Home, now: datetime, go_on: Callable[[], bool], dreams: int = 1
) -> Failure | None:
    """Calls `go_on` several times a second while it waits, and stops the job when that says no."""
    context = multiprocessing.get_context("spawn")
    results, sender = context.Pipe(duplex=False)
    child = context.Process(target=_main, args=(work, settings, home, now, sender))
    child.start()
    sender.close()
    try:
        if stopped := wait_for_result(results, dreams * settings.budget.deadline_seconds, go_on):
            return stopped
        failure: Failure | None = results.recv()
        child.join(_SECONDS_TO_STOP)
        return failure
    except EOFError:
        child.join()
        return Failure(f"its process died with status {child.exitcode}")
    finally:
        end_child(child)
        results.close()


def wait_for_result(pipe: Connection, deadline_seconds: float, go_on: Callable[[], bool]) -> Failure | None:
    """None once the pipe can be read, or else why the child must be ended."""
    give_up = time.monotonic() + deadline_seconds + _OVERTIME_SECONDS
    while not pipe.poll(0.2):
        if time.monotonic() > give_up:
            return Failure("it was stuck past its deadline, and was killed")
        if not go_on():
            return Failure("it was interrupted", already_notified=True)
    return None


def end_child(child: BaseProcess) -> None:
    child.terminate()
    child.join(_SECONDS_TO_STOP)
    child.kill()
    child.join()


def begin_as_child(settings: Settings) -> None:
    # What a terminal sends to the whole group is the service's to act on.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    stop_on_signals()
    configure_logs(settings.log.level or "info", settings.log.format)


def _main(work: Work, settings: Settings, home: Home, now: datetime, results: Connection) -> None:
    begin_as_child(settings)
    try:
        with open_store(settings.database, home) as store:
            failure = work(App(store, settings, home, now))
    except (Exception, KeyboardInterrupt) as error:
        failure = Failure(describe(error))
    results.send(failure)
