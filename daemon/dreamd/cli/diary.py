from dataclasses import asdict
from datetime import date, timedelta

import click

from dreamd.api import records, views
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import print_json
from dreamd.errors import UsageError
from dreamd.publish.diary import USUAL_WEEKS, Measure, Week, diary_heading, read_week


@click.command()
@click.argument("day", metavar="[DATE]", required=False)
@click.option("--week", is_flag=True, help="Set the themes and mood of the seven days up to DATE against the usual.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, day: str | None, week: bool, scope: str | None, as_json: bool) -> None:
    """Newest first. DATE is YYYY-MM-DD, today or yesterday, and adds the reflection on that day."""
    zone = cli.settings.zone
    today = cli.now.astimezone(zone).date()
    chosen = _date(day, today) if day else None
    with cli.open_store() as store:
        scope = cli.scope(store, scope)
        with store.transaction() as connection:
            if week:
                _print_week(read_week(connection, scope, chosen or today, zone), as_json)
                return
            found = views.diary(connection, scope, zone, chosen)
    if as_json:
        print_json(found)
    elif found:
        days = [f"{each.day}: {each.text}\n" for each in found if isinstance(each, records.Reflection)]
        entries = [each.text for each in found if isinstance(each, records.DiaryEntry)]
        click.echo("\n".join([*days, *([diary_heading(scope), *entries] if entries else [])]), nl=False)
    else:
        click.echo(f"The diary of {scope} has no entry{f' for {day}' if day else ''}.", err=True)


def _print_week(week: Week, as_json: bool) -> None:
    if as_json:
        print_json(asdict(week))
        return

    def line(measure: Measure, style: str) -> str:
        usual = "nothing earlier to compare with" if measure.usual is None else f"usually {measure.usual:{style}}"
        return f"  {measure.name}: {measure.week:{style}} ({usual})"

    click.echo(f"{week.first} to {week.last}, against up to {USUAL_WEEKS} weeks before\n{line(week.sessions, '.0f')}")
    click.echo("Themes, by the share of sessions in which they came up")
    click.echo("\n".join(line(each, ".0%") for each in week.themes) or "  none")
    click.echo("Mood, as the mean of each day's highest value")
    click.echo("\n".join(line(each, ".2f") for each in week.moods) or "  nothing reported, and no corrections")


def _date(day: str, today: date) -> date:
    try:
        found = {"today": today, "yesterday": today - timedelta(days=1)}.get(day.lower()) or date.fromisoformat(day)
    except ValueError:
        raise UsageError(f"{day!r} is not a date such as 2026-03-02, today or yesterday") from None
    return max(date(1971, 1, 1), min(found, date.max - timedelta(days=2)))
