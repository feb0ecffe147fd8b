"""Defines what an agent's module provides: where its files are, how it is hooked up, how it runs as a model."""

import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from dreamd.agents.entries import (
    ConfigRow,
    Hook,
    McpServer,
    RemovableEntry,
    UnsafeEditError,
    snippet,
    with_entry,
    without_entry,
)
from dreamd.files import write_file

# This replaces an agent's thousands of tokens about coding, which every call would pay for.
SYSTEM_PROMPT = "Follow the instructions at the start of the message. You have no tools. Print only the reply."


@dataclass(frozen=True)
class Installation:
    """This dreamd, as an agent must start it."""

    argv: tuple[str, ...]
    environment: Mapping[str, str]
    memory_file: Path
    config: Path
    variables: tuple[str, ...]
    """The names of the variables that it takes settings from."""

    def server(self, agent: str, *table: str) -> McpServer:
        command, *args = self.argv
        value: dict[str, Any] = {"command": command, "args": [*args, "mcp", "--agent", agent]}
        if self.environment:
            value["env"] = dict(self.environment)
        return McpServer(table, value)

    def hook(self, event: str, subcommand: str, *options: str) -> Hook:
        return Hook(event, subcommand, shlex.join([*self.argv, *subcommand.split(), *options]))


@dataclass(frozen=True)
class HookUp:
    """An entry, and the file of settings that it belongs in."""

    kind: Literal["mcp", "hook", "prompt-hook", "end-hook", "target"]
    path: Path
    entry: RemovableEntry

    @property
    def snippet(self) -> str:
        return snippet(self.entry, self._is_toml)

    def added_to(self, found: bytes) -> bytes:
        return with_entry(found, self.entry, self._is_toml)

    def removed_from(self, found: bytes) -> bytes:
        return without_entry(found, self.entry, self._is_toml)

    @property
    def _is_toml(self) -> bool:
        return isinstance(self.entry, ConfigRow) or self.path.suffix == ".toml"


@dataclass(frozen=True)
class Plugin:
    """A hook-up that is a whole file. dreamd knows its own by the first line."""

    path: Path
    snippet: str
    kind: Literal["plugin"] = "plugin"

    def added_to(self, found: bytes) -> bytes:
        self._require_own(found)
        return self.snippet.encode()

    def removed_from(self, found: bytes) -> bytes:
        self._require_own(found)
        return b""

    def _require_own(self, found: bytes) -> None:
        if found and found.splitlines()[0] != self.snippet.encode().splitlines()[0]:
            raise UnsafeEditError("dreamd did not write it")


@dataclass(frozen=True)
class Call:
    """The arguments and variables with which an agent's program answers one prompt."""

    arguments: list[str]
    variables: dict[str, str] = field(default_factory=dict)


class Agent(ABC):
    name: str
    title: str
    program: str
    root_variables: tuple[str, ...]
    """The variables that move its files."""
    provider_variables: str = ""
    """A pattern for the variables that choose its provider and log in to it."""

    @abstractmethod
    def root(self) -> Path:
        """Returns the folder by which the agent is known to be installed."""

    @abstractmethod
    def history(self) -> list[Path]:
        """Returns the folders of its transcripts and notes, starting with the one for new sessions."""

    @abstractmethod
    def hook_ups(self, dreamd: Installation) -> Sequence[HookUp | Plugin]:
        """Returns the entries by which it reaches dreamd."""

    @abstractmethod
    def as_model(self, folder: Path) -> AbstractContextManager[Call]:
        """Prepares a call without tools, hooks or memory. It runs in `folder`, and its files go beside that."""

    def notes(self, dreamd: Installation) -> list[str]:
        """Returns what `dreamd init` should also tell the user."""
        return []

    def moved_roots(self) -> dict[str, str]:
        return {name: str(path) for name in self.root_variables if (path := path_in(name))}

    def escape(self, prompt: str) -> str:
        """Hides from the program whatever it would act on in a prompt."""
        return prompt

    def unescape(self, reply: str) -> str:
        return reply


def path_in(variable: str) -> Path | None:
    """Returns the path that an environment variable names, if it is set."""
    value = os.environ.get(variable, "").strip()
    return absolute(value) if value else None


def absolute(path: str) -> Path:
    return Path(os.path.normpath(Path.cwd() / os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on an unknown user)


def put_file(path: Path, text: str) -> str:
    """Writes the file in one step, since another dream's call may be reading it. Returns its path."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    write_file(path, text.encode())
    return str(path)
