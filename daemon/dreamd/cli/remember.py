import click

from dreamd.actions.act import acting
from dreamd.actions.remember import remember
from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option("--core", is_flag=True, help="Always in the prompt, and never expires.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, words: tuple[str, ...], core: bool, scope: str | None, as_json: bool) -> None:
    """A memory that TEXT contradicts is superseded. One that already says it is affirmed."""
    with cli.open_app() as app:
        with acting(app, scope := cli.scope_to_write(app.store, scope), "remember") as act:
            remember(act, scope, " ".join(words), core=core)
        finish(app, act, as_json)
