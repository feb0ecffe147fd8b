from datetime import tzinfo

import click

from dreamd.actions.inbox import decide, take_in_edits
from dreamd.api import records, views
from dreamd.app import App
from dreamd.cli.acts import print_act, require_written
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import minute, print_change, print_json
from dreamd.errors import UsageError
from dreamd.publish.files import skill_text
from dreamd.store.inbox import Item, find_item, is_waiting, load_items
from dreamd.store.tables import inbox, seen_from


@click.command()
@click.argument("action", type=click.Choice(["list", "apply", "reject"], case_sensitive=False), default="list")
@click.argument("numbers", metavar="[ITEM]...", type=click.IntRange(1, 10**18), nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Apply or reject all that is listed.")
@scope_option
@json_option
@click.pass_obj
def command(
    cli: Invocation, action: str, numbers: tuple[int, ...], everything: bool, scope: str | None, as_json: bool
) -> None:
    """Risky proposals and edits of MEMORY.md, of every scope unless one is given. A rejected one does not come back."""
    if action != "list" and bool(numbers) == everything:
        raise UsageError(f"give the numbers of the items to {action}, or --all")
    with cli.open_app() as app:
        if action == "list":
            take_in_edits(app, scope)
        with app.store.transaction() as connection:
            items = [find_item(connection, number, scope) for number in dict.fromkeys(numbers)]
            items = items or load_items(connection, is_waiting, *([seen_from(inbox, scope)] if scope else []))
        if action != "list":
            _decide(app, action, items, as_json)
        elif as_json:
            print_json(list(map(records.Item.of, items)))
        else:
            for item in items:
                _print_item(item, cli.settings.zone)
            click.echo(
                "Decide with `dreamd inbox apply ITEM` or `reject ITEM`." if items else "Nothing waits.", err=True
            )


def _decide(app: App, action: str, items: list[Item], as_json: bool) -> None:
    """One that no longer applies does not hold up the rest."""
    acts, stale = [], []
    for item in items:
        try:
            acts.append(decide(app, item, accept=action == "apply"))
        except UsageError as error:
            stale.append(str(error))
    if as_json:
        print_json(list(map(views.act, acts)))
    for act in () if as_json else acts:
        print_act(act)
    if stale:
        raise UsageError("; ".join(stale))
    require_written(*acts)


def _print_item(item: Item, zone: tzinfo) -> None:
    click.secho(f"{item.id}  {item.scope}  {minute(item.time, zone)}  {item.reason}", bold=True)
    for change in item.changes:
        print_change(records.Change.of(change), zone)
    for line in skill_text(item.skill, zone).splitlines() if item.skill else ():
        click.secho(f"+ {line}", fg="green")
    if item.edit and item.edit.old:
        click.secho(f"- {item.edit.old}", fg="red")
    if item.edit and item.edit.new:
        click.secho(f"+ {item.edit.new}", fg="green")
    click.echo()
