import sys

import click

from dreamd.api import records, views
from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import print_json
from dreamd.curate.desk import Act, Desk
from dreamd.curate.forget import find_sessions, forget, forget_sessions
from dreamd.curate.purge import plan_purge, plan_session_purge, purge, purge_scope, purge_sessions, purging
from dreamd.errors import UsageError
from dreamd.text.clean import counted, one_line

_MOST_SHOWN, _WIDTH = 40, 200


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--session", metavar="NAME", help="A whole session, and the memories that rest on it alone.")
@click.option("--all", "everything", is_flag=True, help="All of the scope that --scope names, and of those below it.")
@click.option("--purge", "erase", is_flag=True, help="Erase it from evidence, history and diary too. There is no undo.")
@click.option("--word", "words", multiple=True, help="With --purge ID, also erase this word everywhere. Repeatable.")
@click.option("--dry-run", is_flag=True, help="With --purge, show all that would be erased, and change nothing.")
@click.option("--yes", is_flag=True, help="Do not ask before a purge.")
@scope_option
@json_option
@click.pass_obj
def command(
    cli: Invocation,
    ids: tuple[str, ...],
    session: str | None,
    everything: bool,
    erase: bool,
    words: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    scope: str | None,
    as_json: bool,
) -> None:
    """It leaves the prompt and recall, with its evidence, and only your asking brings it back."""
    if bool(ids) + (session is not None) + everything != 1:
        raise UsageError("give one of a memory's id, --session NAME and --all")
    if everything and not scope:
        raise UsageError("--all needs --scope, so that it cannot hit the wrong one")
    if ((dry_run or words) and not erase) or (words and not ids) or any(len(word.strip()) < 2 for word in words):
        raise UsageError("--dry-run needs --purge, and --word needs that, an id and two or more characters")
    if erase and not (yes or dry_run or sys.stdin.isatty()):
        raise UsageError("a purge cannot be undone; add --yes, or --dry-run to see what it would erase")
    with cli.open_desk() as desk:
        scope = scope if ids else cli.scope_to_write(desk.store, scope)
        if erase and (dry_run or not yes):
            preview = _preview(desk, ids, scope, session, words)
            if dry_run:
                return print_json(preview) if as_json else _print_preview(preview, None)
            _print_preview(preview, _MOST_SHOWN)
            click.confirm("Erase this for good?", abort=True, err=True)
        act = _memories(desk, ids, scope, erase, words) if ids else _sessions(desk, scope or "", session, erase)
        return finish(desk, act, as_json)


def _preview(
    desk: Desk, ids: tuple[str, ...], scope: str | None, session: str | None, words: tuple[str, ...]
) -> records.Erasure:
    named = desk.find_all(ids, scope)
    with desk.store.transaction() as connection:
        if named:
            return views.erasure(plan_purge(connection, named, words), desk.home)
        return views.erasure(plan_session_purge(connection, find_sessions(connection, scope or "", session)), desk.home)


def _print_preview(preview: records.Erasure, most: int | None) -> None:
    """With a limit it goes before a question, and so to stderr."""
    sections = {
        "Memories to erase": [f"{each.id}  {each.text}" for each in preview.memories],
        "Words to erase wherever they stand": preview.words,
        "Sentences to erase, or to take such a word or a name from": [
            f"{each.session}: {one_line(each.text)[:_WIDTH]}" for each in preview.passages
        ],
        "Alike, and left as they are; add their ids to erase them": [
            f"{it.id}  {it.text}" for it in preview.lookalikes
        ],
        "Left, since you use them in many sessions; add --word to erase them": preview.daily_words,
        "Copies that are left as they are": preview.copies,
    }
    for heading, lines in sections.items():
        more = [f"And {counted(len(lines) - most, 'more', 'more')}: see --dry-run."] if most and lines[most:] else []
        if lines:
            click.echo("\n  ".join([f"{heading}:", *lines[:most], *more]), err=bool(most))


def _memories(desk: Desk, ids: tuple[str, ...], scope: str | None, erase: bool, words: tuple[str, ...]) -> Act:
    if not erase:
        return desk.act_on_each(ids, scope, "forget", forget)
    named = desk.find_all(ids, scope)
    with purging(desk, named[0].scope) as act:
        purge(act, [each for it in named if (each := act.memory(it.id))], words)
    return act


def _sessions(desk: Desk, scope: str, name: str | None, erase: bool) -> Act:
    with desk.store.transaction() as connection:
        sessions = find_sessions(connection, scope, name)
    with purging(desk, scope) if erase else desk.act(scope, "forget") as act:
        (forget_sessions if not erase else purge_scope if name is None else purge_sessions)(act, sessions)
    return act
