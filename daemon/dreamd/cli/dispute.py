import click

from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.curate.correct import dispute


@click.command()
@click.argument("memory_id", metavar="ID")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, memory_id: str, scope: str | None, as_json: bool) -> None:
    """Recall still finds it, marked. It returns only if you say it again."""
    with cli.open_desk() as desk:
        with desk.act_on(memory_id, scope, "dispute") as (act, memory):
            dispute(act, memory)
        finish(desk, act, as_json)
