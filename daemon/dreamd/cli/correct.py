import click

from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.curate.correct import correct


@click.command()
@click.argument("memory_id", metavar="ID")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, memory_id: str, words: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """No dream rewrites the correction, and nothing said before it brings the old memory back."""
    with cli.open_desk() as desk:
        with desk.act_on(memory_id, scope, "correct") as (act, memory):
            correct(act, memory, " ".join(words))
        finish(desk, act, as_json)
