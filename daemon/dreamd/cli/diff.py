import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import entry_json, print_change, print_json, run_json, source_json
from dreamd.store import ledger, tables
from dreamd.store.runs import find_run, load_refusals, of_run


@click.command()
@click.argument("run_id", metavar="RUN", type=click.IntRange(1, 10**18))
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, run_id: int, scope: str | None, as_json: bool) -> None:
    """RUN is a number from `dreamd runs`. Each change shows the memory before (-) and after (+)."""
    with cli.open_store() as store, store.transaction() as connection:
        run = find_run(connection, run_id, scope)
        entries = ledger.entries(connection, of_run(tables.ledger, run))
        refusals = load_refusals(connection, run)
    if as_json:
        refused = [vars(refusal) | {"evidence": list(map(source_json, refusal.evidence))} for refusal in refusals]
        print_json(run_json(run) | {"changes": list(map(entry_json, entries)), "refusals": refused})
        return
    click.echo(f"{run.kind.capitalize()} {run.id} over {run.scope}: {run.outcome}: {run.reason}")
    for change in (entry.change for entry in entries):
        click.echo()
        print_change(change, cli.settings.zone)
    for refusal in refusals:
        click.echo(f"\nrefused to {refusal.operation}: {refusal.reason}\n  {refusal.text}")
