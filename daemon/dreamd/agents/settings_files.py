"""Adds an entry to a JSON or TOML file, only where all else in it is sure to stay."""

import codecs
import copy
import itertools
import json
import os
import re
import tomllib
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from dreamd.agents.entries import Document, Entry, UnsafeEditError
from dreamd.files import read_if_there, real_path, require_replaceable, rewrite


def snippet(entry: Entry, toml: bool) -> str:
    """The entry as a file of its own."""
    document: Document = {}
    entry.add_to(document)
    return tomlkit.dumps(document) if toml else json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def lacks(path: Path, entry: Entry, toml: bool) -> bool:
    found = read_if_there(path) or b""
    return _with_entry(found, entry, toml) != found


def add(path: Path, entry: Entry, toml: bool) -> None:
    real_path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    rewrite(path, lambda found: _with_entry(found, entry, toml))


def back_up(path: Path) -> Path | None:
    """Never over an earlier backup, and private, since settings hold keys."""
    if (content := read_if_there(path)) is None:
        return None
    require_replaceable(path)
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (path.with_name(f"{path.name}.before-dreamd{ending}") for ending in endings)
    backup = next(name for name in names if not os.path.lexists(name))
    rewrite(backup, lambda _: content)
    return backup if content else None


def _with_entry(found: bytes, entry: Entry, toml: bool) -> bytes:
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
        if tomllib.loads(appended := text + _line_ends_of(text, gap + snippet(entry, toml=True))) == wanted:
            return appended
    with suppress(TOMLKitError, ValueError):
        entry.add_to(document := tomlkit.parse(text))
        if tomllib.loads(edited := tomlkit.dumps(document)) == wanted:
            return edited
    raise UnsafeEditError("its layout cannot be kept")


def _json_with(text: str, entry: Entry) -> str:
    try:
        old = json.loads(text, object_pairs_hook=_once_each, parse_float=_exact) if text.strip() else {}
    except ValueError as error:
        # Such a file cannot be searched for the entry either, so this is said on every run.
        raise UnsafeEditError(f"it has comments or is otherwise not plain JSON ({error})") from None
    if not isinstance(old, dict):
        raise UnsafeEditError("it is not a JSON object")
    entry.add_to(wanted := copy.deepcopy(old))
    if wanted == old:
        return text
    indent = found[1] if (found := re.search(r'^([ \t]+)"', text, re.M)) else "  "
    return _line_ends_of(text, json.dumps(wanted, indent=indent, ensure_ascii=False) + "\n")


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise UnsafeEditError("it has a key twice")
    return found


def _exact(number: str) -> float:
    if Decimal(repr(float(number))) != Decimal(number):
        raise UnsafeEditError("it has a number that would be rounded")
    return float(number)


def _line_ends_of(model: str, text: str) -> str:
    return text.replace("\n", "\r\n") if "\r\n" in model else text
