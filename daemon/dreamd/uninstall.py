"""Takes dreamd out of the agents' settings and files, and removes its service. It never opens the store."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dreamd.agents import AGENTS
from dreamd.agents.base import HookUp, Installation
from dreamd.agents.entries import ConfigRow
from dreamd.config.home import Home
from dreamd.config.load import load_settings
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError, UsageError
from dreamd.files import read_if_there, rewrite
from dreamd.publish.targets import TargetFile, cause_of
from dreamd.service.install import secrets_file, service_manager
from dreamd.store.locks import holder_of


@dataclass(frozen=True)
class Removal:
    kind: str
    """The kind of a hook-up, or else block, service or secrets."""
    path: Path
    status: Literal["found", "removed", "failed"]
    """In a dry run it is only found."""
    agent: str | None = None
    reason: str | None = None


@dataclass
class Uninstalled:
    dry_run: bool
    home: Path
    config: Path
    removals: list[Removal] = field(default_factory=list)
    backups: list[Path] = field(default_factory=list)
    """The copies of the agents' settings that `dreamd init` made, which stay."""
    external_database: bool = False
    running_pid: int | None = None
    """A `dreamd run` that no service manager has stopped."""


def uninstall(home: Home, config: Path, *, dry_run: bool) -> Uninstalled:
    """Removes all that it can, and reports the rest. The service goes first, since it would write blocks again."""
    report = Uninstalled(dry_run, home.path, config)
    # Entries are found by their names, so those of an earlier or moved installation go too.
    dreamd = Installation(("dreamd",), {}, home.path, config, ())
    report.removals += _remove_service(home, dry_run)
    for agent in AGENTS.values():
        for hook_up in agent.hook_ups(dreamd):
            # Every target in the config is removed below, whoever put it there.
            if hook_up.kind != "target":
                report.removals += _edit(hook_up.kind, hook_up.path, hook_up.removed_from, dry_run, agent.name)
                backups = sorted(hook_up.path.parent.glob(f"{hook_up.path.name}.before-dreamd*"))
                report.backups += [path for path in backups if path not in report.backups]
    try:
        settings = load_settings(config)
    except UsageError as error:
        report.removals.append(Removal("target", config, "failed", reason=str(error)))
    else:
        report.removals += _remove_targets(settings, config, dry_run)
        report.external_database = bool(settings.database.url)
    if not dry_run and (home.path / "locks").is_dir():
        report.running_pid = holder_of(home.path / "locks", "service")
    return report


def _remove_service(home: Home, dry_run: bool) -> Iterator[Removal]:
    manager, secrets = service_manager(), secrets_file(home)
    for kind, path, remove in (("service", manager.path, manager.remove), ("secrets", secrets, secrets.unlink)):
        try:
            if path.exists():
                if not dry_run:
                    remove()
                yield Removal(kind, path, "found" if dry_run else "removed")
        except OSError as error:
            yield Removal(kind, path, "failed", reason=cause_of(error))


def _remove_targets(settings: Settings, config: Path, dry_run: bool) -> Iterator[Removal]:
    for path in dict.fromkeys(target.path for target in settings.target):
        block = _edit("block", path, _without_block, dry_run)
        yield from block
        # A block that is still there keeps its row, so that a second run finds it.
        if not any(each.status == "failed" for each in block):
            row = HookUp("target", config, ConfigRow("target", path, config.parent))
            yield from _edit("target", config, row.removed_from, dry_run)
    if os.environ.get("DREAMD_TARGET"):
        yield Removal("target", config, "failed", reason="DREAMD_TARGET is set, so blocks would be written again")


def _without_block(found: bytes) -> bytes:
    """Returns the file without its block. Lines that somebody typed into the block stay."""
    file = TargetFile.parse(found).with_typed_lines_outside("")
    if file.inside and not file.after:
        # The blank line above the block came with it.
        return re.sub(rb"(?<=\n)\r?\n\Z", b"", file.holding(None))
    return file.holding(None)


def _edit(
    kind: str, path: Path, change: Callable[[bytes], bytes], dry_run: bool, agent: str | None = None
) -> list[Removal]:
    """Changes the file, and deletes it if nothing is left. Returns no removal if there was nothing to remove."""
    try:
        found = read_if_there(path)
        if not found or change(found) == found:
            return []
        if not dry_run:
            rewrite(path, change)
            # The config stays even if it is empty, since `--config` may name it.
            if kind != "target" and not path.is_symlink() and path.read_bytes().strip() in (b"", b"{}"):
                path.unlink()
    except (DreamdError, OSError) as error:
        return [Removal(kind, path, "failed", agent, cause_of(error))]
    return [Removal(kind, path, "found" if dry_run else "removed", agent)]
