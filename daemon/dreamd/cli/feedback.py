import click

from dreamd.actions.act import acting
from dreamd.actions.remember import feedback
from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option


@click.command()
@click.argument("thumb", type=click.Choice(["up", "down"], case_sensitive=False))
@click.argument("words", metavar="[TEXT]", nargs=-1)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, thumb: str, words: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """After down, TEXT says what should have happened and is a rule at once. Any other thumb is only evidence."""
    with cli.open_app() as app:
        with acting(app, scope := cli.scope_to_write(app.store, scope), "feedback") as act:
            feedback(act, scope, up=thumb == "up", text=" ".join(words))
        finish(app, act, as_json)
