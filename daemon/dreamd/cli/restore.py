from contextlib import ExitStack
from pathlib import Path

import click
from sqlalchemy import exists

from dreamd.app import App
from dreamd.cli.invocation import Invocation, json_option
from dreamd.cli.output import print_json
from dreamd.dream.gates import write_stamp
from dreamd.errors import DreamdError, UsageError
from dreamd.publish.files import publish
from dreamd.store.database import Store
from dreamd.store.locks import pid_lock
from dreamd.store.scopes import known_scopes
from dreamd.store.tables import writers
from dreamd.store.transfer import holds_data, new_backup_path, restore_backup, write_backup
from dreamd.store.writers import register_writer
from dreamd.text.clean import counted


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Replace a store that holds data. It is backed up first.")
@json_option
@click.pass_obj
def command(cli: Invocation, file: Path, replace: bool, as_json: bool) -> None:
    """Either all of it is restored or nothing changes. Stop the service first."""
    with pid_lock(cli.home.private_folder("locks"), "service", "the service"), ExitStack() as stack:
        try:
            store = stack.enter_context(cli.open_store())
            with store.transaction() as connection:
                is_new = not connection.scalar(exists(writers.select()).select())
                register_writer(connection, cli.now)
                scopes = known_scopes(connection)
            _make_way(cli, store, replace)
        except DreamdError as error:
            if isinstance(error, UsageError) or cli.settings.database.url:
                raise
            remedy = f"If the store is damaged, move {cli.home.postgres} aside and run this command again."
            raise DreamdError(f"{error}\n{remedy}") from error
        # A token that the replaced store lacks may have been revoked there.
        with_tokens = is_new or not replace
        rows, tokens = restore_backup(store, file, with_tokens=with_tokens)
        for token in tokens:
            fate = "is valid again" if with_tokens else "is left out, since it may have been revoked"
            click.echo(f"The token {token.name} of {token.person} {fate}.", err=True)
        with store.transaction() as connection:
            restored = known_scopes(connection)
        unwritten = []
        for scope in sorted({*scopes, *restored}):
            unwritten += publish(App(store, cli.settings, cli.home, cli.now), scope)
            write_stamp(cli.home, scope, None)  # the next dream sets it from the restored runs
    if as_json:
        print_json({"rows": rows, "scopes": restored})
    else:
        click.echo(f"Restored {counted(rows, 'row')} in {counted(len(restored), 'scope')}.")
    if unwritten:
        raise DreamdError(f"that is done, but {'; '.join(dict.fromkeys(unwritten))}")


def _make_way(cli: Invocation, store: Store, replace: bool) -> None:
    with store.transaction() as connection:
        if not holds_data(connection):
            return
    if not replace:
        raise UsageError("this store holds data; add --replace to back it up and replace it")
    path = new_backup_path(cli.home, cli.now)
    path = path.with_stem(f"before-restore-{path.stem}")
    write_backup(store, path)
    click.echo(f"The store as it was is in {path}", err=True)
