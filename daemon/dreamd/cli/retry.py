import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import print_json
from dreamd.store.backlog import clear_failures
from dreamd.store.tables import in_scope, session_failures
from dreamd.text.clean import counted


@click.command()
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, scope: str | None, as_json: bool) -> None:
    """In every scope, unless one is given. `dreamd status` lists them."""
    with cli.open_store(writes=True) as store, store.transaction() as connection:
        count = clear_failures(connection, *([in_scope(session_failures, scope)] if scope else []))
    if as_json:
        print_json({"sessions": count})
    else:
        click.echo(f"The next dream tries {counted(count, 'session')} again.")
