from datetime import datetime

import click

from dreamd.api import views
from dreamd.cli import Time
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import print_json


@click.command()
@click.option("--all", "everything", is_flag=True, help="Every other tier and status too.")
@click.option("--as-of", type=Time(), help="As memory was at that time.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, everything: bool, as_of: datetime | None, scope: str | None, as_json: bool) -> None:
    """Current long-term and core memories, of the scope and its ancestors."""
    with cli.open_store() as store:
        scope = cli.scope(store, scope)
        with store.transaction() as connection:
            found = views.listed(connection, scope, everything=everything, as_of=as_of and cli.zoned(as_of))
    if as_json:
        print_json(found)
        return
    for memory in found:
        state = f"{memory.tier if memory.status == 'current' else memory.status:10}  " if everything else ""
        click.echo(f"{memory.id}  {memory.kind:10}  {state}{memory.text}")
    if not found:
        click.echo(f"No memories in {scope}.", err=True)
