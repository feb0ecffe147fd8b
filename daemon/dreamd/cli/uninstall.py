"""`dreamd uninstall` undoes `dreamd init --apply` and `dreamd service install`, and keeps the memory."""

from collections.abc import Iterator

import click

from dreamd.agents import AGENTS
from dreamd.cli.invocation import Invocation, command
from dreamd.cli.output import show
from dreamd.errors import DreamdError
from dreamd.text.clean import counted
from dreamd.uninstall import Uninstalled, uninstall

_KIND = {
    "mcp": "MCP server in",
    "hook": "start-of-session hook in",
    "prompt-hook": "prompt hook in",
    "end-hook": "end-of-session hook in",
    "plugin": "plugin",
    "block": "block of memory in",
    "target": "[[target]] in",
    "service": "service",
    "secrets": "service's secrets",
}
_VERB = {"found": "Would remove", "removed": "Removed", "failed": "Could not remove"}


@command("uninstall", scope=False)
@click.option("--dry-run", is_flag=True, help="Change nothing.")
def uninstall_(cli: Invocation, dry_run: bool, as_json: bool) -> None:
    """Your other settings and the memory stay. It needs no database."""
    report = uninstall(cli.home, cli.config_path, dry_run=dry_run)
    show(report, as_json, _lines(report))
    if failed := sum(removal.status == "failed" for removal in report.removals):
        raise DreamdError(f"{counted(failed, 'thing')} could not be removed; do so by hand, or mend it and try again")


def _lines(report: Uninstalled) -> Iterator[str]:
    for removal in report.removals:
        owner = f"{AGENTS[removal.agent].title}'s" if removal.agent else "the"
        line = f"{_VERB[removal.status]} {owner} {_KIND[removal.kind]} {removal.path}"
        yield f"{line}: {removal.reason}" if removal.reason else line
    if not report.removals:
        yield "Found no hook, MCP server, block of memory or service to remove."
    if report.running_pid:
        yield f"`dreamd run` is still running, as PID {report.running_pid}. Stop it where you started it."
    if report.backups:
        yield "\nThese copies of your earlier settings stay, and can be deleted:"
        yield from (f"  {path}" for path in report.backups)
    yield f"\nThe memory stays. To delete it too, delete the folder {report.home} and the config {report.config}."
    if report.external_database:
        yield "First drop the database that database.url names, unless others use it."
