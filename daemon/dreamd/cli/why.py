import click

from dreamd.api import views
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import minute, print_json, quote_line
from dreamd.store.memories import find_memory


@click.command()
@click.argument("memory_id", metavar="ID")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, memory_id: str, scope: str | None, as_json: bool) -> None:
    """ID may be shortened while it names one memory. For an episodic one, shows what holds it back."""
    zone = cli.settings.zone
    with cli.open_store() as store, store.transaction() as connection:
        stored = find_memory(connection, memory_id, scope)
        memory, related = views.explanation(connection, stored, cli.now, zone), views.related_to(connection, stored)
    if as_json:
        print_json(memory)
        return
    status = f"superseded by {memory.superseded_by}" if memory.status == "superseded" else memory.status
    click.echo(f"{memory.text}\n{memory.id}: {memory.tier} {memory.kind} in {memory.scope}, {status}")
    until = f" until {memory.true_until.astimezone(zone).date()}" if memory.true_until else ""
    click.echo(f"True from {memory.true_from.astimezone(zone).date()}{until}")
    sections = {
        "Sources": [quote_line(source, zone) for source in memory.sources],
        "History": [
            f"{minute(entry.time, zone)}  {entry.actor}, run {entry.run}  {entry.operation}: {entry.reason}"
            for entry in memory.history
        ],
        "Related": [f"{other.id}  {other.text}" for other in related],
        "Held back" if memory.held_back else "Scores": [memory.held_back or memory.scores.shortfall],
    }
    for heading, lines in sections.items():
        if lines:
            click.echo("\n  ".join([f"\n{heading}", *lines]))
