import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import memory_json, print_json
from dreamd.recall.context import context_for


@click.command()
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, scope: str | None, as_json: bool) -> None:
    """The text of MEMORY.md, in tags by which dreamd knows its own words when they come back in a transcript."""
    with cli.open_store() as store:
        scope = cli.scope(store, scope)
        with store.transaction() as connection:
            context = context_for(connection, cli.settings, scope)
    block = f"<dreamd-memory>\n{context.text}</dreamd-memory>"
    if as_json:
        print_json(
            {"scope": scope, "text": block, "memories": list(map(memory_json, context.memories)), "more": context.more}
        )
    else:
        click.echo(block)
