import click

from dreamd.api import records
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import minute, print_json
from dreamd.store import tables
from dreamd.store.runs import load_runs


@click.command()
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, help="Most runs.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, limit: int, scope: str | None, as_json: bool) -> None:
    """Newest first, of every scope unless one is given."""
    with cli.open_store() as store, store.transaction() as connection:
        runs = load_runs(connection, *([tables.in_scope(tables.runs, scope)] if scope else []), limit=limit)
    if as_json:
        print_json(list(map(records.Run.of, runs)))
        return
    for run in runs:
        click.echo(
            f"{run.id:>4}  {minute(run.started_at, cli.settings.zone)}  {run.scope}  {run.outcome}: {run.reason}"
        )
    if not runs:
        click.echo("No dreams yet.", err=True)
