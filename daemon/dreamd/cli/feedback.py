import click

from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.curate.feedback import feedback


@click.command()
@click.argument("thumb", type=click.Choice(["up", "down"], case_sensitive=False))
@click.argument("words", metavar="[TEXT]", nargs=-1)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, thumb: str, words: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """After down, TEXT says what should have happened and is a rule at once. Any other thumb is only evidence."""
    with cli.open_desk() as desk:
        with desk.act(scope := cli.scope_to_write(desk.store, scope), "feedback") as act:
            feedback(act, scope, up=thumb == "up", text=" ".join(words))
        finish(desk, act, as_json)
