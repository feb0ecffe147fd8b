from datetime import date, datetime, time, timedelta

import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import print_json, run_json
from dreamd.errors import UsageError
from dreamd.publish.diary import diary_entry, diary_runs, diary_text
from dreamd.store import tables
from dreamd.store.reflections import load_reflections


@click.command()
@click.argument("day", metavar="[DATE]", required=False)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, day: str | None, scope: str | None, as_json: bool) -> None:
    """Newest first. DATE is YYYY-MM-DD, today or yesterday, and adds the reflection on that day."""
    zone = cli.settings.zone
    conditions = []
    chosen = _date(day, cli.now.astimezone(zone).date()) if day else None
    if chosen:
        midnight = datetime.combine(chosen, time(), zone)
        conditions = [tables.runs.c.started_at >= midnight, tables.runs.c.started_at < midnight + timedelta(days=1)]
    with cli.open_store() as store:
        scope = cli.scope(store, scope)
        with store.transaction() as connection:
            runs = diary_runs(connection, scope, *conditions)
            of_day = (tables.in_scope(tables.reflections, scope), tables.reflections.c.day == chosen)
            reflections = load_reflections(connection, *of_day) if chosen else []
            if as_json:
                days = [{"kind": "reflection", "day": str(each.day), "text": each.text} for each in reflections]
                print_json(days + [run_json(run) | {"text": diary_entry(connection, run, zone)} for run in runs])
            elif runs or reflections:
                parts = [f"{each.day}: {each.text}\n" for each in reflections]
                click.echo(
                    "\n".join([*parts, *([diary_text(connection, scope, runs, zone)] if runs else [])]), nl=False
                )
            else:
                click.echo(f"The diary of {scope} has no entry{f' for {day}' if day else ''}.", err=True)


def _date(day: str, today: date) -> date:
    try:
        found = {"today": today, "yesterday": today - timedelta(days=1)}.get(day.lower()) or date.fromisoformat(day)
    except ValueError:
        raise UsageError(f"{day!r} is not a date such as 2026-03-02, today or yesterday") from None
    return min(found, date.max - timedelta(days=2))
