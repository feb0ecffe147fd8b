import click

from dreamd.actions.placement import rename
from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, parsed_scope


@click.command()
@click.argument("old", callback=parsed_scope)
@click.argument("new", callback=parsed_scope)
@json_option
@click.pass_obj
def command(cli: Invocation, old: str, new: str, as_json: bool) -> None:
    """With the scopes below it. Directories and transcripts that led to OLD lead to NEW from then on."""
    with cli.open_app() as app:
        finish(app, rename(app, old, new), as_json)
