"""Locks that die with their holder. The PID is in a file of its own, since filelock may empty the lock file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dreamd.config.home import Home
from dreamd.errors import LockedError
from dreamd.scopes import flat_name


@contextmanager
def pid_lock(folder: Path, name: str, holder: str) -> Iterator[None]:
    pid_file = folder / f"{name}.pid"
    lock = FileLock(folder / f"{name}.lock")
    # Keeps a second caller from reading the PID between the first one's taking the lock and writing it.
    with FileLock(folder / "pids.lock"):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise LockedError(f"{holder} is already running, as PID {pid_file.read_text().strip()}") from None
        pid_file.write_text(f"{os.getpid()}\n")
    try:
        yield
    finally:
        lock.release()


def light_lock(home: Home, scope: str) -> FileLock:
    return FileLock(home.private_folder("locks") / f"light+{flat_name(scope)}.lock")


def holder_of(folder: Path, name: str) -> int | None:
    with FileLock(folder / "pids.lock"):
        try:
            with FileLock(folder / f"{name}.lock", blocking=False):
                return None
        except Timeout:
            return int((folder / f"{name}.pid").read_text())
