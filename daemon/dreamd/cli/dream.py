"""These commands read transcripts and dream over them: dream, ingest, read and retry."""

import textwrap
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

import click

from dreamd.api.admin import Admin, Dream
from dreamd.cli.invocation import Invocation, Time, command, given_sources, path_type
from dreamd.cli.output import intake_line, minute, print_json, print_json_array, report_problems, require_complete, show
from dreamd.config.home import Home
from dreamd.errors import DreamdError, LockedError, UsageError
from dreamd.intake.ingest import Intake, read_sources
from dreamd.scopes import person_of
from dreamd.text.clean import counted

_MOST_NAMED = 10
# Fewer passages than this are embedded within a second or so.
_WORTH_ANNOUNCING = 50
_MESSAGE_FIELDS = ("session", "id", "time", "role", "origin", "speaker", "scope", "kind", "tags", "text")


@command()
@click.argument("paths", nargs=-1, type=path_type)
@click.option("--dry-run", is_flag=True, help="Show what the dream would do, and keep nothing.")
@click.option("--spend", is_flag=True, help="Let a dry run call the chat model, after stating its estimate.")
@click.option("--if-due", is_flag=True, help="Obey the time and session gates, whatever the schedule.")
@click.option("--again", is_flag=True, help="Dream the stored evidence anew, as after adding a chat model.")
@click.option("--since", type=Time(), metavar="DATE", help="With --again, only what was said from this date on.")
def dream(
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
    """Reads PATHS and the configured sources. With --scope, PATHS are filed under that scope and only it is dreamed.

    Every scope's memory is published first. The messages are then embedded for recall, newest first. That part can be
    interrupted: the next dream or the service goes on with it.
    """
    if (since and not again) or (again and if_due):
        raise UsageError("--since needs --again, and --again cannot be combined with --if-due")
    sources = [*given_sources(paths, scope), *(cli.settings.source if cli.settings.enabled or not if_due else ())]
    dreams, locked = [], []
    if dry_run:
        click.echo("Dry run: nothing below is kept.", err=True)
    with cli.admin(writes=not dry_run) as real, real.dry_run() if dry_run else nullcontext(real) as admin:
        intake = admin.ingest(sources)
        report_problems(intake)
        if sources:
            click.echo(intake_line(intake), err=as_json)
        scopes = admin.scopes(scope)
        for each in scopes if again else ():
            admin.queue_again(each, since and cli.zoned(since))
        if dry_run and cli.settings.chat.is_set:
            _print_estimates({each: admin.estimate(each, gated=if_due) for each in scopes}, spend, as_json)
            if not spend:
                return
        for each in scopes:
            try:
                dreams.append(admin.dream(each, gated=if_due))
            except LockedError as error:
                locked.append(str(error))
                continue
            if not as_json:
                click.echo("\n".join(_dream_lines(dreams[-1], cli.home, dry_run)))
        if as_json:
            print_json([each.run.model_dump() | ({"preview": each.preview} if dry_run else {}) for each in dreams])
        failed = [f"{each.run.scope}: {each.run.reason}" for each in dreams if each.run.outcome == "failed"]
        if dreams and not dry_run:
            is_ready = not (failed or locked) and any(each.run.outcome != "skipped" for each in dreams)
            try:
                _embed(admin, scope and person_of(scopes[0]), "Memory is ready. " if is_ready else "")
            except DreamdError as error:
                if not any(str(error.__cause__) in reason for reason in failed):
                    failed.append(str(error))

    if not scopes:
        click.echo(f"Nothing to dream about. Give a path, or add a [[source]] to {cli.config_path}.", err=True)
    if failed:
        raise DreamdError("; ".join([*failed, *locked, *map(str, intake.failures)]))
    require_complete(intake)
    if locked:
        raise LockedError("; ".join(locked))


def _embed(admin: Admin, person: str | None, opening: str) -> None:
    """Completes the search index, unless it is interrupted. `opening` tells the user what is done already."""

    def left() -> str:
        waiting = counted(admin.unembedded(person), "passage")
        return f"Recall finds {waiting} by words alone until `dreamd dream` or the service has embedded the rest"

    try:
        if (waiting := admin.unembedded(person)) >= _WORTH_ANNOUNCING:
            click.echo(f"{opening}Embedding {waiting:,} passages for recall, newest first; Ctrl-C is safe.", err=True)
        admin.embed(person)
    except KeyboardInterrupt:
        click.echo(f"\n{opening}Embedding was interrupted. {left()}.", err=True)
    except DreamdError as error:
        raise type(error)(f"{opening}The search index is incomplete: {error}. {left()}") from error
    else:
        if waiting >= _WORTH_ANNOUNCING:
            click.echo("The search index is complete.", err=True)


def _dream_lines(dream: Dream, home: Home, dry_run: bool) -> Iterator[str]:
    run = dream.run
    yield f"{run.scope}: {run.outcome}: {run.reason}"
    if dream.preview:
        yield f"\n{dream.preview}"
    for change in dream.retired[:_MOST_NAMED]:
        # What was to be forgotten is not said again.
        yield f"  {change.new.status}: {change.memory} {'' if change.operation == 'forget' else change.new.text}"
    if rest := dream.retired[_MOST_NAMED:]:
        yield f"  And {len(rest):,} more: see `dreamd diff {run.id}`."
    if run.outcome in ("dreamed", "partial") and not dry_run:
        yield f"  {home.scope_folder(run.scope)}/MEMORY.md and DREAMS.md"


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


@command()
@click.argument("paths", nargs=-1, type=path_type)
def ingest(cli: Invocation, paths: tuple[Path, ...], scope: str | None, as_json: bool) -> None:
    """Without PATHS, reads the configured sources. What is stored can be recalled at once."""
    sources = given_sources(paths, scope) or cli.settings.source
    if not sources:
        raise UsageError(f"give a path, or add a [[source]] to {cli.config_path}")
    with cli.admin(writes=True) as admin:
        intake = admin.ingest(sources)
        report_problems(intake)
        show(intake, as_json, [intake_line(intake)])
        _embed(admin, None, "The messages are stored. ")
    require_complete(intake)


@command()
@click.argument("paths", nargs=-1, required=True, type=path_type)
def read(cli: Invocation, paths: tuple[Path, ...], scope: str | None, as_json: bool) -> None:
    """Secrets are redacted and copies removed, as they are before anything is stored."""
    intake = Intake()
    messages = read_sources(given_sources(paths, scope), cli.settings, cli.home, intake)
    if as_json:
        print_json_array({name: getattr(message, name) for name in _MESSAGE_FIELDS} for message in messages)
    else:
        for message in messages:
            who = f"{message.speaker or message.role} ({message.origin})"
            click.echo(f"{minute(message.time, cli.settings.zone)}  {who}  {message.scope}  {message.kind}")
            click.echo(textwrap.indent(message.text, "    "))
    report_problems(intake)
    require_complete(intake)


@command()
def retry(cli: Invocation, scope: str | None, as_json: bool) -> None:
    """Covers every scope, unless one is given. `dreamd status` lists the sessions."""
    with cli.store_client(scope, writes=True) as client:
        count = client.retry()
    show({"sessions": count}, as_json, [f"The next dream tries {counted(count, 'session')} again."])
