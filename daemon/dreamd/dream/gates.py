"""Decides whether a dream over a scope is due."""

import os
import socket
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cronsim import CronSim
from sqlalchemy import Connection

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError
from dreamd.store.backlog import new_sessions
from dreamd.store.runs import Run, last_success, last_was_partial
from dreamd.store.schedule import paused_since
from dreamd.store.scopes import busy_until

# A daily dream starts seconds short of 24 hours after the last, or an hour short when the clocks go forward.
_FORGIVEN_SHARE, _MOST_FORGIVEN_HOURS = 0.05, 1.2
MOST_BUSY_MINUTES = 240
_NAME = ".last-dream"


@dataclass(frozen=True)
class GateReading:
    hours: float | None
    """Since the last dream, if there was one."""
    hours_needed: float
    sessions: int
    sessions_needed: int
    active_sessions: int
    """New, but not yet idle."""
    busy_until: datetime | None
    closed_because: str | None


def read_gates(
    connection: Connection, settings: Settings, scope: str, stamp: datetime | None, now: datetime
) -> GateReading:
    gates = settings.gates
    new = new_sessions(connection, scope)
    idle = [(last, count) for last, count in new if last <= idle_since(settings, now)]
    sessions = sum(count for _, count in idle)

    # A stamp from the future, left by a wrong clock, must not hold dreams off until then.
    stamp = None if stamp and stamp > now + timedelta(days=1) else stamp
    waited = now - (stamp or min((last for last, _ in idle), default=now))
    needed = min(1, gates.min_sessions) if waited >= timedelta(days=gates.max_wait_days) else gates.min_sessions
    if last_was_partial(connection, scope):
        needed = min(1, needed)
    hours = max(0.0, (now - stamp) / timedelta(hours=1)) if stamp else None
    until = busy_until(connection, scope, now)

    reasons = [] if settings.enabled else ["enabled = false"]
    if paused_since(connection):
        reasons.append("dreaming is paused")
    if until:
        reasons.append(f"an agent is busy until {until.astimezone(settings.zone):%Y-%m-%d %H:%M}")
    if hours is not None and hours < hours_needed(settings):
        reasons.append(f"{hours:.1f} of {gates.min_hours:g} hours since the last dream")
    if sessions < needed:
        reasons.append(f"{sessions} of {needed} new sessions")
    return GateReading(
        hours, gates.min_hours, sessions, needed, len(new) - len(idle), until, "; ".join(reasons) or None
    )


def hours_needed(settings: Settings) -> float:
    hours = settings.gates.min_hours
    return hours - min(hours * _FORGIVEN_SHARE, _MOST_FORGIVEN_HOURS)


def last_scheduled(settings: Settings, now: datetime) -> datetime:
    """Returns when deep was last due. A dream that catches up counts from then, so that it costs no night."""
    # Going backwards, cronsim leaves out the second at which it starts.
    start = (now + timedelta(seconds=1)).astimezone(settings.zone)
    times = (time.astimezone(UTC) for time in CronSim(settings.schedule.deep, start, reverse=True))
    return next(time for time in times if time <= now)


def idle_since(settings: Settings, now: datetime) -> datetime:
    return now - timedelta(minutes=settings.gates.idle_minutes)


@dataclass(frozen=True)
class Stamp:
    """The time of a scope's last dream, which is the mtime of its `.last-dream`."""

    home: Home
    scope: str

    def read(self, connection: Connection) -> datetime | None:
        return read_stamp(self.home, self.scope)

    def write(self, time: datetime | None) -> None:
        write_stamp(self.home, self.scope, time)

    def recover(self, connection: Connection, *, after_a_kill: bool) -> datetime | None:
        """Sets the stamp from the runs table where the file cannot be right, and returns it."""
        stamp, last = self.read(connection), last_success(connection, self.scope)
        if after_a_kill or not stamp or (last and last.host != socket.gethostname() and _stamp_of(last) > stamp):
            stamp = _stamp_of(last) if last else None
            self.write(stamp)
        return stamp


class _ClusterStamp(Stamp):
    """Reads the runs table, since a cluster's hosts share no files. A scheduler copies it to `.last-dream`."""

    def read(self, connection: Connection) -> datetime | None:
        return stamp_from_runs(connection, self.scope)

    def write(self, time: datetime | None) -> None:
        """Does nothing, since the run itself is the record."""


def stamp_for(settings: Settings, home: Home, scope: str) -> Stamp:
    return _ClusterStamp(home, scope) if settings.cluster.enabled else Stamp(home, scope)


def stamp_from_runs(connection: Connection, scope: str) -> datetime | None:
    last = last_success(connection, scope)
    return _stamp_of(last) if last else None


def _stamp_of(run: Run) -> datetime:
    return run.scheduled_at or run.started_at


def read_stamp(home: Home, scope: str) -> datetime | None:
    try:
        return datetime.fromtimestamp((home.scope_folder(scope) / _NAME).stat().st_mtime, UTC)
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_stamp(home: Home, scope: str, time: datetime | None) -> None:
    path = home.scope_folder(scope) / _NAME
    if read_stamp(home, scope) == time:
        return
    try:
        if time is None:
            path.unlink()
        else:
            home.private_folder("memory", *scope.split("/"))
            path.touch()
            os.utime(path, (time.timestamp(), time.timestamp()))
    except OSError as error:
        raise DreamdError(f"could not write {path}: {error.strerror}") from error
