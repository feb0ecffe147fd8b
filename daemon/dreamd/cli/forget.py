import sys

import click

from dreamd.actions.act import Act, act_on_each, acting, find_all
from dreamd.actions.forget import forget, forget_sessions
from dreamd.actions.purge import plan_purge, plan_session_purge, purge, purge_scope, purge_sessions, purging
from dreamd.api import records, views
from dreamd.app import App
from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import print_json
from dreamd.errors import UsageError
from dreamd.store.sessions import find_sessions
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
    with cli.open_app() as app:
        scope = scope if ids else cli.scope_to_write(app.store, scope)
        if erase and (dry_run or not yes):
            preview = _preview(app, ids, scope, session, words)
            if dry_run:
                return print_json(preview) if as_json else _print_preview(preview, None)
            _print_preview(preview, _MOST_SHOWN)
            click.confirm("Erase this for good?", abort=True, err=True)
        act = _memories(app, ids, scope, erase, words) if ids else _sessions(app, scope or "", session, erase)
        return finish(app, act, as_json)


def _preview(
    app: App, ids: tuple[str, ...], scope: str | None, session: str | None, words: tuple[str, ...]
) -> records.Erasure:
    named = find_all(app, ids, scope)
    with app.store.transaction() as connection:
        if named:
            return views.erasure(plan_purge(connection, named, words), app.home)
        return views.erasure(plan_session_purge(connection, find_sessions(connection, scope or "", session)), app.home)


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


def _memories(app: App, ids: tuple[str, ...], scope: str | None, erase: bool, words: tuple[str, ...]) -> Act:
    if not erase:
        return act_on_each(app, ids, scope, "forget", forget)
    named = find_all(app, ids, scope)
    with purging(app, named[0].scope) as act:
        purge(act, [each for it in named if (each := act.memory(it.id))], words)
    return act


def _sessions(app: App, scope: str, name: str | None, erase: bool) -> Act:
    with app.store.transaction() as connection:
        sessions = find_sessions(connection, scope, name)
    with purging(app, scope) if erase else acting(app, scope, "forget") as act:
        (forget_sessions if not erase else purge_scope if name is None else purge_sessions)(act, sessions)
    return act
