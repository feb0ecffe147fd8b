import click

from dreamd.cli.invocation import Invocation, json_option
from dreamd.cli.output import print_json
from dreamd.store.schedule import set_paused


@click.command()
@click.option("--end", is_flag=True, help="Go on dreaming.")
@json_option
@click.pass_obj
def command(cli: Invocation, end: bool, as_json: bool) -> None:
    """On every host that uses this store. The service's running job is rolled back. A dream by hand still works."""
    with cli.open_store(writes=True) as store, store.transaction() as connection:
        set_paused(connection, None if end else cli.now)
    if as_json:
        print_json({"paused": not end})
    else:
        click.echo("The pause is over." if end else "Paused until `dreamd pause --end`.")
