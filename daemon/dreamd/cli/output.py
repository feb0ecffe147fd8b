"""Prints the records that several commands share, as text or as JSON."""

import json
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime, tzinfo

import click
from pydantic import BaseModel

from dreamd.api.records import Act, Change, Item, Skill, Source, State
from dreamd.errors import DreamdError
from dreamd.intake.ingest import Intake
from dreamd.scopes import lineage
from dreamd.text.clean import counted, one_line

_MOST_MEMORIES_SHOWN = 20


def show(value: object, as_json: bool, lines: Iterable[str], *, if_empty: str = "") -> None:
    """Prints the value as JSON, or else the lines. If there are none, `if_empty` goes to stderr."""
    if as_json:
        print_json(value)
    elif text := "\n".join(lines):
        click.echo(text)
    elif if_empty:
        click.echo(if_empty, err=True)


def print_json(value: object) -> None:
    click.echo(json_text(value))


def print_json_array(items: Iterable[object]) -> None:
    """Prints the items on one line, without holding them in memory."""
    click.echo("[", nl=False)
    for place, item in enumerate(items):
        click.echo((", " if place else "") + json_text(item), nl=False)
    click.echo("]")


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value.astimezone(UTC).isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else str(value)


def minute(time: datetime | None, zone: tzinfo) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M}" if time else "undated"


def source_line(source: Source, zone: tzinfo) -> str:
    return f"{source.speaker}, {minute(source.time, zone)}, session {source.session}"


def quote_line(source: Source, zone: tzinfo) -> str:
    return f"“{one_line(source.quote)}” ({source_line(source, zone)})"


def tier_or_status(memory: State) -> str:
    return memory.tier if memory.status == "current" else memory.status


def status_of(memory: State) -> str:
    return f"superseded by {memory.superseded_by}" if memory.status == "superseded" else memory.status


def print_change(change: Change, zone: tzinfo) -> None:
    click.echo(f"{change.operation} {change.new.id}: {change.reason}")
    if change.old and _state(change.old) != _state(change.new):
        click.secho(f"- {_state(change.old)}", fg="red")
    click.secho(f"+ {_state(change.new)}", fg="green")
    for source in change.evidence:
        click.echo(f"  {quote_line(source, zone)}")


def _state(memory: State) -> str:
    related = f", related to {' '.join(memory.related)}" if memory.related else ""
    return f"{memory.text} [{memory.tier}, {status_of(memory)}{related}]"


def print_item(item: Item, zone: tzinfo) -> None:
    click.secho(f"{item.id}  {item.scope}  {minute(item.time, zone)}  {item.reason}", bold=True)
    for change in item.changes:
        print_change(change, zone)
    if item.skill:
        _print_skill(item.skill, zone)
    if item.edit and item.edit.old:
        click.secho(f"- {item.edit.old}", fg="red")
    if item.edit and item.edit.new:
        click.secho(f"+ {item.edit.new}", fg="green")


def _print_skill(skill: Skill, zone: tzinfo) -> None:
    click.secho(f"+ The skill {skill.name}: {skill.description}", fg="green")
    for number, step in enumerate(skill.steps, 1):
        click.secho(f"+ {number}. {step}", fg="green")
    for source in skill.sources:
        if source.origin == "person":
            click.echo(f"  {quote_line(source, zone)}")


def empty_scope_warning(scope: str, known: list[str]) -> str:
    """Returns a hint if the scope sees nothing while others hold something."""
    if not known or set(known) & set(lineage(scope)):
        return ""
    return f"Scope {scope} holds nothing. Try --scope with one of: {', '.join(known[:20])}"


def show_act(act: Act, as_json: bool) -> None:
    """Prints a change made by hand, and fails if some file does not show it."""
    show(act, as_json, act_lines(act))
    require_written(act.unwritten)


def act_lines(act: Act) -> Iterable[str]:
    for memory in act.memories[:_MOST_MEMORIES_SHOWN]:
        yield f"{memory.id}  {tier_or_status(memory):10}  {'' if memory.status == 'purged' else memory.text}".rstrip()
    if rest := act.memories[_MOST_MEMORIES_SHOWN:]:
        yield f"And {len(rest):,} more: see `dreamd diff {act.id}`."
    undoable = act.memories and act.kind not in ("purge", "rename")
    yield f"Run {act.id} in {act.scope}: {act.reason}." + (
        f" `dreamd undo {act.id}` takes it back." if undoable else ""
    )
    yield from act.notes


def require_written(problems: Iterable[str]) -> None:
    if unique := dict.fromkeys(problems):
        raise DreamdError(f"that is done, but {'; '.join(unique)}")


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
    """Fails if a source could not be read. It is called last, so that one bad source does not hold up the others."""
    if intake.failures:
        raise DreamdError("could not read " + "; ".join(map(str, intake.failures)))
    if intake.skipped and not intake.messages_found and intake.files_read == intake.files_found:
        raise DreamdError("found no message that could be read")
