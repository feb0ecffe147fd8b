"""Ends work from outside, even while it waits on a socket."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class DeadlinePassed(KeyboardInterrupt):
    """This is an interrupt, so that no library retries it and psycopg cancels its query."""


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Raises DeadlinePassed in the block once it has taken that long."""

    def expire(*_: object) -> None:
        raise DeadlinePassed(f"the deadline of {seconds:g} s passed (budget.deadline_seconds); its work so far is kept")

    if threading.current_thread() is not threading.main_thread():
        yield  # No signal reaches this thread. The deadline still ends calls to the chat model.
        return
    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def stop_on_signals(*, at_once: bool = False) -> None:
    """SIGTERM and a closed terminal act as Ctrl-C does: locks are released and the gate rolls back.

    With `at_once`, all three end the process without any such cleaning up.
    """
    handler = signal.SIG_DFL if at_once else signal.default_int_handler
    signal.signal(signal.SIGTERM, handler)
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)
