from dataclasses import asdict
from pathlib import Path

import click

from dreamd.cli.invocation import Invocation, given_sources, json_option, path_type, scope_option
from dreamd.cli.output import intake_line, print_json, report_problems, require_complete
from dreamd.errors import UsageError
from dreamd.intake.ingest import ingest
from dreamd.models.embedder import embedder_for
from dreamd.recall.vectors import fill_vectors


@click.command()
@click.argument("paths", nargs=-1, type=path_type)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, paths: tuple[Path, ...], scope: str | None, as_json: bool) -> None:
    """Without PATHS, reads the configured sources. What is stored can be recalled at once."""
    sources = given_sources(paths, scope) or cli.settings.source
    if not sources:
        raise UsageError(f"give a path, or add a [[source]] to {cli.config_path}")
    with cli.open_store(writes=True) as store:
        intake = ingest(store, sources, cli.settings, cli.home, cli.now)
        report_problems(intake)
        fill_vectors(store, embedder_for(cli.settings.embedding))
    if as_json:
        print_json(asdict(intake))
    else:
        click.echo(intake_line(intake))
    require_complete(intake)
