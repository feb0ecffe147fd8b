import click

from dreamd.actions.act import acting_on
from dreamd.actions.placement import move
from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, parsed_scope, scope_option


@click.command()
@click.argument("memory_id", metavar="ID")
@click.argument("target", metavar="SCOPE", callback=parsed_scope)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, memory_id: str, target: str, scope: str | None, as_json: bool) -> None:
    """Move it to `me` for all of your projects to see it. It gets a new id."""
    with cli.open_app() as app:
        with acting_on(app, memory_id, scope, "move") as (act, memory):
            move(act, memory, target)
        finish(app, act, as_json)
