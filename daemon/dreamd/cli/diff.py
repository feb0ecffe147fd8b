import click

from dreamd.api import views
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import print_change, print_json
from dreamd.store.runs import find_run


@click.command()
@click.argument("run_id", metavar="RUN", type=click.IntRange(1, 10**18))
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, run_id: int, scope: str | None, as_json: bool) -> None:
    """RUN is a number from `dreamd runs`. Each change shows the memory before (-) and after (+)."""
    with cli.open_store() as store, store.transaction() as connection:
        run = views.diff(connection, find_run(connection, run_id, scope))
    if as_json:
        print_json(run)
        return
    click.echo(f"{run.kind.capitalize()} {run.id} over {run.scope}: {run.outcome}: {run.reason}")
    for change in run.changes:
        click.echo()
        print_change(change, cli.settings.zone)
    for refusal in run.refusals:
        click.echo(f"\nrefused to {refusal.operation}: {refusal.reason}\n  {refusal.text}")
