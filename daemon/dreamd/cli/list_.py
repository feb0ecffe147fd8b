from datetime import datetime

import click
from sqlalchemy import select

from dreamd.cli import Time
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import memory_json, print_json
from dreamd.scopes import person_of
from dreamd.store.memories import load_memories, memories_as_of
from dreamd.store.tables import is_lasting, memories, seen_from


@click.command()
@click.option("--all", "everything", is_flag=True, help="Every other tier and status too.")
@click.option("--as-of", type=Time(), help="As memory was at that time.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, everything: bool, as_of: datetime | None, scope: str | None, as_json: bool) -> None:
    """Current long-term and core memories, of the scope and its ancestors."""
    kept = memories.c.status != "purged"
    with cli.open_store() as store:
        scope = cli.scope(store, scope)
        with store.transaction() as connection:
            if as_of:
                ids = connection.scalars(select(memories.c.id).where(seen_from(memories, scope), kept)).all()
                found = memories_as_of(connection, person_of(scope), ids, cli.zoned(as_of))
                found = [memory for memory in found if everything or memory.lasting]
            else:
                found = load_memories(connection, seen_from(memories, scope), kept if everything else is_lasting)
    if as_json:
        print_json([memory_json(memory) for memory in found])
        return
    for memory in found:
        state = f"{memory.tier if memory.status == 'current' else memory.status:10}  " if everything else ""
        click.echo(f"{memory.id}  {memory.kind:10}  {state}{memory.text}")
    if not found:
        click.echo(f"No memories in {scope}.", err=True)
