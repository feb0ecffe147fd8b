import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import entry_json, print_json, quote_line, run_json, source_json
from dreamd.errors import UsageError
from dreamd.store import ledger, tables
from dreamd.store.records import Memory
from dreamd.store.runs import load_refusals, load_runs, of_run


@click.command()
@click.argument("run_id", metavar="RUN", type=click.IntRange(1, 10**18))
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, run_id: int, scope: str | None, as_json: bool) -> None:
    """RUN is a number from `dreamd runs`. Each change shows the memory before (-) and after (+)."""
    with cli.open_store() as store, store.transaction() as connection:
        runs = load_runs(
            connection, tables.runs.c.id == run_id, *([tables.seen_from(tables.runs, scope)] if scope else [])
        )
        if not runs:
            raise UsageError(f"there is no run {run_id}; `dreamd runs` lists them")
        run = runs[0]
        entries = ledger.entries(connection, of_run(tables.ledger, run))
        refusals = load_refusals(connection, run)
    if as_json:
        refused = [vars(refusal) | {"evidence": list(map(source_json, refusal.evidence))} for refusal in refusals]
        print_json(run_json(run) | {"changes": list(map(entry_json, entries)), "refusals": refused})
        return
    click.echo(f"Dream {run.id} over {run.scope}: {run.outcome}: {run.reason}")
    for change in (entry.change for entry in entries):
        click.echo(f"\n{change.operation} {change.new.id}: {change.reason}")
        if change.old and _state(change.old) != _state(change.new):
            click.secho(f"- {_state(change.old)}", fg="red")
        click.secho(f"+ {_state(change.new)}", fg="green")
        for source in change.evidence:
            click.echo(f"  {quote_line(source, cli.settings.zone)}")
    for refusal in refusals:
        click.echo(f"\nrefused to {refusal.operation}: {refusal.reason}\n  {refusal.text}")


def _state(memory: Memory) -> str:
    status = f"superseded by {memory.superseded_by}" if memory.superseded_by else memory.status
    related = f", related to {' '.join(memory.related)}" if memory.related else ""
    return f"{memory.text} [{memory.tier}, {status}{related}]"
