"""Works out what `dreamd init` changes, and makes the changes on request."""

import itertools
import os
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from dreamd.agents import AGENTS
from dreamd.agents.base import Agent, HookUp, Installation, Plugin
from dreamd.agents.entries import ChatTable, ConfigRow, Entry, UnsafeEditError, as_written, snippet, with_entry
from dreamd.config.home import Home
from dreamd.config.schema import Chat, Source
from dreamd.errors import DreamdError
from dreamd.files import read_if_there, real_path, require_replaceable, rewrite
from dreamd.intake.files import find_files
from dreamd.models.command import find_executable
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


@dataclass(frozen=True)
class AgentReport:
    name: str
    title: str
    root: Path
    sources: list[SourceReport]
    hook_ups: list[HookUpReport]
    notes: list[str]


@dataclass(frozen=True)
class Estimate:
    days: float
    calls: int
    tokens: int


@dataclass(frozen=True)
class ChatReport:
    status: Literal["present", "declined", "missing", "applied", "manual", "failed"]
    agent: str | None
    """`chat.agent` as it is after this run."""
    programs: dict[str, Path | None]
    """The program of each agent that would be asked."""
    warnings: list[str]
    snippet: str | None = None
    reason: str | None = None
    first_dream: Estimate | None = None


@dataclass
class Setup:
    """One run of `dreamd init`. Without `apply` it changes only dreamd's own config."""

    dreamd: Installation
    home: Home
    dry_run: bool
    apply: bool
    personal: bool
    _backups: dict[Path, Path | None] = field(default_factory=dict)

    def installed_agents(self) -> list[Agent]:
        """Finds the agents by their folders alone, without running any program."""
        return [agent for agent in AGENTS.values() if os.path.isdir(agent.root())]  # noqa: PTH112 (Path's raises)

    def create_config(self) -> None:
        if not self.dry_run and not self.dreamd.config.exists():
            real_path(self.dreamd.config).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            rewrite(self.dreamd.config, lambda found: found or _NEW_CONFIG)

    def set_up(self, agent: Agent) -> AgentReport:
        sources = list(self._sources(agent))
        hook_ups = [self._hook_up(hook_up) for hook_up in agent.hook_ups(self.dreamd)]
        return AgentReport(agent.name, agent.title, agent.root(), sources, hook_ups, agent.notes(self.dreamd))

    def _sources(self, agent: Agent) -> Iterator[SourceReport]:
        """Makes sources of its history, except for folders that are not there, on which every dream would fail."""
        configured = self._configured_sources()
        if self.apply and not self.dry_run:
            # Otherwise an agent that has had no session yet would never be read.
            with suppress(OSError):
                agent.history()[0].mkdir(mode=0o700, exist_ok=True)
        for path in filter(Path.is_dir, agent.history()):
            real = real_path(path)
            files = len(find_files(path, self.home.own_folders, lambda _: None))
            if any(real.is_relative_to(real_path(source.path)) for source in configured):
                yield SourceReport(path, files, "present", [])
            elif any(real_path(source.path).is_relative_to(real) for source in configured):
                yield SourceReport(path, files, "partly", [])  # somebody chose those parts
            else:
                # A project that is kept from one agent's history is not meant to come in through another's.
                patterns = {as_written(each) for source in configured for each in source.exclude}
                exclude = sorted(pattern.replace("$", "$$") for pattern in patterns)
                if not self.dry_run:
                    self._add_source(path, exclude)
                yield SourceReport(path, files, "missing" if self.dry_run else "added", exclude)

    def _hook_up(self, hook_up: HookUp | Plugin) -> HookUpReport:
        path, objection = hook_up.path, None
        if isinstance(hook_up, HookUp) and isinstance(row := hook_up.entry, ConfigRow):
            if not row.path.parent.is_dir():
                objection = f"{row.path.parent} does not exist yet"
            elif is_in_repository(row.path):
                hook_up = replace(hook_up, entry=replace(row, more={"personal": True}))
                objection = None if self.personal else _PERSONAL
        report = HookUpReport(hook_up.kind, path, hook_up.snippet, "missing")
        try:
            found = read_if_there(path) or b""
            if hook_up.added_to(found) == found:
                return replace(report, status="present")
            if objection:
                return replace(report, status="manual", reason=objection)
            if self.dry_run or not self.apply:
                return report
            if hook_up.kind not in ("target", "plugin") and path not in self._backups:
                self._backups[path] = _back_up(path)
            self._change(path, hook_up.added_to)
        except UnsafeEditError as error:
            return replace(report, status="manual", reason=str(error))
        except OSError as error:
            return replace(report, status="failed", reason=error.strerror)
        return replace(report, status="applied", backup=self._backups.get(path))

    def add_to_config(self, entry: Entry) -> None:
        self._change(self.dreamd.config, lambda found: with_entry(found, entry, toml=True))

    def _change(self, path: Path, change: Callable[[bytes], bytes]) -> None:
        real_path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        rewrite(path, change)
        if path == self.dreamd.config:
            path.chmod(0o600)

    def configured(self) -> dict[str, Any]:
        """Returns the file's own values, whatever the environment puts over them."""
        config = self.dreamd.config
        return tomllib.loads(config.read_text(encoding="utf-8-sig")) if config.exists() else {}

    def _add_source(self, path: Path, exclude: list[str]) -> None:
        config = self.dreamd.config
        try:
            self.add_to_config(ConfigRow("source", path, config.parent, {"exclude": exclude} if exclude else {}))
        except (UnsafeEditError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise DreamdError(f"could not add the source {path} to {config}: {cause}") from None

    def _configured_sources(self) -> list[Source]:
        context = {"folder": self.dreamd.config.parent}
        return [Source.model_validate(row, context=context) for row in self.configured().get("source", ())]


def _back_up(path: Path) -> Path | None:
    """Makes a copy under a new name. It is private, since settings hold keys."""
    if (content := read_if_there(path)) is None:
        return None
    require_replaceable(path)
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (path.with_name(f"{path.name}.before-dreamd{ending}") for ending in endings)
    backup = next(name for name in names if not os.path.lexists(name))
    rewrite(backup, lambda _: content)
    return backup if content else None


def set_up_chat(setup: Setup, chat: Chat, with_history: Collection[str], *, declined: bool) -> ChatReport:
    """Makes the user's agents the chat model, unless the settings have chosen one."""
    written: Mapping[str, Any] | None = setup.configured().get("chat")
    is_new = written is None and not chat.is_set
    if is_new and declined:
        return ChatReport("declined", None, {}, [])
    agent = "same" if is_new else chat.agent
    names = list(AGENTS) if agent == "same" else [agent] if agent else []
    found = {name: find_executable(AGENTS[name].program, chat) for name in names}
    programs = {name: path for name, path in found.items() if path or name in with_history or name == agent}
    warnings = [_not_found(name) for name, path in programs.items() if not path]
    # A later run records the folders of an agent that was installed or moved since.
    folders = [folder for folder in _folders(programs, chat) if folder not in chat.agent_folders]
    if not is_new and (declined or not folders or "agent" not in (written or {})):
        return ChatReport("present", chat.agent, programs, warnings)
    entry = ChatTable((written or {}).get("agent", "same"), tuple(map(as_written, folders)))
    shown = snippet(entry, toml=True)
    if setup.dry_run or not setup.apply:
        return ChatReport("missing", chat.agent, programs, warnings, shown)
    try:
        setup.add_to_config(entry)
    except UnsafeEditError as error:
        return ChatReport("manual", chat.agent, programs, warnings, shown, str(error))
    except OSError as error:
        return ChatReport("failed", chat.agent, programs, warnings, shown, error.strerror)
    return ChatReport("applied", agent, programs, warnings, shown)


def _folders(programs: Mapping[str, Path | None], chat: Chat) -> list[Path]:
    """Returns node's folder and then the programs', since one of those may hold another node."""
    found = [path for path in programs.values() if path]
    node = find_executable("node", chat) if found else None
    return list(dict.fromkeys(_permanent(path.parent) for path in filter(None, [node, *found])))


def _permanent(folder: Path) -> Path:
    # fnm gives each shell a link of its own, which goes away with it.
    return folder.resolve() if "fnm_multishells" in folder.parts else Path(os.path.normpath(folder))


def _not_found(name: str) -> str:
    return (
        f"{AGENTS[name].title}'s program `{AGENTS[name].program}` was not found, so the sessions that it should "
        "read will wait. Put it on PATH and run `dreamd init --apply` again, or add its folder to chat.agent_folders."
    )
