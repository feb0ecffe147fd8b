"""Ends work from outside, even while it waits on a socket."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class DeadlinePassed(KeyboardInterrupt):
    """An interrupt, so that no library retries it and psycopg cancels its query."""


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise DeadlinePassed(f"the deadline of {seconds:g} s passed (budget.deadline_seconds); its work so far is kept")

    if threading.current_thread() is not threading.main_thread():
        yield  # no signal reaches it; the deadline still ends calls to the chat model
        return
    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def stop_on_sigterm() -> None:
    """As on Ctrl-C: locks are released, the gate rolls back and the embedded database stops."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
