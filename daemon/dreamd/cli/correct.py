import click

from dreamd.actions.act import acting_on
from dreamd.actions.correct import correct
from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option


@click.command()
@click.argument("memory_id", metavar="ID")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, memory_id: str, words: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """No dream rewrites the correction, and nothing said before it brings the old memory back."""
    with cli.open_app() as app:
        with acting_on(app, memory_id, scope, "correct") as (act, memory):
            correct(act, memory, " ".join(words))
        finish(app, act, as_json)
