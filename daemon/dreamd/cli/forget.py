import sys

import click

from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.curate.desk import Act, Desk
from dreamd.curate.forget import find_sessions, forget, forget_sessions
from dreamd.curate.purge import purge_by_id, purge_scope, purge_sessions, purging
from dreamd.errors import UsageError
from dreamd.store.memories import find_memory
from dreamd.text.clean import counted


@click.command()
@click.argument("memory_id", metavar="[ID]", required=False)
@click.option("--session", metavar="NAME", help="A whole session, and the memories that rest on it alone.")
@click.option("--all", "everything", is_flag=True, help="All of the scope that --scope names, and of those below it.")
@click.option("--purge", "erase", is_flag=True, help="Erase it from evidence, history and diary too. There is no undo.")
@click.option("--yes", is_flag=True, help="Do not ask before a purge.")
@scope_option
@json_option
@click.pass_obj
def command(
    cli: Invocation,
    memory_id: str | None,
    session: str | None,
    everything: bool,
    erase: bool,
    yes: bool,
    scope: str | None,
    as_json: bool,
) -> None:
    """It leaves the prompt and recall, with its evidence, and only your asking brings it back."""
    if (memory_id is not None) + (session is not None) + everything != 1:
        raise UsageError("give one of a memory's id, --session NAME and --all")
    if everything and not scope:
        raise UsageError("--all needs --scope, so that it cannot hit the wrong one")
    if erase and not yes and not sys.stdin.isatty():
        raise UsageError("a purge cannot be undone; add --yes")
    with cli.open_desk() as desk:
        if memory_id is not None:
            act = _memory(desk, memory_id, scope, erase, yes)
        else:
            act = _sessions(desk, cli.scope_to_write(desk.store, scope), session, erase, yes)
        finish(desk, act, as_json)


def _memory(desk: Desk, memory_id: str, scope: str | None, erase: bool, yes: bool) -> Act:
    if not erase:
        with desk.act_on(memory_id, scope, "forget") as (act, memory):
            forget(act, memory)
        return act
    if not yes:
        with desk.store.transaction() as connection:
            memory = find_memory(connection, memory_id, scope)
        click.confirm(f"Erase “{memory.text}”, and every sentence that tells of it, for good?", abort=True, err=True)
    return purge_by_id(desk, memory_id, scope)


def _sessions(desk: Desk, scope: str, name: str | None, erase: bool, yes: bool) -> Act:
    with desk.store.transaction() as connection:
        sessions = find_sessions(connection, scope, name)
    if erase and not yes:
        click.confirm(f"Erase {counted(len(sessions), 'session')} of {scope} for good?", abort=True, err=True)
    with purging(desk, scope) if erase else desk.act(scope, "forget") as act:
        (forget_sessions if not erase else purge_scope if name is None else purge_sessions)(act, sessions)
    return act
