"""Records as the commands print them."""

import json
from collections.abc import Iterable
from datetime import UTC, date, datetime, tzinfo
from typing import Any

import click
from pydantic import BaseModel

from dreamd.api.records import Change, Source, State
from dreamd.errors import DreamdError
from dreamd.intake.ingest import Intake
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
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: BaseModel | date) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    return value.astimezone(UTC).isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else str(value)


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


def _state(memory: State) -> str:
    status = f"superseded by {memory.superseded_by}" if memory.status == "superseded" else memory.status
    related = f", related to {' '.join(memory.related)}" if memory.related else ""
    return f"{memory.text} [{memory.tier}, {status}{related}]"


def intake_line(intake: Intake) -> str:
    unchanged = intake.files_found - intake.files_read
    return (
        f"Read {counted(intake.files_read, 'file')}"
        + (f" ({unchanged:,} more unchanged)" if unchanged else "")
        + f": {counted(intake.messages_new, 'new message')}"
        + (f"; {intake.messages_withdrawn:,} no longer evidence" if intake.messages_withdrawn else "")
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
