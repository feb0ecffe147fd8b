"""Keeps dreams apart, and lists the order in which all of dreamd's locks are taken.

Whoever needs several takes them from the top down.

1. The service's PID lock, `locks/service.lock`, allows one `dreamd run` for each home. `restore` takes it too.
2. Procrastinate's job lock, named for the person, lets one of a person's jobs run at a time. Embedding has its own.
3. The scope's PID lock allows one dream for each scope and home. A host that keeps no files goes without it.
4. The scope's lease, a row with a fencing number, does the same across hosts. The service's light and REM hold it
   alone. A purge or a rename takes 3 and 4 for each of the person's scopes, in the order of their names.
5. `prepare.lock` and `publish+PERSON.lock` keep older memory from being written over newer. They are never nested.

The rest are Postgres's, and end with their transaction, so they are safe behind a pooler.

6. The job's fence, advisory lock (3, job), is shared by each transaction of a job. A takeover holds it alone.
7. The lease's row is locked for a commit, so that nobody takes the lease over meanwhile.
8. The ledger's lock, advisory lock (1, person), allows one change of a person's memory at a time.

A few are held briefly and come last: the queue's lock, advisory lock (2, scope) for placing an order, the locks on
checkouts and on migrations, and `pids.lock`. Tidy has a PID lock for each folder, and needs no other.

A file lock dies with its holder. A lease lapses, or is revoked when its job is taken over.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path

import psutil
from filelock import FileLock, Timeout
from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, func, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError, LockedError
from dreamd.scopes import flat_name, person_of
from dreamd.store.database import Store
from dreamd.store.tables import in_scope, leases

# This is measured by the database's clock, which all hosts share.
STALE_AFTER = timedelta(minutes=60)
HEARTBEAT_SECONDS = 60.0
_WAIT_FOR_LIGHT_SECONDS = 120


@contextmanager
def pid_lock(folder: Path, name: str, holder: str) -> Iterator[None]:
    """Takes the lock, or raises an error that names the PID which has it."""
    # The PID is in a file of its own, since filelock may empty the lock file.
    pid_file = folder / f"{name}.pid"
    lock = FileLock(folder / f"{name}.lock")
    # This keeps a second caller from reading the PID between the first one's taking the lock and writing it.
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


def holder_of(folder: Path, name: str) -> int | None:
    """Returns the PID that has the lock, if any."""
    with FileLock(folder / "pids.lock"):
        try:
            with FileLock(folder / f"{name}.lock", blocking=False):
                return None
        except Timeout:
            return int((folder / f"{name}.pid").read_text())


@dataclass(frozen=True)
class Holder:
    """The process that holds a lease."""

    host: str
    pid: int
    started: int
    """This tells a process from a later one with its PID. Counted from boot, it survives a change of the clock."""
    job_id: int | None = None
    light: bool = False
    """The holder is the service's light or REM. It is no dream, and others wait for it rather than fail."""

    @staticmethod
    def of(process: psutil.Process) -> "Holder":
        return Holder(socket.gethostname(), process.pid, round(process.create_time() - psutil.boot_time()))

    def is_gone(self) -> bool:
        """Tells whether the process has ended, which can be known only on its own host."""
        if self.host != socket.gethostname():
            return False
        try:
            process = psutil.Process(self.pid)
            return process.status() == psutil.STATUS_ZOMBIE or abs(Holder.of(process).started - self.started) > 1
        except psutil.NoSuchProcess:
            return True


_HOLDER = TypeAdapter(Holder)


@dataclass(frozen=True)
class Lease:
    scope: str
    fence: int

    def require(self, connection: Connection, otherwise: str = "nothing was committed") -> None:
        """Checks that the lease still holds, and keeps it from being taken over until the transaction ends."""
        if connection.scalar(select(leases.c.fence).where(self.is_current).with_for_update()) is None:
            raise DreamdError(f"another host took {self.scope} over while this dream was stalled; {otherwise}")

    @property
    def is_current(self) -> ColumnElement[bool]:
        return in_scope(leases, self.scope) & (leases.c.fence == self.fence)


@contextmanager
def hold_lease(store: Store, scope: str, *, light: bool = False, wait_seconds: float = 0) -> Iterator[Lease]:
    """Takes the scope's lease and keeps it alive. If light or REM has it, this waits for up to `wait_seconds`."""
    taker = replace(Holder.of(psutil.Process()), job_id=store.job_id, light=light)
    give_up = time.monotonic() + wait_seconds
    while True:
        with store.transaction() as connection:
            if lease := _acquire(connection, scope, taker, may_wait=time.monotonic() < give_up):
                break
        time.sleep(0.2)
    ended = threading.Event()

    def write(**values: object) -> None:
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
def lock_scope(
    store: Store, settings: Settings, home: Home, scope: str, wait_seconds: float | None = None
) -> Iterator[Lease]:
    """Keeps every other dream out of the scope, on this host and on others."""
    name = f"scope+{flat_name(scope)}"
    holder = f"a dream over {scope}"
    with pid_lock(home.private_folder("locks"), name, holder) if settings.keeps_files else nullcontext():
        # Under that lock, a lease of this process is one that it could not give back during an outage.
        own = in_scope(leases, scope) & leases.c.holder.contains({"host": socket.gethostname(), "pid": os.getpid()})
        with store.transaction() as connection:
            connection.execute(update(leases).where(own).values(holder=None))
        with hold_lease(store, scope, wait_seconds=wait_seconds or _WAIT_FOR_LIGHT_SECONDS) as lease:
            yield lease


def is_dreaming(connection: Connection, scope: str) -> bool:
    query = select(leases.c.holder).where(in_scope(leases, scope), leases.c.heartbeat > func.now() - STALE_AFTER)
    holder = _holder_from(connection.scalar(query))
    return holder is not None and not holder.light and not holder.is_gone()


def revoke_leases(connection: Connection, scope: str, job_id: int) -> list[str]:
    """Frees the scopes of this scope's person that a job holds, and returns them. Its fencing numbers are void."""
    its_rows = (leases.c.person == person_of(scope)) & leases.c.holder.contains({"job_id": job_id})
    revoked = update(leases).where(its_rows).values(holder=None, fence=leases.c.fence + 1)
    return list(connection.scalars(revoked.returning(leases.c.scope)))


def _acquire(connection: Connection, scope: str, taker: Holder, *, may_wait: bool) -> Lease | None:
    first = insert(leases).values(person=person_of(scope), scope=scope, fence=0, heartbeat=func.now())
    connection.execute(first.on_conflict_do_nothing())
    fresh = leases.c.heartbeat > func.now() - STALE_AFTER
    query = select(leases.c.fence, leases.c.holder, fresh).where(in_scope(leases, scope)).with_for_update()
    fence, stored, is_fresh = connection.execute(query).one()
    if (holder := _holder_from(stored)) and is_fresh and not holder.is_gone():
        if holder.light and may_wait:
            return None
        work = "light" if holder.light else "a dream"
        raise LockedError(f"{work} over {scope} is already running, as PID {holder.pid} on {holder.host}")
    taken = {"fence": fence + 1, "holder": asdict(taker), "heartbeat": func.now()}
    connection.execute(update(leases).where(in_scope(leases, scope)).values(taken))
    return Lease(scope, fence + 1)


def _holder_from(stored: object) -> Holder | None:
    return _HOLDER.validate_python(stored) if stored else None
