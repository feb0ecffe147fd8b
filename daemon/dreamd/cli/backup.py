from pathlib import Path

import click

from dreamd.cli.invocation import Invocation, json_option
from dreamd.cli.output import print_json
from dreamd.store.transfer import new_backup_path, prune_backups, write_backup


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), required=False)
@json_option
@click.pass_obj
def command(cli: Invocation, file: Path | None, as_json: bool) -> None:
    """Without FILE, into backups/ in dreamd's home, where only the newest are kept. Safe while the service runs."""
    path = file or new_backup_path(cli.home, cli.now)
    with cli.open_store() as store:
        write_backup(store, path)
    if not file:
        prune_backups(cli.home, cli.settings.retention.backups)
    if as_json:
        print_json({"path": str(path)})
    else:
        click.echo(path)
