"""What is due is worked out from the store, never from timers, so sleep, downtime and restarts need no special case."""

import socket
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import Connection, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.config.schema import Settings
from dreamd.service.cron import CronTrigger
from dreamd.store.scopes import busy_until
from dreamd.store.tables import affects, in_scope, scopes, ticks
from dreamd.store.writers import register_writer, require_newest

Phase = Literal["light", "rem", "deep", "lift", "tidy"]
PHASES: tuple[Phase, ...] = ("light", "rem", "deep", "lift")
_FIRST_RETRY, _LAST_RETRY = timedelta(minutes=5), timedelta(hours=4)
# However often an agent swings a value across its threshold.
_BETWEEN_EARLY_REMS = timedelta(minutes=10)
_EARLY_REM = "early rem"
# Hosts that share a store may disagree by this much. A tick that is further ahead means that the clock went back.
_CLOCK_SKEW = timedelta(minutes=5)


@dataclass(frozen=True)
class Job:
    phase: Phase
    scope: str | None = None
    """Deep is one job a scope."""


def phases_of(settings: Settings) -> tuple[Phase, ...]:
    return (*PHASES, "tidy") if settings.tidy else PHASES


def trigger_of(settings: Settings, phase: Phase) -> CronTrigger:
    return CronTrigger(getattr(settings.schedule, phase), settings.zone)


def tick_name(phase: Phase) -> str:
    """Each host has transcripts and folders of its own. The other phases run once, on whichever host is first."""
    return f"{phase} on {socket.gethostname()}" if phase in ("light", "tidy") else phase


def workers_tick(phase: Phase) -> str:
    """Holds the first problem that a cluster's workers have had since the phase was last queued."""
    return f"{phase} by workers"


def take_job(connection: Connection, settings: Settings, now: datetime) -> Job | None:
    """Books the next job that is due, if there is one."""
    require_newest(connection)
    job = _due(connection, settings, now)
    if job:
        register_writer(connection, now)
    return job


def finish_job(connection: Connection, job: Job, problem: str | None, now: datetime) -> bool:
    """Returns whether a problem is news."""
    if job.scope is None:
        its_tick = ticks.c.name == tick_name(job.phase)
        before = connection.scalar(select(ticks.c.problem).where(its_tick))
        connection.execute(update(ticks).where(its_tick).values(problem=problem))
        return problem not in (None, before)
    attempts = connection.scalar(select(scopes.c.attempts).where(in_scope(scopes, job.scope))) or 1
    values = {"due_at": retry_at(now, attempts)} if problem else {"due_at": None, "attempts": 0}
    connection.execute(update(scopes).where(in_scope(scopes, job.scope)).values(values))
    return problem is not None


def take_early_rem(connection: Connection, now: datetime) -> bool:
    """In a cluster it has a tick of its own, so that one agent's affect does not start everybody's REM."""
    last = connection.scalar(select(ticks.c.time).where(ticks.c.name == _EARLY_REM).with_for_update())
    if (last and abs(now - last) < _BETWEEN_EARLY_REMS) or not _affect_has_crossed(connection):
        return False
    _tick(connection, _EARLY_REM, now)
    return True


def _due(connection: Connection, settings: Settings, now: datetime) -> Job | None:
    last = {row.name: row.time for row in connection.execute(select(ticks).order_by(ticks.c.name).with_for_update())}
    never_read = tick_name("light") not in last
    if last.get(tick_name("light"), now) > now + _CLOCK_SKEW:
        connection.execute(update(scopes).where(scopes.c.due_at > now).values(due_at=now))
    for phase in phases_of(settings):
        # A first start waits for the schedule. So does one after the clock was set back.
        if tick_name(phase) not in last or last[tick_name(phase)] > now + _CLOCK_SKEW:
            _tick(connection, tick_name(phase), now)
            last[tick_name(phase)] = now
    due = {phase: trigger_of(settings, phase).after(last[tick_name(phase)]) for phase in phases_of(settings)}

    # A dream needs the evidence up to its own time, whatever light's schedule is.
    if never_read or last[tick_name("light")] < due["deep"] <= now:
        _tick(connection, tick_name("light"), now)
        return Job("light")
    if due["deep"] <= now:
        _tick(connection, tick_name("deep"), now)
        connection.execute(update(scopes).values(due_at=func.least(scopes.c.due_at, now)))
    # A cluster's scheduler queues both of these in bulk.
    if not settings.cluster.enabled:
        if job := _due_dream(connection, now):
            return job
        if _affect_has_crossed(connection):
            due["rem"] = min(due["rem"], last[tick_name("rem")] + _BETWEEN_EARLY_REMS)
    # The longest overdue goes first, so that a light that always runs late cannot starve the others.
    phase = min((each for each in due if each != "deep"), key=lambda each: due[each])
    if due[phase] > now:
        return None
    _tick(connection, tick_name(phase), now)
    return Job(phase)


def _due_dream(connection: Connection, now: datetime) -> Job | None:
    waiting = select(scopes).where(scopes.c.due_at <= now).order_by(scopes.c.attempts, scopes.c.scope)
    for row in connection.execute(waiting).all():
        if not busy_until(connection, row.scope, now):
            # Booked as a failure in advance, so that a dream which kills the machine is retried, and with back-off.
            booked = {"attempts": row.attempts + 1, "due_at": retry_at(now, row.attempts + 1)}
            connection.execute(update(scopes).where(in_scope(scopes, row.scope)).values(booked))
            return Job("deep", row.scope)
    return None


def _affect_has_crossed(connection: Connection) -> bool:
    return bool(connection.scalar(select(exists().where(affects.c.crossed))))


def _tick(connection: Connection, name: str, now: datetime) -> None:
    row = insert(ticks).values(name=name, time=now)
    connection.execute(row.on_conflict_do_update(constraint=ticks.primary_key, set_={"time": now}))


def retry_at(now: datetime, attempts: int) -> datetime:
    return now + min(_FIRST_RETRY * (1 << min(attempts - 1, 10)), _LAST_RETRY)
