"""The quiet ways in which dreaming stops, as the status shows them. Nothing is tried."""

import socket
from collections.abc import Iterator
from datetime import datetime, timedelta

from dreamd import __version__
from dreamd.config.schema import Settings
from dreamd.service.agenda import trigger_of
from dreamd.service.finding import Finding
from dreamd.service.queue_status import QueueStatus
from dreamd.service.status import Status
from dreamd.text.clean import counted

_WRITER_IS_ACTIVE = timedelta(days=7)
_LONGEST_WAIT_SECONDS = 24 * 3600


def examine_status(status: Status, settings: Settings, now: datetime) -> Iterator[Finding]:
    yield from _intake(status, settings, now)
    yield from _writers(status, settings, now)
    if status.queue:
        yield _queue(status.queue)
    yield from list(_stalls(status, settings, now)) or [Finding("dreams", "ok", "none has failed or is overdue")]


def _intake(status: Status, settings: Settings, now: datetime) -> Iterator[Finding]:
    remedy = "If you have used your agent since, check where it writes now, and that the service runs."
    if status.newest_message is None:
        yield Finding("intake", "warning", "no message has been read yet", "Run `dreamd dream`, or start the service.")
    elif (age := now - status.newest_message) > timedelta(days=settings.doctor.starved_days):
        yield Finding("intake", "warning", f"the newest message read is {age.days} days old", remedy)
    else:
        yield Finding("intake", "ok", f"{counted(status.intake_30_days.messages, 'message')} in the last 30 days")


def _writers(status: Status, settings: Settings, now: datetime) -> Iterator[Finding]:
    for writer in status.writers:
        if writer.host != socket.gethostname() and now - writer.last_seen < _WRITER_IS_ACTIVE:
            detail = f"dreamd {writer.version} on {writer.host} wrote on {writer.last_seen:%Y-%m-%d}"
            if writer.host not in settings.doctor.known_hosts and not settings.cluster.enabled:
                yield Finding("writers", "warning", detail, "Stop it, or add its host to doctor.known_hosts.")
            elif writer.version != __version__:
                yield Finding("writers", "warning", detail, f"Upgrade it to {__version__}.")


def _queue(queue: QueueStatus) -> Finding:
    if not queue.workers:
        return Finding(
            "queue", "error" if queue.waiting or queue.running else "warning", str(queue), "Start `dreamd worker`."
        )
    if (waited := queue.longest_wait_seconds or 0) > _LONGEST_WAIT_SECONDS:
        detail = f"{queue}; the oldest has waited {waited // 3600} hours"
        return Finding("queue", "warning", detail, "Add workers, unless dreaming is paused.")
    return Finding("queue", "ok", str(queue))


def _stalls(status: Status, settings: Settings, now: datetime) -> Iterator[Finding]:
    if status.paused or not settings.enabled:
        remedy = "Run `dreamd pause --end`." if settings.enabled else "Set enabled = true."
        yield Finding("dreams", "warning", "dreaming is paused", remedy)
        return
    for name, phase in status.phases.items():
        if phase.problem:
            yield Finding(
                "dreams", "error", f"the last {name} failed: {phase.problem}", "Mend that; the service tries again."
            )
    light = status.phases["light"]
    if now - light.next > timedelta(seconds=settings.budget.deadline_seconds + 600):
        cause = "has stalled" if status.service_pid else "is not running"
        remedy = (
            "Restart it and read its log."
            if status.service_pid
            else "Start it: `dreamd service install`, or `dreamd run`."
        )
        yield Finding(
            "dreams", "error" if status.service_pid else "warning", f"the service {cause}: light is overdue", remedy
        )
    for each in status.scopes:
        if each.set_aside:
            detail = f"{counted(len(each.set_aside), 'session')} of {each.scope} set aside"
            yield Finding("dreams", "warning", detail, "`dreamd status` says why; `dreamd retry` tries again.")
        for flag in each.last_run.audit if each.last_run else ():
            yield Finding(
                "dreams", "error", f"the audit of {each.scope}: {flag}", "Read that dream with `dreamd diff`."
            )
        if each.last_run and each.last_run.outcome == "failed":
            detail = f"the last dream over {each.scope} failed: {each.last_run.reason}"
            yield Finding("dreams", "error", detail, f"Mend that, then run `dreamd dream --scope {each.scope}`.")
        elif each.waiting_since and each.gates.sessions:
            longest = max(timedelta(days=settings.gates.max_wait_days), timedelta(hours=settings.gates.min_hours))
            if now > trigger_of(settings, "deep").after(each.waiting_since + longest) + timedelta(days=1):
                detail = f"{each.scope} has waited {(now - each.waiting_since).days} days for a dream"
                remedy = f"Held by: {each.gates.closed_because}." if each.gates.closed_because else "Start the service."
                yield Finding("dreams", "error", detail, f"{remedy} `dreamd dream` dreams now.")
