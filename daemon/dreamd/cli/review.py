"""These commands show how memory is doing, and let a person go through it: review and report."""

from collections.abc import Iterator
from datetime import tzinfo

import click

from dreamd.api import Client, UsageError, records
from dreamd.api.client import MOST_WEEKS
from dreamd.api.review import Action, Outcome, brings_a_line, decide, take_back
from dreamd.cli.invocation import Invocation, command
from dreamd.cli.output import print_item, print_json, quote_line, require_written, show
from dreamd.publish.report import Report
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.text.clean import counted

_KEYS = "k keep   r reword   d drop   a all projects   s share   n next   u undo   q quit"
_ACTIONS: dict[str, Action] = {"k": "keep", "r": "reword", "d": "drop", "a": "everywhere", "s": "share"}
_SYNONYMS = {"\r": "k", "\n": "k", " ": "n", "": "q", "\x1b": "q"}
_QUOTES_SHOWN = 2
Entry = records.Memory | records.Item


@command()
def review(cli: Invocation, scope: str | None, as_json: bool) -> None:
    """One key decides on each new or reworded line, and each item of the inbox. --json only lists them."""
    with cli.store_client(scope, writes=True) as client:
        lines, items = client.unreviewed(), client.inbox()
        if as_json:
            print_json({"memories": lines, "items": items})
        elif lines or items:
            _go_through(client, [*items, *sorted(lines, key=lambda line: line.scope)])
        else:
            click.echo("Nothing is new, and nothing waits.", err=True)


def _go_through(client: Client, entries: list[Entry]) -> None:
    click.echo(_KEYS)
    decided: list[Outcome] = []
    while len(decided) < len(entries):
        entry = entries[len(decided)]
        click.echo(f"\n[{len(decided) + 1}/{len(entries)}] ", nl=False)
        _print_entry(entry, client.settings.zone)
        if (key := _read_key()) == "q":
            break
        if key == "n":
            decided.append(Outcome())
        elif key == "u":
            last = decided.pop() if decided else Outcome()
            _print_outcome(take_back(client, [act.id for act in last.acts], last.kept))
        else:
            text = _new_words(entry) if key == "r" else ""
            _print_outcome(outcome := decide(client, _ACTIONS[key], [entry.id], text=text))
            if outcome.acts or outcome.kept:
                decided.append(outcome)
    click.echo(f"\nWent through {len(decided)} of {len(entries)}.")


def _read_key() -> str:
    while True:
        try:
            key = click.getchar().lower()
        except OSError:
            raise UsageError("review needs a terminal; --json lists what is new") from None
        if (key := _SYNONYMS.get(key, key)) in set("krdasnuq"):
            return key
        click.echo(_KEYS)


def _print_entry(entry: Entry, zone: tzinfo) -> None:
    if isinstance(entry, records.Item):
        print_item(entry, zone)
        return
    click.echo(f"{entry.scope}, {entry.kind}, {counted(len({each.session for each in entry.sources}), 'session')}")
    click.secho(entry.text, bold=True)
    for source in entry.sources[:_QUOTES_SHOWN]:
        click.echo(f"  {quote_line(source, zone)}")


def _new_words(entry: Entry) -> str:
    if isinstance(entry, records.Item) and not brings_a_line(entry):
        return ""
    return str(click.prompt("  New words", default="", show_default=False))


def _print_outcome(outcome: Outcome) -> None:
    """Shows the runs and the person's mistakes. Any other failure ends the review."""
    for act in outcome.acts:
        click.echo("\n".join([f"  Run {act.id}: {act.reason}.", *act.notes]))
    for error in outcome.errors:
        if not isinstance(error, UsageError):
            raise error
        click.secho(f"  {error}", fg="red")
    require_written([why for act in outcome.acts for why in act.unwritten])


@command()
@click.option(
    "--weeks", type=click.IntRange(1, MOST_WEEKS), default=12, show_default=True, help="How far to look back."
)
def report(cli: Invocation, weeks: int, scope: str | None, as_json: bool) -> None:
    """A repeat is a rule or preference said again in another session. It covers all your projects, or --scope."""
    with cli.client(scope or DEFAULT_SCOPE) as client:
        found = client.report(weeks=weeks)
    show(found, as_json, _report_lines(found, cli.settings.zone))


def _report_lines(found: Report, zone: tzinfo) -> Iterator[str]:
    yield "Week of     Messages  Repeats  Per 100  In the prompt  Calls     Tokens"
    for week in found.weeks:
        rate = "-" if week.repeats_per_100 is None else f"{week.repeats_per_100:.1f}"
        counts = f"{week.messages:8,}  {week.repeats:7,}  {rate:>7}  {week.ignored:13,}"
        yield f"{week.week}  {counts}  {week.calls:5,}  {week.tokens:9,}"
    if found.ignored:
        yield "\nThese were in the prompt, and you had to say them again:"
    for line in found.ignored:
        yield f"{line.id}  {line.text}"
        yield f"    {counted(line.times, 'time')}, last on {line.last.astimezone(zone).date()}: “{line.quote}”"
