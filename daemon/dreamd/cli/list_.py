import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import memory_json, print_json
from dreamd.recall.context import lasting_memories
from dreamd.store.memories import load_memories
from dreamd.store.tables import memories, seen_from


@click.command()
@click.option("--all", "everything", is_flag=True, help="Episodic, superseded and faded ones too.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, everything: bool, scope: str | None, as_json: bool) -> None:
    """Current long-term and core memories, of the scope and its ancestors."""
    with cli.open_store() as store:
        scope = cli.scope(store, scope)
        with store.transaction() as connection:
            found = (
                load_memories(connection, seen_from(memories, scope))
                if everything
                else lasting_memories(connection, scope)
            )
    if as_json:
        print_json([memory_json(memory) for memory in found])
        return
    for memory in found:
        state = f"{memory.tier if memory.status == 'current' else memory.status:10}  " if everything else ""
        click.echo(f"{memory.id}  {memory.kind:10}  {state}{memory.text}")
    if not found:
        click.echo(f"No memories in {scope}.", err=True)
