import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import minute, print_json
from dreamd.store.affect import add_focus, clear_focus, load_focus
from dreamd.store.scopes import add_scope


@click.command()
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option("--clear", is_flag=True, help="Drop the notes so far.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, words: tuple[str, ...], clear: bool, scope: str | None, as_json: bool) -> None:
    """Notes on what is being worked on. They are no evidence, and REM clears them."""
    with cli.open_store(writes=bool(words) or clear) as store:
        scope = cli.scope_to_write(store, scope)
        with store.transaction() as connection:
            if clear:
                clear_focus(connection, scope)
            if words:
                add_focus(connection, scope, " ".join(words), cli.now)
                add_scope(connection, scope)
            notes = load_focus(connection, scope)
    if as_json:
        print_json(list(map(vars, notes)))
    else:
        lines = [f"{minute(note.time, cli.settings.zone)}  {note.text}" for note in notes]
        click.echo("\n".join(lines) or f"{scope} has no focus notes.", err=not notes)
