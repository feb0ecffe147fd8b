"""The command line. A command's module is imported only when it runs, so that --help is quick."""

import gc
import importlib
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from dreamd import __version__
from dreamd.errors import DreamdError
from dreamd.interrupts import stop_on_signals

# Each command's module and summary.
COMMANDS = {
    "init": ("init", "Find your agents, write the config and hook them up."),
    "dream": ("dream", "Read new transcripts, then dream over every scope."),
    "run": ("run", "Run the service: dream on a schedule."),
    "worker": ("worker", "Dream for a cluster: take jobs from the shared database."),
    "web": ("web", "Open the diary, memories and inbox in a browser."),
    "mcp": ("mcp", "Serve memory to an agent, by MCP on stdio."),
    "token": ("token", "Add, list or revoke tokens for HTTP."),
    "status": ("status", "Show the schedule, the gates, the backlog and recent intake."),
    "doctor": ("doctor", "Try everything that a dream needs, and say how to mend it."),
    "busy": ("busy", "Make scheduled dreams wait for a while."),
    "pause": ("pause", "Stop scheduled dreams at once, until further notice."),
    "service": ("service", "Install the service as a systemd user unit."),
    "ingest": ("ingest", "Store transcripts as evidence, without dreaming."),
    "read": ("read", "Show what dreamd takes from transcripts; needs no database."),
    "recall": ("recall", "Search memories and evidence."),
    "context": ("context", "Print the block for an agent's prompt."),
    "list": ("list_", "List the memories that a scope sees."),
    "why": ("why", "Show a memory's sources, history and scores."),
    "remember": ("remember", "Keep something in long-term memory, or in core."),
    "correct": ("correct", "Replace a memory with the right words."),
    "dispute": ("dispute", "Take a doubtful memory out of the prompt."),
    "forget": ("forget", "Hide or erase a memory, a session or a scope."),
    "move": ("move", "Move a memory to another project, or to all of them."),
    "share": ("share", "Let memories into the files of a repository."),
    "feedback": ("feedback", "Give a thumb. Down with words makes a rule."),
    "inbox": ("inbox", "List, apply or reject what waits for you."),
    "undo": ("undo", "Take back a dream, or a change made by hand."),
    "replay": ("replay", "Add cases that no dream may make worse, and see how they fare."),
    "tune": ("tune", "Test one new wording of a rule against the old."),
    "rename": ("rename", "Rename a scope, or join it to another."),
    "affect": ("affect", "Report or show an agent's affect values."),
    "focus": ("focus", "Add, show or clear an agent's working notes."),
    "diary": ("diary", "Print the diary, or one day of it."),
    "runs": ("runs", "List dreams and their outcomes."),
    "diff": ("diff", "Show every change that a dream made."),
    "compare": ("compare", "Find damage between two versions of any tool's memory."),
    "tidy": ("tidy", "Consolidate an agent's own folder of Markdown memory."),
    "retry": ("retry", "Give sessions that were set aside another try."),
    "calibrate": ("calibrate", "Find the similarity thresholds for another embedding model."),
    "export": ("export", "Print the whole store as JSON Lines."),
    "import": ("import_", "Fill an empty store from an export."),
    "backup": ("backup", "Write the whole store to a compressed file."),
    "restore": ("restore", "Put the store back as a backup has it."),
    "reembed": ("reembed", "Switch the store to the configured embedding model."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, summary = COMMANDS[cmd_name]
        command: click.Command = importlib.import_module(f"dreamd.cli.{module}").command
        command.help = f"{summary}\n\n{(command.callback and command.callback.__doc__) or ''}"
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.option_name in ("--home", "--config", "--now"):
                raise click.UsageError(f"{error.option_name} goes before the command", ctx) from None
            raise
        except BrokenPipeError:
            raise  # click ends quietly
        except (DreamdError, OSError) as error:
            click.echo(f"dreamd: {error}", err=True)
            ctx.exit(error.exit_status if isinstance(error, DreamdError) else 1)


class Time(click.ParamType[datetime]):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            time = datetime.fromisoformat(str(value).upper())
        except ValueError:
            self.fail(f"{value!r} is not an ISO 8601 time such as 2026-03-02T12:00:00Z", param, ctx)
        if not 1970 < time.year <= 2999:
            self.fail("the year must be between 1971 and 2999", param, ctx)
        return time


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="DREAMD_HOME",
    show_envvar=True,
    help="Folder for the database, the published files and config.toml.",
)
@click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="DREAMD_CONFIG",
    show_envvar=True,
    help="Settings file.",
)
@click.option("--now", type=Time(), help="Take this ISO 8601 time for now, for backfills and simulations.")
@click.version_option(__version__, prog_name="dreamd")
@click.pass_context
def dreamd(ctx: click.Context, home: Path | None, config: Path | None, now: datetime | None) -> None:
    """Turn AI agents' transcripts into a small, current, sourced memory."""
    from dreamd.cli.invocation import Invocation

    ctx.obj = Invocation(home, config, now)


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    for stream in (sys.stdin, sys.stdout):
        if stream:
            stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    # A dream makes many objects and few cycles. At the default of 700, a tenth of its time goes to looking for them.
    gc.set_threshold(50_000)
    stop_on_signals()
    dreamd(prog_name="dreamd")
