"""Records as the commands print them. Programs rely on the JSON fields: add to them, never rename."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime, tzinfo
from typing import Any

import click

from dreamd.errors import DreamdError
from dreamd.intake.ingest import Intake
from dreamd.store.ledger import Entry
from dreamd.store.records import Change, Memory, Source
from dreamd.store.runs import Run
from dreamd.text.clean import counted, one_line

Json = dict[str, Any]


def print_json(value: object) -> None:
    click.echo(_dumps(value))


def print_json_array(items: Iterable[object]) -> None:
    """On one line, without holding the items in memory."""
    click.echo("[", nl=False)
    for place, item in enumerate(items):
        click.echo((", " if place else "") + _dumps(item), nl=False)
    click.echo("]")


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_iso)


def _iso(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def source_json(source: Source) -> Json:
    fields = {name: getattr(source, name) for name in ("speaker", "time", "kind", "quote")}
    return {"session": source.session, "message": source.given_id} | fields


def memory_json(memory: Memory) -> Json:
    return _state_json(memory) | {
        "true_from": memory.true_from,
        "sources": [source_json(source) for source in memory.sources],
    }


def _state_json(memory: Memory) -> Json:
    names = (
        "id",
        "scope",
        "text",
        "kind",
        "tier",
        "status",
        "speaker",
        "said_at",
        "superseded_by",
        "related",
        "entities",
        "ruled_at",
        "true_until",
    )
    return {name: getattr(memory, name) for name in names}


def change_json(change: Change) -> Json:
    return {
        "operation": change.operation,
        "memory": change.new.id,
        "old": change.old and _state_json(change.old),
        "new": _state_json(change.new),
        "reason": change.reason,
        "evidence": [source_json(source) for source in change.evidence],
    }


def entry_json(entry: Entry) -> Json:
    return change_json(entry.change) | {
        "actor": entry.actor,
        "run": entry.run_id,
        "version": entry.version,
        "time": entry.time,
    }


def run_json(run: Run) -> Json:
    return {name: value for name, value in asdict(run).items() if name != "person"}


def minute(time: datetime | None, zone: tzinfo) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M}" if time else "undated"


def source_line(source: Source, zone: tzinfo) -> str:
    return f"{source.speaker}, {minute(source.time, zone)}, session {source.session}"


def quote_line(source: Source, zone: tzinfo) -> str:
    return f"“{one_line(source.quote)}” ({source_line(source, zone)})"


def print_change(change: Change, zone: tzinfo) -> None:
    click.echo(f"{change.operation} {change.new.id}: {change.reason}")
    if change.old and _state(change.old) != _state(change.new):
        click.secho(f"- {_state(change.old)}", fg="red")
    click.secho(f"+ {_state(change.new)}", fg="green")
    for source in change.evidence:
        click.echo(f"  {quote_line(source, zone)}")


def _state(memory: Memory) -> str:
    status = f"superseded by {memory.superseded_by}" if memory.status == "superseded" else memory.status
    related = f", related to {' '.join(memory.related)}" if memory.related else ""
    return f"{memory.text} [{memory.tier}, {status}{related}]"


def intake_line(intake: Intake) -> str:
    unchanged = intake.files_found - intake.files_read
    return (
        f"Read {counted(intake.files_read, 'file')}"
        + (f" ({unchanged:,} more unchanged)" if unchanged else "")
        + f": {counted(intake.messages_new, 'new message')}"
        + (f"; skipped {counted(intake.skipped, 'bad line or file', 'bad lines or files')}." if intake.skipped else ".")
    )


def report_problems(intake: Intake) -> None:
    for problem in intake.problems:
        click.echo(f"Skipped {problem}", err=True)
    if unnamed := intake.skipped - len(intake.problems):
        click.echo(f"Skipped {unnamed:,} more.", err=True)


def require_complete(intake: Intake) -> None:
    """Called last, so that one bad source does not hold up the others."""
    if intake.failures:
        raise DreamdError("could not read " + "; ".join(map(str, intake.failures)))
    if intake.skipped and not intake.messages_found and intake.files_read == intake.files_found:
        raise DreamdError("found no message that could be read")
