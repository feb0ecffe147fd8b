"""What dreamd adds to a file of settings. Adding one twice changes nothing, and one written by hand is left alone."""

import os
import re
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from dreamd.errors import DreamdError
from dreamd.files import real_path

Document = MutableMapping[str, Any]
MODULE_ARGS = ("-P", "-m", "dreamd")
_RUNS_CONTEXT = re.compile(r"""(?:^|[\s/'"])dreamd['"]?\s(?:.*\s)?context\b""")
_WRITTEN_BY_INIT = re.compile(
    rf"(?:'.*'|\S+) {' '.join(MODULE_ARGS)}(?: --(?:home|config) (?:'.*'|\S+))* context(?: --hook \w+)?"
)


class UnsafeEditError(DreamdError):
    """The file is left as it is, for a person to edit."""


class Entry(Protocol):
    def add_to(self, document: Document) -> None: ...


@dataclass(frozen=True)
class McpServer:
    table: tuple[str, ...]
    value: Mapping[str, Any]
    forwarded: tuple[str, ...] = ()
    """For Codex's `env_vars`."""

    def add_to(self, document: Document) -> None:
        servers = _table(document, *self.table)
        if "dreamd" not in servers:
            servers["dreamd"] = dict(self.value)
        server = _table(servers, "dreamd")
        args = server.get("args")
        # One from an earlier `init` follows the installation.
        if isinstance(args, list) and tuple(args[:3]) == MODULE_ARGS and args[-3:] == self.value["args"][-3:]:
            server.update({key: self.value[key] for key in ("command", "args")})
            if not isinstance(known := server.get("env_vars", []), list):
                raise UnsafeEditError("its `env_vars` is not a list")
            if new := [name for name in self.forwarded if name not in known]:
                server["env_vars"] = [*known, *new]


@dataclass(frozen=True)
class StartHook:
    """Claude Code, Codex and Gemini CLI share this shape."""

    command: str

    def add_to(self, document: Document) -> None:
        groups = _tables(_table(document, "hooks"), "SessionStart")
        hooks = [hook for group in groups for hook in _tables(dict(group), "hooks")]
        ours = [hook for hook in hooks if _RUNS_CONTEXT.search(str(hook.get("command")))]
        if not ours:
            groups.append({"hooks": [{"type": "command", "command": self.command}]})
        for hook in ours:
            if _WRITTEN_BY_INIT.fullmatch(str(hook["command"])):
                hook["command"] = self.command


@dataclass(frozen=True)
class Row:
    """A [[source]] or [[target]] of dreamd's own config, which lies in `folder`."""

    table: str
    path: Path
    folder: Path
    more: Mapping[str, Any] = field(default_factory=dict)

    def add_to(self, document: Document) -> None:
        if not self.is_in(document):
            row = {"path": as_written(self.path), **self.more}
            if self.table in document:
                document[self.table].append(row)
            else:
                document[self.table] = [row]

    def is_in(self, document: Document) -> bool:
        written = (os.path.expanduser(row["path"]) for row in document.get(self.table, ()))  # noqa: PTH111
        return real_path(self.path) in (real_path(self.folder / path) for path in written)


@dataclass(frozen=True)
class AgentAsModel:
    """The [chat] table of dreamd's own config. New folders go first, since an older one may hold an older version."""

    agent: str
    folders: tuple[str, ...]

    def add_to(self, document: Document) -> None:
        chat = _table(document, "chat")
        chat.setdefault("agent", self.agent)
        known = list(chat.get("agent_folders", ()))
        if new := [folder for folder in self.folders if folder not in known]:
            chat["agent_folders"] = new + known


def as_written(path: Path) -> str:
    """For a config file, which then survives a move of the home folder."""
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def _table(document: Document, *keys: str) -> Document:
    for key in keys:
        if key not in document:
            document[key] = {}
        if not isinstance(document := document[key], MutableMapping):
            raise UnsafeEditError(f"its `{key}` is not a table")
    return document


def _tables(document: Document, key: str) -> list[Document]:
    found = document.setdefault(key, [])
    if not isinstance(found, list) or not all(isinstance(each, MutableMapping) for each in found):
        raise UnsafeEditError(f"its `{key}` is not a list of tables")
    return found
