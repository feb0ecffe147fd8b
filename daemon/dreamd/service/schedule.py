"""Queues the jobs that are due. The store records when each phase was last queued, so no restart loses a time."""

import socket
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

import structlog
from apscheduler.triggers.base import BaseTrigger
from cronsim import CronSim
from sqlalchemy import Connection

from dreamd.config.schema import Settings
from dreamd.recall.vectors import needs_filling
from dreamd.store.migrate import register_writer
from dreamd.store.passages import people_with_unembedded
from dreamd.store.queue import Job, Phase, defer, defer_missing, defer_once, end_waits, lock_queue, orders_without_jobs
from dreamd.store.schedule import (
    book_tick,
    clear_scope_problems,
    load_ticks,
    paused_since,
    people_for_lift,
    scopes_for_early_rem,
    scopes_for_light,
    scopes_for_rem,
)
from dreamd.store.scopes import known_scopes

_SCOPES_OF: dict[Phase, Callable[[Connection], list[str]]] = {
    "light": scopes_for_light,
    "rem": scopes_for_rem,
    "deep": known_scopes,
    "lift": people_for_lift,
}
# Each host has transcripts and folders of its own. The other phases are queued once, by whichever host is first.
_ON_EACH_HOST = ("light", "tidy")
_EARLY_REM = "early rem"
# An agent may swing a value across its threshold any number of times.
_BETWEEN_EARLY_REMS = timedelta(minutes=10)
# Hosts that share a store may disagree by this much. A tick that is further ahead means that the clock went back.
_CLOCK_SKEW = timedelta(minutes=5)


class CronTrigger(BaseTrigger):  # type: ignore[misc]
    """Fires as standard cron does. APScheduler's own counts weekdays from Monday and misfires when clocks change."""

    def __init__(self, expression: str, zone: tzinfo) -> None:
        self._expression, self._zone = expression, zone

    def after(self, time: datetime) -> datetime:
        # From within a repeated hour, cronsim can offer that hour's first pass, which is over.
        times = (found.astimezone(UTC) for found in CronSim(self._expression, time.astimezone(self._zone)))
        return next(found for found in times if found > time)

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return self.after(now)


def phases_of(settings: Settings) -> list[Phase]:
    return [*_SCOPES_OF, "tidy"] if settings.tidy else [*_SCOPES_OF]


def trigger_of(settings: Settings, phase: Phase) -> CronTrigger:
    return CronTrigger(getattr(settings.schedule, phase), settings.zone)


def tick_name(phase: Phase, host: str | None = None) -> str:
    return f"{phase} on {host or socket.gethostname()}" if phase in _ON_EACH_HOST else phase


def queue_if_due(connection: Connection, settings: Settings, phase: Phase, now: datetime) -> None:
    """Queues the phase once if its time has come since it was last queued, on this host or another."""
    if not settings.enabled or paused_since(connection):
        return
    lock_queue(connection)
    name = tick_name(phase)
    last = load_ticks(connection, [name]).get(name)
    if last is None:
        # On the very first start only light runs at once.
        book_tick(connection, name, now)
        if phase == "light":
            _queue_phase(connection, phase)
    elif last.time > now + _CLOCK_SKEW:
        book_tick(connection, name, now)
        end_waits(connection)
    elif trigger_of(settings, phase).after(last.time) <= now:
        register_writer(connection, now)
        book_tick(connection, name, now)
        _queue_phase(connection, phase)


def queue_now(connection: Connection, settings: Settings, phase: Phase) -> None:
    """Queues the phase outside its schedule, unless it is waiting already or dreaming is switched off."""
    if settings.enabled and not paused_since(connection):
        lock_queue(connection)
        _queue_phase(connection, phase)


def catch_up(connection: Connection, settings: Settings, now: datetime) -> None:
    """Queues what no timer announces: the phases missed during sleep or downtime, and REM on an affect."""
    if not settings.enabled or paused_since(connection):
        return
    for phase in phases_of(settings):
        queue_if_due(connection, settings, phase, now)
    last = load_ticks(connection, [_EARLY_REM]).get(_EARLY_REM)
    if last and abs(now - last.time) < _BETWEEN_EARLY_REMS:
        return
    if scopes := scopes_for_early_rem(connection):
        book_tick(connection, _EARLY_REM, now)
        defer_missing(connection, [Job("rem", scope) for scope in scopes])


def queue_orders(connection: Connection) -> None:
    """Gives a job to each open order that has none."""
    if orders_without_jobs(connection):
        # They are looked up again under the lock, since another scheduler may have seen them too.
        lock_queue(connection)
        defer(connection, [Job("deep", order=order) for order in orders_without_jobs(connection)])


def queue_scopes(connection: Connection, phase: Phase) -> None:
    """Queues the phase for each scope that needs it."""
    lock_queue(connection)
    scopes = (people_with_unembedded if phase == "embed" else _SCOPES_OF[phase])(connection)
    clear_scope_problems(connection, phase, keeping=scopes)
    count = defer_missing(connection, [Job(phase, scope) for scope in scopes])
    structlog.get_logger().info(f"{phase} queued", jobs=count)


def queue_embedding(connection: Connection, person: str, *, after_order: bool) -> None:
    """Queues a turn of embedding if the person's search index is incomplete. In a pause it waits, even for an order."""
    if needs_filling(connection, person):
        defer_once(connection, Job("embed", person, after_order=after_order and not paused_since(connection)))


def _queue_phase(connection: Connection, phase: Phase) -> None:
    """Queues the phase's first step. Light and deep read the sources first, and queue their scopes afterwards."""
    if phase in _ON_EACH_HOST:
        defer_missing(connection, [Job(phase, host=socket.gethostname())])
    elif phase == "deep":
        defer_missing(connection, [Job(phase)])
    else:
        queue_scopes(connection, phase)
