"""These commands change memory by hand, or decide on what waits in the inbox."""

import sys
from collections.abc import Iterator, Sequence
from datetime import tzinfo

import click

from dreamd.api import records
from dreamd.cli.invocation import Invocation, command, number_type, parsed_scope
from dreamd.cli.output import (
    act_lines,
    print_item,
    print_json,
    require_written,
    show,
    show_act,
)
from dreamd.errors import UsageError
from dreamd.text.clean import counted, one_line

_MOST_SHOWN, _WIDTH = 40, 200


@command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option("--core", is_flag=True, help="Always in the prompt, and never expires.")
def remember(cli: Invocation, words: tuple[str, ...], core: bool, scope: str | None, as_json: bool) -> None:
    """A memory that TEXT contradicts is superseded. One that already says it is affirmed."""
    with cli.client(scope, writes=True) as client:
        show_act(client.remember(" ".join(words), core=core), as_json)


@command()
@click.argument("memory_id", metavar="ID")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
def correct(cli: Invocation, memory_id: str, words: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """No dream rewrites the correction, and nothing said before it brings the old memory back."""
    with cli.store_client(scope, writes=True) as client:
        show_act(client.correct(memory_id, " ".join(words)), as_json)


@command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def dispute(cli: Invocation, ids: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """Recall still finds it, marked. It returns only if you say it again."""
    with cli.store_client(scope, writes=True) as client:
        show_act(client.dispute(*ids), as_json)


@command()
@click.argument("thumb", type=click.Choice(["up", "down"], case_sensitive=False))
@click.argument("words", metavar="[TEXT]", nargs=-1)
def feedback(cli: Invocation, thumb: str, words: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """After down, TEXT says what should have happened and is a rule at once. Any other thumb is only evidence."""
    with cli.client(scope, writes=True) as client:
        show_act(client.feedback(up=thumb == "up", text=" ".join(words)), as_json)


@command()
@click.argument("run_id", metavar="RUN", type=number_type)
def undo(cli: Invocation, run_id: int, scope: str | None, as_json: bool) -> None:
    """RUN is a number from `dreamd runs`. Later changes stay, and conflicts with them are named. Undo can be undone."""
    with cli.store_client(scope, writes=True) as client:
        show_act(client.undo(run_id), as_json)


@command()
@click.argument("memory_id", metavar="ID")
@click.argument("target", metavar="SCOPE", callback=parsed_scope)
def move(cli: Invocation, memory_id: str, target: str, scope: str | None, as_json: bool) -> None:
    """Move it to `me` for all of your projects to see it. It gets a new id."""
    with cli.store_client(scope, writes=True) as client:
        show_act(client.move(memory_id, target), as_json)


@command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--off", is_flag=True, help="Stop sharing them.")
def share(cli: Invocation, ids: tuple[str, ...], off: bool, scope: str | None, as_json: bool) -> None:
    """A [[target]] in a repository gets no other lines, unless it says personal = true."""
    with cli.store_client(scope, writes=True) as client:
        show_act(client.share(*ids, shared=not off), as_json)


@command(scope=False)
@click.argument("old", callback=parsed_scope)
@click.argument("new", callback=parsed_scope)
def rename(cli: Invocation, old: str, new: str, as_json: bool) -> None:
    """The scopes below it follow. Directories and transcripts that led to OLD lead to NEW from then on."""
    with cli.store_client(None, writes=True) as client:
        show_act(client.rename(old, new), as_json)


@command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--session", metavar="NAME", help="A whole session, and the memories that rest on it alone.")
@click.option("--all", "everything", is_flag=True, help="All of the scope that --scope names, and of those below it.")
@click.option("--purge", "erase", is_flag=True, help="Erase it from evidence, history and diary too. There is no undo.")
@click.option("--word", "words", multiple=True, help="With --purge ID, also erase this word everywhere. Repeatable.")
@click.option("--dry-run", is_flag=True, help="With --purge, show all that would be erased, and change nothing.")
@click.option("--yes", is_flag=True, help="Do not ask before a purge.")
def forget(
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
    if ((dry_run or words) and not erase) or (words and not ids):
        raise UsageError("--dry-run needs --purge, and --word needs that and an id")
    if erase and not (yes or dry_run or sys.stdin.isatty()):
        raise UsageError("a purge cannot be undone; add --yes, or --dry-run to see what it would erase")
    with (cli.store_client if ids else cli.client)(scope, writes=True) as client:
        if not erase:
            return show_act(client.forget(*ids) if ids else client.forget_session(session), as_json)
        if dry_run or not yes:
            preview = client.preview_purge(*ids, words=words) if ids else client.preview_purge_session(session)
            if dry_run:
                return show(preview, as_json, _preview_lines(preview, None))
            click.echo("\n".join(_preview_lines(preview, _MOST_SHOWN)), err=True)
            click.confirm("Erase this for good?", abort=True, err=True)
        return show_act(client.purge(*ids, words=words) if ids else client.purge_session(session), as_json)


def _preview_lines(preview: records.Erasure, most: int | None) -> Iterator[str]:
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
            yield "\n  ".join([f"{heading}:", *lines[:most], *more])


@command()
@click.argument("action", type=click.Choice(["list", "apply", "reject"], case_sensitive=False), default="list")
@click.argument("numbers", metavar="[ITEM]...", type=number_type, nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Apply or reject all that is listed.")
def inbox(
    cli: Invocation, action: str, numbers: tuple[int, ...], everything: bool, scope: str | None, as_json: bool
) -> None:
    """Covers every scope, or the one given with those above and below it. A rejected item does not come back."""
    if action != "list" and bool(numbers) == everything:
        raise UsageError(f"give the numbers of the items to {action}, or --all")
    with cli.store_client(scope, writes=True) as client:
        if action == "list":
            _print_items(_chosen(client.inbox(), numbers), cli.settings.zone, as_json)
            return
        decided = client.decide_many(None if everything else numbers, apply=action == "apply")
    show(decided.acts, as_json, (line for act in decided.acts for line in act_lines(act)))
    if decided.problems:
        raise UsageError("; ".join(decided.problems))
    require_written(problem for act in decided.acts for problem in act.unwritten)


def _chosen(items: list[records.Item], numbers: Sequence[int]) -> list[records.Item]:
    if missing := set(numbers) - {item.id for item in items}:
        raise UsageError(f"nothing waits under the number {min(missing)}; `dreamd inbox` lists what does")
    return [item for item in items if item.id in numbers or not numbers]


def _print_items(items: list[records.Item], zone: tzinfo, as_json: bool) -> None:
    if as_json:
        print_json(items)
        return
    for item in items:
        print_item(item, zone)
        click.echo()
    click.echo("Decide with `dreamd inbox apply ITEM` or `reject ITEM`." if items else "Nothing waits.", err=True)
