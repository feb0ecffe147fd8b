"""These commands look after the store: backup, restore, export, import, reembed and calibrate."""

from pathlib import Path
from typing import TextIO

import click

from dreamd.api.admin import restore_store
from dreamd.cli.invocation import Invocation, command
from dreamd.cli.output import require_written, show
from dreamd.models import embedder
from dreamd.text.clean import counted


@command(scope=False)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), required=False)
def backup(cli: Invocation, file: Path | None, as_json: bool) -> None:
    """Without FILE it writes to backups/ in dreamd's home, which keeps only the newest. The service may go on."""
    with cli.admin() as admin:
        path = admin.backup(file)
    show({"path": path}, as_json, [str(path)])


@command(scope=False)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Replace a store that holds data. It is backed up first.")
def restore(cli: Invocation, file: Path, replace: bool, as_json: bool) -> None:
    """Either all of it is restored or nothing changes. Stop the service first."""
    done = restore_store(cli.settings, cli.home, cli.now, file, replace=replace)
    if done.saved_as:
        click.echo(f"The store as it was is in {done.saved_as}", err=True)
    for token in done.tokens:
        fate = "is valid again" if done.tokens_are_valid else "is left out, since it may have been revoked"
        click.echo(f"The token {token.name} of {token.person} {fate}.", err=True)
    _print_counts("Restored", done.rows, done.scopes, as_json)
    require_written(done.unwritten)


@command(scope=False, json=False)
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def export(cli: Invocation) -> None:
    """Prints the evidence, memories, ledger and vectors of every scope, from one consistent moment."""
    with cli.admin() as admin, admin.exporting() as lines:
        for line in lines:
            click.echo(line)


@command("import", scope=False)
@click.argument("file", type=click.File(encoding="utf-8-sig"), default="-")
def import_(cli: Invocation, file: TextIO, as_json: bool) -> None:
    """Reads FILE, or standard input. Either all of it is imported or nothing is."""
    with cli.admin(writes=True) as admin:
        rows = admin.import_lines(file)
        _print_counts("Imported", rows, admin.scopes(), as_json)


def _print_counts(verb: str, rows: int, scopes: list[str], as_json: bool) -> None:
    line = f"{verb} {counted(rows, 'row')} in {counted(len(scopes), 'scope')}."
    show({"rows": rows, "scopes": scopes}, as_json, [line])


@command(scope=False)
def reembed(cli: Invocation, as_json: bool) -> None:
    """If it is interrupted, run it again: it goes on where it stopped."""
    with cli.admin(writes=True) as admin:
        count, model = admin.reembed(), admin.app.embedder.name
    show({"model": model, "embedded": count}, as_json, [f"Embedded {counted(count, 'text')}. The store uses {model}."])


@command(scope=False)
def calibrate(cli: Invocation, as_json: bool) -> None:
    """Embeds 1,200 made-up sentences, none of yours, and prints lines to put under [embedding]."""
    thresholds = embedder.calibrate(embedder.embedder_for(cli.settings.embedding))
    show(thresholds, as_json, (f"{name} = {value}" for name, value in thresholds.items()))
