from datetime import timedelta

import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import minute, print_json
from dreamd.dream.gates import MOST_BUSY_MINUTES
from dreamd.store.scopes import declare_busy


@click.command()
@click.argument("minutes", type=click.IntRange(0, MOST_BUSY_MINUTES), default=30)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, minutes: int, scope: str | None, as_json: bool) -> None:
    """For MINUTES (30 unless given, at most 240), in the scope and those below it. 0 ends the wait."""
    until = cli.now + timedelta(minutes=minutes)
    with cli.open_store(writes=True) as store:
        scope = cli.scope(store, scope)
        with store.transaction() as connection:
            declare_busy(connection, scope, until)
    if as_json:
        print_json({"scope": scope, "until": until})
    else:
        click.echo(
            f"Dreams over {scope} wait until {minute(until, cli.settings.zone)}."
            if minutes
            else f"{scope} is not busy."
        )
