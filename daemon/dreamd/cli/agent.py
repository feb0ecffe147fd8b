"""These commands are for an agent to run: mcp, affect, focus and busy."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from dreamd.api import Client, connect
from dreamd.cli.invocation import Invocation, command
from dreamd.cli.output import minute, show
from dreamd.dream.gates import MOST_BUSY_MINUTES
from dreamd.errors import UsageError
from dreamd.interrupts import stop_on_signals
from dreamd.scopes import checked_name


@command(json=False)
@click.option("--agent", metavar="NAME", default="agent", show_default=True, help="The name on what it writes.")
def mcp(cli: Invocation, agent: str, scope: str | None) -> None:
    """Serves the working directory's project, unless a scope is given. The agent can never purge."""
    from dreamd.mcp.tools import mcp_server  # The SDK is slow to import, and no other command here needs it.

    checked_name(agent)
    config = cli.config_path if cli.config_given or cli.config_path.exists() else None

    # Each call connects anew, so an idle agent keeps no database running and an outage ends with its cause.
    @contextmanager
    def open_client(_: object) -> Iterator[Client]:
        with connect(cli.home.path, config, scope=scope, agent=agent) as client:
            # A plain folder gets a scope too, or the agent's notes on it would be shown in every other.
            yield client if scope else client.within_project(create=True)

    # An orderly exit would wait for the SDK's thread, which reads stdin. Each write is one transaction.
    stop_on_signals(at_once=True)
    mcp_server(open_client).run("stdio")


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
