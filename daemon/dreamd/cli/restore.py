from pathlib import Path

import click

from dreamd.cli.invocation import Invocation, json_option
from dreamd.cli.output import print_json
from dreamd.dream.stamp import write_stamp
from dreamd.errors import UsageError
from dreamd.publish.files import publish
from dreamd.store.backups import new_backup_path, restore_backup, write_backup
from dreamd.store.locks import pid_lock
from dreamd.store.scope_list import known_scopes
from dreamd.store.transfer import holds_data
from dreamd.text.clean import counted


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Replace a store that holds data. It is backed up first.")
@json_option
@click.pass_obj
def command(cli: Invocation, file: Path, replace: bool, as_json: bool) -> None:
    """Either all of it is restored or nothing changes. Stop the service first."""
    with pid_lock(cli.home.private_folder("locks"), "service", "the service"), cli.open_store(writes=True) as store:
        with store.transaction() as connection:
            in_use, scopes = holds_data(connection), known_scopes(connection)
        if in_use and not replace:
            raise UsageError("this store holds data; add --replace to back it up and replace it")
        if in_use:
            path = new_backup_path(cli.home, cli.now)
            path = path.with_stem(f"before-restore-{path.stem}")
            write_backup(store, path)
            click.echo(f"The store as it was is in {path}", err=True)
        rows = restore_backup(store, file)
        with store.transaction() as connection:
            restored = known_scopes(connection)
        for scope in sorted({*scopes, *restored}):
            publish(store, cli.settings, cli.home, scope, cli.now)
            write_stamp(cli.home, scope, None)  # the next dream sets it from the restored runs
    if as_json:
        print_json({"rows": rows, "scopes": restored})
    else:
        click.echo(f"Restored {counted(rows, 'row')} in {counted(len(restored), 'scope')}.")
