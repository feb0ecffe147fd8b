"""The command line. A command parses its arguments, calls the API and prints what it returns.

To add one, write it in the module for its subject and give it a line in GROUPS.
"""

import inspect
import os
import pkgutil
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from dreamd import __version__
from dreamd.cli.invocation import Invocation, Time
from dreamd.errors import DreamdError
from dreamd.interrupts import stop_on_signals

# --help shows these in this order. Each command has its function in this package, and its summary. A module is
# imported only when one of its commands runs, so that --help and `dreamd context` are quick.
GROUPS = {
    "Everyday commands": {
        "init": ("init.command", "Find your agents, write the config and hook them up."),
        "dream": ("dream.dream", "Read new transcripts, then dream over every scope."),
        "status": ("status.status", "Show the schedule, the gates, the backlog and recent intake."),
        "list": ("read.list_", "List the memories that a scope sees."),
        "recall": ("quick.recall", "Search memories and evidence."),
        "remember": ("change.remember", "Keep something in long-term memory, or in core."),
        "forget": ("change.forget", "Hide or erase a memory, a session or a scope."),
        "review": ("review.review", "Go through the new lines and the inbox, with one key each."),
        "web": ("run.web", "Open the diary, memories and inbox in a browser."),
    },
    "Look back": {
        "report": ("review.report", "Show how often you had to repeat yourself, and what dreaming cost."),
        "why": ("read.why", "Show a memory's sources, history and scores."),
        "diary": ("read.diary", "Print the diary, or one day of it."),
        "runs": ("read.runs", "List dreams and their outcomes."),
        "diff": ("read.diff", "Show every change that a dream made."),
    },
    "Put memory right": {
        "inbox": ("change.inbox", "List, apply or reject what waits for you."),
        "correct": ("change.correct", "Replace a memory with the right words."),
        "dispute": ("change.dispute", "Take a doubtful memory out of the prompt."),
        "feedback": ("change.feedback", "Give a thumb. Down with words makes a rule."),
        "undo": ("change.undo", "Take back a dream, or a change made by hand."),
        "move": ("change.move", "Move a memory to another project, or to all of them."),
        "share": ("change.share", "Let memories into the files of a repository."),
        "rename": ("change.rename", "Rename a scope, or join it to another."),
    },
    "For agents": {
        "context": ("quick.context", "Print the block for an agent's prompt."),
        "mcp": ("quick.mcp", "Serve memory to an agent, by MCP on stdio."),
        "hook": ("quick.hook", "Answer an agent's hook for a prompt, or for the end of a session."),
        "affect": ("agent.affect", "Report or show an agent's affect values."),
        "focus": ("agent.focus", "Add, show or clear an agent's working notes."),
        "busy": ("agent.busy", "Make scheduled dreams wait for a while."),
    },
    "Transcripts": {
        "ingest": ("dream.ingest", "Store transcripts as evidence, without dreaming."),
        "read": ("dream.read", "Show what dreamd takes from transcripts; needs no database."),
        "retry": ("dream.retry", "Give sessions that were set aside another try."),
    },
    "The service": {
        "service": ("service.command", "Install the service as a systemd user unit or a launchd agent."),
        "run": ("run.run", "Run the service: dream on a schedule."),
        "worker": ("run.worker", "Dream for a cluster: take jobs from the shared database."),
        "pause": ("status.pause", "Stop scheduled dreams at once, until further notice."),
        "doctor": ("status.doctor", "Try everything that a dream needs, and say how to mend it."),
        "token": ("run.token", "Add, list or revoke tokens for HTTP."),
        "uninstall": ("uninstall.uninstall_", "Remove the hooks, MCP entries, blocks and service."),
    },
    "Test the memory": {
        "replay": ("replay.replay", "Add cases that no dream may make worse, and see how they fare."),
        "tune": ("replay.tune", "Test one new wording of a rule against the old."),
    },
    "Other tools' memory": {
        "tidy": ("tidy.tidy", "Consolidate an agent's own folder of Markdown memory."),
        "compare": ("tidy.compare", "Find damage between two versions of any tool's memory."),
    },
    "The store": {
        "backup": ("storage.backup", "Write the whole store to a compressed file."),
        "restore": ("storage.restore", "Put the store back as a backup has it."),
        "export": ("storage.export", "Print the whole store as JSON Lines."),
        "import": ("storage.import_", "Fill an empty store from an export."),
        "reembed": ("storage.reembed", "Switch the store to the configured embedding model."),
        "calibrate": ("storage.calibrate", "Find the similarity thresholds for another embedding model."),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        function, summary = COMMANDS[cmd_name]
        command: click.Command = pkgutil.resolve_name(f"{__name__}.{function.replace('.', ':')}")
        command.help = f"{summary}\n\n{inspect.getdoc(command.callback) or ''}"
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, group in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in group.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.option_name in ("--home", "--config", "--now"):
                raise click.UsageError(f"{error.option_name} goes before the command", ctx) from None
            raise
        except BrokenPipeError:
            raise  # Click ends quietly on this.
        except (DreamdError, OSError) as error:
            click.echo(f"dreamd: {error}", err=True)
            ctx.exit(error.exit_status if isinstance(error, DreamdError) else 1)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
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
    ctx.obj = Invocation(home, config, now, config_given=config is not None)


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    for stream in (sys.stdin, sys.stdout):
        if stream:
            stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    stop_on_signals()
    dreamd(prog_name="dreamd")
