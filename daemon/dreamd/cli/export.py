import click

from dreamd.cli.invocation import Invocation
from dreamd.store.transfer import export_lines


@click.command()
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
@click.pass_obj
def command(cli: Invocation) -> None:
    """Evidence, memories, ledger and vectors of every scope, from one consistent moment."""
    with cli.open_store() as store, store.transaction() as connection:
        for line in export_lines(connection):
            click.echo(line)
