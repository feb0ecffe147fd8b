from typing import TextIO

import click

from dreamd.app import App
from dreamd.cli.invocation import Invocation, json_option
from dreamd.cli.output import print_json
from dreamd.publish.files import publish
from dreamd.store.scopes import known_scopes
from dreamd.store.transfer import import_lines
from dreamd.text.clean import counted


@click.command()
@click.argument("file", type=click.File(encoding="utf-8-sig"), default="-")
@json_option
@click.pass_obj
def command(cli: Invocation, file: TextIO, as_json: bool) -> None:
    """Reads FILE, or standard input. Either all of it is imported or nothing is."""
    with cli.open_store(writes=True) as store:
        with store.transaction() as connection:
            rows = import_lines(connection, file)
            scopes = known_scopes(connection)
        for scope in scopes:
            publish(App(store, cli.settings, cli.home, cli.now), scope)
    if as_json:
        print_json({"rows": rows, "scopes": scopes})
    else:
        click.echo(f"Imported {counted(rows, 'row')} in {counted(len(scopes), 'scope')}.")
