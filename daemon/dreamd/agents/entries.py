"""Adds dreamd's entries to a JSON or TOML file of settings.

Adding one twice changes nothing, one written by hand is left alone, and all else in the file is sure to stay.
"""

import codecs
import copy
import json
import os
import re
import tomllib
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol

import tomlkit
from tomlkit.exceptions import TOMLKitError

from dreamd.errors import DreamdError

Document = MutableMapping[str, Any]
MODULE_ARGS = ("-P", "-m", "dreamd")
_START_OF_OWN_COMMAND = rf"(?:'.*'|\S+) {' '.join(MODULE_ARGS)}(?: --(?:home|config) (?:'.*'|\S+))*"


class UnsafeEditError(DreamdError):
    """The file is left as it is, for a person to edit."""


class Entry(Protocol):
    def add_to(self, document: Document) -> None: ...


@dataclass(frozen=True)
class McpServer:
    table: tuple[str, ...]
    value: Mapping[str, Any]
    forwarded: tuple[str, ...] = ()
    """The variables that Codex is to pass on, which it reads from `env_vars`."""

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
class Hook:
    """A command that runs on an event. Claude Code, Codex and Gemini CLI share this shape."""

    event: str
    subcommand: str
    command: str

    def add_to(self, document: Document) -> None:
        groups = _tables(_table(document, "hooks"), self.event)
        hooks = [hook for group in groups for hook in _tables(dict(group), "hooks")]
        runs_dreamd = re.compile(rf"""(?:^|[\s/'"])dreamd['"]?\s(?:.*\s)?{self.subcommand}\b""")
        ours = [hook for hook in hooks if runs_dreamd.search(str(hook.get("command")))]
        if not ours:
            groups.append({"hooks": [{"type": "command", "command": self.command}]})
        for hook in ours:
            # One from an earlier `init` follows the installation.
            if re.fullmatch(rf"{_START_OF_OWN_COMMAND} {self.subcommand}(?: --hook \w+)?", str(hook["command"])):
                hook["command"] = self.command


@dataclass(frozen=True)
class ConfigRow:
    """A [[source]] or [[target]] of dreamd's own config, which lies in `folder`."""

    table: str
    path: Path
    folder: Path
    more: Mapping[str, Any] = field(default_factory=dict)

    def add_to(self, document: Document) -> None:
        written = (os.path.expanduser(row["path"]) for row in document.get(self.table, ()))  # noqa: PTH111
        if os.path.realpath(self.path) in (os.path.realpath(self.folder / path) for path in written):
            return
        row = {"path": as_written(self.path), **self.more}
        if self.table in document:
            document[self.table].append(row)
        else:
            document[self.table] = [row]


@dataclass(frozen=True)
class ChatTable:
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
    """Shortens the path with `~`, so that a config file survives a move of the home folder."""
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


def snippet(entry: Entry, toml: bool) -> str:
    """Returns the entry as a file of its own."""
    document: Document = {}
    entry.add_to(document)
    return tomlkit.dumps(document) if toml else json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def with_entry(found: bytes, entry: Entry, toml: bool) -> bytes:
    """Returns the content of a file with the entry added, or raises `UnsafeEditError`."""
    try:
        text = found.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UnsafeEditError("it is not UTF-8") from None
    new = _toml_with(text, entry) if toml else _json_with(text, entry)
    # Half a surrogate pair, which JavaScript writes where it cut a string, goes back as the escape that it was.
    return (codecs.BOM_UTF8 if found.startswith(codecs.BOM_UTF8) else b"") + new.encode(errors="backslashreplace")


def _toml_with(text: str, entry: Entry) -> str:
    try:
        old = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UnsafeEditError(f"it is not valid TOML: {error}") from None
    entry.add_to(wanted := copy.deepcopy(old))
    if wanted == old:
        return text
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    # At the end, it parts no comment from its table. Inline tables and changed values need tomlkit.
    with suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(appended := text + _with_line_ends_of(text, gap + snippet(entry, toml=True))) == wanted:
            return appended
    with suppress(TOMLKitError, ValueError):
        entry.add_to(document := tomlkit.parse(text))
        if tomllib.loads(edited := tomlkit.dumps(document)) == wanted:
            return edited
    raise UnsafeEditError("its layout cannot be kept")


def _json_with(text: str, entry: Entry) -> str:
    try:
        old = (
            json.loads(text, object_pairs_hook=_without_repeated_keys, parse_float=_exact_float) if text.strip() else {}
        )
    except ValueError as error:
        # Such a file cannot be searched for the entry either, so this is said on every run.
        raise UnsafeEditError(f"it has comments or is otherwise not plain JSON ({error})") from None
    if not isinstance(old, dict):
        raise UnsafeEditError("it is not a JSON object")
    entry.add_to(wanted := copy.deepcopy(old))
    if wanted == old:
        return text
    indent = found[1] if (found := re.search(r'^([ \t]+)"', text, re.M)) else "  "
    return _with_line_ends_of(text, json.dumps(wanted, indent=indent, ensure_ascii=False) + "\n")


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise UnsafeEditError("it has a key twice")
    return found


def _exact_float(number: str) -> float:
    if Decimal(repr(float(number))) != Decimal(number):
        raise UnsafeEditError("it has a number that would be rounded")
    return float(number)


def _with_line_ends_of(model: str, text: str) -> str:
    return text.replace("\n", "\r\n") if "\r\n" in model else text
