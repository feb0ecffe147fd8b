import click

from dreamd.actions.undo import undo_by_id
from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option


@click.command()
@click.argument("run_id", metavar="RUN", type=click.IntRange(1, 10**18))
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, run_id: int, scope: str | None, as_json: bool) -> None:
    """RUN is a number from `dreamd runs`. Later changes stay, and conflicts with them are named. Undo can be undone."""
    with cli.open_app() as app:
        finish(app, undo_by_id(app, run_id, scope), as_json)
