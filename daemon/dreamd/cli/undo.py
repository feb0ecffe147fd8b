import click

from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.curate.undo import undo
from dreamd.store.runs import find_run


@click.command()
@click.argument("run_id", metavar="RUN", type=click.IntRange(1, 10**18))
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, run_id: int, scope: str | None, as_json: bool) -> None:
    """RUN is a number from `dreamd runs`. Later changes stay, and conflicts with them are named. Undo can be undone."""
    with cli.open_desk() as desk:
        with desk.store.transaction() as connection:
            run = find_run(connection, run_id, scope)
        with desk.act(run.scope, "undo") as act:
            undo(act, run)
        finish(desk, act, as_json)
