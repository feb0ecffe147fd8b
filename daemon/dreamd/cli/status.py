"""These commands watch and pause the service: status, doctor and pause."""

from collections.abc import Iterator
from datetime import datetime, tzinfo

import click

from dreamd.cli.invocation import Invocation, command
from dreamd.cli.output import minute, print_json, show
from dreamd.config.schema import AGENT_TITLES
from dreamd.errors import DreamdError
from dreamd.service.doctor import examine
from dreamd.service.status import ScopeStatus, Status, Volume
from dreamd.text.clean import counted


@command()
def status(cli: Invocation, scope: str | None, as_json: bool) -> None:
    """Covers every scope, unless one is given."""
    with cli.admin() as admin:
        found = admin.status(scope)
    if as_json:
        print_json(found)
        return
    for label, value in _overview(found, cli.now, cli.settings.zone):
        click.echo(f"{label:16}{value}")
    for each in found.scopes:
        click.echo(f"\n{each.scope}")
        for label, value in _details(each, cli.settings.zone):
            click.echo(f"  {label:14}{value}")


def _overview(status: Status, now: datetime, zone: tzinfo) -> Iterator[tuple[str, str]]:
    running = f"running, PID {status.service_pid}" if status.service_pid else "not running here"
    paused = "; paused until `dreamd pause --end`" if status.paused else ""
    yield "Service", running + (paused if status.enabled else "; paused by enabled = false")
    if status.queue:
        yield "Queue", str(status.queue)
    yield "Mode", status.mode
    for reader in status.readers if len({each.model for each in status.readers}) > 1 else ():
        sessions = f"{AGENT_TITLES[reader.recorded_by]}'s sessions" if reader.recorded_by else "Other sources"
        yield "", f"{sessions}: {reader.title}"
    if (spend := status.spend_24_hours).calls:
        yield (
            "Last 24 hours",
            f"{counted(spend.calls, 'call')}, {counted(spend.tokens, 'token')}, {spend.seconds:.0f} s",
        )
    for name, phase in status.phases.items():
        overdue = " (overdue)" if phase.next < now else ""
        yield (
            f"Next {name}",
            minute(phase.next, zone) + overdue + (f"; last failed: {phase.problem}" if phase.problem else ""),
        )
    yield "Search index", _search_index(status)
    yield "Newest message", _age(status.newest_message, now) if status.newest_message else "none read yet"
    yield "Last 30 days", _volume(status.intake_30_days)
    for month, volume in list(status.intake_by_month.items())[-12:]:
        yield f"  {month}", _volume(volume)
    for writer in status.writers:
        yield "Writer", f"{writer.host}, dreamd {writer.version}, {_age(writer.last_seen, now)}"


def _search_index(status: Status) -> str:
    if not status.unembedded:
        return "complete"
    waiting = f"{counted(status.unembedded, 'passage')} to embed, found by words until then"
    if status.embedding_problem:
        return f"{waiting}; last failed: {status.embedding_problem}"
    is_served = (status.service_pid or status.queue) and status.enabled and not status.paused
    return waiting if is_served else f"{waiting}; `dreamd dream` goes on with it"


def _details(status: ScopeStatus, zone: tzinfo) -> Iterator[tuple[str, str]]:
    gates = status.gates
    if status.dreaming:
        yield "Dreaming", "now"
    if status.inbox:
        yield "Inbox", f"{counted(status.inbox, 'item')} to decide on"
    if status.affect:
        yield "Affect", ", ".join(f"{name} {value:.2f}" for name, value in status.affect.items())
    for note in status.focus:
        yield "Focus", note.text
    yield "Gates", f"closed: {gates.closed_because}" if gates.closed_because else "open"
    yield "Hours", "no dream yet" if gates.hours is None else f"{gates.hours:.1f} of {gates.hours_needed:g}"
    active = f", and {gates.active_sessions} not yet idle" if gates.active_sessions else ""
    yield "Sessions", f"{gates.sessions} of {gates.sessions_needed}{active}"
    yield "Backlog", counted(status.backlog, "message") + (f"; REM expects: {status.outlook}" if status.outlook else "")
    if status.guesses:
        guesses = counted(status.guesses, "memory", "memories")
        yield "Guessed", f"{guesses}, with no chat model; `dreamd dream --again` has one read their sessions"
    runs = {"Last success": status.last_success, "Last skip": status.last_skip}
    if status.last_run != status.last_success:
        runs["Last dream"] = status.last_run
    for label, run in runs.items():
        yield label, f"{minute(run.started_at, zone)}  {run.outcome}: {run.reason}" if run else "none"
    for session, reason in status.set_aside.items():
        yield "Set aside", f"session {session}: {reason}"
    if status.retry_at:
        yield "Retry", minute(status.retry_at, zone)


def _volume(volume: Volume) -> str:
    return f"{counted(volume.messages, 'message')} in {counted(volume.sessions, 'session')}"


def _age(time: datetime, now: datetime) -> str:
    minutes = max(0, int((now - time).total_seconds() // 60))
    count, unit = (
        (minutes // 1440, "day")
        if minutes >= 2880
        else (minutes // 60, "hour")
        if minutes >= 120
        else (minutes, "minute")
    )
    return f"{counted(count, unit)} ago"


@command(scope=False)
def doctor(cli: Invocation, as_json: bool) -> None:
    """Exits with 1 if it finds an error or has a warning."""
    findings = list(examine(cli.settings, cli.home, cli.now))
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            click.echo(f"{finding.level:9}{finding.check:10}{finding.detail}")
            if finding.remedy:
                click.echo(f"{'':19}{finding.remedy}")
    if troubles := [finding for finding in findings if finding.level != "ok"]:
        raise DreamdError(f"{counted(len(troubles), 'thing')} to mend")


@command(scope=False)
@click.option("--end", is_flag=True, help="Go on dreaming.")
def pause(cli: Invocation, end: bool, as_json: bool) -> None:
    """Holds on every host that uses this store. The running job is rolled back. A dream by hand still works."""
    with cli.admin(writes=True) as admin:
        admin.set_paused(not end)
    show({"paused": not end}, as_json, ["The pause is over." if end else "Paused until `dreamd pause --end`."])
