"""These commands read memory and its history: list, why, diary, runs and diff."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta, tzinfo

import click

from dreamd.api import records
from dreamd.cli.invocation import Invocation, Time, command, number_type
from dreamd.cli.output import minute, print_change, print_json, quote_line, show, status_of, tier_or_status
from dreamd.errors import UsageError
from dreamd.publish.diary import USUAL_WEEKS, Measure, Week, diary_heading


@command("list")
@click.option("--all", "everything", is_flag=True, help="Every other tier and status too.")
@click.option("--as-of", type=Time(), help="As memory was at that time.")
def list_(cli: Invocation, everything: bool, as_of: datetime | None, scope: str | None, as_json: bool) -> None:
    """Lists the current long-term and core memories of the scope and its ancestors."""
    with cli.client(scope, warn_if_empty=True) as client:
        found = client.memories(everything=everything, as_of=as_of)

    def line(memory: records.Memory) -> str:
        state = f"{tier_or_status(memory):10}  " if everything else ""
        return f"{memory.id}  {memory.kind:10}  {state}{memory.text}"

    show(found, as_json, map(line, found), if_empty=f"No memories in {client.scope}.")


@command()
@click.argument("memory_id", metavar="ID")
def why(cli: Invocation, memory_id: str, scope: str | None, as_json: bool) -> None:
    """ID may be shortened while it names one memory. For an episodic one, shows what holds it back."""
    with cli.store_client(scope) as client:
        memory = client.why(memory_id)
    show(memory, as_json, _explanation_lines(memory, cli.settings.zone))


def _explanation_lines(memory: records.Explanation, zone: tzinfo) -> Iterator[str]:
    yield f"{memory.text}\n{memory.id}: {memory.tier} {memory.kind} in {memory.scope}, {status_of(memory)}"
    until = f" until {memory.true_until.astimezone(zone).date()}" if memory.true_until else ""
    yield f"True from {memory.true_from.astimezone(zone).date()}{until}"
    sections = {
        "Sources": [quote_line(source, zone) for source in memory.sources],
        "History": [
            f"{minute(entry.time, zone)}  {entry.actor}, run {entry.run}  {entry.operation}: {entry.reason}"
            for entry in memory.history
        ],
        "Related": [f"{other.id}  {other.text}" for other in memory.linked if other.id in memory.related],
        "Held back" if memory.held_back else "Scores": [memory.held_back or memory.scores.shortfall],
    }
    for heading, lines in sections.items():
        if lines:
            yield "\n  ".join([f"\n{heading}", *lines])


@command()
@click.argument("day", metavar="[DATE]", required=False)
@click.option("--week", is_flag=True, help="Set the themes and mood of the seven days up to DATE against the usual.")
def diary(cli: Invocation, day: str | None, week: bool, scope: str | None, as_json: bool) -> None:
    """The newest entry comes first. DATE is YYYY-MM-DD, today or yesterday, and adds the reflection on that day."""
    today = cli.now.astimezone(cli.settings.zone).date()
    chosen = _parse_day(day, today) if day else None
    with cli.client(scope, warn_if_empty=True) as client:
        if week:
            measured = client.week(chosen or today)
            show(measured, as_json, _week_lines(measured))
            return
        found = client.diary(chosen, limit=None)
    if as_json:
        print_json(found)
    elif found:
        days = [f"{each.day}: {each.text}\n" for each in found if isinstance(each, records.Reflection)]
        entries = [each.text for each in found if isinstance(each, records.DiaryEntry)]
        click.echo("\n".join([*days, *([diary_heading(client.scope), *entries] if entries else [])]), nl=False)
    else:
        click.echo(f"The diary of {client.scope} has no entry{f' for {day}' if day else ''}.", err=True)


def _parse_day(day: str, today: date) -> date:
    try:
        return {"today": today, "yesterday": today - timedelta(days=1)}.get(day.lower()) or date.fromisoformat(day)
    except ValueError:
        raise UsageError(f"{day!r} is not a date such as 2026-03-02, today or yesterday") from None


def _week_lines(week: Week) -> Iterator[str]:
    def line(measure: Measure, style: str) -> str:
        usual = "nothing earlier to compare with" if measure.usual is None else f"usually {measure.usual:{style}}"
        return f"  {measure.name}: {measure.week:{style}} ({usual})"

    yield f"{week.first} to {week.last}, against up to {USUAL_WEEKS} weeks before"
    yield line(week.sessions, ".0f")
    yield "Themes, by the share of sessions in which they came up"
    yield from [line(each, ".0%") for each in week.themes] or ["  none"]
    yield "Mood, as the mean of each day's highest value"
    yield from [line(each, ".2f") for each in week.moods] or ["  nothing reported, and no corrections"]


@command()
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, help="Most runs.")
def runs(cli: Invocation, limit: int, scope: str | None, as_json: bool) -> None:
    """The newest comes first. It covers every scope, unless one is given."""
    with cli.store_client(scope) as client:
        found = client.runs(limit=limit, below=False)
    zone = cli.settings.zone
    lines = (f"{run.id:>4}  {minute(run.started_at, zone)}  {run.scope}  {run.outcome}: {run.reason}" for run in found)
    show(found, as_json, lines, if_empty="No dreams yet.")


@command()
@click.argument("run_id", metavar="RUN", type=number_type)
def diff(cli: Invocation, run_id: int, scope: str | None, as_json: bool) -> None:
    """RUN is a number from `dreamd runs`. Each change shows the memory before (-) and after (+)."""
    with cli.store_client(scope) as client:
        run = client.diff(run_id)
    if as_json:
        print_json(run)
        return
    click.echo(f"{run.kind.capitalize()} {run.id} over {run.scope}: {run.outcome}: {run.reason}")
    for change in run.changes:
        click.echo()
        print_change(change, cli.settings.zone)
    for refusal in run.refusals:
        click.echo(f"\nrefused to {refusal.operation}: {refusal.reason}\n  {refusal.text}")
