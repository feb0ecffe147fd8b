from functools import partial

import click

from dreamd.actions.act import act_on_each
from dreamd.actions.placement import share
from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--off", is_flag=True, help="Stop sharing them.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, ids: tuple[str, ...], off: bool, scope: str | None, as_json: bool) -> None:
    """A [[target]] in a repository gets no other lines, unless it says personal = true."""
    with cli.open_app() as app:
        finish(app, act_on_each(app, ids, scope, "share", partial(share, shared=not off)), as_json)
