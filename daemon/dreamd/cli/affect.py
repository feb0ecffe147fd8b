import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import print_json
from dreamd.errors import UsageError
from dreamd.store.affect import load_affects, report
from dreamd.store.scopes import add_scope


@click.command()
@click.argument("name", required=False)
@click.argument("value", type=float, required=False)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, name: str | None, value: float | None, scope: str | None, as_json: bool) -> None:
    """VALUE is from 0 to 1. REM lets it decay, and runs early when it reaches its threshold."""
    if name is not None and value is None:
        raise UsageError("give a value after the name, as in `dreamd affect curiosity 0.6`")
    with cli.open_store(writes=name is not None) as store:
        scope = cli.scope_to_write(store, scope)
        with store.transaction() as connection:
            if name is not None and value is not None:
                report(connection, cli.settings, scope, name, value, cli.now)
                add_scope(connection, scope)
            affects = load_affects(connection, scope)
    if as_json:
        print_json(affects)
    else:
        click.echo(
            "\n".join(f"{each:.2f}  {key}" for key, each in affects.items()) or f"{scope} has no affect values.",
            err=not affects,
        )
