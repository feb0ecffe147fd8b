"""Works out, and on request makes, the changes of `dreamd init`."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from dreamd.agents import settings_files
from dreamd.agents.entries import Entry, Row, UnsafeEditError, as_written
from dreamd.agents.known import Agent, HookUp, Installation
from dreamd.config.schema import Source
from dreamd.errors import DreamdError
from dreamd.files import real_path, rewrite
from dreamd.intake.folders import find_files
from dreamd.publish.targets import is_in_repository

_NEW_CONFIG = b"""\
# dreamd's settings. config.example.toml in its repository explains them all.

[gates]
# One new session is enough for a night's dream.
min_sessions = 1
"""
_PERSONAL = (
    "the workspace is a git repository, so your own memories could be committed with it; "
    "`dreamd init --apply --personal` allows that"
)


@dataclass(frozen=True)
class SourceReport:
    path: Path
    files: int
    status: Literal["present", "partly", "missing", "added"]
    exclude: list[str]


@dataclass(frozen=True)
class HookUpReport:
    kind: str
    path: Path
    snippet: str
    status: Literal["present", "missing", "applied", "manual", "failed"]
    reason: str | None = None
    backup: Path | None = None


@dataclass
class Setup:
    dreamd: Installation
    dry_run: bool
    apply: bool
    personal: bool
    _backups: dict[Path, Path | None] = field(default_factory=dict)

    def create_config(self) -> None:
        if not self.dry_run and not self.dreamd.config.exists():
            real_path(self.dreamd.config).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            rewrite(self.dreamd.config, lambda found: found or _NEW_CONFIG)

    def sources(self, agent: Agent) -> Iterator[SourceReport]:
        """A folder that is not there yet is left out, since every dream would fail on it."""
        configured = self._configured_sources()
        if self.apply and not self.dry_run:
            # Otherwise an agent that has had no session yet would never be read.
            with suppress(OSError):
                agent.history[0].mkdir(mode=0o700, exist_ok=True)
        for path in filter(Path.is_dir, agent.history):
            real = real_path(path)
            files = len(find_files(path, self.dreamd.home.own_folders, lambda _: None))
            if any(real.is_relative_to(real_path(source.path)) for source in configured):
                yield SourceReport(path, files, "present", [])
            elif any(real_path(source.path).is_relative_to(real) for source in configured):
                yield SourceReport(path, files, "partly", [])  # somebody chose those parts
            else:
                # A project that is kept from one agent's history is not meant to come in through another's.
                exclude = sorted(
                    {as_written(each).replace("$", "$$") for source in configured for each in source.exclude}
                )
                if not self.dry_run:
                    self._add_source(path, exclude)
                yield SourceReport(path, files, "missing" if self.dry_run else "added", exclude)

    def hook_up(self, hook_up: HookUp) -> HookUpReport:
        path, entry = hook_up.path, hook_up.entry
        toml = isinstance(entry, Row) or path.suffix == ".toml"
        objection = None
        if isinstance(entry, Row) and not entry.path.parent.is_dir():
            objection = f"{entry.path.parent} does not exist yet"
        elif isinstance(entry, Row) and is_in_repository(entry.path):
            entry, objection = replace(entry, more={"personal": True}), None if self.personal else _PERSONAL
        report = HookUpReport(hook_up.kind, path, settings_files.snippet(entry, toml), "missing")
        try:
            if not settings_files.lacks(path, entry, toml):
                return replace(report, status="present")
            if objection:
                return replace(report, status="manual", reason=objection)
            if self.dry_run or not self.apply:
                return report
            if isinstance(entry, Row):
                self.add_to_config(entry)
            else:
                if path not in self._backups:
                    self._backups[path] = settings_files.back_up(path)
                settings_files.add(path, entry, toml)
        except UnsafeEditError as error:
            return replace(report, status="manual", reason=str(error))
        except OSError as error:
            return replace(report, status="failed", reason=error.strerror)
        return replace(report, status="applied", backup=self._backups.get(path))

    def add_to_config(self, entry: Entry) -> None:
        settings_files.add(self.dreamd.config, entry, toml=True)
        self.dreamd.config.chmod(0o600)

    def configured(self) -> dict[str, Any]:
        """The file's own values, whatever the environment puts over them."""
        config = self.dreamd.config
        return tomllib.loads(config.read_text(encoding="utf-8-sig")) if config.exists() else {}

    def _add_source(self, path: Path, exclude: list[str]) -> None:
        config = self.dreamd.config
        try:
            self.add_to_config(Row("source", path, config.parent, {"exclude": exclude} if exclude else {}))
        except (UnsafeEditError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise DreamdError(f"could not add the source {path} to {config}: {cause}") from None

    def _configured_sources(self) -> list[Source]:
        context = {"folder": self.dreamd.config.parent}
        return [Source.model_validate(row, context=context) for row in self.configured().get("source", ())]
