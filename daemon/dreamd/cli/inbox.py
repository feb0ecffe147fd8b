"""The inbox command lists what waits for a person, and takes their decisions."""

from collections.abc import Sequence
from datetime import tzinfo

import click

from dreamd.api import records
from dreamd.cli.invocation import Invocation, command, number_type
from dreamd.cli.output import act_lines, minute, print_change, print_json, quote_line, require_written, show
from dreamd.errors import UsageError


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
        click.secho(f"{item.id}  {item.scope}  {minute(item.time, zone)}  {item.reason}", bold=True)
        for change in item.changes:
            print_change(change, zone)
        if item.skill:
            _print_skill(item.skill, zone)
        if item.edit and item.edit.old:
            click.secho(f"- {item.edit.old}", fg="red")
        if item.edit and item.edit.new:
            click.secho(f"+ {item.edit.new}", fg="green")
        click.echo()
    click.echo("Decide with `dreamd inbox apply ITEM` or `reject ITEM`." if items else "Nothing waits.", err=True)


def _print_skill(skill: records.Skill, zone: tzinfo) -> None:
    click.secho(f"+ The skill {skill.name}: {skill.description}", fg="green")
    for number, step in enumerate(skill.steps, 1):
        click.secho(f"+ {number}. {step}", fg="green")
    for source in skill.sources:
        if source.origin == "person":
            click.echo(f"  {quote_line(source, zone)}")
