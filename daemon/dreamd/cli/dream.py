from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

import click

from dreamd.api import records, views
from dreamd.app import App
from dreamd.cli import Time
from dreamd.cli.invocation import Invocation, given_sources, json_option, path_type, scope_option
from dreamd.cli.output import intake_line, print_json, report_problems, require_complete
from dreamd.dream.run import dream_again, estimate_dream, preview_dream, run_dream
from dreamd.errors import DreamdError, LockedError, UsageError
from dreamd.intake.ingest import ingest
from dreamd.store.database import Store
from dreamd.store.renames import present_name
from dreamd.store.runs import Run
from dreamd.store.scopes import known_scopes
from dreamd.text.clean import counted

_MOST_NAMED = 10


@click.command()
@click.argument("paths", nargs=-1, type=path_type)
@click.option("--dry-run", is_flag=True, help="Show what the dream would do, and keep nothing.")
@click.option("--spend", is_flag=True, help="Let a dry run call the chat model, after stating its estimate.")
@click.option("--if-due", is_flag=True, help="Obey the time and session gates, whatever the schedule.")
@click.option("--again", is_flag=True, help="Dream the stored evidence anew, as after adding a chat model.")
@click.option("--since", type=Time(), metavar="DATE", help="With --again, only what was said from this date on.")
@scope_option
@json_option
@click.pass_obj
def command(
    cli: Invocation,
    paths: tuple[Path, ...],
    dry_run: bool,
    spend: bool,
    if_due: bool,
    again: bool,
    since: datetime | None,
    scope: str | None,
    as_json: bool,
) -> None:
    """Reads PATHS and the configured sources. With --scope, PATHS are filed under that scope and only it is dreamed."""
    if (since and not again) or (again and if_due):
        raise UsageError("--since needs --again, and --again cannot be combined with --if-due")
    sources = [*given_sources(paths, scope), *(cli.settings.source if cli.settings.enabled or not if_due else ())]
    dreams: list[tuple[Run, str]] = []
    locked = []
    if dry_run:
        click.echo("Dry run: nothing below is kept.", err=True)
    with cli.open_store(writes=not dry_run) as real, real.dry_run() if dry_run else nullcontext(real) as store:
        intake = ingest(store, sources, cli.settings, cli.home, cli.now)
        report_problems(intake)
        if sources:
            click.echo(intake_line(intake), err=as_json)
        with store.transaction() as connection:
            scope = scope and present_name(connection, scope)
            scopes = [known for known in known_scopes(connection) if scope in (None, known)]
        app = App(store, cli.settings, cli.home, cli.now)
        for each in scopes if again else ():
            dream_again(app, each, since and cli.zoned(since))
        if dry_run and cli.settings.chat.is_set:
            estimates = {each: estimate_dream(app, each, gated=if_due) for each in scopes}
            _print_estimates(estimates, spend, as_json)
            if not spend:
                return
        for each in scopes:
            try:
                run, entry = (
                    preview_dream(app, each, real, gated=if_due)
                    if dry_run
                    else (run_dream(app, each, gated=if_due), "")
                )
            except LockedError as error:
                locked.append(str(error))
                continue
            dreams.append((run, entry))
            if not as_json:
                click.echo(f"{run.scope}: {run.outcome}: {run.reason}" + (f"\n\n{entry}" if entry else ""))
                if run.outcome in ("dreamed", "partial") and not dry_run:
                    _print_retired(store, run)
                    click.echo(f"  {cli.home.scope_folder(run.scope)}/MEMORY.md and DREAMS.md")

    if as_json:
        print_json(
            [records.Run.of(run).model_dump() | ({"preview": entry} if dry_run else {}) for run, entry in dreams]
        )
    if not scopes:
        click.echo(f"Nothing to dream about. Give a path, or add a [[source]] to {cli.config_path}.", err=True)
    if failed := [f"{run.scope}: {run.reason}" for run, _ in dreams if run.outcome == "failed"]:
        raise DreamdError("; ".join([*failed, *locked, *map(str, intake.failures)]))
    require_complete(intake)
    if locked:
        raise LockedError("; ".join(locked))


def _print_retired(store: Store, run: Run) -> None:
    with store.transaction() as connection:
        changes = views.diff(connection, run).changes
    gone = [each for each in changes if each.old and each.old.tier != "episodic" and each.new.status != each.old.status]
    for change in gone[:_MOST_NAMED]:
        # What was to be forgotten is not said again.
        click.echo(f"  {change.new.status}: {change.memory} {'' if change.operation == 'forget' else change.new.text}")
    if gone[_MOST_NAMED:]:
        click.echo(f"  And {len(gone) - _MOST_NAMED:,} more: see `dreamd diff {run.id}`.")


def _print_estimates(estimates: dict[str, tuple[int, int]], spend: bool, as_json: bool) -> None:
    for scope, (calls, tokens) in estimates.items():
        click.echo(f"{scope}: about {tokens:,} tokens in {counted(calls, 'call')}.", err=as_json)
    if spend:
        return
    click.echo("Nothing was sent. Add --spend to preview the dream; the replies are kept for the real one.", err=True)
    if as_json:
        skipped = {"id": None, "outcome": "skipped", "reason": "a dry run without --spend"}
        costs = [{"scope": scope, "calls": calls, "tokens": tokens} for scope, (calls, tokens) in estimates.items()]
        print_json([skipped | cost for cost in costs])
