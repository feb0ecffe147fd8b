import click

from dreamd.cli.invocation import Invocation, json_option
from dreamd.cli.output import print_json
from dreamd.models.embedder import calibrate, embedder_for


@click.command()
@json_option
@click.pass_obj
def command(cli: Invocation, as_json: bool) -> None:
    """Embeds 1,200 made-up sentences, none of yours, and prints lines to put under [embedding]."""
    thresholds = calibrate(embedder_for(cli.settings.embedding))
    if as_json:
        print_json(thresholds)
    else:
        click.echo("\n".join(f"{name} = {value}" for name, value in thresholds.items()))
