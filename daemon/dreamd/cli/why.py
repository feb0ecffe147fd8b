from dataclasses import asdict

import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import entry_json, memory_json, minute, print_json, quote_line
from dreamd.dream.scores import load_uses, standing
from dreamd.scopes import person_of
from dreamd.store import ledger, tables
from dreamd.store.memories import find_memory, load_memories
from dreamd.store.tables import memories


@click.command()
@click.argument("memory_id", metavar="ID")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, memory_id: str, scope: str | None, as_json: bool) -> None:
    """ID may be shortened while it names one memory. For an episodic one, shows what holds it back."""
    zone = cli.settings.zone
    with cli.open_store() as store, store.transaction() as connection:
        memory = find_memory(connection, memory_id, scope)
        person = person_of(memory.scope)
        history = ledger.entries(connection, tables.ledger.c.person == person, tables.ledger.c.memory_id == memory.id)
        uses = load_uses(connection, memories.c.person == person, memories.c.id == memory.id)[memory.id]
        linked = memories.c.id.in_(memory.related) | memories.c.related.contains([memory.id])
        related = load_memories(connection, tables.in_scope(memories, memory.scope), linked)
    scores = standing(memory, uses, cli.now, zone)
    waiting = memory.status == "current" and memory.tier == "episodic"
    promise = "the next dream will promote it" + (", if it can win a slot in MEMORY.md" if scores.needs_a_slot else "")
    held_back = (promise if scores.promotion else scores.shortfall) if waiting else None
    if as_json:
        details = {"history": list(map(entry_json, history)), "scores": asdict(scores), "held_back": held_back}
        print_json(memory_json(memory) | details | {"related": [other.id for other in related]})
        return
    status = f"superseded by {memory.superseded_by}" if memory.status == "superseded" else memory.status
    click.echo(f"{memory.text}\n{memory.id}: {memory.tier} {memory.kind} in {memory.scope}, {status}")
    until = f" until {memory.true_until.astimezone(zone).date()}" if memory.true_until else ""
    click.echo(f"True from {memory.true_from.astimezone(zone).date()}{until}")
    sections = {
        "Sources": [quote_line(source, zone) for source in memory.sources],
        "History": [
            f"{minute(entry.time, zone)}  {entry.actor}, run {entry.run_id}  "
            f"{entry.change.operation}: {entry.change.reason}"
            for entry in history
        ],
        "Related": [f"{other.id}  {other.text}" for other in related],
        "Held back" if waiting else "Scores": [held_back or scores.shortfall],
    }
    for heading, lines in sections.items():
        if lines:
            click.echo("\n  ".join([f"\n{heading}", *lines]))
