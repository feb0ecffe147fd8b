import click

from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.curate.undo import undo_by_id


@click.command()
@click.argument("run_id", metavar="RUN", type=click.IntRange(1, 10**18))
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, run_id: int, scope: str | None, as_json: bool) -> None:
    """RUN is a number from `dreamd runs`. Later changes stay, and conflicts with them are named. Undo can be undone."""
    with cli.open_desk() as desk:
        finish(desk, undo_by_id(desk, run_id, scope), as_json)
