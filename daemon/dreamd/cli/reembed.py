import click

from dreamd.cli.invocation import Invocation, json_option
from dreamd.cli.output import print_json
from dreamd.models.embedder import embedder_for
from dreamd.recall.vectors import reembed
from dreamd.text.clean import counted


@click.command()
@json_option
@click.pass_obj
def command(cli: Invocation, as_json: bool) -> None:
    """If it is interrupted, run it again: it goes on where it stopped."""
    embedder = embedder_for(cli.settings.embedding)
    with cli.open_store(writes=True) as store:
        count = reembed(store, embedder)
    if as_json:
        print_json({"model": embedder.name, "embedded": count})
    else:
        click.echo(f"Embedded {counted(count, 'text')}. The store uses {embedder.name}.")
