import click

from dreamd.actions.act import act_on_each
from dreamd.actions.correct import dispute
from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, ids: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """Recall still finds it, marked. It returns only if you say it again."""
    with cli.open_app() as app:
        finish(app, act_on_each(app, ids, scope, "dispute", dispute), as_json)
