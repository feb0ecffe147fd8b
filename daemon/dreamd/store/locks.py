"""Locks that die with their holder. The PID is in a file of its own, since filelock may empty the lock file."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout
from sqlalchemy import ColumnElement, Connection, func, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError, LockedError
from dreamd.scopes import flat_name, person_of
from dreamd.store.database import Store
from dreamd.store.tables import in_scope, leases

# By the database's clock, which all hosts share.
STALE_AFTER = timedelta(minutes=60)
HEARTBEAT_SECONDS = 60.0
_WAIT_FOR_LIGHT_SECONDS = 120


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


def lock_reading(settings: Settings, home: Home, scope: str) -> AbstractContextManager[object]:
    """Has a dream by hand wait for the service's REM, rather than pay for the same sessions."""
    if not settings.keeps_files:
        return nullcontext()
    return FileLock(home.private_folder("locks") / f"light+{flat_name(scope)}.lock")


def holder_of(folder: Path, name: str) -> int | None:
    with FileLock(folder / "pids.lock"):
        try:
            with FileLock(folder / f"{name}.lock", blocking=False):
                return None
        except Timeout:
            return int((folder / f"{name}.pid").read_text())


@dataclass(frozen=True)
class Lease:
    scope: str
    fence: int

    def require(self, connection: Connection, otherwise: str = "nothing was committed") -> None:
        """Nobody can take the lease over until this transaction ends."""
        if connection.scalar(select(leases.c.fence).where(self.is_current).with_for_update()) is None:
            raise DreamdError(f"another host took {self.scope} over while this dream was stalled; {otherwise}")

    @property
    def is_current(self) -> ColumnElement[bool]:
        return in_scope(leases, self.scope) & (leases.c.fence == self.fence)


@contextmanager
def hold_lease(store: Store, scope: str, *, light: bool = False) -> Iterator[Lease]:
    """`light` is a worker's light or REM. It is no dream, and others wait for it rather than fail."""
    marks = {name: value for name, value in (("worker", store.worker), ("light", light)) if value}
    give_up = time.monotonic() + _WAIT_FOR_LIGHT_SECONDS
    while True:
        with store.transaction() as connection:
            if lease := _acquire(connection, scope, this_process() | marks, may_wait=time.monotonic() < give_up):
                break
        time.sleep(0.2)
    ended = threading.Event()

    def write(**values: Any) -> None:
        # After a failed write the lease lapses by itself.
        with suppress(DreamdError), store.transaction() as connection:
            connection.execute(update(leases).where(lease.is_current).values(values))

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            write(heartbeat=func.now())

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield lease
    finally:
        ended.set()
        write(holder=None)


@contextmanager
def lock_scope(store: Store, settings: Settings, home: Home, scope: str) -> Iterator[Lease]:
    """Keeps every other dream out of the scope, on this host and on others."""
    name = f"scope+{flat_name(scope)}"
    holder = f"a dream over {scope}"
    with pid_lock(home.private_folder("locks"), name, holder) if settings.keeps_files else nullcontext():
        # Under that lock, a lease of this process is one that it could not give back during an outage.
        own = in_scope(leases, scope) & leases.c.holder.contains({"host": socket.gethostname(), "pid": os.getpid()})
        with store.transaction() as connection:
            connection.execute(update(leases).where(own).values(holder=None))
        with hold_lease(store, scope) as lease:
            yield lease


def is_dreaming(connection: Connection, scope: str) -> bool:
    query = select(leases.c.holder).where(in_scope(leases, scope), leases.c.heartbeat > func.now() - STALE_AFTER)
    return bool(holder := connection.scalar(query)) and not holder.get("light") and not is_gone(holder)


def revoke_leases(connection: Connection, person: str, worker: int) -> list[str]:
    """Frees at once the scopes that a worker holds, and returns them. Its fencing numbers no longer count."""
    its_rows = (leases.c.person == person) & leases.c.holder.contains({"worker": worker})
    revoked = update(leases).where(its_rows).values(holder=None, fence=leases.c.fence + 1)
    return list(connection.scalars(revoked.returning(leases.c.scope)))


def _acquire(connection: Connection, scope: str, taker: dict[str, Any], *, may_wait: bool) -> Lease | None:
    first = insert(leases).values(person=person_of(scope), scope=scope, fence=0, heartbeat=func.now())
    connection.execute(first.on_conflict_do_nothing())
    fresh = leases.c.heartbeat > func.now() - STALE_AFTER
    query = select(leases.c.fence, leases.c.holder, fresh).where(in_scope(leases, scope)).with_for_update()
    fence, holder, is_fresh = connection.execute(query).one()
    if holder and is_fresh and not is_gone(holder):
        if holder.get("light") and may_wait:
            return None
        work = "light" if holder.get("light") else "a dream"
        raise LockedError(f"{work} over {scope} is already running, as PID {holder['pid']} on {holder['host']}")
    taken = {"fence": fence + 1, "holder": taker, "heartbeat": func.now()}
    connection.execute(update(leases).where(in_scope(leases, scope)).values(taken))
    return Lease(scope, fence + 1)


def this_process() -> dict[str, Any]:
    return _identity(psutil.Process())


def _identity(process: psutil.Process) -> dict[str, Any]:
    # The start tells a process from a later one with its PID. Counted from boot, it survives a change of the clock.
    started = round(process.create_time() - psutil.boot_time())
    return {"host": socket.gethostname(), "pid": process.pid, "started": started}


def is_gone(holder: dict[str, Any]) -> bool:
    if holder["host"] != socket.gethostname():
        return False
    try:
        process = psutil.Process(holder["pid"])
        return process.status() == psutil.STATUS_ZOMBIE or abs(_identity(process)["started"] - holder["started"]) > 1
    except psutil.NoSuchProcess:
        return True
