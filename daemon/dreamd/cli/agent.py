"""These commands take an agent's reports: affect, focus and busy."""

import click

from dreamd.cli.invocation import Invocation, command
from dreamd.cli.output import minute, show
from dreamd.dream.gates import MOST_BUSY_MINUTES
from dreamd.errors import UsageError


@command()
@click.argument("name", required=False)
@click.argument("value", type=float, required=False)
def affect(cli: Invocation, name: str | None, value: float | None, scope: str | None, as_json: bool) -> None:
    """VALUE is from 0 to 1. REM lets it decay, and runs early when it reaches its threshold."""
    if name is not None and value is None:
        raise UsageError("give a value after the name, as in `dreamd affect curiosity 0.6`")
    with cli.client(scope, writes=name is not None) as client:
        values = client.affect(name, value)
    lines = (f"{each:.2f}  {key}" for key, each in values.items())
    show(values, as_json, lines, if_empty=f"{client.scope} has no affect values.")


@command()
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option("--clear", is_flag=True, help="Drop the notes so far.")
def focus(cli: Invocation, words: tuple[str, ...], clear: bool, scope: str | None, as_json: bool) -> None:
    """The notes say what is being worked on. They are no evidence, and REM clears them."""
    with cli.client(scope, writes=bool(words) or clear) as client:
        notes = client.focus(" ".join(words) if words else None, clear=clear)
    lines = (f"{minute(note.time, cli.settings.zone)}  {note.text}" for note in notes)
    show(notes, as_json, lines, if_empty=f"{client.scope} has no focus notes.")


@command()
@click.argument("minutes", type=click.IntRange(0, MOST_BUSY_MINUTES), default=30)
def busy(cli: Invocation, minutes: int, scope: str | None, as_json: bool) -> None:
    """They wait for MINUTES (30 unless given, at most 240), in the scope and those below it. 0 ends the wait."""
    with cli.client(scope, writes=True, warn_if_empty=True) as client:
        wait = client.busy(minutes)
    until = minute(wait.until, cli.settings.zone)
    show(wait, as_json, [f"Dreams over {wait.scope} wait until {until}." if minutes else f"{wait.scope} is not busy."])
